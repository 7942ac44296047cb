package report

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"autotune/internal/quality"
	"autotune/internal/record"
	"autotune/internal/termtext"
)

// The values of Quality.Status.
const (
	QualityPassed    = "passed"
	QualityFailed    = "failed"
	QualityUnchecked = "unchecked"
)

// Quality is a command's answers against the baseline's, and whether that is within the limit.
type Quality struct {
	Status string `json:"status"`
	record.Quality
	MaxLoss *float64 `json:"max_loss,omitempty"`
}

// QualityCheck is the quality of some lossy settings.
type QualityCheck struct {
	Lossy []string `json:"lossy"`
	Trial int      `json:"trial"`
	Quality
}

// judgeQuality sets a measurement against a study's rule. Either may be nil.
func judgeQuality(rule *record.QualityRule, measured *record.Quality) Quality {
	q := Quality{Status: QualityPassed}
	switch {
	case measured != nil:
		q.Quality = *measured
	case rule == nil:
		q.Unchecked = "the study ran without the quality check"
	default:
		q.Unchecked = "no launch compared its answers with the baseline's"
	}
	if rule != nil {
		q.MaxLoss = &rule.MaxLoss
	}
	if rule.Rejects(measured) {
		q.Status = QualityFailed
	} else if q.Unchecked != "" || rule == nil {
		q.Status = QualityUnchecked
	}
	return q
}

func (b *Best) addQuality(s *record.Snapshot) {
	if s.NeedsQualityCheck(b.Lossy) {
		b.Quality = new(judgeQuality(s.Study.Quality, s.QualityJudge()(b.Lossy)))
	}
	for _, t := range s.QualityChecks() {
		if !s.Study.Compared {
			b.QualityChecks = append(b.QualityChecks, QualityCheck{t.Lossy, t.Number, judgeQuality(s.Study.Quality, t.Quality)})
		}
	}
}

// QualityLines says how a check ended, and then gives its figures.
func QualityLines(q Quality) []string {
	if q.Loss == nil {
		return []string{q.Status + ": " + cmp.Or(q.Failed, q.Unchecked)}
	}
	lines := []string{"a loss of " + Percent(*q.Loss)}
	if q.MaxLoss != nil {
		lines[0] = fmt.Sprintf("%s: %s, and the limit is %.3g%%", q.Status, lines[0], 100**q.MaxLoss)
	}
	for _, name := range slices.Sorted(maps.Keys(q.Scores)) {
		lines = append(lines, fmt.Sprintf("%s is %.4g (the baseline's: %.4g)", termtext.Printable(name), q.Scores[name], q.BaselineScores[name]))
	}
	if q.Match == nil {
		return lines
	}
	noise := "not measured"
	if q.Noise != nil {
		noise = fmt.Sprintf("%s and %.4f", Percent(q.Noise.Agreement), q.Noise.Divergence)
	}
	prompts := fmt.Sprintf("%d prompts, %d of them yours", q.Prompts, q.OwnPrompts)
	switch q.OwnPrompts {
	case 0:
		prompts = fmt.Sprintf("%d built-in prompts", q.Prompts)
	case q.Prompts:
		prompts = fmt.Sprintf("%d of your prompts", q.Prompts)
	}
	if q.Prompts < quality.MinPrompts {
		prompts += ", too few to be sure: the others failed, or did not end in time"
	}
	return append(lines,
		fmt.Sprintf("agreement on the likeliest token %s, KL divergence %.4f (the baseline with itself: %s)", Percent(q.Agreement), q.Divergence, noise),
		fmt.Sprintf("over %d tokens in answers to %s", q.Positions, prompts))
}

// Percent formats a share.
func Percent(share float64) string { return fmt.Sprintf("%.1f%%", 100*share) }

// writeQuality says what a trial's check found, as soon as it has ended.
func writeQuality(w io.Writer, s *record.Snapshot, t *record.Trial) {
	switch reference := t.QualityReference; {
	case reference != nil && reference.Failed != "":
		fmt.Fprintf(w, "Warning: %s. Until that is fixed, nothing can pass the quality check.\n", reference.Failed)
	case reference != nil && reference.Unchecked != "":
		fmt.Fprintf(w, "Warning: quality will go unchecked, as %s\n", reference.Unchecked)
	case t.Quality != nil:
		fmt.Fprintf(w, "    quality %s\n", strings.Join(QualityLines(judgeQuality(s.Study.Quality, t.Quality)), "\n    "))
	}
}

func qualityTopic(best Best) []Topic {
	if best.Quality == nil {
		return nil
	}
	return []Topic{topicOf("Quality", QualityLines(*best.Quality))}
}

func topicOf(label string, lines []string) Topic {
	topic := Topic{Label: label}
	for _, line := range lines {
		topic.Lines = append(topic.Lines, Line{Note: line})
	}
	return topic
}

// qualityRemarks names what was kept from winning, and the command to run for those who will lose nothing.
func qualityRemarks(s *record.Snapshot, best Best) (r remarks) {
	if reference := s.QualityReference(); reference != nil && reference.Failed != "" && !s.Study.Compared {
		r.addf("No lossy setting could win: %s. Fix that, and run the study again.", reference.Failed)
	}
	for _, check := range best.QualityChecks {
		if check.Status == QualityFailed {
			advice := map[bool]string{true: " To allow it, run the study again with a higher --max-quality-loss."}[check.Loss != nil]
			r.addf("%s was kept from winning. Its quality check in trial %d %s.%s", strings.Join(check.Lossy, " with "), check.Trial, QualityLines(check.Quality)[0], advice)
		}
	}
	if len(best.Lossy) == 0 {
		return r
	}
	r.addf("This is lossy, and may change the model's answers: %s.", strings.Join(best.Lossy, ", "))
	if q := best.Quality; q != nil && q.Status == QualityUnchecked {
		r.addf("Its quality is unchecked. Evaluate it before you deploy it, as with quality: {command: ...} in the space.")
	}
	if lossless, metric := best.Lossless, s.Study.Objective.Metric; lossless != nil {
		r = append(r, Remark{Text: fmt.Sprintf("The best lossless configuration had %s %s:", metric, reading(lossless.Metrics, metric)), Command: Result(*lossless)})
	} else {
		r.addf("No lossless configuration that was measured met the limits.")
	}
	return r
}
