package plan

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/hashicorp/go-hclog"

	"autotune/internal/record"
	"autotune/internal/worker"
	"autotune/probe"
	"autotune/spaces"
)

// HostResource is occupied by a study that runs on this machine without a GPU.
const HostResource = "host"

// Validate makes every check that a study makes before its first launch, without contacting other machines. It returns
// the study's definition, and the resources that its trials may occupy: studies that share one must not run at once.
func Validate(ctx context.Context, options Options, log hclog.Logger) (definition record.Study, resources []string, err error) {
	p, pool, err := planner{options: options, log: log, offline: true}.load(ctx)
	if err != nil {
		return definition, nil, err
	}
	return p.Definition(nil), slices.Compact(slices.Sorted(slices.Values(p.resources(pool)))), nil
}

// resources are the ssh hosts, or the GPUs of any configuration. A whole GPU includes its MIG instances.
func (p *Plan) resources(pool *worker.Pool) (names []string) {
	if workers := p.Options.Workers; workers.Remote() { // Slurm keeps its own jobs apart
		for _, host := range workers.SSH {
			names = append(names, "ssh:"+host)
		}
		return names
	}
	gpus := p.workers.firstHostGPUs
	for _, launch := range p.placedLaunches() {
		gpus = slices.Concat(gpus, pool.GPUsFor(launch.Request()))
	}
	if len(gpus) == 0 {
		return []string{HostResource}
	}
	for _, gpu := range gpus {
		names = append(append(names, gpu.UUID), uuidsOf(gpu.MIGInstances)...)
	}
	return names
}

// placedLaunches has a launch for each way in which the study may take GPUs.
func (p *Plan) placedLaunches() (launches []Launch) {
	for _, side := range p.sides() {
		for _, placement := range side.placements() {
			launches = append(launches, side.baselineWith(placement))
		}
	}
	return launches
}

// placements lists the allowed combinations of those parameters that decide which GPUs a launch takes.
func (p *Plan) placements() []spaces.Config {
	usual := p.footprint(nil)
	placements := []spaces.Config{{}}
	for _, param := range p.Space.Params {
		values := param.Values
		if r := param.Range; r != nil { // no count of GPUs is worth trying past the machine's
			values = []spaces.Value{spaces.Number(r.Max)}
			for n := r.Min; n < r.Max && len(values) <= len(p.Machine.GPUs); n += max(r.Step, 1) {
				values = append(values, spaces.Number(n))
			}
		}
		if !slices.ContainsFunc(values, func(v spaces.Value) bool { return p.footprint(spaces.Config{param.Name: v}) != usual }) {
			continue
		}
		var longer []spaces.Config
		for _, placement := range placements {
			for _, value := range values {
				placement = maps.Clone(placement)
				placement[param.Name] = value
				longer = append(longer, placement)
			}
		}
		placements = longer
	}
	return slices.DeleteFunc(placements, func(placement spaces.Config) bool {
		_, allowed := p.Space.Resolve(placement)
		return !allowed
	})
}

func (p *Plan) baselineWith(changes spaces.Config) Launch {
	config := spaces.Config{}
	maps.Copy(config, p.Baseline.Config)
	maps.Copy(config, changes)
	return p.Launch(record.PhaseSearch, config, 0)
}

// footprint differs between commands that see other GPUs, or would take more of them if they could.
func (p *Plan) footprint(changes spaces.Config) string {
	const plenty = 1 << 16
	command := p.baselineWith(changes).Command
	return fmt.Sprint(p.Engine.GPUCount(command, plenty), uuidsOf(p.Engine.Visible(command, p.Machine.Environ, p.Machine.GPUs)))
}

func uuidsOf(gpus []probe.GPU) (uuids []string) {
	for _, gpu := range gpus {
		uuids = append(uuids, gpu.UUID)
	}
	return uuids
}
