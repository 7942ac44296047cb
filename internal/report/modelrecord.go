package report

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"autotune/internal/record"
	"autotune/objectives"
)

// A Miss is a launch's prediction, made before it ran, and its measurement.
type Miss struct{ Predicted, Measured objectives.Metrics }

// Share is the prediction's error as a share of the measurement, and false where either is absent.
func (m Miss) Share(metric string) (float64, bool) {
	predicted, has := m.Predicted[metric]
	return predicted/m.Measured[metric] - 1, has && m.Measured[metric] > 0
}

// DescribeMisses gives the median error of each metric that has one, or "".
func DescribeMisses(misses []Miss, metrics []string) string {
	var parts []string
	for _, metric := range distinct(metrics) {
		var sizes []float64
		for _, miss := range misses {
			if share, ok := miss.Share(metric); ok {
				sizes = append(sizes, math.Abs(share))
			}
		}
		if slices.Sort(sizes); sizes != nil {
			parts = append(parts, fmt.Sprintf("%s %.0f%%", metric, 50*(sizes[len(sizes)/2]+sizes[(len(sizes)-1)/2])))
		}
	}
	if parts == nil {
		return ""
	}
	return fmt.Sprintf("Median error of the predictions made before %s: %s.", english.Plural(len(misses), "launch", "launches"), strings.Join(parts, ", "))
}

// PredictedMetrics are those whose predictions a study shows.
func PredictedMetrics(objective objectives.Objective) []string {
	return distinct([]string{objective.Metric, "mean-ttft", "mean-tpot", "throughput"})
}

func writeModelRecord(w io.Writer, s *record.Snapshot) {
	var misses []Miss
	for _, t := range s.Ended() {
		if t.Predicted != nil && t.State == record.OK {
			misses = append(misses, Miss{t.Predicted, t.Metrics})
		}
	}
	if text := DescribeMisses(misses, PredictedMetrics(s.Study.Objective)); text != "" {
		fmt.Fprintln(w, text)
	}
}
