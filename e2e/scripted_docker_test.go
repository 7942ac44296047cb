package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"github.com/spf13/pflag"

	"autotune/internal/testproc"
)

const (
	scriptedImage  = "vllm/vllm-openai:v0.32.0"
	daemonVariable = "SCRIPTED_DOCKERD"
)

// dockerd plays Docker's daemon inside the test's process. So, like real ones, its containers are no descendants
// of autotune, and outlive their client.
type dockerd struct {
	*user
	mu         sync.Mutex
	containers map[string]*container
	servers    []*container // all that were started for more than a question
}

type container struct {
	name, gpus, network, restart string
	publish, env, args           []string
	detach, tty                  bool
	others                       int // containers that existed at its start
	cmd                          *exec.Cmd
	exited                       chan struct{}
}

type dockerCall struct{ Args, Env []string }

// newDockerUser has a PATH with the scripted client alone: no engine, and no real docker.
func newDockerUser(u *user) *dockerd {
	d := &dockerd{user: u, containers: map[string]*container{}}
	path := u.TempDir()
	check(u, os.Symlink(must(os.Executable()), filepath.Join(path, "docker")))
	server := httptest.NewServer(d)
	u.env = append(u.env, "PATH="+path, daemonVariable+"="+server.URL)
	u.Cleanup(func() {
		for _, name := range d.names() {
			u.Errorf("the container %s was left behind", name)
			d.end(name, true, io.Discard)
		}
		server.Close()
	})
	return d
}

func runDockerClient() {
	call := must(json.Marshal(dockerCall{os.Args[1:], os.Environ()}))
	response, err := http.Post(os.Getenv(daemonVariable), "application/json", bytes.NewReader(call))
	must(0, err)
	must(io.Copy(os.Stdout, response.Body))
	response.Body.Close()
	os.Exit(must(strconv.Atoi(response.Trailer.Get("Status"))))
}

func (d *dockerd) names() (names []string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for name := range d.containers {
		names = append(names, name)
	}
	return names
}

func (d *dockerd) started() []*container {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Clone(d.servers)
}

func (d *dockerd) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var call dockerCall
	must(0, json.NewDecoder(r.Body).Decode(&call))
	w.Header().Set("Trailer", "Status")
	status := 125
	switch last := call.Args[len(call.Args)-1]; call.Args[0] {
	case "run":
		status = d.run(call, w)
	case "stop", "rm":
		status = d.end(last, call.Args[0] == "rm", w)
	}
	w.Header().Set("Status", strconv.Itoa(status))
}

func (d *dockerd) end(name string, remove bool, out io.Writer) int {
	d.mu.Lock()
	c := d.containers[name]
	if remove {
		delete(d.containers, name)
	}
	d.mu.Unlock()
	if c == nil {
		fmt.Fprintln(out, "Error response from daemon: No such container:", name)
		return 1
	}
	_ = testproc.SignalChild(c.cmd, syscall.SIGKILL)
	<-c.exited
	return 0
}

func (d *dockerd) run(call dockerCall, out io.Writer) int {
	c := &container{exited: make(chan struct{})}
	flags := pflag.NewFlagSet("run", pflag.ContinueOnError)
	flags.SetInterspersed(false)
	for name, value := range map[string]*string{"name": &c.name, "gpus": &c.gpus, "network": &c.network, "restart": &c.restart, "ipc": new(""), "pull": new("")} {
		flags.StringVar(value, name, "", "")
	}
	flags.StringArrayVarP(&c.publish, "publish", "p", nil, "")
	flags.BoolVarP(&c.detach, "detach", "d", false, "")
	flags.BoolVarP(&c.tty, "tty", "t", false, "")
	flags.BoolP("interactive", "i", false, "")
	flags.StringArrayP("volume", "v", nil, "")
	env, entrypoint, autoRemove := flags.StringArrayP("env", "e", nil, ""), flags.String("entrypoint", "", ""), flags.Bool("rm", false, "")
	if err := flags.Parse(call.Args[1:]); err != nil || flags.Arg(0) != scriptedImage {
		fmt.Fprintf(out, "docker: Error response from daemon: No such image: %s (%v)\n\nRun 'docker run --help' for more information\n", flags.Arg(0), err)
		return 125
	}
	for _, entry := range *env {
		if i := slices.IndexFunc(call.Env, func(own string) bool { return strings.HasPrefix(own, entry+"=") }); i >= 0 {
			entry = call.Env[i]
		}
		c.env = append(c.env, entry)
	}
	if c.args = flags.Args()[1:]; *entrypoint == "python3" {
		c.args = []string{"--version"}
	} else if slices.Contains(c.args, "--version") {
		return 2 // as "vllm serve --version" does
	}
	c.cmd = exec.Command(filepath.Join(binDir, "vllm"), append([]string{"serve"}, c.args...)...)
	c.cmd.Dir, c.cmd.Env, c.cmd.Stdout, c.cmd.Stderr = d.dir, append([]string{}, c.env...), ignoreErrors{out}, ignoreErrors{out}

	d.mu.Lock()
	must(0, c.cmd.Start())
	c.others, d.containers[c.name] = len(d.containers), c
	if slices.Contains(c.args, "--port") {
		d.servers = append(d.servers, c)
	}
	d.mu.Unlock()
	_ = c.cmd.Wait()
	if close(c.exited); *autoRemove {
		d.end(c.name, true, io.Discard)
	}
	return c.cmd.ProcessState.ExitCode() & 0xff
}

// ignoreErrors lets a container write on after its client has gone.
type ignoreErrors struct{ io.Writer }

func (l ignoreErrors) Write(p []byte) (int, error) {
	_, _ = l.Writer.Write(p)
	return len(p), nil
}
