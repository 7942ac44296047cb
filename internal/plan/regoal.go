package plan

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"autotune/internal/record"
	"autotune/objectives"
)

// HasMeasure reports whether a study's readings come from the user's own measure command.
func HasMeasure(study record.Study) bool { return study.Identity[measureKey] != "" }

// goalOf is a stored study's goal.
func goalOf(study record.Study) Goal {
	return Goal{Objectives: study.Objectives(), SLOs: study.SLOs, guardRails: !study.NoGuardRails, ownMetrics: HasMeasure(study)}
}

// Regoal is a stored study's goal, changed by the flags --objective, --slo and --no-guard-rails. It refuses one that
// the study's trials cannot be ranked by.
func Regoal(state *record.Snapshot, flags Options) (Goal, error) {
	g, err := goalOf(state.Study).override(flags)
	if err != nil {
		return g, err
	}
	if err := g.checkReuse(state); err != nil {
		return g, InputErrorf("cannot rank the study in %s that way: %w", state.Dir, err)
	}
	return g, nil
}

// checkReuse says why a study's stored readings do not serve this goal.
func (g Goal) checkReuse(state *record.Snapshot) error {
	stored, baseline := goalOf(state.Study), state.Baseline()
	switch {
	case baseline == nil:
		return errors.New("it has measured nothing")
	case g.uses("goodput") && !maps.Equal(objectives.RequestLimits(g.SLOs), objectives.RequestLimits(stored.SLOs)):
		return errors.New("goodput was counted under other limits on each request")
	case g.SearchesLoad() && stored.SearchesLoad() && identityOf(g.LoadLimits()) != identityOf(stored.LoadLimits()):
		return errors.New("max-rate was searched for under other limits")
	}
	for _, metric := range g.Metrics() {
		if _, measured := baseline.Metrics[metric]; !measured && !slices.Contains(stored.Metrics(), metric) {
			return fmt.Errorf("%s was not measured; the metrics were: %s", metric, strings.Join(slices.Sorted(maps.Keys(baseline.Metrics)), ", "))
		}
	}
	return nil
}
