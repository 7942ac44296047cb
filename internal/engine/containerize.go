package engine

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"autotune/spaces"
)

// Recorded returns the engine that a stored command runs. described is the study's engine with its version.
func Recorded(described string, command spaces.Command) *Installed {
	in := &Installed{Engine: recognise(command.Args)}
	name, version, _ := strings.Cut(described, " ")
	if named, err := Named(name); err == nil && (in.Engine == named || in.Engine == &openai) {
		in.Engine, in.Version = named, version
	}
	return in
}

// ErrNoImage is the error for a command that no published image is known to run.
var ErrNoImage = errors.New("no image is known to hold this command's program")

var (
	releaseVersion = regexp.MustCompile(`^\d+\.\d+\.\d+(\.post\d+)?(\+|$)`)
	llamaBuild     = regexp.MustCompile(`^b?(\d{4,})\b`)
)

// publishedImage is the engine's own image, of this version if that was a release.
func (in *Installed) publishedImage(command spaces.Command, gpus int) (image string, sameVersion bool) {
	if in.Engine == &llamacpp {
		image = "ghcr.io/ggml-org/llama.cpp:server"
		if gpus > 0 {
			image += "-cuda"
		}
		if build := llamaBuild.FindStringSubmatch(in.Version); build != nil {
			return image + "-b" + build[1], true
		}
		return image, false
	}
	if image = "lmsysorg/sglang"; in.Engine == &vllm {
		if image = "vllm/vllm-openai"; in.isCPUBuild(command) {
			image += "-cpu"
		}
	}
	if release := releaseVersion.FindString(in.Version); release != "" {
		return image + ":v" + strings.TrimSuffix(release, "+"), true
	}
	return image + ":latest", false
}

// Site is what a container needs to know of where its command ran.
type Site struct {
	Image string // in place of the usual one
	GPUs  int    // that the trial was seen to use
	Dir   string // where relative paths begin
}

// machineVariables point into this machine's installation, and would break an image's.
var machineVariables = []string{"PATH", "LD_LIBRARY_PATH", "LD_PRELOAD", "PYTHONPATH", "PYTHONHOME", "VIRTUAL_ENV", "CONDA_PREFIX", "CUDA_HOME", "HOME"}

// containerize writes a bare command as the "docker run" that does the same.
func (d *Deployment) containerize(in *Installed, command spaces.Command, site Site) (spaces.Command, error) {
	gpus := in.gpusNeeded(command, site.GPUs)
	c := Container{run: []string{"docker", "run"}, image: site.Image}
	start, known := in.program(command.Args)
	if c.image == "" && !known {
		return command, ErrNoImage
	} else if c.image == "" {
		var sameVersion bool
		if c.image, sameVersion = in.publishedImage(command, gpus); !sameVersion {
			d.notef("no image is known for the version that was tuned, so this is the newest, which may differ; name one with --image")
		}
	}
	args, workdir := command.Args, site.Dir
	if known {
		args = slices.Concat(d.programInImage(in, args[:start]), args[start:])
	}
	if in.Engine == &llamacpp && known && ImageProgram(c.image) != nil {
		args[0], workdir = "/app/llama-server", "/app" // it finds its libraries in its working folder
	}
	for _, assignment := range command.Env {
		if name, _, _ := strings.Cut(assignment, "="); slices.Contains(machineVariables, name) {
			d.notef("left out %s: the image has its own", name)
		} else {
			c = c.withEnv(assignment)
		}
	}
	c = d.mountPaths(c, in.LocalPaths(command, site.Dir), site.Dir, workdir)
	if model := in.ModelOf(command); model != "" && !slices.Contains(in.LocalPaths(command, site.Dir), model) {
		d.notef("each new container downloads %s, unless you mount a cache at /root/.cache", model)
	}
	if devices, _ := command.Getenv("CUDA_VISIBLE_DEVICES"); gpus > 0 && devices != "" {
		c = c.with("--gpus", "all") // of which the variable picks the same ones
	} else if gpus > 0 {
		c = c.with("--gpus", strconv.Itoa(gpus))
	}
	if in.helpStyle == argparseHelp {
		c = c.with("--ipc", "host") // PyTorch's workers share memory
	}
	c = c.with("-p", in.publication(command)).with("--entrypoint", args[0])
	c.args = args[1:]
	return spaces.Command{Args: c.Args()}, nil
}

// gpusNeeded goes by the flags where no GPU was watched, as without NVML.
func (in *Installed) gpusNeeded(command spaces.Command, watched int) int {
	devices, isSet := command.Getenv("CUDA_VISIBLE_DEVICES")
	switch {
	case isSet && (devices == "" || devices == "-1") || in.isCPUBuild(command):
		return 0
	case watched > 0:
		return watched
	case in.gpuFactors != nil:
		return in.GPUCount(command, math.MaxInt16)
	case isSet:
		return strings.Count(devices, ",") + 1
	}
	return 0
}

