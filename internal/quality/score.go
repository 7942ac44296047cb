package quality

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"autotune/internal/record"
	"autotune/objectives"
)

// Scores picks what counts of an evaluation's numbers: the one that is named, else score, else all but standard errors.
func Scores(printed objectives.Metrics, named string) (objectives.Metrics, error) {
	if _, has := printed["score"]; has && named == "" {
		named = "score"
	}
	scores := maps.Clone(printed)
	maps.DeleteFunc(scores, func(name string, _ float64) bool {
		return named != "" && name != named || named == "" && strings.Contains(name, "stderr")
	})
	if named != "" && len(scores) == 0 {
		return nil, fmt.Errorf("printed no number for %q, only for %q", named, slices.Sorted(maps.Keys(printed)))
	}
	return scores, nil
}

// CompareScores takes the score that has lost the largest share of the baseline's.
func CompareScores(baseline, scores objectives.Metrics, lowerIsBetter bool) *record.Quality {
	q := &record.Quality{Scores: scores, BaselineScores: baseline}
	if len(baseline) == 0 {
		q.Unchecked = "the quality command succeeded, but its last line holds no score to compare"
		return q
	}
	if !lowerIsBetter && !slices.ContainsFunc(slices.Collect(maps.Values(baseline)), func(score float64) bool { return score != 0 }) {
		q.Unchecked = "the quality command scored the baseline 0, so it cannot show a loss; see that trial's quality.log"
		return q
	}
	q.Loss = new(0.0)
	for _, name := range slices.Sorted(maps.Keys(baseline)) {
		score, has := scores[name]
		if !has {
			q.Loss, q.Failed = nil, fmt.Sprintf("the quality command printed no number for %q", name)
			return q
		}
		lost := baseline[name] - score
		if lowerIsBetter {
			lost = -lost
		}
		if lost > 0 {
			*q.Loss = max(*q.Loss, math.Round(1e9*min(lost/math.Abs(baseline[name]), 1))/1e9) // 0.49 against 0.5 is 2%, and no more
		}
	}
	return q
}
