package deploy

import (
	"cmp"
	"net"
	"slices"
	"strconv"
	"strings"

	"autotune/internal/container"
	"autotune/spaces"
)

// service is a server's container, in terms that Compose and Kubernetes share.
type service struct {
	image            string
	entrypoint, args []string // with no entry point, the image's own runs
	env              []string // NAME=VALUE, or a NAME that is passed on from whoever starts the container
	port             string   // that the server listens on
	readyPath        string   // empty where none is sure to answer
	mounts           []container.Mount
	gpus             container.GPURequest
	options          []container.Option // the rest of "docker run"
}

// service describes the container that the command runs, or one that does what a bare command does.
func (d *draft) service() (*service, error) {
	command, host := d.command, d.host()
	run, ok := container.Parse(command.Args)
	if !ok {
		var err error
		if run, err = d.containerize(); err != nil {
			return nil, err
		}
		command = spaces.Command{Args: run.Argv()}
	} else if d.flags.Text("host") == "" && d.flags.Image.Serves(run.Image) {
		host = "" // such an image listens on all addresses
	}
	s, server := &service{port: d.port()}, d.flags.Server
	if d.flags.IsKnown() && d.flags.Text(server.ListenFlags...) == "" {
		s.readyPath = server.ReadyPaths[len(server.ReadyPaths)-1]
	}
	switch reachable := host == "" || net.ParseIP(host).IsUnspecified(); {
	case !reachable && run.SharesNetwork():
		d.notef("the server listens on %s only", host)
	case !reachable:
		run, _ = container.Parse(command.WithFlag(d.flags, "host", "0.0.0.0").Args)
		d.notef("set --host 0.0.0.0: on %s, nothing outside the container could reach the server", host)
	case host == "" && !d.flags.IsKnown():
		d.notef("the server must listen on 0.0.0.0, port %s, to be reached from outside the container", s.port)
	}
	if socket := d.flags.Text(server.SocketFlag); socket != "" {
		d.notef("the server listens on the socket %s, not on a port", socket)
	}
	if client := strings.Join(run.Client, " "); client != "docker run" {
		d.notef("%q is not part of this file", client)
	}
	s.image, s.args = cmp.Or(d.Image, run.Image), run.Args
	for _, option := range run.Options() {
		s.add(option, command)
	}
	s.gpus, _ = run.GPUs()
	for _, field := range s.gpus.Unknown {
		d.notef("left out %s of --gpus", field)
	}
	for _, assignment := range command.Env {
		if name, _, _ := strings.Cut(assignment, "="); !slices.Contains(run.Values("env"), name) {
			d.notef("left out %s: it is set for the client, not for the container", name)
		}
	}
	return s, nil
}

func (s *service) add(option container.Option, client spaces.Command) {
	switch mount, isMount := option.Mount(); {
	case option.RequestsGPUs():
	case isMount && !mount.Partial:
		s.mounts = append(s.mounts, mount)
	case option.Name == "entrypoint" && option.Value != "":
		s.entrypoint = []string{option.Value}
	case option.Name == "env":
		name, _, hasValue := strings.Cut(option.Value, "=")
		if value, isSet := client.Getenv(name); isSet && !hasValue {
			option.Value += "=" + value
		}
		s.env = slices.DeleteFunc(s.env, func(entry string) bool { return strings.HasPrefix(entry+"=", name+"=") })
		s.env = append(s.env, option.Value)
	default:
		s.options = append(s.options, option)
	}
}

func (d *draft) port() string {
	f := d.flags
	if port := cmp.Or(f.Text("port"), f.Getenv(f.Server.PortVariable)); port != "" {
		return port
	}
	if run, _ := container.Parse(d.Argv); !f.IsKnown() && run.PublishedPort() != "" {
		return run.PublishedPort()
	}
	return strconv.Itoa(f.Server.Port)
}

// host is the address that the server listens on, or "" for all or an unknown one.
func (d *draft) host() string {
	return cmp.Or(d.flags.Text("host"), d.flags.Getenv(d.flags.Server.HostVariable), d.flags.Server.Host)
}
