package page

import (
	"fmt"
	"slices"
	"strings"

	"autotune/internal/record"
	"autotune/internal/report"
	"autotune/internal/report/chart"
	"autotune/internal/report/evidence"
)

func verdictOf(r *evidence.Report) Verdict {
	best := r.Status.Best
	if best == nil {
		return noResult(r)
	}
	v := Verdict{Label: report.Label(*best), Tone: chart.Plain, Headline: r.Headline, Account: r.Account}
	lead := "The search's best command, unconfirmed"
	switch {
	case r.Compared:
		lead = "The second command"
	case best.Verdict == record.Improved:
		lead = "The tuned command"
	case best.Trial == r.Sides[0].Trial:
		lead = "The baseline's command"
	}
	switch {
	case best.Verdict == record.Improved:
		v.Tone = chart.Good
	case best.Verdict == record.Infeasible, best.Verdict == record.Regressed:
		v.Tone = chart.Bad
	case best.Verdict == record.Unconfirmed, best.PairsNeeded > 0:
		v.Tone = chart.Caution
	}
	if isOpen(r) && !r.Confirmed && !best.Reranked {
		v.Headline = "So far: " + strings.ToLower(v.Headline)
	}
	if r.Compared {
		v.Blocks = append(v.Blocks, Block{Heading: "The first command"}, Block{Command: report.Result(best.Baseline)})
	}
	if best.Verdict != record.Infeasible {
		if v.Figures = figures(r); best.Command == "" {
			lead = "Its parameters"
		}
		v.Blocks = append(v.Blocks, Block{Heading: lead}, Block{Command: report.Result(best.Configuration)})
	}
	v.Blocks = append(v.Blocks, remarks(r)...)
	return v
}

// isOpen reports whether more trials may follow.
func isOpen(r *evidence.Report) bool { return r.Status.State != report.Finished && r.Closed == "" }

func noResult(r *evidence.Report) Verdict {
	v := Verdict{Label: "no result", Tone: chart.Plain, Headline: "No configuration has been measured yet"}
	switch {
	case r.Compared && isOpen(r):
		v.Headline = "The comparison has no verdict until its pairs have ended"
	case r.Status.Ended > 0 && r.Status.State == report.Finished:
		v.Label, v.Tone, v.Headline = string(record.Infeasible), chart.Bad, "No configuration could be measured"
	case !isOpen(r):
		v.Headline = "No configuration was measured"
	case r.Status.Ended == 0:
		v.Headline = "No trial has ended yet"
	}
	if len(r.Failures) > 0 {
		cause := r.Failures[0]
		v.Account = []report.Topic{
			{Label: "Cause", Lines: []report.Line{{Note: fmt.Sprintf("%s, in %s: %s", cause.Code, count(len(cause.Trials), "launch"), cause.Message)}}},
			{Label: "Remedy", Lines: []report.Line{{Note: cause.Advice}}},
		}
	}
	v.Blocks = remarks(r)
	return v
}

func remarks(r *evidence.Report) (blocks []Block) {
	var list []string
	switch state := r.Status.State; {
	case state == report.Finished:
	case r.Closed != "":
		list = append(list, "The study "+r.Closed+" before it finished, so this is final.")
	case r.Confirmed && state == report.Running:
		list = append(list, report.Stands)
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
			gain.Value, gain.Tone = formatRatio(confirmed.Estimate), toneOf(r, change)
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

// toneOf calls nothing better in a finalist that the verdict turns down.
func toneOf(r *evidence.Report, c report.Change) chart.Tone {
	switch {
	case c.Better && r.Status.Best.Verdict != record.KeepBaseline:
		return chart.Good
	case c.Worse:
		return chart.Bad
	}
	return chart.Plain
}
