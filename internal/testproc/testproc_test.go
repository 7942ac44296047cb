package testproc

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"
	"testing"
)

// echo is a process that the test starts to be signalled. It copies its input, and ends when the test does.
type echo struct {
	pid int
	cmd *exec.Cmd
	in  *os.File
	out *bufio.Reader
}

// startEcho runs a script that prints a PID, and in which that process goes on to run cat.
func startEcho(t *testing.T, owner Owner, script string) *echo {
	t.Helper()
	stdin, in, inErr := os.Pipe()
	out, stdout, outErr := os.Pipe()
	e := &echo{cmd: exec.Command("sh", "-c", script), in: in, out: bufio.NewReader(out)}
	e.cmd.Env, e.cmd.Stdin, e.cmd.Stdout, e.cmd.SysProcAttr = append(os.Environ(), owner.Env()), stdin, stdout, &syscall.SysProcAttr{Setpgid: true}
	if err := errors.Join(inErr, outErr, e.cmd.Start(), stdin.Close(), stdout.Close()); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = errors.Join(in.Close(), e.cmd.Wait(), out.Close()) })
	if _, err := fmt.Fscanln(e.out, &e.pid); err != nil || !e.answers() {
		t.Fatalf("the process did not start: %v", err)
	}
	return e
}

func (e *echo) answers() bool {
	_, _ = io.WriteString(e.in, "hello\n")
	line, _ := e.out.ReadString('\n')
	return line == "hello\n"
}

func (e *echo) awaitEnd() { _, _ = io.Copy(io.Discard, e.out) }

const (
	child  = `echo $$; exec cat`
	orphan = `exec 3<&0; cat <&3 & echo $!`
)

// To an owner, a reused PID is the same as this: a process without its variable.
func TestAnotherOwnersProcessIsRefused(t *testing.T) {
	e := startEcho(t, NewOwner(), child)
	for _, other := range []Owner{NewOwner(), {}} {
		if err := other.Signal(e.pid, syscall.SIGKILL); !errors.Is(err, ErrNotOwned) || !e.answers() {
			t.Errorf("%+v: got %v", other, err)
		}
	}
}

func TestOwnChildAndOrphanAreSignalled(t *testing.T) {
	for _, script := range []string{child, orphan} {
		owner := NewOwner()
		e := startEcho(t, owner, script)
		if script == orphan {
			_ = e.cmd.Wait()
		}
		if err := owner.Signal(-e.cmd.Process.Pid, syscall.SIGKILL); !errors.Is(err, ErrNotOwned) || !e.answers() {
			t.Errorf("%s: a negative PID gave %v", script, err)
		}
		if err := owner.Signal(e.pid, syscall.SIGKILL); err != nil {
			t.Fatalf("%s: %v", script, err)
		}
		e.awaitEnd()
		_ = e.cmd.Wait()
		if err := owner.Signal(e.pid, 0); !errors.Is(err, ErrNotOwned) {
			t.Errorf("%s: after its end, got %v", script, err)
		}
	}
}

func TestGroupIsSignalledOnlyUntilItsLeaderIsWaitedFor(t *testing.T) {
	e := startEcho(t, NewOwner(), orphan)
	if err := SignalGroup(e.cmd, syscall.SIGKILL); err != nil {
		t.Fatal(err)
	}
	e.awaitEnd()

	e = startEcho(t, NewOwner(), orphan)
	_ = e.cmd.Wait()
	if err := SignalGroup(e.cmd, syscall.SIGKILL); !errors.Is(err, ErrNotOwned) || !e.answers() {
		t.Errorf("got %v", err)
	}
	if err := SignalChild(e.cmd, syscall.SIGKILL); !errors.Is(err, os.ErrProcessDone) {
		t.Errorf("got %v", err)
	}
}
