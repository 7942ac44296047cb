package study

import (
	"math"
	"slices"

	"github.com/hashicorp/go-hclog"

	"autotune/internal/feasibility"
	"autotune/internal/plan"
	"autotune/internal/record"
	"autotune/objectives"
	"autotune/search"
	"autotune/spaces"
)

// history is a study's trials, and what follows from them. It does no I/O.
type history struct {
	*record.Snapshot
	plan     *plan.Plan
	feasible *feasibility.Checker
	log      hclog.Logger
	model    model
	dropped  []string // the parameters that this run has said it leaves out
}

// comparable lists the ended trials, the baseline first, less any that ran at another context length.
func (h *history) comparable() []*record.Trial {
	context := h.context()
	trials := slices.DeleteFunc(h.Ended(), func(t *record.Trial) bool { return t.Context != context })
	if i := slices.IndexFunc(trials, func(t *record.Trial) bool { return t.State == record.OK }); i > 0 {
		baseline := trials[i]
		// A baseline that started at its second try is not blamed for its first.
		trials = slices.DeleteFunc(trials, func(t *record.Trial) bool { return t.Number <= baseline.Number && t.Has(baseline.Params) })
		trials = slices.Insert(trials, 0, baseline)
	}
	return trials
}

// trainingSet adds the finalists that failed on a fresh launch. Readings from confirmation stay out of the search.
func (h *history) trainingSet() []*record.Trial {
	trials := h.comparable()
	for i := h.Study.FirstTrial - 1; i < len(h.Trials) && len(h.plan.Space.Params) > 0; i++ {
		if t := &h.Trials[i]; t.State == record.Failed && t.Role.Is(record.SideFinalist) {
			trials = append(trials, t)
		}
	}
	return trials
}

// context is the lowered context length that trials now run at, or 0.
func (h *history) context() int {
	ended := h.Ended()
	if len(ended) == 0 {
		return 0
	}
	return ended[len(ended)-1].Context
}

// domain holds the configurations that may start, and that the filters allow.
func (h *history) domain(filters ...func(spaces.Config) bool) plan.Domain {
	if h.feasible.Restricts() {
		filters = append(filters, h.feasible.Allows)
	}
	domain := h.plan.Domain(filters...)
	unknown, resolve := h.unknownParams(), domain.Resolve
	if len(unknown) == 0 {
		return domain
	}
	domain.Resolve = func(point search.Point) (_ search.Point, allowed bool) {
		if allowed = resolve == nil; !allowed {
			point, allowed = resolve(point)
		}
		point = slices.Clone(point)
		for i, dimension := range domain.Dimensions {
			if slices.Contains(unknown, dimension.Name) {
				point[i] = math.NaN()
			}
		}
		return point, allowed
	}
	return domain
}

// unknownParams names the parameters whose flags the engine did not know in some launch.
func (h *history) unknownParams() (names []string) {
	for _, t := range h.Ended() {
		names = append(names, h.unknownIn(t)...)
	}
	return names
}

func (h *history) unknownIn(t *record.Trial) (names []string) {
	if t.Failure == nil || t.Failure.Code != record.BadFlag || h.plan.Engine == nil {
		return nil
	}
	for _, p := range h.plan.Space.Params {
		if _, isSet := t.Params[p.Name]; isSet && h.plan.Engine.CallsUnknown(t.Failure.Message, p.Flag()) {
			names = append(names, p.Name)
		}
	}
	return names
}

func (h *history) observations(domain plan.Domain, trials []*record.Trial, limits []objectives.SLO) []search.Observation {
	observations := make([]search.Observation, len(trials))
	for i, t := range trials {
		o := &observations[i]
		o.Point, o.Seconds = domain.Point(t.Params), t.WithoutCalibration().Seconds()
		readings := h.normalize(t, t.Metrics)
		switch t.State {
		case record.Failed:
			o.State = search.Failed
			continue
		case record.Stopped:
			o.State, readings = search.Stopped, h.normalize(t, t.Bounds)
		}
		for _, objective := range h.plan.Goal.Objectives {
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
				excess = math.NaN() // a bound within a limit says nothing
			}
			o.Excess = append(o.Excess, excess)
		}
	}
	return observations
}

// searchArgs are the arguments that the search takes about some trials.
func (h *history) searchArgs(domain plan.Domain, trials []*record.Trial) (search.Domain, []search.Observation, search.Options) {
	study := h.Study
	options := search.Options{Sampler: study.Sampler, Seed: study.Seed, WeighTime: !study.Deadline.IsZero(), Logger: h.log.Named("search")}
	for _, objective := range h.plan.Goal.Objectives {
		options.Maximize = append(options.Maximize, objective.Maximize)
	}
	if guide := h.guide(); guide != nil {
		options.Guide = guide.For(domain)
	}
	// Guard rails are relative, so the other study's are set by its own baseline.
	if prior := h.plan.Prior; prior != nil && study.Outcome.Baseline != 0 {
		limits := h.plan.Goal.Limits(prior[0].Metrics)
		if len(limits) != len(study.Outcome.Limits) {
			limits = study.Outcome.Limits
		}
		options.Prior = h.observations(domain, prior, limits)
	}
	return domain.Domain, h.observations(domain, trials, study.Outcome.Limits), options
}

// propose asks the search for a configuration other than the pending ones.
func (h *history) propose(domain plan.Domain, pending []spaces.Config) (spaces.Config, error) {
	_, observations, options := h.searchArgs(domain, slices.DeleteFunc(h.trainingSet(), func(t *record.Trial) bool {
		return h.unknownIn(t) != nil // it says nothing of its other values
	}))
	for _, config := range pending {
		observations = append(observations, search.Observation{Point: domain.Point(config), State: search.Pending})
	}
	point, err := search.Propose(domain.Domain, observations, options)
	if err != nil {
		return nil, err
	}
	return domain.Config(point), nil
}
