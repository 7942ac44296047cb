package report

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"autotune/internal/record"
	"autotune/objectives"
)

// This file words what every surface says first about a result.

// LimitAdvice is what to do when nothing met the limits.
const LimitAdvice = "Loosen the limit, lower the load or widen the space."

// Headline says in a sentence what to do. Its reasons and warnings are left to [Remarks].
func Headline(s *record.Snapshot, best Best) string {
	gained := slices.ContainsFunc(best.Better, func(c Change) bool { return isObjective(s, c.Metric) })
	first, second := "the first", "The second command"
	if best.Recheck != nil {
		first, second = "its baseline", "The study's winner"
	}
	switch compared := IsComparison(s); {
	case compared && best.PairsNeeded > 0:
		return "Inconclusive: it takes more pairs to tell which command is better"
	case compared && best.Verdict == record.Improved && !gained:
		return "Only " + strings.ToLower(second) + " meets the limits, though no gain is confirmed"
	case compared && best.Verdict == record.Improved:
		return second + " is better than " + first
	case compared && best.Quality != nil && best.Quality.Status == QualityFailed:
		return second + " fails the quality check against " + first
	case compared && best.Verdict == record.Regressed:
		return second + " is worse than " + first
	case compared:
		return "Neither command is clearly better"
	case best.Reranked && best.Verdict == record.Infeasible:
		return "Re-ranked under another goal: no stored trial meets the limits"
	case best.Reranked:
		return fmt.Sprintf("Re-ranked under another goal: trial %d reads best, but is unconfirmed", best.Trial)
	case best.Verdict == record.Infeasible:
		return "Nothing met the limits"
	case best.Verdict == record.Improved && !gained:
		return "Switch to the tuned configuration: it meets the limits and the baseline does not, though no gain is confirmed"
	case best.Verdict == record.Improved:
		return "Switch to the tuned configuration: fresh launches confirm it"
	case best.Trial != s.Study.Outcome.Baseline:
		return "The search found a candidate, but its gain is not confirmed"
	case best.OwnCommandFailed:
		return "Use the baseline's command in place of your own"
	case best.PairsNeeded > 0:
		return "Inconclusive: keep your current configuration until more pairs decide"
	case best.Verdict == record.KeepBaseline:
		return "Keep your current configuration"
	}
	return "Nothing has beaten the baseline"
}

// Topic is a label, and the lines that stand beside it.
type Topic struct {
	Label string
	Lines []Line
}

// Line reads "Name: From -> To (Note)". One with no Name is only its Note.
type Line struct{ Name, From, To, Note string }

// Text writes the line with the given arrow.
func (l Line) Text(arrow string) string {
	if l.Name == "" {
		return l.Note
	}
	text := l.Name + ": " + l.To
	if l.From != "" {
		text = fmt.Sprintf("%s: %s %s %s", l.Name, l.From, arrow, l.To)
	}
	if l.Note != "" {
		text += " (" + l.Note + ")"
	}
	return text
}

// Account says what changed, what that gains and what got worse, or else how near a miss came to the limits.
// It ends with the result's quality and capacity.
func Account(s *record.Snapshot, best Best) []Topic {
	return slices.Concat(changeTopics(s, best), qualityTopic(best), capacityTopic(s, best))
}

func changeTopics(s *record.Snapshot, best Best) []Topic {
	if best.Verdict == record.Infeasible {
		return []Topic{{"Nearest miss", Misses(s, best)}, {"Remedy", []Line{{Note: LimitAdvice}}}}
	}
	var changed []Line
	for _, c := range best.Changed {
		changed = append(changed, Line{Name: c.Name, From: c.From, To: c.To})
	}
	topics := []Topic{{"Changed", orElse(changed, "nothing")}}
	if best.Trial == s.Study.Outcome.Baseline && !IsComparison(s) {
		return topics
	}
	gains, worse := gainsAndLosses(s, best)
	if best.Gain.Pairs < 2 {
		return append(topics, Topic{"Gains", orElse(gains, "not known")}, Topic{"Got worse", orElse(worse, "not known, as the result is unconfirmed")})
	}
	none := fmt.Sprintf("nothing that %d pairs of fresh launches show", best.Gain.Pairs)
	return append(topics, Topic{"Gains", orElse(gains, none)}, Topic{"Got worse", orElse(worse, none)})
}

