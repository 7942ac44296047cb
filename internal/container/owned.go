package container

import (
	"context"
	"crypto/rand"
	"fmt"
	"math"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"autotune/launcher"
)

const (
	// RemoveTimeout is long because a container that holds much GPU memory takes seconds to die.
	RemoveTimeout = 2 * time.Minute
	// ClientFailed is the status with which a client reports a failure of its own, or of its daemon.
	ClientFailed = 125
)

var errorLine = regexp.MustCompile(`(?i)\b(error|fatal|failed)\b`)

// ClientError picks the line of a failed client's output that says why: the first error, or else the last line.
func ClientError(output string) (reason string) {
	for line := range strings.Lines(output) {
		if line = strings.TrimSpace(line); line == "" || strings.Contains(line, "--help'") { // the client's closing advice
			continue
		}
		if reason = line; errorLine.MatchString(line) && !strings.HasPrefix(strings.ToUpper(line), "WARN") {
			break
		}
	}
	return reason
}

// Owned is a container that we named, and must remove: it is the daemon's child, and outlives any process of ours.
type Owned struct {
	Name   string   `json:"name"`
	Client []string `json:"client"`
	Env    []string `json:"env,omitempty"` // what the command sets for the client, such as DOCKER_HOST
}

// Own gives the container a name that no other has. env is the command's, with its secrets as references.
func (r Run) Own(env []string) (Run, *Owned) {
	owned := &Owned{Name: "autotune-" + strings.ToLower(rand.Text()[:12]), Client: r.Client[:len(r.Client)-1]}
	for _, assignment := range env {
		if name, value, _ := strings.Cut(assignment, "="); isClientVariable(name) && !strings.Contains(value, "${") {
			owned.Env = append(owned.Env, assignment)
		}
	}
	return r.With("--name", owned.Name), owned
}

// Stop asks the server to exit, and has it killed after the grace period.
func (o *Owned) Stop(ctx context.Context, grace time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, grace+RemoveTimeout)
	defer cancel()
	_, _ = o.run(ctx, slices.Concat(o.Client, []string{"stop", "-t", strconv.Itoa(int(math.Ceil(grace.Seconds()))), o.Name})) // Remove follows
}

// Remove kills and removes the container. It is no error if there is none.
func (o *Owned) Remove() error {
	ctx, cancel := context.WithTimeout(context.Background(), RemoveTimeout)
	defer cancel()
	output, err := o.run(ctx, o.RemoveArgs())
	if err == nil || strings.Contains(strings.ToLower(output), "no such container") {
		return nil
	}
	return fmt.Errorf("removing the container %s: %w: %s", o.Name, err, output)
}

// RemoveArgs is the command that [Owned.Remove] runs.
func (o *Owned) RemoveArgs() []string {
	return slices.Concat(o.Client, []string{"rm", "-f", "-v", o.Name})
}

func (o *Owned) run(ctx context.Context, args []string) (string, error) {
	env := append(os.Environ(), o.Env...)
	program, err := launcher.LookPath(args[0], env)
	if err != nil {
		return "", err
	}
	cmd := exec.CommandContext(ctx, program, args[1:]...)
	cmd.Env, cmd.WaitDelay = env, time.Second
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // out of Ctrl-C's reach
	output, err := cmd.CombinedOutput()
	return strings.Join(strings.Fields(string(output)), " "), err
}
