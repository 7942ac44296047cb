package scaffold

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"gopkg.in/yaml.v3"

	"autotune/internal/engine"
	"autotune/spaces"
)

var (
	yamlErrorLine = regexp.MustCompile(`(?s)^yaml: (?:unmarshal errors:\s*)?(?:line (\d+): )?(.*)`)
	// podReference is Kubernetes' own $(NAME); $$ escapes it.
	podReference = regexp.MustCompile(`\$\$|\$\((\w+)\)`)
)

// podContainer is the part of a Kubernetes container that says what runs.
type podContainer struct {
	Image         string
	Command, Args []string
	Env           []podVariable
	EnvFrom       []any `yaml:"envFrom"`

	line int
}

type podVariable struct {
	Name, Value string
	ValueFrom   map[string]any `yaml:"valueFrom"`
}

// scriptOfContainers writes the server's container as the script that would start it inside its image.
func (r *reader) scriptOfContainers(containers []podContainer) (string, error) {
	if servers := slices.DeleteFunc(slices.Clone(containers), func(c podContainer) bool { return !c.serves() }); len(servers) > 0 {
		containers = servers
	}
	if len(containers) > 1 {
		return "", r.errorf(containers[1].line, "this and the container on line %d could both be the server; give one", containers[0].line)
	}
	c := containers[0]
	r.pinnedLine = c.line
	args := c.argv()
	if len(args) == 0 || strings.HasPrefix(args[0], "-") {
		return "", r.errorf(0, "the container has no command, and its image's entry point is not known; add command: or image:")
	}
	if template := kserveTemplate.FindString(strings.Join(args, " ")); template != "" {
		r.notef("%s is not filled in: add the InferenceService to the input, or write its value in the space", template)
	}
	if strings.Contains(strings.Join(args, " "), modelMount) {
		r.notef("KServe puts the model in %s: if it is elsewhere where the study runs, give --model", modelMount)
	}
	if len(c.EnvFrom) > 0 {
		r.notef("envFrom is not read: export those variables before a study")
	}
	r.notef("the space runs the container's command itself: run autotune inside that image, or where the same engine is installed")

	defined := spaces.Command{}
	expand := func(text string) string {
		return podReference.ReplaceAllStringFunc(text, func(reference string) string {
			if value, isSet := defined.Getenv(strings.Trim(reference, "$()")); isSet {
				return value
			} else if reference == "$$" {
				return "$"
			} else if c.EnvFrom != nil {
				return standInFor(strings.Trim(reference, "$()"))
			}
			return reference
		})
	}
	for _, variable := range c.Env {
		if variable.ValueFrom != nil {
			variable.Value = standInFor(variable.Name)
		}
		if !assignment.MatchString(variable.Name + "=") {
			return "", r.errorf(0, "%q is not a valid variable name in a shell command", variable.Name)
		}
		defined = defined.WithEnv(variable.Name, expand(variable.Value))
	}
	for _, arg := range args {
		defined.Args = append(defined.Args, expand(arg))
	}
	return r.shellWithStandIns(defined), nil
}

// shellWithStandIns writes a stand-in as a use of its variable, which is then taken for unset: its value is the cluster's.
func (r *reader) shellWithStandIns(command spaces.Command) string {
	deferred := spaces.Secrets{}
	for _, match := range standIn.FindAllStringSubmatch(strings.Join(slices.Concat(command.Env, command.Args), " "), -1) {
		deferred[match[1]] = ""
		command = command.Fill(match[0], "${"+match[1]+"}")
		r.environ = slices.DeleteFunc(r.environ, func(entry string) bool { return strings.HasPrefix(entry, match[1]+"=") })
	}
	return command.Shell(deferred)
}

func (c podContainer) argv() []string {
	if len(c.Command) > 0 {
		return slices.Concat(c.Command, c.Args)
	}
	return slices.Concat(engine.ImageProgram(c.Image), c.Args)
}

func (c podContainer) serves() bool {
	return engine.Launches(strings.Fields(strings.Join(c.argv(), " ")))
}

// containersIn looks through every document, so that any kind of workload will do, and so will a piece of one.
func (r *reader) containersIn(documents []*yaml.Node) (containers []podContainer, err error) {
	var visit func(node *yaml.Node) error
	visit = func(node *yaml.Node) error {
		children := node.Content
		if node.Kind == yaml.MappingNode {
			children = nil
			for pair := range slices.Chunk(node.Content, 2) {
				switch key := pair[0].Value; {
				case key == "command" || key == "args":
					c, err := r.decodeContainer(node)
					containers = append(containers, c)
					return err
				case key != "initContainers" && key != "metadata" && key != "lifecycle" && key != "status" && !strings.HasSuffix(key, "Probe"):
					children = append(children, pair[1])
				}
			}
		}
		for _, child := range children {
			if err := visit(child); err != nil {
				return err
			}
		}
		return nil
	}
	for _, document := range documents {
		if err := visit(document); err != nil {
			return nil, err
		}
	}
	return containers, nil
}

func (r *reader) yamlError(err error) error {
	match := yamlErrorLine.FindStringSubmatch(err.Error())
	if match == nil {
		return r.errorf(0, "not a valid manifest: %w", err)
	}
	line, _ := strconv.Atoi(match[1])
	if strings.Contains(match[2], "cannot start any token") || strings.Contains(match[2], "tab character") {
		return r.errorf(line, "not valid YAML: indent with spaces, not tabs, and put quotes around a value that begins with @, %% or `")
	}
	return r.errorf(line, "not a valid manifest: %s", match[2])
}
