package report

import (
	"cmp"
	"encoding/json"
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
		level := map[bool]string{true: "95%", false: "97.5%"}[best.SecondGain == nil]
		line += fmt.Sprintf("; gain on %s %.3fx (%s interval %.3f to %.3f, from %d pairs)", strings.Split(best.Objective, ",")[i], gain.Estimate, level, gain.Low, gain.High, gain.Pairs)
	}
	return line
}

func verdict(s *record.Snapshot, best Best) []string {
	outcome := s.Study.Outcome
	lines := []string{"Verdict: " + Conclusion(best) + "."}
	baselineUnmet := objectives.Unmet(outcome.Limits, best.Baseline.Metrics)
	if outcome.Confirmation != nil {
		baselineUnmet = outcome.Confirmation.BaselineUnmet
	}
	switch {
	case best.Verdict == record.Infeasible:
		return append(lines, fmt.Sprintf("Nothing met every limit. The nearest miss fails %s: %s", strings.Join(best.Unmet, " and "), Result(best.Configuration)))
	case best.Unmet != nil:
		lines = append(lines, fmt.Sprintf("The second fails %s.", strings.Join(best.Unmet, " and ")))
	case best.Verdict == record.KeepBaseline && best.Gain.Pairs > 1 && len(outcome.Confirmation.Unmet) == 0:
		lines = append(lines, "Fresh launches did not show the finalist to be a clear gain, so keep the command that you have.")
	case best.Trial == outcome.Baseline:
		lines = append(lines, "No trial did better than the baseline within the limits.")
	case best.Verdict == record.Unconfirmed:
		lines = append(lines, "Too few fresh launches stand behind this, and the best of many noisy trials looks better than it is.")
	}
	if baselineUnmet != nil {
		lines = append(lines, fmt.Sprintf("The baseline fails %s.", strings.Join(baselineUnmet, " and ")))
	}
	if best.Drift != 0 {
		lines = append(lines, fmt.Sprintf("Warning: drift. %s changed by %+.1f%% with each launch, whichever ran. The pairs allow for that, but the search did not.", s.Study.Objective.Metric, 100*best.Drift))
	}
	return lines
}

func caveats(s *record.Snapshot, best Best) []string {
	var lines []string
	for _, note := range best.Notes {
		lines = append(lines, "Note: "+note)
	}
	for _, slow := range best.Slow {
		lines = append(lines, "Note: "+slow.Describe(s.Study.Objective.Metric))
	}
	winner := s.Trial(cmp.Or(best.Trial, s.Study.Outcome.Baseline))
	if first := s.Ended()[0]; first.Failure != nil && (first.Command != best.Baseline.Command || first.Command == "") {
		lines = append(lines, fmt.Sprintf("Your own command failed (%s), so trial %d is the baseline.", first.Failure.Code, s.Study.Outcome.Baseline))
	}
	if winner.Context > 0 {
		lines = append(lines, fmt.Sprintf("The context length was lowered to %d tokens so that the server starts.", winner.Context))
	}
	if metric := s.Study.Objective.Metric; winner.Intervals[metric].TooFew {
		lines = append(lines, fmt.Sprintf("Note: %s rests on %d samples, too few to give it an upper bound; raise --requests.", metric, winner.Intervals[metric].Samples))
	}
	for _, warning := range winner.Warnings {
		lines = append(lines, "Note: "+warning)
	}
	for _, gpu := range winner.GPUs {
		if len(gpu.Throttling) > 0 {
			lines = append(lines, fmt.Sprintf("Note: %s was throttled during this trial (%s).", gpu.UUID, strings.Join(gpu.Throttling, ", ")))
		}
	}
	if len(best.Lossy) > 0 {
		lines = append(lines, fmt.Sprintf("This is lossy, and may change the model's answers: %s.", strings.Join(best.Lossy, ", ")))
	}
	if lossless, metric := best.Lossless, s.Study.Objective.Metric; lossless != nil {
		lines = append(lines, fmt.Sprintf("In the search, the best lossless one had %s %s:", metric, reading(lossless.Metrics, metric)), commandIndent+Result(*lossless))
	}
	if len(s.Study.Variables) > 0 && best.Command != "" {
		lines = append(lines, "Secrets are left out of the command. Before you run it, export "+strings.Join(s.Study.Variables, " and ")+".")
	}
	return lines
}

// Result is a configuration's command or, where no server is launched, its parameters as JSON.
func Result(c record.Configuration) string {
	params, _ := json.Marshal(c.Params) // they were stored as JSON
	return cmp.Or(c.Command, string(params))
}