func gainsAndLosses(s *record.Snapshot, best Best) (gains, worse []Line) {
	baseline, other := SidesOf(s, best)
	line := func(c Change, note string) Line {
		if c.Ratio > 0 {
			note = strings.TrimSuffix(fmt.Sprintf("%+.1f%%, %s", 100*(c.Ratio-1), note), ", ")
		}
		return Line{c.Metric, reading(baseline.Metrics, c.Metric), reading(other.Metrics, c.Metric), note}
	}
	var alsoBetter []string
	for _, c := range ChangesOf(s, best) {
		unpaired, objective := best.Gain.Pairs < 2, isObjective(s, c.Metric)
		switch {
		case c.Worse:
			worse = append(worse, line(c, ""))
		case unpaired && readsWorse(c, baseline.Metrics, other.Metrics):
			worse = append(worse, line(c, "unconfirmed"))
		case objective && c.Better:
			gains = append(gains, line(c, ""))
		case objective && best.PairsNeeded > 0:
			gains = append(gains, line(c, "inconclusive"))
		case objective && unpaired && len(best.Metrics) > 0:
			gains = append(gains, line(c, "unconfirmed"))
		case c.Better:
			alsoBetter = append(alsoBetter, c.Metric)
		}
	}
	for _, check := range best.Limits {
		if check.Baseline.Status == record.LimitBroken && check.Finalist.Status == record.LimitMet {
			gains = append(gains, Line{Note: "it meets " + check.SLO.String()})
		}
	}
	if alsoBetter != nil {
		gains = append(gains, Line{Note: map[bool]string{true: "also "}[gains != nil] + "better on " + strings.Join(alsoBetter, ", ")})
	}
	if c := s.Study.Outcome.Confirmation; c != nil && c.FinalistFailed {
		worse = append(worse, Line{Note: "it does not run reliably"})
	}
	return gains, worse
}

// readsWorse reports a loss between single readings that is large enough to mention.
func readsWorse(c Change, before, after objectives.Metrics) bool {
	const notable = 0.1
	from, hasBefore := before[c.Metric]
	to, hasAfter := after[c.Metric]
	if c.Maximize == nil || !hasBefore || !hasAfter {
		return false
	}
	if *c.Maximize {
		return from-to > notable*math.Abs(from)
	}
	return to-from > notable*math.Abs(from)
}

// Misses sets a nearest miss's readings against the limits that it fails.
func Misses(s *record.Snapshot, best Best) (lines []Line) {
	limits := slices.Clone(s.Study.Outcome.Limits)
	for _, check := range best.Limits {
		limits = append(limits, check.SLO)
	}
	for _, unmet := range best.Unmet {
		line := Line{Note: "it fails " + unmet}
		if i := slices.IndexFunc(limits, func(limit objectives.SLO) bool { return limit.String() == unmet }); i >= 0 {
			metric := limits[i].Reads()
			line = Line{Name: metric, To: "not measured", Note: "the limit is " + objectives.Format(metric, limits[i].Limit)}
			if _, measured := best.Metrics[metric]; measured {
				line.To = reading(best.Metrics, metric)
			}
		}
		lines = append(lines, line)
	}
	return lines
}

func orElse(lines []Line, text string) []Line {
	if lines == nil {
		return []Line{{Note: text}}
	}
	return lines
}

func isObjective(s *record.Snapshot, metric string) bool {
	return slices.ContainsFunc(s.Study.Objectives(), func(o objectives.Objective) bool { return o.Metric == metric })
}
