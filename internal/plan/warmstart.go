package plan

import (
	"slices"

	"autotune/internal/record"
	"autotune/internal/store"
	"autotune/search"
)

// readPrior takes another study's trials as hints. Parameters are matched by name; the sampler learns from this
// study's own trials how far the hints hold.
func readPrior(p *Plan) ([]*record.Trial, error) {
	if p.Options.WarmStart == "" {
		return nil, nil
	}
	if sampler := p.Options.Sampler; sampler != "" && sampler != search.Samplers()[0] {
		return nil, InputErrorf("--warm-start needs the %s sampler", search.Samplers()[0])
	}
	other, err := store.Read(p.Options.WarmStart)
	if err != nil {
		return nil, InputErrorf("--warm-start: %w", err)
	}
	baseline := other.Baseline()
	if baseline == nil {
		return nil, InputErrorf("--warm-start: the study in %s has no measured trials", other.Dir)
	}
	for _, objective := range p.Goal.Objectives {
		if _, measured := baseline.Metrics[objective.Metric]; !measured {
			return nil, InputErrorf("--warm-start: the study in %s did not measure %s", other.Dir, objective.Metric)
		}
	}
	prior := append([]*record.Trial{baseline}, slices.DeleteFunc(other.Ended(), func(t *record.Trial) bool { return t == baseline })...)
	for _, t := range prior {
		for name := range t.Params {
			if p.Space.Param(name) != nil {
				return prior, nil
			}
		}
	}
	return nil, InputErrorf("--warm-start: the study in %s tuned none of this space's parameters", other.Dir)
}
