// Package launcher starts a server, waits until it is ready, and stops its whole process tree.
//
// Processes are found by ancestry and never by name: engines rewrite their workers' titles, and an unrelated
// process may carry the same one.
package launcher

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

// Spec says what to start.
type Spec struct {
	Args []string
	Env  []string // the whole environment; its PATH finds the program
	// Stdout and Stderr receive the output of the process and its descendants. With no Stderr, both streams go to
	// Stdout in the order written.
	Stdout, Stderr io.Writer
}

// Process is a started program.
type Process struct {
	pid    int
	exited chan struct{}
	status syscall.WaitStatus
}

// Exited is closed when the program itself has ended. Its descendants may live on.
func (p *Process) Exited() <-chan struct{} { return p.exited }

func (p *Process) running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

// ExitCode waits for the program to end. Death by a signal is 128 plus its number, as in a shell.
func (p *Process) ExitCode() int {
	if <-p.exited; p.status.Signaled() {
		return 128 + int(p.status.Signal())
	}
	return p.status.ExitStatus()
}

// Ending waits for the program to end, and says how it did.
func (p *Process) Ending() string {
	if <-p.exited; p.status.Signaled() {
		return fmt.Sprintf("signal %d (%v)", p.status.Signal(), p.status.Signal())
	}
	return fmt.Sprintf("exit status %d", p.status.ExitStatus())
}

// ErrExited is returned when a program ends while it is awaited.
var ErrExited = errors.New("the process exited")

// WaitReady polls until ready says yes, the program ends, or ctx does.
func (p *Process) WaitReady(ctx context.Context, ready func(context.Context) bool) error {
	ctx, cancel := p.WhileRunning(ctx)
	defer cancel()
	for begun := time.Now(); !ready(ctx); {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(pollInterval(begun)):
		}
	}
	return nil
}

// WhileRunning returns a context that also ends, with [ErrExited] as its cause, when the program does.
func (p *Process) WhileRunning(parent context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(parent)
	go func() {
		select {
		case <-p.exited:
			cancel(ErrExited)
		case <-ctx.Done():
		}
	}()
	return ctx, func() { cancel(nil) }
}

// pollInterval grows with the wait, so that a quick change is seen at once and a slow one costs little.
func pollInterval(begun time.Time) time.Duration {
	return min(max(time.Since(begun)/10, 2*time.Millisecond), 100*time.Millisecond)
}

// FreePort returns a loopback port that nothing is bound to, with or without port reuse.
func FreePort() (int, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return 0, fmt.Errorf("finding a free port: %w", err)
	}
	defer listener.Close()
	return listener.Addr().(*net.TCPAddr).Port, nil
}

// LookPath finds a program as a shell with that environment would.
func LookPath(program string, env []string) (string, error) {
	if strings.Contains(program, "/") {
		return exec.LookPath(program)
	}
	path := os.Getenv("PATH")
	for _, assignment := range env {
		if value, ok := strings.CutPrefix(assignment, "PATH="); ok {
			path = value
		}
	}
	for _, folder := range filepath.SplitList(path) {
		if candidate, err := filepath.Abs(filepath.Join(folder, program)); err == nil {
			if found, err := exec.LookPath(candidate); err == nil {
				return found, nil
			}
		}
	}
	return "", &exec.Error{Name: program, Err: exec.ErrNotFound}
}
