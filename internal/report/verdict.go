package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"autotune/internal/record"
	"autotune/objectives"
	"autotune/spaces"
)

// Stands is said of a confirmed result, in a study that has since been resumed.
const Stands = "This confirmed result stands while the search goes on, until a better one is confirmed."

// Label is the verdict's name.
func Label(best Best) string {
	if best.PairsNeeded > 0 {
		return string(best.Verdict) + " (inconclusive)"
	}
	return string(best.Verdict)
}

// Conclusion is the verdict and the gain, in one line.
func Conclusion(best Best) string {
	line := Label(best)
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

// addf adds a sentence, once.
func (r *remarks) addf(format string, args ...any) {
	if remark := (Remark{Text: fmt.Sprintf(format, args...)}); !slices.Contains(*r, remark) {
		*r = append(*r, remark)
	}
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
	keep := "keep your current command"
	if best.OwnCommandFailed {
		keep = "use the baseline"
		r.addf("Your own command failed (%s), so trial %d is the baseline.", s.Ended()[0].Failure.Code, outcome.Baseline)
	}
	switch {
	case best.Verdict == record.Infeasible:
		r = append(r, Remark{Text: fmt.Sprintf("The nearest miss is trial %d:", best.Trial), Command: Result(best.Configuration)})
		return append(append(r, closeLimits(s, best)...), Remark{
			Text: "To try another limit on the stored trials, with no launch:", Command: spaces.Command{Args: []string{"autotune", "best", "--study", s.Dir, "--slo", "LIMIT"}}.Shell(nil),
		})
	case best.Unmet != nil:
		r.addf("The second fails %s.", strings.Join(best.Unmet, " and "))
	case best.PairsNeeded > 0:
		r.addf("The result is inconclusive: %d pairs neither show a difference nor rule one out. About %d would decide it: add --confirm %[2]d.", best.Gain.Pairs, best.PairsNeeded)
	case best.Verdict == record.KeepBaseline && best.Gain.Pairs > 1 && len(outcome.Confirmation.Unmet) == 0:
		r.addf("Fresh launches did not confirm a gain for the finalist, so %s.", keep)
	case best.Trial == outcome.Baseline && !outcome.Reranked:
		r.addf("No trial did better than the baseline within the limits.")
	case best.Verdict == record.Unconfirmed && !outcome.Reranked:
		r.addf("There were too few fresh launches to confirm this, and the best of many noisy trials looks better than it is.")
	}
	if baselineUnmet != nil {
		r.addf("The baseline fails %s.", strings.Join(baselineUnmet, " and "))
	}
	r = slices.Concat(r, closeLimits(s, best), sinceStudy(s, best))
	if best.Drift != 0 {
		r.addf("Warning: drift. %s changed by %+.1f%% per launch, regardless of configuration. Confirmation corrects for this, but the search did not.", s.Study.Objective.Metric, 100*best.Drift)
	}
	return r
}

func closeLimits(s *record.Snapshot, best Best) (r remarks) {
	baseline, other := SidesOf(s, best)
	for _, check := range best.Limits {
		for i, side := range []record.Standing{check.Baseline, check.Finalist} {
			if format := func(value *float64) string { return objectives.Format(check.SLO.Reads(), *value) }; side.Status == record.LimitClose && side.Low != nil {
				r.addf("%s is too close to call for the %s: it reads %s, with an interval of %s to %s.",
					check.SLO, []Side{baseline, other}[i].Title, format(side.Mean), format(side.Low), format(side.High))
			}
		}
	}
	return r
}

// sinceStudy sets a repeated comparison against the study that it came from.
func sinceStudy(s *record.Snapshot, best Best) (r remarks) {
	then, metric := best.Recheck, s.Study.Objective.Metric
	if then == nil {
		return nil
	}
	if then.Engine != s.Study.Engine {
		r.addf("The study ran on %s, and this comparison on %s.", then.Engine, s.Study.Engine)
	}
	r.addf("In the study, %s was %s for the baseline and %s for the winner. Now it is %s and %s.", metric,
		reading(then.Baseline, metric), reading(then.Winner, metric), reading(best.Baseline.Metrics, metric), reading(best.Metrics, metric))
	c := then.Change
	ratio := fmt.Sprintf("%.2fx its earlier result, 95%% interval %.2f to %.2f", c.Estimate, c.Low, c.High)
	switch {
	case c.Low == 0:
		r.addf("Whether the winner itself has changed cannot be told: that needs two fresh launches in the study, and the same load.")
	case c.Worse:
		r.addf("The winner itself has become slower: %s.", ratio)
	case c.Better:
		r.addf("The winner itself has become faster: %s.", ratio)
	default:
		r.addf("The winner itself shows no clear change: %s.", ratio)
	}
	return r
}

// reranked says what a ranking under another goal rests on.
func reranked(s *record.Snapshot) (r remarks) {
	r.addf("This ranks the study's stored trials again, by one reading each. To confirm it, run the study again with this goal and --study %s.", s.Dir)
	stopped := slices.DeleteFunc(s.Ended(), func(t *record.Trial) bool { return t.State != record.Stopped })
	if len(stopped) > 0 {
		r.addf("Note: %d of the trials had been stopped early under the study's own goal, and cannot be ranked.", len(stopped))
	}
	return r
}

func caveats(s *record.Snapshot, best Best) (r remarks) {
	if s.Study.Outcome.Reranked {
		r = reranked(s)
	}
	for _, note := range best.Notes {
		r.addf("Note: %s", note)
	}
	r = append(r, loadRemarks(s, best)...)
	for _, slow := range best.Slow {
		r.addf("Note: %s", slow.Describe(s.Study.Objective.Metric))
	}
	winner := s.Trial(cmp.Or(best.Trial, s.Study.Outcome.Baseline))
	if winner.Context > 0 {
		r.addf("The context length was lowered to %d tokens so that the server starts.", winner.Context)
	}
	if metric := s.Study.Objective.Metric; winner.Intervals[metric].TooFew {
		r.addf("Note: %s is based on %d samples, too few for a 95%% interval. Set --requests to measure more.", metric, winner.Intervals[metric].Samples)
	}
	for _, warning := range winner.Warnings {
		if !slices.ContainsFunc(best.Findings, func(f record.Finding) bool { return strings.Contains(f.Evidence, warning) }) {
			r.addf("Note: %s", warning)
		}
	}
	if mine, baseline := throttling(winner), throttling(s.Baseline()); mine != "" && mine != baseline {
		r.addf("Note: a GPU was throttled during this trial (%s), unlike during the baseline's.", mine)
	}
	if len(best.Lossy) > 0 {
		r.addf("This is lossy, and may change the model's answers: %s.", strings.Join(best.Lossy, ", "))
	}
	if lossless, metric := best.Lossless, s.Study.Objective.Metric; lossless != nil {
		r = append(r, Remark{Text: fmt.Sprintf("The best lossless configuration had %s %s:", metric, reading(lossless.Metrics, metric)), Command: Result(*lossless)})
	}
	if len(s.Study.Variables) > 0 && best.Command != "" {
		r.addf("Secrets are left out of the command. Before you run it, export %s.", strings.Join(s.Study.Variables, " and "))
	}
	return r
}

func throttling(t *record.Trial) string {
	var reasons []string
	for _, gpu := range t.GPUs {
		reasons = append(reasons, gpu.Throttling...)
	}
	slices.Sort(reasons)
	return strings.Join(slices.Compact(reasons), ", ")
}
