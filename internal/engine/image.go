package engine

import (
	"errors"
	"regexp"
	"slices"
	"strings"

	"autotune/spaces"
)

// servingImages have the server as their entry point, so that a command names no program.
var servingImages = []struct {
	engine  string
	name    *regexp.Regexp
	program []string
}{
	{"vllm", regexp.MustCompile(`vllm-openai|vllm-cpu`), []string{"vllm", "serve"}},
	{"llamacpp", regexp.MustCompile(`llama[.-]?cpp:server`), []string{"llama-server"}},
}

// ImageProgram returns the command that stands for an image's entry point, or nil if that is no known server.
func ImageProgram(image string) []string {
	for _, known := range servingImages {
		if known.name.MatchString(image) {
			return slices.Clone(known.program)
		}
	}
	return nil
}

// locate finds the engine's own arguments in a command that runs it, in a container or not.
func (e *Engine) locate(args []string) (flagsStart int, found bool) {
	c, ok := ContainerOf(args)
	if !ok {
		return e.program(args)
	}
	inner := c.Inner()
	if start, found := e.program(inner); found {
		return len(args) - len(inner) + start, true
	}
	for _, known := range servingImages {
		if known.engine == e.Name && known.name.MatchString(c.image) && c.value("entrypoint") == "" {
			return len(args) - len(inner), true
		}
	}
	return 0, false
}

// versionQuestion is the command that prints the version of the engine that program starts.
func (e *Engine) versionQuestion(program []string) []string {
	c, ok := ContainerOf(program)
	if !ok {
		return e.versionArgs(program)
	}
	inner := c.Inner()
	if len(inner) == 0 && e.helpStyle == argparseHelp { // such an entry point is past the place where --version counts
		c, inner = c.with("--entrypoint", "python3"), []string{"python3", "-m", e.Name}
	}
	return c.WithInner(spaces.Command{Args: e.versionArgs(inner)}).Args()
}

func (c Container) check() error {
	network := c.value("network")
	switch {
	case c.image == "":
		return errors.New("the command names no image")
	case network == "none" || strings.HasPrefix(network, "container:"):
		return errors.New("with --network " + network + " no port can be published for a trial; use the default network, or --network host")
	case swallowsFlags(c.Inner()):
		return errors.New("flags cannot be set inside the script of a container's shell; run the server itself (autotune init rewrites such a command)")
	}
	return nil
}
