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
	"sync/atomic"
	"syscall"
	"time"

	"github.com/spf13/pflag"

	"autotune/internal/testproc"
)

const (
	scriptedImage  = "vllm/vllm-openai:v0.32.0"
	daemonVariable = "SCRIPTED_DOCKERD"
)

func dockerSpace(options, more string) string {
	return "command: docker run " + options + " " + scriptedImage + " org/model --port 8000\n" +
		"objective: p50-ttft\nguard-rails: false\nworkload: {concurrency: 2, requests: 8, warmup: 0, output-tokens: 4}\n" +
		"params:\n  max-num-seqs: {min: 1, max: 1000}\n" + more
}

// dockerd plays Docker's daemon for the tests of --gpus, which a real engine refuses without a GPU. The others use podmanUser.
type dockerd struct {
	*user
	mu         sync.Mutex
	containers map[string]*container
	servers    []*container // all that were started for more than a question
	together   int          // so many servers after the first are held back until all have been asked for
	asked      atomic.Int32
}

type container struct {
	name, gpus string
	env, args  []string
	cmd        *exec.Cmd
	exited     chan struct{}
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
	flags.StringVar(&c.name, "name", "", "")
	flags.StringVar(&c.gpus, "gpus", "", "")
	flags.String("pull", "", "")
	flags.StringArrayP("publish", "p", nil, "")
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
	c.cmd.Dir, c.cmd.Env, c.cmd.Stdout, c.cmd.Stderr = d.dir, append([]string{}, c.env...), out, out
	if slices.Contains(c.args, "--port") && d.asked.Add(1) > 1 {
		for began := time.Now(); int(d.asked.Load()) <= d.together; time.Sleep(10 * time.Millisecond) {
			if time.Since(began) > time.Minute {
				d.Errorf("%d servers never ran side by side", d.together)
				break
			}
		}
	}

	d.mu.Lock()
	must(0, c.cmd.Start())
	d.containers[c.name] = c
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
