package worker

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"time"

	"autotune/internal/trial"
)

// visit is a process on another machine that has checked its release and taken the user's folder and PATH.
type visit struct {
	*process
	slots string // the start of the names of this study's slots there
}

func join(ctx context.Context, p *process, setup Setup) (visit, error) {
	if p.hello.Release != setup.Release {
		return visit{}, refusef("it runs autotune %s, and this is %s", p.hello.Release, setup.Release)
	}
	here, _ := os.Getwd() // without one, the login's own serves
	answer, err := p.ask(ctx, trial.Question{Join: &trial.Join{Dir: here, Path: os.Getenv("PATH")}})
	dir, _ := filepath.Abs(setup.Dir)
	controller, _ := os.Hostname()
	study := sha256.Sum256([]byte(controller + "\x00" + dir))
	return visit{p, path.Join(answer.Path, fmt.Sprintf("%x", study[:8]))}, err
}

func (v visit) slot(number int) string { return fmt.Sprintf("%s-%d.lock", v.slots, number) }

func (v visit) describe(ctx context.Context) (trial.Machine, error) {
	answer, err := v.ask(ctx, trial.Question{Describe: true})
	if err != nil {
		return trial.Machine{}, err
	}
	return *answer.Machine, nil
}

func (v visit) LookPath(ctx context.Context, program string, env []string) (string, error) {
	answer, err := v.ask(ctx, trial.Question{Find: &trial.Program{Args: []string{program}, Env: env}})
	return answer.Path, err
}

func (v visit) Output(ctx context.Context, args, env []string, timeout time.Duration) (string, int, error) {
	answer, err := v.ask(ctx, trial.Question{Run: &trial.Program{Args: args, Env: env, Timeout: timeout}})
	return answer.Said, answer.Status, err
}
