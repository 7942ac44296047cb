// Package worker runs a trial somewhere, and holds the controller's end of the conversation with it.
package worker

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"time"

	"autotune/internal/trial"
	"autotune/launcher"
)

// Local runs trials on this machine, one at a time, each as a child process.
type Local struct {
	// Supervisor inherits a trial's processes if the trial itself is killed.
	Supervisor *launcher.Supervisor
}

// ErrLost means that a trial's process ended without a result, which says nothing about its configuration.
var ErrLost = errors.New("the trial's process ended without a result")

// Run returns when the trial has ended and its processes are gone. Ending ctx asks the trial to stop.
func (l Local) Run(ctx context.Context, spec trial.Spec, report func(trial.Progress)) (trial.Result, error) {
	cmd, err := trialCommand()
	if err != nil {
		return trial.Result{}, err
	}
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	in, err := cmd.StdinPipe()
	if err != nil {
		return trial.Result{}, err
	}
	out, err := cmd.StdoutPipe()
	if err != nil {
		return trial.Result{}, err
	}
	if err := cmd.Start(); err != nil {
		return trial.Result{}, fmt.Errorf("starting the trial's process: %w", err)
	}
	result, talkErr := converse(ctx, in, out, spec, report)
	_ = cmd.Wait() // the result, or its absence, says more than the status
	if err := l.Supervisor.Stop(time.Second); err != nil {
		return trial.Result{}, err
	}
	if talkErr != nil {
		if err := trial.Tidy(context.WithoutCancel(ctx), spec.Slot); err != nil { // a container is no descendant of ours
			return trial.Result{}, err
		}
		said, _, _ := strings.Cut(spec.Secrets.Masker(os.Environ()).Replace(stderr.String()), "\n")
		return trial.Result{}, fmt.Errorf("%w (%v) %s", ErrLost, cmd.ProcessState, said)
	}
	return result, nil
}

func trialCommand() (*exec.Cmd, error) {
	// On Linux this is still the running program after an upgrade has replaced its file.
	path := "/proc/self/exe"
	if runtime.GOOS != "linux" {
		var err error
		if path, err = os.Executable(); err != nil {
			return nil, err
		}
	}
	// In a session of its own, the trial gets neither the terminal's signals nor those sent to our process group.
	return &exec.Cmd{Path: path, Args: []string{os.Args[0], "trial"}, SysProcAttr: &syscall.SysProcAttr{Setsid: true}}, nil
}

// converse sends the spec and heartbeats, and reads progress until the result.
func converse(ctx context.Context, in io.WriteCloser, out io.Reader, spec trial.Spec, report func(trial.Progress)) (trial.Result, error) {
	done := make(chan struct{})
	defer close(done)
	go func() {
		defer in.Close()
		for message := (trial.Message{Spec: &spec}); trial.Write(in, message) == nil && !message.Stop; {
			select {
			case <-done:
				return
			case <-ctx.Done():
				message = trial.Message{Stop: true}
			case <-time.After(trial.HeartbeatInterval):
				message = trial.Message{}
			}
		}
	}()
	for decoder := json.NewDecoder(out); ; {
		message, err := trial.Read(decoder)
		switch {
		case err != nil:
			return trial.Result{}, err
		case message.Result != nil:
			return *message.Result, nil
		case message.Progress != nil:
			report(*message.Progress)
		}
	}
}
