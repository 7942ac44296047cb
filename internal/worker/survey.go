package worker

import (
	"context"
	"errors"

	"github.com/hashicorp/go-hclog"
	"golang.org/x/sync/errgroup"

	"autotune/internal/engine"
	"autotune/internal/trial"
)

// Setup is what every place must know of the study.
type Setup struct {
	Dir     string
	Release string // autotune's
	GPUs    int    // that the baseline needs
	Log     hclog.Logger
}

// Host is a machine that runs trials, or under Slurm the whole cluster, as its first job saw it.
type Host struct {
	Name    string
	Machine trial.Machine
	// Programs serves until [Leave].
	Programs engine.Programs
	// Connect starts a trial's process. It tells of a long wait.
	Connect func(ctx context.Context, place *Allocation, tell func(string)) (Session, error)

	// refresh ends what earlier runs of the study left there, and reads the machine again. It may be nil.
	refresh func(context.Context) (trial.Machine, error)
	leave   func() // may be nil
}

// Survey reaches each host, and reads its machine.
func Survey(ctx context.Context, options Options, setup Setup) ([]Host, error) {
	if err := options.Validate(); err != nil {
		return nil, err
	}
	hosts := make([]Host, max(len(options.SSH), 1))
	errs := make([]error, len(hosts))
	switch {
	case options.Slurm != nil:
		hosts[0], errs[0] = surveySlurm(ctx, options, setup)
	case options.Remote():
		atOnce(len(hosts), func(i int) { hosts[i], errs[i] = surveyOverSSH(ctx, options.SSH[i], setup) })
	default:
		hosts[0], errs[0] = surveyHere(ctx, setup)
	}
	if err := errors.Join(errs...); err != nil {
		Leave(hosts)
		return nil, err
	}
	return hosts, nil
}

// Leave ends the processes that a survey kept for [Host.Programs].
func Leave(hosts []Host) {
	atOnce(len(hosts), func(i int) {
		if hosts[i].leave != nil {
			hosts[i].leave()
		}
	})
}

// atOnce keeps below the ten logins at a time that sshd, on a jump host too, takes by default.
func atOnce(count int, do func(i int)) {
	const most = 8
	var group errgroup.Group
	group.SetLimit(most)
	for i := range count {
		group.Go(func() error { do(i); return nil })
	}
	_ = group.Wait()
}