// programInImage leaves out the wrappers and folders of this machine.
func (d *Deployment) programInImage(in *Installed, program []string) []string {
	first := len(program) - 1
	for ; first > 0; first-- {
		if _, found := in.program(program[first:]); found {
			break
		}
	}
	inImage := slices.Clone(program[first:])
	if module := slices.Index(program, "-m"); module > 0 && module >= first-1 {
		isPython := func(arg string) bool { return strings.HasPrefix(filepath.Base(arg), "python") }
		if first = slices.IndexFunc(program, isPython); first < 0 {
			first = module - 1
		}
		inImage = append([]string{"python3"}, program[first+1:]...)
	}
	inImage[0] = filepath.Base(inImage[0])
	if !slices.Equal(inImage, program) {
		d.notef("the image runs %q in place of %q", strings.Join(inImage, " "), strings.Join(program, " "))
	}
	return inImage
}

// publication offers the container's port where the bare server listened, and no wider.
func (in *Installed) publication(command spaces.Command) string {
	port := in.portOf(command)
	switch host := in.hostOf(command); {
	case host == "localhost":
		return "127.0.0.1:" + port + ":" + port
	case net.ParseIP(host) != nil && !net.ParseIP(host).IsUnspecified():
		return net.JoinHostPort(host, port) + ":" + port
	}
	return port + ":" + port
}

func (in *Installed) portOf(command spaces.Command) string {
	if port, isSet := in.setting(command, "port"); isSet {
		return port.String()
	}
	if port := in.getenv(command, "LLAMA_ARG_PORT"); port != "" && in.Engine == &llamacpp {
		return port
	}
	if c, ok := ContainerOf(command.Args); ok && in.Engine == &openai && c.publishedPort() != "" {
		return c.publishedPort()
	}
	return strconv.Itoa(in.defaultPort)
}

// hostOf is the address that a command's server listens on, or "" for all or an unknown one.
func (in *Installed) hostOf(command spaces.Command) string {
	if host, isSet := in.setting(command, "host"); isSet {
		return host.String()
	}
	switch in.Engine {
	case &llamacpp:
		return cmp.Or(in.getenv(command, "LLAMA_ARG_HOST"), "127.0.0.1")
	case &sglang:
		return "127.0.0.1"
	}
	return ""
}

var (
	namesPath  = regexp.MustCompile(`(?i)(model|path|dir|file|template|lora|modules|mmproj|config|tokenizer|home|cache|root)$`)
	pathShaped = regexp.MustCompile(`^\.{0,2}/[^\n:]*$|^[^\n:]*\.(gguf|ya?ml|jinja|py)$`)
	pathInJSON = regexp.MustCompile(`"(?:model|path|lora_path)"\s*:\s*"([^"\\]+)"`)
)

// LocalPaths lists the files and folders of this machine that a bare command names. One that is absent is known by
// its looks.
func (in *Installed) LocalPaths(command spaces.Command, dir string) (paths []string) {
	consider := func(name, value string) {
		if !namesPath.MatchString(name) || name == "root-path" || strings.ContainsAny(value, ":\n") || value == "" || slices.Contains(paths, value) {
			return
		}
		if _, err := os.Stat(under(dir, value)); err == nil || pathShaped.MatchString(value) {
			paths = append(paths, value)
		}
	}
	if _, known := in.program(command.Args); !known {
		for _, word := range command.Args[1:in.FlagsStart(command.Args)] {
			consider("file", word)
		}
	}
	for _, a := range in.greedyArguments(command) {
		for _, value := range a.Values {
			for _, match := range pathInJSON.FindAllStringSubmatch(value, -1) {
				consider("path", match[1])
			}
			if _, path, named := strings.Cut(value, "="); named && strings.Contains(a.Name, "lora") {
				value = path
			}
			consider(withKey(cmp.Or(strings.TrimSuffix(a.Flag.ID, "-draft"), "model"), a.Key), value)
		}
	}
	consider("model", in.ModelOf(command))
	for _, assignment := range command.Env {
		if name, value, _ := strings.Cut(assignment, "="); !slices.Contains(machineVariables, name) {
			consider(name, value)
		}
	}
	return paths
}

func under(dir, path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(dir, path)
}

// companions matches the end of a path that is of no use without the files around it: one shard of a model, or a
// snapshot in Hugging Face's cache, which holds only links.
var companions = regexp.MustCompile(`/[^/]*-\d{5}-of-\d{5}\.gguf$|/snapshots/[0-9a-f]{40}(/.*)?$`)

// mountPaths puts each path where the unchanged command will look for it.
func (d *Deployment) mountPaths(c Container, paths []string, dir, workdir string) Container {
	for _, path := range paths {
		volume := companions.ReplaceAllString(under(dir, path), "") + ":" + companions.ReplaceAllString(under(workdir, path), "")
		if !slices.Contains(c.values("volume"), volume) {
			c = c.with("-v", volume)
		}
		if !filepath.IsAbs(path) && c.value("workdir") == "" {
			c = c.with("--workdir", workdir)
			d.notef("relative paths are taken to begin in %s", dir)
		}
	}
	return c
}

func (d *Deployment) notef(format string, args ...any) {
	d.Notes = append(d.Notes, fmt.Sprintf(format, args...))
}
