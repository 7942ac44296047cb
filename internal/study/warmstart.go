package study

import (
	"slices"

	"autotune/internal/record"
	"autotune/internal/store"
	"autotune/search"
)

// readPrior takes another study's trials as hints. Parameters are matched by name; the sampler learns from this
// study's own trials how far the hints hold.
func (s *Study) readPrior() error {
	if s.options.WarmStart == "" {
		return nil
	}
	if sampler := s.options.Sampler; sampler != "" && sampler != search.Samplers()[0] {
		return inputErrorf("--warm-start needs the %s sampler", search.Samplers()[0])
	}
	other, err := store.Read(s.options.WarmStart)
	if err != nil {
		return inputErrorf("--warm-start: %w", err)
	}
	baseline := other.Trial(other.Study.Outcome.Baseline)
	if baseline == nil {
		return inputErrorf("--warm-start: the study in %s has measured nothing", other.Dir)
	}
	for _, objective := range s.goal.objectives {
		if _, measured := baseline.Metrics[objective.Metric]; !measured {
			return inputErrorf("--warm-start: the study in %s did not measure %s", other.Dir, objective.Metric)
		}
	}
	s.prior = append([]*record.Trial{baseline}, slices.DeleteFunc(other.Ended(), func(t *record.Trial) bool { return t == baseline })...)
	for _, t := range s.prior {
		for name := range t.Params {
			if s.space.Param(name) != nil {
				return nil
			}
		}
	}
	return inputErrorf("--warm-start: the study in %s tuned none of this space's parameters", other.Dir)
}
