// Package worker decides where each trial runs.
//
// A [Pool] limits how many trials run at once and retries failed connections. It leaves the rest to a [Backend]:
// this machine (package local), hosts reached by ssh (package ssh) or a Slurm cluster (package slurm). Package backend
// picks one. All three run "autotune trial" and talk to it over its standard streams (package process).
//
// A Pool belongs to one goroutine; an Allocation and its Session may be handed to another.
package worker

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/hashicorp/go-hclog"
	"golang.org/x/sync/errgroup"

	"autotune/internal/device"
	"autotune/internal/engine"
	"autotune/internal/record"
	"autotune/internal/trial"
	"autotune/probe"
	"autotune/spaces"
)

// Backend is the workers of a study. Its methods are called on the pool's goroutine.
type Backend interface {
	// Configure divides the workers for trials like the baseline, and returns how many can run at once. It comes first.
	Configure(baseline Request) (jobs int, err error)
	// Capacity says what a request could get, whatever is running now.
	Capacity(Request) Capacity
	// Place finds a worker that the held allocations leave free, or returns nil. It reserves nothing.
	// Its only error is [ErrGone].
	Place(request Request, held []*Allocation) (*Allocation, error)
	// Refresh stops what earlier runs of the study left behind, and reads the GPUs again.
	Refresh(context.Context, hclog.Logger) error
	// Retire stops using a worker, and reports whether the study can go on. Progressed says that a trial has
	// succeeded since the last call.
	Retire(where record.Where, progressed bool) bool
	// Describe returns the plan's lines on where trials run, and what a user should know before trusting them.
	Describe(baseline Request) (lines, warnings []string)
}

// Capacity is what a backend can give to one request.
type Capacity struct {
	// Visible is the most GPUs that a trial of the command could have, and Trial is GPUs like those it would get.
	Visible, Trial []probe.GPU
	// MaxGPUs is the most that a trial can be given, or 0 where the command itself chooses.
	MaxGPUs int
	// ByHost is the GPUs that it may run on.
	ByHost map[string][]probe.GPU
	// Candidates has the health of each host that could run it.
	Candidates []*Health
}

// Setup is what a backend must know of the study.
type Setup struct {
	Dir     string
	Release string // autotune's
	GPUs    int    // that the baseline needs
	// Offline forbids contacting other machines. Each is then a [Placeholder], and no trial can run there.
	Offline bool
	Log     hclog.Logger
}

// Host is a machine that runs trials, or a whole cluster as its first job saw it.
type Host struct {
	Name    string
	Machine trial.Machine
	// Remote says that it has neither our files nor the study's folder.
	Remote bool
	// Offline says that it was not contacted, so nothing is known of its GPUs or its programs.
	Offline bool
	// Programs runs programs there, until [CloseHosts] calls Close. Close may be nil.
	Programs engine.Programs
	Close    func()
	// Connect starts a trial's process, and calls notify if that means a long wait. The pool retries a failure unless
	// it is a [Refusal], an [ErrGone] or a backoff.Permanent. See also [ErrReallocate] and [Reachable].
	Connect func(ctx context.Context, a *Allocation, notify func(string)) (Session, error)
	// Refresh stops what earlier runs of the study left there, and reads the machine again. It may be nil.
	Refresh func(context.Context) (trial.Machine, error)
}

// Placeholder stands for a remote host that is not contacted. It looks like this machine, without GPUs.
func Placeholder(ctx context.Context, name string) Host {
	return Host{Name: name, Machine: trial.Machine{Host: probe.ReadHost(ctx), Environ: os.Environ()}, Remote: true, Offline: true}
}

// GPUs are those that the host's own environment lets a command see.
func (h Host) GPUs() []probe.GPU {
	return device.Visible(spaces.Command{}, h.Machine.Environ, h.Machine.GPUs)
}

// CloseHosts ends the processes that were kept for [Host.Programs].
func CloseHosts(hosts []Host) {
	_ = ForEachHost(len(hosts), func(i int) error {
		if hosts[i].Close != nil {
			hosts[i].Close()
		}
		return nil
	})
}

// ForEachHost calls do for several hosts at a time, and joins the errors.
func ForEachHost(count int, do func(i int) error) error {
	const maxLogins = 8 // sshd, on a jump host too, takes ten at a time by default
	var group errgroup.Group
	group.SetLimit(maxLogins)
	errs := make([]error, count)
	for i := range count {
		group.Go(func() error { errs[i] = do(i); return nil })
	}
	_ = group.Wait()
	return errors.Join(errs...)
}

// Session is a trial's process that has started and waits for its spec.
type Session interface {
	Where() *record.Where
	// Run returns when the trial has ended and its processes are gone. Ending ctx asks the trial to stop.
	Run(ctx context.Context, spec trial.Spec, report func(trial.Progress)) (trial.Result, error)
	// Close ends a session that was not run.
	Close()
}

var (
	// ErrLost means that a trial ended without a result, which says nothing about its configuration.
	ErrLost = errors.New("the trial ended without a result")
	// ErrTimeLimit is an ErrLost that is likely to repeat.
	ErrTimeLimit = fmt.Errorf("%w, at its job's time limit (raise --time among the options of --slurm)", ErrLost)
	// ErrGone means that the worker to which a trial is pinned is no longer available.
	ErrGone = errors.New("its worker was lost")
)
