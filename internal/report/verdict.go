package report

import (
	"cmp"
	"fmt"
	"strings"

	"autotune/internal/record"
	"autotune/objectives"
)

// Conclusion is the verdict and the gain, in one line.
func Conclusion(best Best) string {
	line := string(best.Verdict)
	for i, gain := range []*Gain{&best.Gain, best.SecondGain} {
		if gain == nil || gain.Pairs < 2 || gain.Estimate == 0 {
			continue
		}
		level := "95%"
		if best.SecondGain != nil {
			level = "97.5%"
		}
		line += fmt.Sprintf("; gain on %s %.3fx (%s interval %.3f to %.3f, from %d pairs)", strings.Split(best.Objective, ",")[i], gain.Estimate, level, gain.Low, gain.High, gain.Pairs)
	}
	return line
}

// Remark is a sentence about a result, which may introduce a command.
type Remark struct {
	Text    string `json:"text"`
	Command string `json:"command,omitempty"`
}

type remarks []Remark

func (r *remarks) addf(format string, args ...any) {
	*r = append(*r, Remark{Text: fmt.Sprintf(format, args...)})
}

// Remarks explains the verdict, and lists the caveats. Some trial must have been measured.
func Remarks(s *record.Snapshot, best Best) []Remark {
	return append(explainVerdict(s, best), caveats(s, best)...)
}

func explainVerdict(s *record.Snapshot, best Best) (r remarks) {
	outcome := s.Study.Outcome
	baselineUnmet := objectives.Unmet(outcome.Limits, best.Baseline.Metrics)
	if outcome.Confirmation != nil {
		baselineUnmet = outcome.Confirmation.BaselineUnmet
	}
	switch {
	case best.Verdict == record.Infeasible:
		r.addf("Nothing met every limit. The nearest miss fails %s: %s", strings.Join(best.Unmet, " and "), Result(best.Configuration))
		return r
	case best.Unmet != nil:
		r.addf("The second fails %s.", strings.Join(best.Unmet, " and "))
	case best.Verdict == record.KeepBaseline && best.Gain.Pairs > 1 && len(outcome.Confirmation.Unmet) == 0:
		r.addf("Fresh launches did not confirm a gain for the finalist, so keep your current command.")
	case best.Trial == outcome.Baseline:
		r.addf("No trial did better than the baseline within the limits.")
	case best.Verdict == record.Unconfirmed:
		r.addf("There were too few fresh launches to confirm this, and the best of many noisy trials looks better than it is.")
	}
	if baselineUnmet != nil {
		r.addf("The baseline fails %s.", strings.Join(baselineUnmet, " and "))
	}
	if best.Drift != 0 {
		r.addf("Warning: drift. %s changed by %+.1f%% per launch, regardless of configuration. Confirmation corrects for this, but the search did not.", s.Study.Objective.Metric, 100*best.Drift)
	}
	return r
}

func caveats(s *record.Snapshot, best Best) (r remarks) {
	for _, note := range best.Notes {
		r.addf("Note: %s", note)
	}
	for _, slow := range best.Slow {
		r.addf("Note: %s", slow.Describe(s.Study.Objective.Metric))
	}
	winner := s.Trial(cmp.Or(best.Trial, s.Study.Outcome.Baseline))
	if first := s.Ended()[0]; first.Failure != nil && (first.Command != best.Baseline.Command || first.Command == "") {
		r.addf("Your own command failed (%s), so trial %d is the baseline.", first.Failure.Code, s.Study.Outcome.Baseline)
	}
	if winner.Context > 0 {
		r.addf("The context length was lowered to %d tokens so that the server starts.", winner.Context)
	}
	if metric := s.Study.Objective.Metric; winner.Intervals[metric].TooFew {
		r.addf("Note: %s is based on %d samples, too few for a 95%% interval. Set --requests to measure more.", metric, winner.Intervals[metric].Samples)
	}
	for _, warning := range winner.Warnings {
		r.addf("Note: %s", warning)
	}
	for _, gpu := range winner.GPUs {
		if len(gpu.Throttling) > 0 {
			r.addf("Note: %s was throttled during this trial (%s).", gpu.UUID, strings.Join(gpu.Throttling, ", "))
		}
	}
	if len(best.Lossy) > 0 {
		r.addf("This is lossy, and may change the model's answers: %s.", strings.Join(best.Lossy, ", "))
	}
	if lossless, metric := best.Lossless, s.Study.Objective.Metric; lossless != nil {
		r = append(r, Remark{Text: fmt.Sprintf("In the search, the best lossless configuration had %s %s:", metric, reading(lossless.Metrics, metric)), Command: Result(*lossless)})
	}
	if len(s.Study.Variables) > 0 && best.Command != "" {
		r.addf("Secrets are left out of the command. Before you run it, export %s.", strings.Join(s.Study.Variables, " and "))
	}
	return r
}
