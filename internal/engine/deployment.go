package engine

import (
	"cmp"
	"encoding/csv"
	"net"
	"slices"
	"strconv"
	"strings"

	"autotune/spaces"
)

// Deployment is a server's container, in terms that Compose and Kubernetes share.
type Deployment struct {
	Image            string
	Entrypoint, Args []string // with no entry point, the image's own runs
	Env              []string // NAME=VALUE, or a NAME that is passed on from whoever starts the container
	Port             string   // that the server listens on
	ReadyPath        string   // empty where none is sure to exist
	Mounts           []Mount
	GPUs             GPURequest
	Options          []RunOption // the rest of "docker run"
	Notes            []string
}

// RunOption is an option of "docker run", by its long name. A switch has the value true or false.
type RunOption struct{ Name, Value string }

// Mount is a folder or file of the host, or else a named or anonymous volume.
type Mount struct {
	Source, Target string
	OnHost         bool
	Modes          []string // such as ro
}

// GPURequest is the GPUs that a container is given: all, so many, or these.
type GPURequest struct {
	All    bool
	Count  int
	IDs    []string
	Needed int // by the server, where it is given any
}

var shortRunOptions = map[string]string{"u": "user", "w": "workdir", "h": "hostname", "m": "memory", "l": "label"}

// Deploy describes the container that a command runs, or one that does what a bare command does.
func (in *Installed) Deploy(command spaces.Command, site Site) (*Deployment, error) {
	d := &Deployment{Port: in.portOf(command)}
	if in.Engine != &openai {
		d.ReadyPath = in.readyPaths[len(in.readyPaths)-1]
	}
	host := in.hostOf(command)
	d.GPUs.Needed = in.gpusNeeded(command, site.GPUs)
	c, ok := ContainerOf(command.Args)
	if _, named := in.setting(command, "host"); ok && !named && ImageProgram(c.image) != nil {
		host = "" // such an image listens on all addresses
	}
	if !ok {
		var err error
		if command, err = d.containerize(in, command, site); err != nil {
			return nil, err
		}
		c, _ = ContainerOf(command.Args)
	}
	switch reachable := host == "" || net.ParseIP(host).IsUnspecified(); {
	case !reachable && c.sharesNetwork():
		d.notef("the server listens on %s only", host)
	case !reachable:
		c, _ = ContainerOf(command.WithFlag(in, "host", "0.0.0.0").Args)
		d.notef("set --host 0.0.0.0: on %s, nothing outside the container could reach the server", host)
	case host == "" && in.Engine == &openai:
		d.notef("the server must listen on 0.0.0.0, port %s, to be reached from outside the container", d.Port)
	}
	if socket, isSet := command.Flag(in, "uds"); isSet {
		d.notef("the server listens on the socket %s, not on a port", socket)
	}
	if client := strings.Join(c.run, " "); client != "docker run" {
		d.notef("%q is not part of this file", client)
	}
	d.Image, d.Args = cmp.Or(site.Image, c.image), c.args
	for _, option := range c.options {
		d.read(option, command)
	}
	for _, assignment := range command.Env {
		if name, _, _ := strings.Cut(assignment, "="); !slices.Contains(c.values("env"), name) {
			d.notef("left out %s: it is set for the client, not for the container", name)
		}
	}
	return d, nil
}

func (d *Deployment) read(option runOption, client spaces.Command) {
	for _, name := range option.clustered() {
		d.Options = append(d.Options, RunOption{name, "true"})
	}
	name, value := cmp.Or(shortRunOptions[option.name], option.name), option.value
	switch {
	case name == "entrypoint" && value != "":
		d.Entrypoint = []string{value}
	case name == "env":
		variable, _, _ := strings.Cut(value, "=")
		if given, isSet := client.Getenv(value); isSet && value == variable {
			value += "=" + given
		}
		d.Env = slices.DeleteFunc(d.Env, func(entry string) bool { return strings.HasPrefix(entry+"=", variable+"=") })
		d.Env = append(d.Env, value)
	case name == "volume":
		d.Mounts = append(d.Mounts, readVolume(value))
	case name == "mount" && d.readMount(value):
	case name == "gpus":
		d.readGPUs(value)
	case name == "device" && strings.HasPrefix(value, cdiPrefix):
		d.GPUs.add(strings.TrimPrefix(value, cdiPrefix))
	case slices.Contains(runSwitches, name):
		on, err := strconv.ParseBool(value)
		d.Options = append(d.Options, RunOption{name, strconv.FormatBool(on || err != nil)})
	default:
		d.Options = append(d.Options, RunOption{name, value})
	}
}

