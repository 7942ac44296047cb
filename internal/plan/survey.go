package plan

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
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
	sides := slices.Concat(p.sides(), others)
	for i, side := range sides {
		side.Machine = p.Machine
		var alike *engine.Adapted
		if i > 0 && i < len(p.variants) && side.listedAs == sides[i-1].listedAs {
			alike = sides[i-1].adapted
		}
		if err := b.adapt(ctx, side, hosts, alike); err != nil {
			return nil, err
		}
		if side.Baseline = side.baseline(); alike == nil && i < len(p.sides()) {
			if err := b.checkVersions(ctx, side, hosts); err != nil {
				return nil, err
			}
		}
		if b.options.Workers.GPUs != "" && !uncontacted && side.Space.Param("env."+device.VisibleVariable) != nil {
			return nil, InputErrorf("--gpus chooses each trial's GPUs, so the space cannot tune %s", device.VisibleVariable)
		}
	}
	pool, err := worker.New(backend, sides[0].Baseline.Request())
	if err != nil {
		return nil, err
	}
	for _, side := range p.sides() {
		if err := b.fitToGPUs(side, pool, uncontacted); err != nil {
			return nil, err
		}
	}
	p.joinVariants()
	p.perGPU = p.scalesLoad()
	baseline := p.Baseline.Request()
	if pool, err = worker.New(backend, baseline); err != nil { // it may take more GPUs now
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
	return pool, nil
}

func sizingOf(p *Plan, visible []probe.GPU) feasibility.Input {
	in := feasibility.Input{Space: p.Space, Engine: p.Engine, GPUs: visible, Shipped: p.Options.shippedText() != ""}
	in.AssumedGPUBytes, in.AssumedGPUName = p.Options.AssumedGPUBytes, p.Options.AssumedGPUName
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

// adapt takes the engine's help from alike, if that is not nil.
func (b planner) adapt(ctx context.Context, p *Plan, hosts []worker.Host, alike *engine.Adapted) (err error) {
	var others []engine.Machine
	for _, host := range hosts[1:] {
		others = append(others, b.machineOf(host))
	}
	var adapted engine.Adapted
	switch machine := b.machineOf(hosts[0]); {
	case p.Engine == nil:
		return nil
	case alike != nil:
		adapted, err = alike.Again(p.Space)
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
	p.Engine, p.Space, p.adapted = adapted.Installed, adapted.Space, &adapted
	p.addNotes(adapted.Notes)
	return err
}

func (p *Plan) addNotes(notes []engine.Note) {
	for _, note := range notes {
		if note.Warning {
			p.warnings = append(p.warnings, note.Text)
		} else {
			p.changes = append(p.changes, note.Text)
		}
	}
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
