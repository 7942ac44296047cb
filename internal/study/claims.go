package study

import (
	"context"
	"fmt"
	"maps"
	"os"
	"slices"

	"github.com/hashicorp/go-hclog"

	"autotune/internal/engine"
	"autotune/internal/record"
	"autotune/internal/worker"
	"autotune/spaces"
)

// HostClaim is claimed by a study that runs on this machine without a GPU.
const HostClaim = "host"

// Claims makes every check that a study makes before its first launch, and keeps nothing. It returns the study's
// definition, and the names of all that its trials may occupy: two studies that share a name must not run at once.
func Claims(ctx context.Context, options Options, log hclog.Logger) (definition record.Study, claims []string, err error) {
	if options.Dir, err = os.MkdirTemp("", "autotune-claims"); err != nil {
		return definition, nil, err
	}
	defer os.RemoveAll(options.Dir) //nolint:errcheck // it holds an empty study
	options.stayHere = true
	s, err := Prepare(ctx, options, log)
	if err != nil {
		return definition, nil, err
	}
	defer s.Close()
	return s.state.Study, s.claims(), nil
}

// claims are the GPUs of any configuration. A whole GPU includes its MIG instances.
func (s *Study) claims() []string {
	if workers := s.options.Workers; workers.Remote() { // Slurm keeps its own jobs apart
		claims := []string{}
		for _, host := range workers.SSH {
			claims = append(claims, "ssh:"+host)
		}
		return slices.Compact(slices.Sorted(slices.Values(claims)))
	}
	gpus := s.pool.InUse(s.baselineWant())[s.firstHost]
	_, baseline := s.space.Baseline(s.dialect())
	for _, placement := range s.placements(baseline) {
		gpus = slices.Concat(gpus, s.pool.GPUsFor(worker.Request{Engine: s.engine, Command: s.renderOver(baseline, placement)}))
	}
	claims := uuidsOf(gpus)
	for _, gpu := range gpus {
		claims = append(claims, uuidsOf(gpu.MIGInstances)...)
	}
	if len(claims) == 0 {
		return []string{HostClaim}
	}
	return slices.Compact(slices.Sorted(slices.Values(claims)))
}

// placements lists the allowed combinations of those parameters that decide which GPUs a launch takes.
func (s *Study) placements(baseline spaces.Config) []spaces.Config {
	usual := s.footprint(s.renderOver(baseline, nil))
	placements := []spaces.Config{{}}
	for _, p := range s.space.Params {
		values := p.Values
		if r := p.Range; r != nil { // no count of GPUs is worth trying past the machine's
			values = []spaces.Value{spaces.Number(r.Max)}
			for n := r.Min; n < r.Max && len(values) <= len(s.machine.GPUs); n += max(r.Step, 1) {
				values = append(values, spaces.Number(n))
			}
		}
		moves := func(v spaces.Value) bool {
			return s.footprint(s.renderOver(baseline, spaces.Config{p.Name: v})) != usual
		}
		if !slices.ContainsFunc(values, moves) {
			continue
		}
		var longer []spaces.Config
		for _, placement := range placements {
			for _, value := range values {
				placement = maps.Clone(placement)
				placement[p.Name] = value
				longer = append(longer, placement)
			}
		}
		placements = longer
	}
	return slices.DeleteFunc(placements, func(placement spaces.Config) bool {
		_, allowed := s.space.Resolve(placement)
		return !allowed
	})
}

func (s *Study) renderOver(baseline, changes spaces.Config) spaces.Command {
	config := spaces.Config{}
	maps.Copy(config, baseline)
	maps.Copy(config, changes)
	return s.space.Render(s.dialect(), config)
}

// footprint tells apart commands that see other GPUs, or would take more of them if they could.
func (s *Study) footprint(command spaces.Command) string {
	const plenty = 1 << 16
	wanted := plenty
	if s.engine != nil {
		wanted = s.engine.GPUCount(command, plenty)
	}
	return fmt.Sprint(wanted, uuidsOf(engine.VisibleGPUs(command, s.machine.Environ, s.machine.GPUs)))
}
