// Package process runs "autotune trial", directly or through ssh or srun, and is the controller's end of its protocol.
//
// The protocol runs over the standard streams. A closed input stops the trial, so none outlives its controller.
package process

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"time"

	"autotune/internal/termtext"
	"autotune/internal/trial"
)

const (
	// ExitWait is how long a process that has nothing left to do may take to exit.
	ExitWait   = 10 * time.Second
	signalWait = 5 * time.Second
)

// Process is "autotune trial", or the ssh or srun that stands for it here.
type Process struct {
	*conn
	Hello    trial.Hello
	cmd      *exec.Cmd
	out      *os.File
	stderr   stderrTail
	exited   chan struct{}
	stopOnce sync.Once
}

// Executable is, on Linux, still the running program after an upgrade has replaced its file.
func Executable() (string, error) {
	if runtime.GOOS == "linux" {
		return "/proc/self/exe", nil
	}
	return os.Executable()
}

// Start gives the process a session of its own, where it gets neither the terminal's signals nor those sent to our
// process group.
func Start(cmd *exec.Cmd, maxSilence time.Duration, onStderr func(string)) (*Process, error) {
	p := &Process{cmd: cmd, exited: make(chan struct{}), stderr: stderrTail{onLine: onStderr}}
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.SysProcAttr.Setsid = true
	cmd.Stderr, cmd.WaitDelay = &p.stderr, time.Second // a shared ssh connection outlives us, and keeps the pipe
	out, theirs, err := os.Pipe()                      // exec.Cmd's would be closed at the exit, with the result unread
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	p.out, cmd.Stdout = out, theirs
	in, err := cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		out.Close()
		return nil, err
	}
	p.conn = newConn(in, out, maxSilence)
	go func() {
		_ = cmd.Wait() // the result, or its absence, says more than the status
		close(p.exited)
	}()
	return p, nil
}

// AwaitHello waits for the first message, and stops the process if none comes.
func (p *Process) AwaitHello(ctx context.Context, maxSilence time.Duration, signals ...syscall.Signal) (err error) {
	if p.Hello, err = p.readHello(ctx, maxSilence); err == nil {
		return nil
	}
	wait := time.Duration(0)
	if errors.Is(err, io.EOF) {
		wait = ExitWait
	}
	p.Stop(wait, signals...)
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return errors.New(p.explain(err))
}

// Stop closes the input and waits for the exit. After wait it sends each signal in turn, and at last SIGKILL.
func (p *Process) Stop(wait time.Duration, signals ...syscall.Signal) {
	p.stopOnce.Do(func() {
		defer p.out.Close()
		p.close()
		for _, signal := range append(signals, syscall.SIGKILL) {
			select {
			case <-p.exited:
				return
			case <-time.After(wait):
				_ = p.cmd.Process.Signal(signal) // already gone is as good
				wait = signalWait
			}
		}
		<-p.exited
	})
}

// PID is the process's id on this machine.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Stderr returns the first and the last few lines of the standard error.
func (p *Process) Stderr() string { return p.stderr.String() }

// explain says why an ended process gave no more messages.
func (p *Process) explain(err error) string {
	cause := p.cmd.ProcessState.String()
	if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) {
		cause = err.Error()
	}
	if stderr := p.stderr.String(); stderr != "" {
		return fmt.Sprintf("%s (%s)", stderr, cause)
	}
	return cause
}

// stderrTail keeps a few lines of a process's standard error: the first, which holds a panic's cause, and the last.
type stderrTail struct {
	onLine func(string) // may be nil

	mu      sync.Mutex
	pending string
	lines   []string
}

func (r *stderrTail) Write(p []byte) (int, error) {
	const maxLines, maxLineBytes = 4, 400
	for part := range strings.Lines(string(p)) {
		r.mu.Lock()
		r.pending += part[:min(len(part), maxLineBytes-len(r.pending))]
		var line string
		if strings.HasSuffix(part, "\n") {
			line, r.pending = termtext.Printable(strings.TrimSpace(r.pending)), ""
		}
		if line != "" {
			if r.lines = append(r.lines, line); len(r.lines) > maxLines {
				r.lines = append(r.lines[:1], r.lines[2:]...)
			}
		}
		r.mu.Unlock()
		if line != "" && r.onLine != nil {
			r.onLine(line)
		}
	}
	return len(p), nil
}

func (r *stderrTail) String() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return strings.Trim(strings.Join(r.lines, "; ")+"; "+termtext.Printable(r.pending), "; ")
}
