package study

import (
	"errors"
	"math"
	"slices"

	"autotune/internal/store"
	"autotune/objectives"
	"autotune/search"
	"autotune/spaces"
)

// domain presents the space to the search.
func (s *Study) domain() search.Domain {
	var domain search.Domain
	conditional := s.options.Lossless || len(s.space.Constraints()) > 0
	for _, p := range s.space.Params {
		dimension := search.Dimension{Name: p.Name, Values: p.Numbers()}
		if r := p.Range; r != nil {
			dimension.Min, dimension.Max, dimension.Step, dimension.Log = r.Min, r.Max, r.Step, r.Log
		} else if dimension.Values == nil {
			dimension.Choices = len(p.Values)
		}
		domain.Dimensions = append(domain.Dimensions, dimension)
		conditional = conditional || p.IsConditional()
	}
	if !conditional {
		return domain
	}
	domain.Resolve = func(point search.Point) (search.Point, bool) {
		config, allowed := s.space.Resolve(s.configAt(domain, point))
		resolved := slices.Clone(point)
		for i, p := range s.space.Params {
			if _, active := config[p.Name]; !active {
				resolved[i] = math.NaN()
			}
		}
		return resolved, allowed && (!s.options.Lossless || s.space.Lossy(config) == nil)
	}
	return domain
}

func (s *Study) configAt(domain search.Domain, point search.Point) spaces.Config {
	config := make(spaces.Config, len(point))
	for i, p := range s.space.Params {
		switch x := point[i]; {
		case math.IsNaN(x):
		case p.Range != nil:
			config[p.Name] = spaces.Number(x)
		case domain.Dimensions[i].Choices > 0:
			config[p.Name] = p.Values[int(x)]
		default:
			config[p.Name] = p.Values[slices.IndexFunc(p.Values, func(v spaces.Value) bool { f, _ := v.Float(); return f == x })]
		}
	}
	return config
}

func (s *Study) pointOf(domain search.Domain, config spaces.Config) search.Point {
	point := make(search.Point, len(s.space.Params))
	for i, p := range s.space.Params {
		point[i] = math.NaN()
		value, given := config[p.Name]
		if domain.Dimensions[i].Choices == 0 {
			if x, ok := value.Float(); ok {
				point[i] = x
			}
		} else if choice := slices.IndexFunc(p.Values, value.Equal); given && choice >= 0 {
			point[i] = float64(choice)
		}
	}
	return point
}

// comparableTrials lists the ended trials, the baseline first, less any that ran at another context length.
func (s *Study) comparableTrials() []*store.Trial {
	trials, context := s.state.Ended(), s.context()
	trials = slices.DeleteFunc(trials, func(t *store.Trial) bool { return t.Context != context })
	if i := slices.IndexFunc(trials, func(t *store.Trial) bool { return t.State == store.OK }); i > 0 {
		baseline := trials[i]
		// A baseline that started at its second try is not held to its first.
		trials = slices.DeleteFunc(trials, func(t *store.Trial) bool {
			return t.Number <= baseline.Number && t.Params.String() == baseline.Params.String()
		})
		trials = slices.Insert(trials, 0, baseline)
	}
	return trials
}

// context is the lowered context length that trials now run at, or 0.
func (s *Study) context() int {
	ended := s.state.Ended()
	if len(ended) == 0 {
		return 0
	}
	return ended[len(ended)-1].Context
}

func (s *Study) history(domain search.Domain, trials []*store.Trial, limits []objectives.SLO) []search.Observation {
	history := make([]search.Observation, len(trials))
	for i, t := range trials {
		history[i] = search.Observation{Point: s.pointOf(domain, t.Params), State: search.Failed, Seconds: t.Seconds}
		if t.State != store.OK {
			continue
		}
		value, measured := t.Metrics[s.goal.objective.Metric]
		if !measured { // no rate held, not even the lowest
			value = t.Levels[len(t.Levels)-1].Rate
		}
		history[i].State, history[i].Values = search.Measured, []float64{value}
		for _, limit := range limits {
			history[i].Excess = append(history[i].Excess, limit.Excess(t.Metrics))
		}
	}
	return history
}

func (s *Study) searchOptions() search.Options {
	study := s.state.Study
	return search.Options{Sampler: study.Sampler, Seed: study.Seed, Maximize: []bool{s.goal.objective.Maximize}, Logger: s.log.Named("search")}
}

func (s *Study) propose(domain search.Domain) (spaces.Config, error) {
	point, err := search.Propose(domain, s.history(domain, s.comparableTrials(), s.state.Study.Outcome.Limits), s.searchOptions())
	if err != nil {
		return nil, err
	}
	return s.configAt(domain, point), nil
}

// anyAllowed returns some configuration that the constraints allow.
func (s *Study) anyAllowed() (spaces.Config, error) {
	domain := s.domain()
	point, err := search.Propose(domain, nil, search.Options{Sampler: "random"})
	if err != nil {
		return nil, err
	}
	return s.configAt(domain, point), nil
}

func (s *Study) checkSearchable() error {
	if _, err := s.anyAllowed(); errors.Is(err, search.ErrExhausted) {
		return s.space.Errorf(0, "the constraints allow no configuration")
	} else if err != nil {
		return s.space.Errorf(0, "%w", err)
	}
	return s.checkGPUMetrics()
}

// decide brings the outcome up to date with the trials.
func (s *Study) decide() {
	outcome := &s.state.Study.Outcome
	*outcome = store.Outcome{Limits: s.goal.slos}
	trials := s.comparableTrials()
	if len(trials) == 0 || trials[0].State != store.OK {
		return
	}
	baseline := trials[0]
	outcome.Baseline, outcome.Limits = baseline.Number, s.goal.limits(baseline.Metrics)
	domain := s.domain()
	recommend := func(among []*store.Trial) (*store.Trial, bool) {
		i, feasible := search.Recommend(domain, s.history(domain, among, outcome.Limits), s.searchOptions())
		if i < 0 {
			return baseline, false
		}
		return among[i], feasible
	}
	best, feasible := recommend(trials)
	if len(best.Lossy) > 0 {
		// The user's own command stands whatever it holds.
		lossless, losslessFeasible := recommend(slices.DeleteFunc(trials, func(t *store.Trial) bool {
			return len(t.Lossy) > 0 && (t != baseline || !s.options.Lossless)
		}))
		if s.options.Lossless {
			best, feasible = lossless, losslessFeasible
		} else if losslessFeasible {
			outcome.Lossless = lossless.Number
		}
	}
	outcome.Best, outcome.Feasible = best.Number, feasible
}
