package launcher

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"sync"
	"syscall"
	"time"
)

const (
	// orphanGrace is all that workers get once the programs that started them are gone.
	orphanGrace = time.Second
	// killWait is long because a process that holds much GPU memory takes seconds to die.
	killWait = 60 * time.Second
	// drainWait bounds the wait for output that a process out of our reach keeps open.
	drainWait = time.Second
)

// Supervisor owns every descendant of the calling process, so a process should have one, and start nothing that
// is to outlive [Supervisor.Stop]. On Linux a worker stays its descendant whatever it does: it may leave the
// session, clear its environment or lose its parent.
type Supervisor struct {
	mu      sync.Mutex
	started []*Process
	outputs []*os.File
	copying sync.WaitGroup
}

// NewSupervisor makes the calling process adopt its orphaned descendants.
func NewSupervisor() (*Supervisor, error) {
	if err := adoptOrphans(); err != nil {
		return nil, fmt.Errorf("becoming a subreaper: %w", err)
	}
	return &Supervisor{}, nil
}

// Start runs a program in a process group of its own, with no standard input.
func (s *Supervisor) Start(spec Spec) (*Process, error) {
	if len(spec.Args) == 0 {
		return nil, errors.New("no program to start")
	}
	path, err := LookPath(spec.Args[0], spec.Env)
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	cmd := &exec.Cmd{Path: path, Args: spec.Args, Env: spec.Env, SysProcAttr: childAttributes()}
	for _, stream := range []struct {
		from *io.Writer
		to   io.Writer
	}{{&cmd.Stdout, spec.Stdout}, {&cmd.Stderr, spec.Stderr}} {
		if stream.to == nil {
			*stream.from = cmd.Stdout
			continue
		}
		pipe, err := s.pipeTo(stream.to)
		if err != nil {
			return nil, err
		}
		defer pipe.Close()
		*stream.from = pipe
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	p := &Process{pid: cmd.Process.Pid, exited: make(chan struct{})}
	s.started = append(s.started, p)
	go func() {
		if _ = cmd.Wait(); cmd.ProcessState != nil {
			p.status = cmd.ProcessState.Sys().(syscall.WaitStatus)
		}
		close(p.exited)
	}()
	return p, nil
}

// pipeTo makes our own pipe, as exec.Cmd's would hide a program's exit for as long as a worker holds it open.
func (s *Supervisor) pipeTo(destination io.Writer) (*os.File, error) {
	reader, writer, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	s.outputs = append(s.outputs, reader)
	s.copying.Go(func() {
		if _, err := io.Copy(destination, reader); err != nil {
			_, _ = io.Copy(io.Discard, reader) // a full pipe would freeze the server
		}
	})
	return writer, nil
}

// Descendants lists the living descendants of the calling process.
func (s *Supervisor) Descendants() []Identity {
	if !mayHaveDescendants() {
		return nil
	}
	return identify(descendantsOf(os.Getpid()))
}

// Stop sends every descendant SIGTERM and, after the grace period, SIGKILL. When it returns nil they are all gone,
// and their output has been delivered.
func (s *Supervisor) Stop(grace time.Duration) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	members := s.Descendants()
	signalAll(members, syscall.SIGTERM)
	deadline := time.Now().Add(grace)
	for _, p := range s.started {
		select {
		case <-p.exited:
		case <-time.After(time.Until(deadline)):
		}
	}
	awaitExit(members, min(orphanGrace, time.Until(deadline)))

	err := s.killAll()
	for _, output := range s.outputs {
		_ = output.SetReadDeadline(time.Now().Add(drainWait))
	}
	s.copying.Wait()
	for _, output := range s.outputs {
		output.Close()
	}
	s.started, s.outputs = nil, nil
	return err
}

// killAll looks again after each round, as a process may fork just before it dies.
func (s *Supervisor) killAll() error {
	killGroups(s.started)
	for begun := time.Now(); ; time.Sleep(pollInterval(begun)) {
		// Until our own children are waited for, reaping would steal their exit status.
		settled := !slices.ContainsFunc(s.started, (*Process).running) && !reapOrphans()
		if settled {
			return nil
		}
		members := s.Descendants()
		if time.Since(begun) > killWait {
			return survivorsError(members)
		}
		signalAll(members, syscall.SIGKILL)
	}
}

// StopSurvivors kills processes that a supervisor listed before it was itself killed, and their descendants.
// A process that merely has the same id is left alone.
func StopSurvivors(listed []Identity) error {
	var members []Identity
	for _, identity := range listed {
		if identity.alive() {
			members = append(append(members, identity), identify(descendantsOf(identity.PID))...)
		}
	}
	signalAll(members, syscall.SIGKILL)
	return survivorsError(awaitExit(members, killWait))
}

func survivorsError(members []Identity) error {
	if len(members) == 0 {
		return nil
	}
	return fmt.Errorf("process %d is still there %v after SIGKILL; it may be stuck in a driver", members[0].PID, killWait)
}