// clustered names the switches before the last option of a word such as -dit.
func (o runOption) clustered() (names []string) {
	for _, letter := range strings.Split(o.words[0], "")[1:] {
		name := longRunOptions[letter]
		if name == o.name || !slices.Contains(runSwitches, name) {
			break
		}
		names = append(names, name)
	}
	return names
}

func readVolume(volume string) Mount {
	parts := strings.SplitN(volume, ":", 3)
	if len(parts) == 1 {
		return Mount{Target: volume}
	}
	mount := Mount{Source: parts[0], Target: parts[1], OnHost: strings.Contains(parts[0], "/") || strings.HasPrefix(parts[0], ".")}
	if len(parts) == 3 {
		mount.Modes = strings.Split(parts[2], ",")
	}
	return mount
}

// readMount takes a --mount that says no more than a -v can.
func (d *Deployment) readMount(description string) bool {
	var mount Mount
	for field := range strings.SplitSeq(description, ",") {
		switch key, value, _ := strings.Cut(field, "="); {
		case field == "type=bind" || field == "type=volume":
			mount.OnHost = value == "bind"
		case key == "source" || key == "src":
			mount.Source = value
		case key == "target" || key == "dst" || key == "destination":
			mount.Target = value
		case key == "readonly" || key == "ro":
			if value != "false" && value != "0" {
				mount.Modes = []string{"ro"}
			}
		default:
			return false
		}
	}
	d.Mounts = append(d.Mounts, mount)
	return true
}

func (d *Deployment) readGPUs(request string) {
	fields, err := csv.NewReader(strings.NewReader(request)).Read()
	if err != nil {
		fields = []string{strings.Trim(request, `"'`)}
	}
	for _, field := range fields {
		amount := strings.TrimPrefix(field, "count=")
		count, err := strconv.Atoi(amount)
		devices, named := strings.CutPrefix(field, "device=")
		switch {
		case named:
			for id := range strings.SplitSeq(devices, ",") {
				d.GPUs.add(id)
			}
		case amount == "all" || count < 0:
			d.GPUs.All = true
		case err == nil && d.GPUs.IDs != nil: // device=0,1 without its inner quotes
			d.GPUs.add(amount)
		case err == nil:
			d.GPUs.Count = count
		default:
			d.notef("left out %s of --gpus", field)
		}
	}
}

func (r *GPURequest) add(id string) {
	if id == "all" {
		r.All = true
	} else {
		r.IDs = append(r.IDs, id)
	}
}

// Supervised makes a container fit for a service manager, which must see it run and restarts it itself.
// It names the options that it took out.
func (c Container) Supervised() (_ Container, removed []string) {
	unfit := []string{"detach", "interactive", "tty", "restart"}
	options := c.options
	c.options = nil
	for _, option := range options {
		for _, name := range option.clustered() {
			if option.words = slices.Concat([]string{"-" + option.words[0][2:]}, option.words[1:]); slices.Contains(unfit, name) {
				removed = append(removed, "--"+name)
			} else {
				c = c.with("--" + name)
			}
		}
		if slices.Contains(unfit, option.name) {
			removed = append(removed, "--"+option.name)
		} else {
			c.options = append(c.options, option)
		}
	}
	if c.values("rm") == nil {
		c = c.with("--rm") // or its name would be taken at the next start
	}
	return c, removed
}
