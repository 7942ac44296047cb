// Package testproc is the only way in which tests send signals; the linter forbids the others. Only tests may import it.
//
// A PID read from a file or a parent link may be a bystander's by the time it is used. So a test marks what it
// starts with an environment variable, which descendants inherit and keep when they are orphaned. A descendant that
// clears its environment cannot be signalled.
package testproc

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"syscall"
)

// ErrNotOwned means that no signal was sent, as the process is not known to be the test's.
var ErrNotOwned = errors.New("the test did not start this process, or it has ended")

// Owner identifies one test's processes. The zero Owner has none.
type Owner struct{ marker string }

// NewOwner returns an owner that has no processes yet.
func NewOwner() Owner { return Owner{"TESTPROC_OWNER=" + rand.Text()} }

// Env is the assignment to add to the environment of each process that the test starts.
func (o Owner) Env() string { return o.marker }

// Signal signals a process that has the owner's variable.
func (o Owner) Signal(pid int, signal syscall.Signal) error {
	refusal := fmt.Errorf("process %d: %w", pid, ErrNotOwned)
	if pid <= 0 || o.marker == "" {
		return refusal
	}
	// On Linux this holds a pidfd. Taken before the check, it cannot reach a later process with the same PID.
	process, err := os.FindProcess(pid)
	if err != nil {
		return err
	}
	defer func() { _ = process.Release() }()
	if environ, err := environOf(pid); err != nil || !bytes.Contains(environ, []byte(o.marker+"\x00")) {
		return refusal
	}
	return process.Signal(signal)
}

// SignalChild signals a command that the test has started. It is safe while another goroutine waits for the command.
func SignalChild(cmd *exec.Cmd, signal syscall.Signal) error {
	if cmd.Process == nil {
		return ErrNotOwned
	}
	return cmd.Process.Signal(signal)
}

// SignalGroup signals the process group of a command that the test has started with Setpgid. The group's ID may be
// reused once the command has been waited for, so it refuses then, and must not run concurrently with Wait.
func SignalGroup(cmd *exec.Cmd, signal syscall.Signal) error {
	if cmd.Process == nil || cmd.ProcessState != nil {
		return ErrNotOwned
	}
	return syscall.Kill(-cmd.Process.Pid, signal)
}
