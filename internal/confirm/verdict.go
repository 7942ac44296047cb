package confirm

import (
	"fmt"
	"slices"

	"autotune/internal/plan"
	"autotune/internal/record"
	"autotune/objectives"
)

const confidence = 0.95

// summarize fills in all of a confirmation but its verdict.
func (c Confirmer) summarize(s pairedSamples, finalist plan.Launch) *record.Confirmation {
	goal, launches := c.Plan.Goal, s.baseline
	if len(launches) == 0 {
		launches = []objectives.Metrics{c.Searched[0].Metrics}
	}
	before, after := objectives.Mean(launches), objectives.Mean(slices.Concat(s.finalist, s.finalistAlone))
	limits := goal.Limits(before)
	result := &record.Confirmation{
		Baseline: c.Baseline.Configuration(before), Finalist: finalist.Configuration(after), Lossy: finalist.Space.Lossy(finalist.Config),
		BaselineUnmet: baselineUnmet(goal.SLOs, limits, launches), FinalistFailed: s.finalistFailed != nil, Launches: s.finalistLaunches(),
	}
	if t := s.finalistFailed; t != nil {
		result.Unmet = []string{fmt.Sprintf("its launch (%s: %s)", t.Failure.Code, t.Failure.Message)}
	} else if len(after) > 0 {
		result.Unmet = objectives.Unmet(limits, after)
	}
	if failed := len(s.baselineFailed); failed > 0 {
		first := s.baselineFailed[0].Failure
		result.Notes = append(result.Notes, fmt.Sprintf("the baseline failed in %d of its launches (%s: %s)", failed, first.Code, first.Message))
		if failed > len(s.baseline) {
			result.BaselineUnmet = append(result.BaselineUnmet, "most of its launches")
		}
	}
	// Either of two objectives can win the verdict, so each gets half of the chance of a false one.
	each := 1 - (1-confidence)/float64(len(goal.Objectives))
	for _, objective := range goal.Objectives {
		result.Gains = append(result.Gains, objective.Compare(readingsOf(s.baseline, objective.Metric), readingsOf(s.finalist, objective.Metric), each))
	}
	if better, worse := direction(result); better && worse {
		result.Notes = append(result.Notes, "this is a trade-off: better on one objective, and worse on the other")
	}
	var readings []float64
	var isFinalist []bool
	for _, t := range s.order {
		readings, isFinalist = append(readings, t.Metrics[goal.First().Metric]), append(isFinalist, t.Role.Is(record.SideFinalist))
	}
	if drift, found := objectives.Drift(readings, isFinalist); found {
		result.Drift = drift
	}
	return result
}

func readingsOf(launches []objectives.Metrics, metric string) []float64 {
	readings := make([]float64, len(launches))
	for i, metrics := range launches {
		readings[i] = metrics[metric]
	}
	return readings
}

// baselineUnmet is cautious, as a baseline that breaks a limit loses to any finalist that does not, even a slower one.
// An SLO is judged by the launches that measured it, and a guard rail must break in most launches.
func baselineUnmet(slos, limits []objectives.SLO, launches []objectives.Metrics) (unmet []string) {
	for _, limit := range limits {
		measured := slices.DeleteFunc(slices.Clone(launches), func(m objectives.Metrics) bool { _, has := m[limit.Reads()]; return !has })
		broken := !limit.Met(objectives.Mean(measured))
		if !slices.Contains(slos, limit) {
			broken = len(slices.DeleteFunc(slices.Clone(launches), limit.Met)) > len(launches)/2
		}
		if broken {
			unmet = append(unmet, limit.String())
		}
	}
	return unmet
}

// direction says whether the finalist is surely better on some objective, and surely worse on some.
func direction(result *record.Confirmation) (better, worse bool) {
	for _, gain := range result.Gains {
		better, worse = better || gain.Better, worse || gain.Worse
	}
	return better, worse
}

func studyVerdict(result *record.Confirmation) record.Verdict {
	better, worse := direction(result)
	switch meets, baselineMeets := len(result.Unmet) == 0, len(result.BaselineUnmet) == 0; {
	case !meets && !baselineMeets:
		return record.Infeasible
	case !meets:
		return record.KeepBaseline
	case result.Launches < 2:
		return record.Unconfirmed
	case !baselineMeets, better && !worse:
		return record.Improved
	case result.Gains[0].Pairs < 2: // the baseline's launches failed
		return record.Unconfirmed
	}
	return record.KeepBaseline
}

func comparisonVerdict(result *record.Confirmation) record.Verdict {
	better, worse := direction(result)
	switch meets, firstMeets := len(result.Unmet) == 0, len(result.BaselineUnmet) == 0; {
	case result.FinalistFailed:
		return record.Regressed
	case meets && !firstMeets:
		return record.Improved
	case !meets && firstMeets, worse && !better:
		return record.Regressed
	case better && !worse:
		return record.Improved
	}
	return record.NoDifference
}
