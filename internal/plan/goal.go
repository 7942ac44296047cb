package plan

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"autotune/internal/loadgen"
	"autotune/internal/record"
	"autotune/objectives"
	"autotune/spaces"
)

// Goal is what the study is for.
type Goal struct {
	Objectives []objectives.Objective // one, or two for a Pareto front
	SLOs       []objectives.SLO
	guardRails bool
	ownMetrics bool // a measure command reports them
}

func readGoal(space *spaces.Space, options Options) (g Goal, err error) {
	g.ownMetrics, g.guardRails = space.Measure != "", space.GuardRails
	if options.stored != nil {
		return goalOf(options.stored.Study).override(options)
	}
	if options.Objective == "" && space.Objective.Value == "" {
		return g, InputErrorf("give an objective, as in --objective p99-ttft or --objective throughput")
	} else if options.Objective == "" {
		if g.Objectives, err = parseObjectives(space.Objective.Value, g.ownMetrics); err != nil {
			return g, space.Errorf(space.Objective.Line, "objective: %w", withSuggestion(err))
		}
	}
	for _, setting := range space.SLOs {
		slo, err := objectives.ParseSLO(setting.Value, g.ownMetrics)
		if err != nil {
			return g, space.Errorf(setting.Line, "%w", withSuggestion(err))
		}
		g.SLOs = append(g.SLOs, slo)
	}
	return g.override(options)
}

// override applies the flags. An --slo replaces one on the same metric and side.
func (g Goal) override(flags Options) (_ Goal, err error) {
	g.SLOs, g.guardRails = slices.Clone(g.SLOs), g.guardRails && !flags.NoGuardRails
	if flags.Objective != "" {
		if g.Objectives, err = parseObjectives(flags.Objective, g.ownMetrics); err != nil {
			return g, InputErrorf("--objective: %w", withSuggestion(err))
		}
	}
	var flagged []objectives.SLO
	for _, text := range flags.SLOs {
		slo, err := objectives.ParseSLO(text, g.ownMetrics)
		if err != nil {
			return g, InputErrorf("--slo: %w", withSuggestion(err))
		}
		g.SLOs = slices.DeleteFunc(g.SLOs, func(s objectives.SLO) bool { return s.Metric == slo.Metric && s.Op[0] == slo.Op[0] })
		flagged = append(flagged, slo)
	}
	g.SLOs = append(g.SLOs, flagged...)
	return g, g.check()
}

// Store writes the goal into a study's record.
func (g Goal) Store(study *record.Study) {
	study.Objective, study.Second, study.SLOs, study.NoGuardRails = g.First(), nil, g.SLOs, !g.guardRails
	if len(g.Objectives) > 1 {
		study.Second = &g.Objectives[1]
	}
}

// Is reports whether a stored study has this goal.
func (g Goal) Is(study record.Study) bool {
	return slices.Equal(g.Objectives, study.Objectives()) && identityOf(g.SLOs) == identityOf(study.SLOs) && g.guardRails != study.NoGuardRails
}

func parseObjectives(text string, ownMetrics bool) ([]objectives.Objective, error) {
	var parsed []objectives.Objective
	for part := range strings.SplitSeq(text, ",") {
		objective, err := objectives.Parse(part, ownMetrics)
		if err != nil {
			return nil, err
		}
		parsed = append(parsed, objective)
	}
	if len(parsed) > 2 || len(parsed) == 2 && parsed[0].Metric == parsed[1].Metric {
		return nil, errors.New("give one objective or two different ones, and limit other metrics with --slo")
	}
	return parsed, nil
}

// First is the objective, or the first of two.
func (g Goal) First() objectives.Objective { return g.Objectives[0] }

func (g Goal) String() string {
	var names []string
	for _, objective := range g.Objectives {
		names = append(names, objective.String())
	}
	return strings.Join(names, ",")
}

