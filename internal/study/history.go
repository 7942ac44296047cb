package study

import (
	"math"
	"slices"
	"time"

	"autotune/internal/record"
	"autotune/objectives"
	"autotune/search"
	"autotune/spaces"
)

// comparableTrials lists the ended trials, the baseline first, less any that ran at another context length.
func (s *Study) comparableTrials() []*record.Trial {
	trials, context := s.state.Ended(), s.context()
	trials = slices.DeleteFunc(trials, func(t *record.Trial) bool { return t.Context != context })
	if i := slices.IndexFunc(trials, func(t *record.Trial) bool { return t.State == record.OK }); i > 0 {
		baseline := trials[i]
		// A baseline that started at its second try is not held to its first.
		trials = slices.DeleteFunc(trials, func(t *record.Trial) bool {
			return t.Number <= baseline.Number && t.Params.String() == baseline.Params.String()
		})
		trials = slices.Insert(trials, 0, baseline)
	}
	return trials
}

// allEvidence adds the finalists that failed on a fresh launch. Their readings stay out: they are the proof's.
func (s *Study) allEvidence() []*record.Trial {
	trials := s.comparableTrials()
	for i := range s.state.Trials {
		t := &s.state.Trials[i]
		failedFinalist := t.State == record.Failed && t.Role.Is(record.SideFinalist)
		if failedFinalist && t.Number >= s.state.Study.FirstTrial && len(s.space.Params) > 0 {
			trials = append(trials, t)
		}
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

func (s *Study) history(domain search.Domain, trials []*record.Trial, limits []objectives.SLO) []search.Observation {
	history := make([]search.Observation, len(trials))
	for i, t := range trials {
		o := &history[i]
		o.Point, o.Seconds = s.pointOf(domain, t.Params), t.WithoutCalibration().Seconds()
		readings := s.fairly(t, t.Metrics)
		switch t.State {
		case record.Failed:
			o.State = search.Failed
			continue
		case record.Stopped:
			o.State, readings = search.Stopped, s.fairly(t, t.Bounds)
		}
		for _, objective := range s.goal.objectives {
			value, known := readings[objective.Metric]
			if !known && len(t.Levels) > 0 { // no rate held, not even the lowest
				value = t.Levels[len(t.Levels)-1].Rate
			} else if !known || t.State == record.Stopped && value == 0 {
				value = math.NaN()
			}
			o.Values = append(o.Values, value)
		}
		for _, limit := range limits {
			excess := limit.Excess(readings)
			if t.State == record.Stopped && (excess <= 0 || math.IsInf(excess, 1)) {
				excess = math.NaN() // a bound that keeps a limit says nothing
			}
			o.Excess = append(o.Excess, excess)
		}
	}
	return history
}

// inquiry is the arguments that the search takes about some trials.
func (s *Study) inquiry(domain search.Domain, trials []*record.Trial) (search.Domain, []search.Observation, search.Options) {
	study := s.state.Study
	options := search.Options{Sampler: study.Sampler, Seed: study.Seed, WeighTime: !study.Deadline.IsZero(), Logger: s.log.Named("search")}
	for _, objective := range s.goal.objectives {
		options.Maximize = append(options.Maximize, objective.Maximize)
	}
	// Guard rails are relative, so the other study's are set by its own baseline.
	if s.prior != nil && study.Outcome.Baseline != 0 {
		limits := s.goal.limits(s.prior[0].Metrics)
		if len(limits) != len(study.Outcome.Limits) {
			limits = study.Outcome.Limits
		}
		options.Prior = s.history(domain, s.prior, limits)
	}
	return domain, s.history(domain, trials, study.Outcome.Limits), options
}

// recommend returns the best of some trials and whether it keeps the limits, or nil if none was measured.
func (s *Study) recommend(among []*record.Trial) (*record.Trial, bool) {
	i, feasible := search.Recommend(s.inquiry(s.domain(), among))
	if i < 0 {
		return nil, false
	}
	return among[i], feasible
}

func (s *Study) propose(domain search.Domain) (spaces.Config, error) {
	_, history, options := s.inquiry(domain, s.allEvidence())
	pending := slices.Clone(s.setAside)
	for _, fl := range s.underWay() {
		pending = append(pending, fl.config)
	}
	for _, config := range pending {
		history = append(history, search.Observation{Point: s.pointOf(domain, config), State: search.Pending})
	}
	point, err := search.Propose(domain, history, options)
	if err != nil {
		return nil, err
	}
	return s.configAt(domain, point), nil
}

// decidingIsCheap keeps deciding to a tenth of the time, so that many workers do not wait for it.
func (s *Study) decidingIsCheap() bool { return time.Since(s.decided) > 9*s.deciding }

// decide brings the outcome up to date with the trials.
func (s *Study) decide() {
	defer func(begun time.Time) { s.undecided, s.decided, s.deciding = false, time.Now(), time.Since(begun) }(time.Now())
	outcome := &s.state.Study.Outcome
	known := outcome.Slow
	*outcome = record.Outcome{Limits: s.goal.slos}
	trials := s.allEvidence()
	if len(trials) == 0 || trials[0].State != record.OK {
		return
	}
	baseline := trials[0]
	outcome.Slow = s.slowWorkers(trials, known)
	outcome.Baseline, outcome.Limits = baseline.Number, s.goal.limits(s.fairly(baseline, baseline.Metrics))
	// The user's own command stands under --lossless, whatever it holds.
	lossless := slices.DeleteFunc(slices.Clone(trials), func(t *record.Trial) bool { return len(t.Lossy) > 0 && (t != baseline || !s.options.Lossless) })
	if s.options.Lossless {
		trials = lossless
	}
	best, feasible := s.recommend(trials)
	if best == nil { // the baseline has failed since, and nothing else has run
		best = baseline
	}
	outcome.Best, outcome.Feasible = best.Number, feasible
	if len(lossless) < len(trials) {
		if best, feasible := s.recommend(lossless); feasible {
			outcome.Lossless = best.Number
		}
	}
	if len(s.goal.objectives) > 1 {
		for _, i := range search.Front(s.inquiry(s.domain(), trials)) {
			outcome.Front = append(outcome.Front, trials[i].Number)
		}
	}
}
