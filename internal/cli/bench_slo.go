package cli

import (
	"errors"
	"regexp"
	"slices"
	"strings"

	"autotune/objectives"
)

// At the maximum rate, this share of the requests must succeed and keep their limits.
const sustainedShare = 0.99

// benchSLOs are the limits of a load test alone.
type benchSLOs struct {
	ofRun     []objectives.SLO
	ofRequest map[string]float64 // milliseconds
}

var perRequestSLO = regexp.MustCompile(`(?i)^(ttft|tpot|itl|latency)\s*[<>]`)

func (b *benchSLOs) add(text string) error {
	text = strings.TrimSpace(text)
	if !perRequestSLO.MatchString(text) {
		slo, err := objectives.ParseSLO(text, false)
		b.ofRun = append(b.ofRun, slo)
		return err
	}
	slo, err := objectives.ParseSLO("mean-"+text, false) // for its units
	if err != nil || !strings.HasPrefix(slo.Op, "<") {
		return errors.New("a limit on each request is an upper one, as in ttft<2s")
	}
	if b.ofRequest == nil {
		b.ofRequest = map[string]float64{}
	}
	b.ofRequest[strings.TrimPrefix(slo.Metric, "mean-")] = slo.Limit
	return nil
}

func (b *benchSLOs) missed(metrics objectives.Metrics) (warnings []string) {
	for _, slo := range b.ofRun {
		if !slo.Met(metrics) {
			warnings = append(warnings, "missed the limit "+slo.String())
		}
	}
	return warnings
}

// sustained reports whether a load level keeps every limit.
func (b *benchSLOs) sustained(metrics map[string]float64) bool {
	errorsLimited := slices.ContainsFunc(b.ofRun, func(slo objectives.SLO) bool { return slo.Metric == "error-rate" })
	return len(b.missed(metrics)) == 0 &&
		(errorsLimited || metrics["error-rate"] < 1-sustainedShare) &&
		(b.ofRequest == nil || metrics["goodput"] >= sustainedShare*metrics["request-rate"])
}
