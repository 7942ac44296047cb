package engine

import (
	"context"
	"crypto/rand"
	"fmt"
	"math"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"autotune/launcher"
	"autotune/probe"
	"autotune/spaces"
)

// A container that holds much GPU memory takes seconds to die.
const removalTimeout = 2 * time.Minute

// OwnedContainer is a container that we named, and must remove: it is the daemon's child, and outlives any process of ours.
type OwnedContainer struct {
	Name   string   `json:"name"`
	Client []string `json:"client"`
	Env    []string `json:"env,omitempty"` // what the command sets for the client, such as DOCKER_HOST
}

// attached drops what would part a container from its client, bring it back, or clash with the user's own.
func (c Container) attached() Container {
	c = c.without("detach", "interactive", "tty", "quiet", "attach", "sig-proxy", "name", "restart", "rm", "rmi", "replace", "cidfile", "publish", "publish-all")
	for i, option := range c.options {
		if first := option.words[0]; len(first) > 2 && first[1] != '-' { // -dv keeps its v
			c.options[i].words = append([]string{"-" + strings.TrimLeft(first[1:], "ditPq")}, option.words[1:]...)
		}
	}
	return c
}

// Own gives the container a name that no other has. env is the command's, with its secrets as references.
func (c Container) Own(env []string) (Container, *OwnedContainer) {
	owned := &OwnedContainer{Name: "autotune-" + strings.ToLower(rand.Text()[:12]), Client: c.run[:len(c.run)-1]}
	for _, assignment := range env {
		if name, value, _ := strings.Cut(assignment, "="); isClientVariable(name) && !strings.Contains(value, "${") {
			owned.Env = append(owned.Env, assignment)
		}
	}
	return c.with("--name", owned.Name), owned
}

// Stop asks the server to exit, and has it killed after the grace period.
func (o *OwnedContainer) Stop(ctx context.Context, grace time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, grace+removalTimeout)
	defer cancel()
	_, _ = o.client(ctx, "stop", "-t", strconv.Itoa(int(math.Ceil(grace.Seconds()))), o.Name) // Remove has the last word
}

// Remove kills and removes the container. One that is gone, or never was, is as good.
func (o *OwnedContainer) Remove() error {
	ctx, cancel := context.WithTimeout(context.Background(), removalTimeout)
	defer cancel()
	said, err := o.client(ctx, o.removal()[len(o.Client):]...)
	if err == nil || strings.Contains(strings.ToLower(said), "no such container") {
		return nil
	}
	return fmt.Errorf("removing the container %s: %w: %s", o.Name, err, said)
}

func (o *OwnedContainer) removal() []string {
	return slices.Concat(o.Client, []string{"rm", "-f", "-v", o.Name})
}

func (o *OwnedContainer) client(ctx context.Context, args ...string) (string, error) {
	env := append(os.Environ(), o.Env...)
	program, err := launcher.LookPath(o.Client[0], env)
	if err != nil {
		return "", err
	}
	cmd := exec.CommandContext(ctx, program, slices.Concat(o.Client[1:], args)...)
	cmd.Env, cmd.WaitDelay = env, time.Second
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // out of Ctrl-C's reach
	said, err := cmd.CombinedOutput()
	return Printable(strings.TrimSpace(string(said))), err
}

func (c Container) sharesNetwork() bool { return c.value("network") == "host" }

// publishedPort is the container's side of its first -p.
func (c Container) publishedPort() string {
	for _, mapping := range c.values("publish") {
		return strings.TrimSuffix(mapping[strings.LastIndex(mapping, ":")+1:], "/tcp")
	}
	return ""
}

// OnGPUs gives the container these GPUs and no others. With none known, it keeps what its command says.
func (c Container) OnGPUs(uuids []string) Container {
	if len(uuids) == 0 {
		return c
	}
	list := strings.Join(uuids, ",")
	c = c.withoutEnv("CUDA_VISIBLE_DEVICES").withoutEnv("NVIDIA_VISIBLE_DEVICES")
	if _, isSet := (spaces.Command{Env: c.Environ(nil)}).Getenv("CUDA_VISIBLE_DEVICES"); isSet || c.values("privileged") != nil {
		c = c.withEnv("CUDA_VISIBLE_DEVICES=" + list) // against an env file, or where the container sees every device
	}
	switch {
	case c.value("gpus") != "":
		return c.without("gpus").with("--gpus", `"device=`+list+`"`) // the value is CSV, so a list needs its own quotes
	case c.cdiDevices() != nil:
		c = c.withoutWhere(func(option runOption) bool {
			return option.name == "device" && strings.HasPrefix(option.value, cdiPrefix)
		})
		for _, uuid := range uuids {
			c = c.with("--device", cdiPrefix+uuid)
		}
		return c
	}
	return c.withEnv("NVIDIA_VISIBLE_DEVICES=" + list)
}

const cdiPrefix = "nvidia.com/gpu="

func (c Container) cdiDevices() (devices []string) {
	for _, device := range c.values("device") {
		if name, isGPU := strings.CutPrefix(device, cdiPrefix); isGPU {
			devices = append(devices, name)
		}
	}
	return devices
}

// VisibleGPUs returns those of the machine's GPUs that a command's server sees.
func VisibleGPUs(command spaces.Command, environ []string, gpus []probe.GPU) []probe.GPU {
	command = passEnv(command)
	env := slices.Concat(command.Env, environ)
	if c, ok := ContainerOf(command.Args); ok {
		env = c.Environ(env)
		gpus = c.grantedGPUs(env, gpus)
	}
	devices, isSet := spaces.Command{Env: env}.Getenv("CUDA_VISIBLE_DEVICES")
	return probe.Visible(gpus, devices, isSet)
}

func (c Container) grantedGPUs(env []string, gpus []probe.GPU) []probe.GPU {
	request := strings.NewReplacer(`"`, "", "'", "").Replace(c.value("gpus"))
	devices := strings.Join(c.cdiDevices(), ",")
	if _, listed, named := strings.Cut(request, "device="); named {
		devices = listed
	} else if request != "" {
		for field := range strings.SplitSeq(request, ",") {
			if count, err := strconv.Atoi(strings.TrimPrefix(field, "count=")); err == nil && count >= 0 {
				return gpus[:min(count, len(gpus))]
			}
		}
		return gpus
	} else if devices == "" {
		var isSet bool
		if devices, isSet = (spaces.Command{Env: env}).Getenv("NVIDIA_VISIBLE_DEVICES"); !isSet && c.value("runtime") == "nvidia" {
			return gpus // CUDA images ask for all
		}
	}
	granted := probe.Visible(gpus, devices, devices != "all")
	slices.SortStableFunc(granted, func(a, b probe.GPU) int { return a.Index - b.Index }) // as they are numbered inside
	return granted
}
