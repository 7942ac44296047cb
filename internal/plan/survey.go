package plan

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"sync"
	"time"

	"autotune/internal/device"
	"autotune/internal/engine"
	"autotune/internal/feasibility"
	"autotune/internal/worker"
	"autotune/probe"
)

// ErrOutOfTime ends what cannot finish before the deadline.
var ErrOutOfTime = errors.New("no more trials fit before the deadline")

// WithDeadline returns a context that ends with [ErrOutOfTime]. A zero deadline is none.
func WithDeadline(ctx context.Context, deadline time.Time) (context.Context, context.CancelFunc) {
	if deadline.IsZero() {
		return context.WithCancel(ctx)
	}
	return context.WithDeadlineCause(ctx, deadline, ErrOutOfTime)
}

// survey reaches the workers, and adapts the spaces of p and of a comparison's other side to the engine that they have.
func (b planner) survey(ctx context.Context, p *Plan, others ...*Plan) (*worker.Pool, error) {
	ctx, cancel := WithDeadline(ctx, b.options.Deadline) // a queue may take all night
	defer cancel()
	command, _ := p.Space.Baseline(p.Dialect())
	setup := worker.Setup{Dir: p.Dir, Release: b.options.Release, GPUs: p.Engine.GPUsNeeded(command), Offline: b.offline, Log: b.log}
	backend, hosts, err := b.options.OpenBackend(ctx, b.options.Workers, setup)
	if errors.Is(err, ErrOutOfTime) {
		return nil, errors.New("the deadline passed before any worker was available")
	} else if err != nil {
		return nil, err
	}
	defer worker.CloseHosts(hosts)
	uncontacted := hosts[0].Offline
	p.Machine = hosts[0].Machine
	for _, side := range append([]*Plan{p}, others...) {
		if err := b.adapt(ctx, side, hosts); err != nil {
			return nil, err
		}
		side.Baseline = side.baseline()
	}
	if err := b.checkVersions(ctx, p, hosts); err != nil {
		return nil, err
	}
	if b.options.Workers.GPUs != "" && !uncontacted && p.Space.Param("env."+device.VisibleVariable) != nil {
		return nil, InputErrorf("--gpus chooses each trial's GPUs, so the space cannot tune %s", device.VisibleVariable)
	}
	baseline := p.Baseline.Request()
	pool, err := worker.New(backend, baseline)
	if err != nil {
		return nil, err
	}
	p.workers = workers{
		uncontacted: uncontacted, jobs: pool.Jobs(), description: pool.Describe(baseline),
		baselineGPUs: pool.GPUsFor(baseline), firstHostGPUs: pool.InUse(baseline)[hosts[0].Name],
	}
	if uncontacted {
		p.warnings = append(p.warnings, "the workers are not contacted, so their engine and GPUs are checked only when a study starts")
	} else {
		p.warnings = append(p.warnings, pool.Warnings(baseline)...)
	}
	p.Sizing = sizingOf(p, pool.Visible(worker.Request{Engine: p.Engine, Command: p.Space.Command}))
	return pool, nil
}

func sizingOf(p *Plan, visible []probe.GPU) feasibility.Input {
	in := feasibility.Input{Space: p.Space, Engine: p.Engine, GPUs: visible, AssumedGPUBytes: p.Options.AssumedGPUBytes}
	if p.Engine != nil {
		in.Sizer = p.Engine.Sizer(p.Space)
	}
	if in.Sizer != nil {
		in.Model, in.ModelErr = in.Sizer.FindModel(p.Space.Secrets)
	}
	return in
}

func (b planner) machineOf(host worker.Host) engine.Machine {
	machine := engine.Machine{Environ: host.Machine.Environ, Host: host.Machine.Host, GPUs: host.Machine.GPUs, Programs: host.Programs, Log: b.log}
	if host.Remote {
		machine.Name = host.Name
	}
	if cache, err := os.UserCacheDir(); err == nil {
		machine.CacheDir = filepath.Join(cache, "autotune")
	}
	return machine
}

func (b planner) adapt(ctx context.Context, p *Plan, hosts []worker.Host) (err error) {
	var others []engine.Machine
	for _, host := range hosts[1:] {
		others = append(others, b.machineOf(host))
	}
	var adapted engine.Adapted
	switch machine := b.machineOf(hosts[0]); {
	case p.Engine == nil:
		return nil
	case hosts[0].Programs == nil:
		adapted, err = p.Engine.AdaptToDefaults(p.Space, machine)
	case b.lenient:
		adapted, err = p.Engine.AdaptIfInstalled(ctx, p.Space, machine)
	default:
		adapted, err = p.Engine.Adapt(ctx, p.Space, machine, others...)
	}
	if err == nil && p.Space.Measure == "" && !p.Workload.MaySharePrefixes() {
		adapted.DropPrefixCaching()
	}
	p.Engine, p.Space = adapted.Installed, adapted.Space
	for _, note := range adapted.Notes {
		if note.Warning {
			p.warnings = append(p.warnings, note.Text)
		} else {
			p.changes = append(p.changes, note.Text)
		}
	}
	return err
}

// checkVersions requires the first host's engine version on the others.
func (b planner) checkVersions(ctx context.Context, p *Plan, hosts []worker.Host) error {
	if p.Engine == nil || hosts[0].Offline {
		return nil
	}
	errs := make([]error, len(hosts))
	var asking sync.WaitGroup
	for i, host := range hosts[1:] {
		asking.Go(func() {
			version, err := p.Engine.VersionOn(ctx, p.Space, b.machineOf(host))
			if errs[i] = err; err == nil && version != p.Engine.Version {
				errs[i] = InputErrorf("%s has %s %s, and %s has %s, so their trials would not be comparable",
					host.Name, p.Engine.Name, cmp.Or(version, "of an unknown version"), hosts[0].Name, p.Engine.Version)
			}
		})
	}
	asking.Wait()
	return errors.Join(errs...)
}
