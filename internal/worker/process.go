package worker

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"time"

	"autotune/internal/engine"
	"autotune/internal/trial"
)

const (
	// exitWait is how long a process that has nothing left to do may take to exit.
	exitWait   = 10 * time.Second
	signalWait = 5 * time.Second
)

// process is "autotune trial", or the ssh or srun that stands for it here.
type process struct {
	*conversation
	hello  trial.Hello
	cmd    *exec.Cmd
	out    *os.File
	stderr remarks
	exited chan struct{}
	ending sync.Once
}

// startProcess gives it a session of its own, where it gets neither the terminal's signals nor those sent to our
// process group.
func startProcess(cmd *exec.Cmd, patience time.Duration, onRemark func(string)) (*process, error) {
	p := &process{cmd: cmd, exited: make(chan struct{}), stderr: remarks{onLine: onRemark}}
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
	p.conversation = converse(in, out, patience)
	go func() {
		_ = cmd.Wait() // the result, or its absence, says more than the status
		close(p.exited)
	}()
	return p, nil
}

// awaitHello ends the process if it does not get that far.
func (p *process) awaitHello(ctx context.Context, patience time.Duration, signals ...syscall.Signal) (err error) {
	if p.hello, err = p.greet(ctx, patience); err == nil {
		return nil
	}
	wait := time.Duration(0)
	if errors.Is(err, io.EOF) {
		wait = exitWait
	}
	p.end(wait, signals...)
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return errors.New(p.explain(err))
}

// end hangs up and waits for the exit, which it then hastens with each signal in turn, and at last SIGKILL.
func (p *process) end(wait time.Duration, signals ...syscall.Signal) {
	p.ending.Do(func() {
		defer p.out.Close()
		p.hangUp()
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

// explain says why an ended process gave no more messages.
func (p *process) explain(err error) string {
	cause := p.cmd.ProcessState.String()
	if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) {
		cause = err.Error()
	}
	if said := p.stderr.String(); said != "" {
		return fmt.Sprintf("%s (%s)", said, cause)
	}
	return cause
}

// remarks keeps a few lines of a process's standard error: the first, which holds a panic's cause, and the last.
type remarks struct {
	onLine func(string) // may be nil

	mu      sync.Mutex
	pending string
	lines   []string
}

func (r *remarks) Write(p []byte) (int, error) {
	const maxLines, maxLineBytes = 4, 400
	for part := range strings.Lines(string(p)) {
		r.mu.Lock()
		r.pending += part[:min(len(part), maxLineBytes-len(r.pending))]
		var line string
		if strings.HasSuffix(part, "\n") {
			line, r.pending = engine.Printable(strings.TrimSpace(r.pending)), ""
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

func (r *remarks) String() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return strings.Trim(strings.Join(r.lines, "; ")+"; "+engine.Printable(r.pending), "; ")
}
