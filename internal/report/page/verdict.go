package page

import (
	"fmt"
	"slices"
	"strings"

	"autotune/internal/record"
	"autotune/internal/report"
	"autotune/internal/report/chart"
	"autotune/internal/report/evidence"
	"autotune/objectives"
)

func verdictOf(r *evidence.Report) Verdict {
	best := r.Status.Best
	if best == nil {
		return noResult(r)
	}
	v := Verdict{Label: string(best.Verdict), Tone: chart.Plain, Figures: figures(r)}
	lead := "The command"
	switch {
	case best.Verdict == record.Improved && !slices.ContainsFunc(r.Objectives, func(o objectives.Objective) bool { return r.Change(o.Metric).Better }):
		v.Headline, lead = "Switch to the tuned configuration: it meets the limits and the baseline does not, though no gain is confirmed", "The tuned command"
		if r.Compared {
			v.Headline, lead = "Only the second command meets the limits, though no gain is confirmed", "The second command"
		}
	case r.Compared:
		lead = "The second command"
		v.Headline = map[record.Verdict]string{
			record.Improved: "The second command is better", record.Regressed: "The second command is worse", record.NoDifference: "Neither command is clearly better",
		}[best.Verdict]
	case best.Verdict == record.Improved:
		v.Headline, lead = "Switch to the tuned configuration: fresh launches confirm it", "The tuned command"
	case best.Verdict == record.KeepBaseline:
		v.Headline, lead = "Keep your current configuration", "The baseline's command"
	case best.Verdict == record.Infeasible:
		v.Headline = "Nothing met the limits"
	case len(r.Sides) == 1:
		v.Headline, lead = "Nothing has beaten the baseline", "The baseline's command"
	default:
		v.Headline, lead = "The search found a candidate, but its gain is not confirmed", "The search's best command, unconfirmed"
	}
	switch best.Verdict {
	case record.Improved:
		v.Tone = chart.Good
	case record.Infeasible, record.Regressed:
		v.Tone = chart.Bad
	case record.Unconfirmed:
		v.Tone = chart.Caution
	}
	if r.Status.State != report.Finished {
		v.Headline = "So far: " + strings.ToLower(v.Headline)
	}
	if r.Compared {
		v.Blocks = append(v.Blocks, Block{Heading: "The first command"}, Block{Command: report.Result(best.Baseline)})
	}
	if best.Verdict != record.Infeasible {
		if best.Command == "" {
			lead = "Its parameters"
		}
		v.Blocks = append(v.Blocks, Block{Heading: lead}, Block{Command: report.Result(best.Configuration)})
	}
	v.Blocks = append(v.Blocks, remarks(r)...)
	return v
}

func noResult(r *evidence.Report) Verdict {
	v := Verdict{Label: "no result", Tone: chart.Plain, Headline: "No trial has ended yet", Blocks: remarks(r)}
	if r.Compared && r.Status.State != report.Finished {
		v.Headline = "The comparison has no verdict until its pairs have ended"
	} else if r.Status.Ended > 0 {
		v.Headline = "No configuration has been measured yet"
		if r.Status.State == report.Finished {
			v.Label, v.Tone, v.Headline = string(record.Infeasible), chart.Bad, "No configuration could be measured"
		}
	}
	return v
}

func remarks(r *evidence.Report) (blocks []Block) {
	var list []string
	switch state := r.Status.State; {
	case state == report.Running:
		list = append(list, "The study is still running, so this may change.")
	case state == report.Interrupted && r.Compared:
		list = append(list, "It was interrupted, and a comparison cannot be resumed.")
	case state == report.Interrupted:
		list = append(list, "The study has not finished, so this may change if it is resumed.")
	}
	for _, remark := range r.Remarks {
		if list = append(list, remark.Text); remark.Command != "" {
			blocks, list = append(blocks, Block{List: list}, Block{Command: remark.Command}), nil
		}
	}
	if list != nil {
		blocks = append(blocks, Block{List: list})
	}
	return blocks
}

// figures gives each objective's readings and its gain.
func figures(r *evidence.Report) (all []Figure) {
	best := r.Status.Best
	for i, objective := range r.Objectives {
		for n, side := range r.Sides {
			all = append(all, Figure{Label: objective.Metric + ", " + side.Title, Value: reading(side.Metrics, objective.Metric), Basis: basis(r, side, objective.Metric), Tone: sideTones[n]})
		}
		if len(r.Sides) < 2 {
			continue
		}
		gain := Figure{Label: "gain on " + objective.Metric, Value: absent, Basis: "no ratio, because a value is missing or not positive", Tone: chart.Plain}
		if estimate, isRatio := objective.Gain(r.Sides[0].Metrics, r.Sides[1].Metrics); isRatio {
			gain.Value, gain.Basis = formatRatio(estimate), "unconfirmed: too few fresh launches for an interval"
		}
		if confirmed := []*report.Gain{&best.Gain, best.SecondGain}[i]; confirmed != nil && confirmed.Pairs > 1 && confirmed.Low > 0 {
			change := r.Change(objective.Metric)
			gain.Value, gain.Tone = formatRatio(confirmed.Estimate), toneOf(change)
			gain.Basis = fmt.Sprintf("%s interval %s to %s, from %s", percent(100*change.Confidence), formatRatio(confirmed.Low), formatRatio(confirmed.High), count(confirmed.Pairs, "pair"))
		}
		all = append(all, gain)
	}
	return all
}

func basis(r *evidence.Report, side evidence.Side, metric string) string {
	if len(side.Launches) == 0 {
		return "no launch was measured"
	}
	launches := count(len(side.Launches), "launch")
	if len(side.Launches) > 1 {
		launches = "mean of " + launches
		if metric != "error-rate" && !slices.ContainsFunc(side.Launches, func(number int) bool { return r.Trials[number-1].Metrics[metric] <= 0 }) {
			launches = "geometric " + launches
		}
	}
	if side.Requests == 0 {
		return launches
	}
	return launches + ", " + count(side.Requests, "request")
}

func toneOf(c evidence.Change) chart.Tone {
	switch {
	case c.Better:
		return chart.Good
	case c.Worse:
		return chart.Bad
	}
	return chart.Plain
}
