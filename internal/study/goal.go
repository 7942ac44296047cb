package study

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"autotune/internal/loadgen"
	"autotune/objectives"
	"autotune/spaces"
)

// goal is what the study is for.
type goal struct {
	objectives []objectives.Objective // one, or two for a Pareto front
	slos       []objectives.SLO
	guardRails bool
	ownMetrics bool // a measure command reports them
}

func readGoal(space *spaces.Space, options Options) (g goal, err error) {
	ownMetrics := space.Measure != ""
	g.ownMetrics, g.guardRails = ownMetrics, space.GuardRails && !options.NoGuardRails
	switch {
	case options.Objective != "":
		if g.objectives, err = parseObjectives(options.Objective, ownMetrics); err != nil {
			return g, inputErrorf("--objective: %w", withSuggestion(err))
		}
	case options.stored != nil:
		g.objectives = options.stored.Study.Objectives()
	case space.Objective.Value != "":
		if g.objectives, err = parseObjectives(space.Objective.Value, ownMetrics); err != nil {
			return g, space.Errorf(space.Objective.Line, "objective: %w", withSuggestion(err))
		}
	default:
		return g, inputErrorf("name what to improve, as in --objective p99-ttft or --objective throughput")
	}
	for _, setting := range space.SLOs {
		slo, err := objectives.ParseSLO(setting.Value, ownMetrics)
		if err != nil {
			return g, space.Errorf(setting.Line, "%w", withSuggestion(err))
		}
		g.slos = append(g.slos, slo)
	}
	if old := options.stored; old != nil {
		g.slos, g.guardRails = slices.Clone(old.Study.SLOs), !old.Study.NoGuardRails && !options.NoGuardRails
	}
	var flagged []objectives.SLO
	for _, text := range options.SLOs {
		slo, err := objectives.ParseSLO(text, ownMetrics)
		if err != nil {
			return g, inputErrorf("--slo: %w", withSuggestion(err))
		}
		g.slos = slices.DeleteFunc(g.slos, func(s objectives.SLO) bool { return s.Metric == slo.Metric && s.Op[0] == slo.Op[0] })
		flagged = append(flagged, slo)
	}
	g.slos = append(g.slos, flagged...)
	return g, g.check()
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
		return nil, errors.New("give one objective or two different ones, and hold the others with --slo")
	}
	return parsed, nil
}

func (g goal) first() objectives.Objective { return g.objectives[0] }

func (g goal) String() string {
	var names []string
	for _, objective := range g.objectives {
		names = append(names, objective.String())
	}
	return strings.Join(names, ",")
}

func (g goal) check() error {
	onLoad := func(slo objectives.SLO) bool { return !isMaxRate(slo.Metric) }
	switch {
	case g.ownMetrics:
	case g.uses("goodput") && len(objectives.RequestLimits(g.slos)) == 0:
		return inputErrorf("goodput needs a limit on each request, as in --slo 'ttft<2s' --slo 'tpot<50ms'")
	case g.searchesLoad() && !slices.ContainsFunc(g.slos, onLoad):
		return inputErrorf("max-rate needs a limit that load would break, as in --slo 'p99-ttft<2s'")
	case g.searchesLoad() && g.uses("tokens-per-joule"):
		return inputErrorf("tokens-per-joule is measured at one load, so it cannot stand beside max-rate")
	}
	return nil
}

func isMaxRate(metric string) bool { return strings.HasPrefix(metric, "max-rate") }

// metrics lists what every trial must measure, the objectives first.
func (g goal) metrics() []string {
	var names []string
	for _, objective := range g.objectives {
		names = append(names, objective.Metric)
	}
	for _, slo := range g.slos {
		names = append(names, slo.Reads())
	}
	return names
}

func (g goal) uses(metric string) bool { return !g.ownMetrics && slices.Contains(g.metrics(), metric) }

// searchesLoad reports whether each launch searches for the highest rate that it can carry.
func (g goal) searchesLoad() bool { return g.uses("max-rate") || g.uses("max-rate-per-gpu") }

// loadLimits are the SLOs that a load test itself can judge.
func (g goal) loadLimits() []objectives.SLO {
	return slices.DeleteFunc(slices.Clone(g.slos), func(slo objectives.SLO) bool {
		return isMaxRate(slo.Metric) || strings.HasSuffix(slo.Metric, "-per-gpu")
	})
}

// limits are what a winner must keep: the SLOs and, once there is a baseline to set them by, the guard rails.
func (g goal) limits(baseline objectives.Metrics) []objectives.SLO {
	// Where goodput counts the requests that keep a limit, some may break it.
	limits := slices.DeleteFunc(slices.Clone(g.slos), func(slo objectives.SLO) bool { return slo.PerRequest && g.uses("goodput") })
	railed := g.first()
	for _, objective := range g.objectives {
		if metric := objective.Metric; g.uses(metric) && (metric == "goodput" || isMaxRate(metric)) {
			limits = append(limits, objectives.SLO{Metric: metric, Op: ">"})
		}
	}
	if len(g.objectives) > 1 {
		railed = objectives.Objective{} // a trade-off is what was asked for
	}
	if g.guardRails {
		limits = append(limits, objectives.GuardRails(railed, g.slos, baseline)...)
	}
	return limits
}

// calibration says how to fix the load that the user left open.
func (g goal) calibration(deadline time.Time) *loadgen.Goal {
	const usualMeasurement, wantedTrials, levelsPerSearch = 90 * time.Second, 30, 4
	calibration := &loadgen.Goal{Budget: usualMeasurement}
	for _, objective := range g.objectives {
		calibration.Saturate, calibration.Percentile = calibration.Saturate || objective.Maximize, max(calibration.Percentile, objective.Percentile())
	}
	if !deadline.IsZero() { // measurements shrink so that a search still fits
		calibration.Budget = min(usualMeasurement, max(time.Until(deadline)/wantedTrials, time.Second))
	}
	switch {
	case g.searchesLoad():
		calibration.Saturate, calibration.Budget = false, calibration.Budget/levelsPerSearch
	case g.first().Metric == "goodput":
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
