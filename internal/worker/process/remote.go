package process

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"time"

	"autotune/internal/trial"
	"autotune/internal/worker"
)

// Remote is a process on another machine. It is an engine.Programs.
type Remote struct {
	*Process
	slotPrefix string
}

// Join checks the process's release, and gives it the user's working directory and PATH.
func Join(ctx context.Context, p *Process, setup worker.Setup) (Remote, error) {
	if p.Hello.Release != setup.Release {
		return Remote{}, worker.Refusef("it runs autotune %s, and this is %s", p.Hello.Release, setup.Release)
	}
	here, _ := os.Getwd() // without one, the login's own serves
	answer, err := p.Ask(ctx, trial.Question{Join: &trial.Join{Dir: here, Path: os.Getenv("PATH")}})
	dir, _ := filepath.Abs(setup.Dir)
	controller, _ := os.Hostname()
	study := sha256.Sum256([]byte(controller + "\x00" + dir))
	return Remote{p, path.Join(answer.Path, fmt.Sprintf("%x", study[:8]))}, err
}

// Slot is the path of one of the study's lock files there.
func (r Remote) Slot(number int) string { return fmt.Sprintf("%s-%d.lock", r.slotPrefix, number) }

// AllSlots is a pattern that matches every [Remote.Slot].
func (r Remote) AllSlots() string { return r.slotPrefix + "-*.lock" }

// Describe reads the machine.
func (r Remote) Describe(ctx context.Context) (trial.Machine, error) {
	answer, err := r.Ask(ctx, trial.Question{Describe: true})
	if err != nil {
		return trial.Machine{}, err
	}
	return *answer.Machine, nil
}

// LookPath finds a program there.
func (r Remote) LookPath(ctx context.Context, program string, env []string) (string, error) {
	answer, err := r.Ask(ctx, trial.Question{Find: &trial.Program{Args: []string{program}, Env: env}})
	return answer.Path, err
}

// Output runs a program there, and returns its output and exit status.
func (r Remote) Output(ctx context.Context, args, env []string, timeout time.Duration) (string, int, error) {
	answer, err := r.Ask(ctx, trial.Question{Run: &trial.Program{Args: args, Env: env, Timeout: timeout}})
	return answer.Said, answer.Status, err
}
