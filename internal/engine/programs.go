package engine

import (
	"bytes"
	"context"
	"fmt"
	"time"

	"autotune/launcher"
)

const maxOutputBytes = 4 << 20

// Programs finds and runs a machine's programs.
type Programs interface {
	LookPath(ctx context.Context, program string, env []string) (string, error)
	// Output returns all that a program printed, and its status. Nothing that it started is left.
	Output(ctx context.Context, args, env []string, timeout time.Duration) (output string, status int, err error)
}

// LocalPrograms are those of this machine.
type LocalPrograms struct{ Supervisor *launcher.Supervisor }

// LookPath finds a program as a shell would.
func (LocalPrograms) LookPath(_ context.Context, program string, env []string) (string, error) {
	return launcher.LookPath(program, env)
}

// Output runs a program to its end, or until the timeout.
func (l LocalPrograms) Output(ctx context.Context, args, env []string, timeout time.Duration) (output string, status int, err error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var printed cappedBuffer
	process, err := l.Supervisor.Start(launcher.Spec{Args: args, Env: env, Stdout: &printed})
	if err != nil {
		return "", 0, err
	}
	select {
	case <-process.Exited():
	case <-ctx.Done():
	}
	if err := l.Supervisor.Stop(0); err != nil {
		return "", 0, err
	}
	if process.ExitCode() != 0 {
		err = fmt.Errorf("it ended with %s", process.Ending())
	}
	return printed.text.String(), process.ExitCode(), err
}

type cappedBuffer struct{ text bytes.Buffer }

func (b *cappedBuffer) Write(p []byte) (int, error) {
	b.text.Write(p[:min(len(p), maxOutputBytes-b.text.Len())])
	return len(p), nil
}