func (g Goal) check() error {
	onLoad := func(slo objectives.SLO) bool { return !IsMaxRate(slo.Metric) }
	switch {
	case g.ownMetrics:
	case g.uses("goodput") && len(objectives.RequestLimits(g.SLOs)) == 0:
		return InputErrorf("goodput needs a limit on each request, as in --slo 'ttft<2s' --slo 'tpot<50ms'")
	case g.SearchesLoad() && !slices.ContainsFunc(g.SLOs, onLoad):
		return InputErrorf("max-rate needs a limit that load would break, as in --slo 'p99-ttft<2s'")
	case g.SearchesLoad() && g.uses("tokens-per-joule"):
		return InputErrorf("tokens-per-joule is measured at one load, so it cannot be combined with max-rate")
	}
	return nil
}

// IsMaxRate reports whether a metric comes from a search for the highest rate.
func IsMaxRate(metric string) bool { return strings.HasPrefix(metric, "max-rate") }

// Metrics lists what every trial must measure, the objectives first.
func (g Goal) Metrics() []string {
	var names []string
	for _, objective := range g.Objectives {
		names = append(names, objective.Metric)
	}
	for _, slo := range g.SLOs {
		names = append(names, slo.Reads())
	}
	return names
}

func (g Goal) uses(metric string) bool { return !g.ownMetrics && slices.Contains(g.Metrics(), metric) }

// SearchesLoad reports whether each launch searches for the highest rate that it can carry.
func (g Goal) SearchesLoad() bool { return g.uses("max-rate") || g.uses("max-rate-per-gpu") }

// LoadLimits are the SLOs that a load test itself can judge.
func (g Goal) LoadLimits() []objectives.SLO {
	return slices.DeleteFunc(slices.Clone(g.SLOs), func(slo objectives.SLO) bool {
		return IsMaxRate(slo.Metric) || strings.HasSuffix(slo.Metric, "-per-gpu")
	})
}

// Limits are what a winner must meet: the SLOs and, once there is a baseline to set them by, the guard rails.
func (g Goal) Limits(baseline objectives.Metrics) []objectives.SLO {
	// Where goodput counts the requests that keep a limit, some may break it.
	limits := slices.DeleteFunc(slices.Clone(g.SLOs), func(slo objectives.SLO) bool { return slo.PerRequest && g.uses("goodput") })
	guarded := g.First()
	for _, objective := range g.Objectives {
		if metric := objective.Metric; g.uses(metric) && (metric == "goodput" || IsMaxRate(metric)) {
			limits = append(limits, objectives.SLO{Metric: metric, Op: ">"})
		}
	}
	if len(g.Objectives) > 1 {
		guarded = objectives.Objective{} // a trade-off is what was asked for
	}
	if g.guardRails {
		limits = append(limits, objectives.GuardRails(guarded, g.SLOs, baseline)...)
	}
	return limits
}

// Calibration says how to fix the load that the user left open.
func (g Goal) Calibration(deadline time.Time) *loadgen.Goal {
	const usualMeasurement, wantedTrials = 90 * time.Second, 30
	calibration := &loadgen.Goal{Budget: usualMeasurement}
	for _, objective := range g.Objectives {
		calibration.Saturate, calibration.Percentile = calibration.Saturate || objective.Maximize, max(calibration.Percentile, objective.Percentile())
	}
	if !deadline.IsZero() { // measurements shrink so that a search still fits
		calibration.Budget = min(usualMeasurement, max(time.Until(deadline)/wantedTrials, time.Second))
	}
	switch {
	case g.SearchesLoad():
		calibration.Saturate, calibration.Budget = false, calibration.Budget/loadgen.LevelsPerSearch
	case g.First().Metric == "goodput":
		// Below saturation every configuration would keep the limits; in a closed loop past it, none.
		calibration.Saturate, calibration.Share = false, 1
	}
	return calibration
}

func withSuggestion(err error) error {
	var unknown *objectives.UnknownMetricError
	if !errors.As(err, &unknown) {
		return err
	}
	if hint := spaces.DidYouMean(unknown.Name, unknown.Known); hint != "" {
		return fmt.Errorf("%w%s", err, hint)
	}
	return fmt.Errorf("%w; the metrics are %s", err, strings.Join(unknown.Known, ", "))
}
