package page

import (
	"cmp"
	"fmt"
	"slices"

	"autotune/internal/record"
	"autotune/internal/report"
	"autotune/internal/report/chart"
	"autotune/internal/report/evidence"
)

// scatter draws the search's trials, and marks those of the two sides. It skips a trial for which place returns false.
func scatter(r *evidence.Report, place func(evidence.Trial) (chart.Point, bool)) []chart.Series {
	series := []chart.Series{
		{Name: "trial", Tone: chart.Plain, Shape: chart.Dots}, {Name: "misses a limit", Tone: chart.Bad, Shape: chart.Rings},
		{Name: "on a slow worker", Tone: chart.Caution, Shape: chart.Dots},
	}
	for n, side := range r.Sides {
		series = append(series, chart.Series{Name: side.Title, Tone: sideTones[n], Shape: chart.Marks})
	}
	for _, t := range r.Trials {
		point, placed := place(t)
		if !t.Searched || !placed {
			continue
		}
		into := &series[0]
		if n := slices.IndexFunc(r.Sides, func(side evidence.Side) bool { return side.Trial == t.Number }); n >= 0 {
			into = &series[3+n]
		} else if t.Slow {
			into = &series[2]
		} else if !t.Feasible {
			into = &series[1]
		}
		into.Points = append(into.Points, point)
	}
	return series
}

// relaunches draws confirmation: each side's launches, and the rest, such as an earlier finalist's.
func relaunches(r *evidence.Report, place func(evidence.Trial) (chart.Point, bool)) (series []chart.Series) {
	for n, side := range r.Sides {
		series = append(series, chart.Series{Name: side.Title + ", relaunched", Tone: sideTones[n], Shape: chart.Rings})
	}
	series = append(series, chart.Series{Name: map[bool]string{true: "other "}[r.Pairs > 0] + "fresh launch", Tone: chart.Plain, Shape: chart.Rings})
	for _, t := range r.Trials {
		if point, placed := place(t); placed && t.Phase == record.PhaseConfirm && t.State == record.OK {
			n := slices.IndexFunc(r.Sides, func(side evidence.Side) bool { return slices.Contains(side.Launches, t.Number) })
			if n < 0 {
				n = len(r.Sides)
			}
			series[n].Points = append(series[n].Points, point)
		}
	}
	return series
}

func tip(t evidence.Trial, metrics ...string) string {
	text := fmt.Sprint("#", t.Number)
	for _, metric := range metrics {
		text += "  " + metric + " " + reading(t.Metrics, metric)
	}
	return join("\n", text, t.Params.String(), join(", ", t.Part, t.Where))
}

func progress(r *evidence.Report) Section {
	if len(r.Sides) == 0 || r.Compared {
		return Section{}
	}
	metric, last, searchEnd := r.Objectives[0].Metric, 0.0, 0.0
	var newBests []evidence.Trial
	for _, t := range r.Trials {
		if last = max(last, t.EndedAt); t.BestSoFar {
			newBests = append(newBests, t)
		}
		if t.Phase != record.PhaseConfirm {
			searchEnd = max(searchEnd, t.EndedAt)
		}
	}
	slices.SortStableFunc(newBests, func(a, b evidence.Trial) int { return cmp.Compare(a.EndedAt, b.EndedAt) })
	axis, unit := clockAxis("running time, without pauses", last)
	place := func(t evidence.Trial) (chart.Point, bool) {
		value, measured := t.Metrics[metric]
		return chart.Point{X: t.EndedAt / unit, Y: value, Tip: tip(t, metric)}, measured
	}
	steps := chart.Series{Name: "best so far", Tone: chart.Best, Shape: chart.Steps}
	t := &Table{Fold: "Each new best", Columns: []Column{{Title: "Trial"}, {Title: "after", Numeric: true}, {Title: metric, Numeric: true}, {Title: "Settings", Wide: true}}}
	for _, newBest := range newBests {
		steps.Points = append(steps.Points, chart.Point{X: newBest.EndedAt / unit, Y: newBest.Metrics[metric]})
		t.add(Cell{Text: fmt.Sprint("#", newBest.Number)}, Cell{Text: report.Duration(newBest.EndedAt)}, Cell{Text: reading(newBest.Metrics, metric)}, Cell{Text: newBest.Params.String(), Code: true})
	}
	if n := len(steps.Points); n > 0 {
		steps.Points = append(steps.Points, chart.Point{X: searchEnd / unit, Y: steps.Points[n-1].Y})
	}
	plot := chart.Plot{Title: "All trials", X: axis, Y: metricAxis(r.Objectives[0]), Series: append([]chart.Series{steps}, scatter(r, place)...)}
	plot.Series = append(plot.Series, relaunches(r, place)...)
	s := Section{ID: "progress", Title: "Best so far", Blocks: []Block{
		{Text: "Each trial of the search is one launch. The best of many noisy results looks better than it is, so the verdict uses only fresh launches."}, plots(plot),
	}}
	s.addTables(t)
	return s
}

func tradeOff(r *evidence.Report) Section {
	trade := r.TradeOff
	if trade == nil {
		return Section{}
	}
	x, y := trade.X.Metric, trade.Y.Metric
	place := func(t evidence.Trial) (chart.Point, bool) {
		return chart.Point{X: t.Metrics[x], Y: t.Metrics[y], Tip: tip(t, y, x)}, trade.Has(t.Metrics)
	}
	front := chart.Series{Name: "Pareto front", Tone: chart.Best, Shape: chart.Dashes}
	t := &Table{Fold: "The Pareto front", Columns: []Column{{Title: "Trial"}, {Title: y, Numeric: true}, {Title: x, Numeric: true}, {Title: "Settings", Wide: true}}}
	for _, number := range trade.Front {
		trial := r.Trials[number-1]
		if len(trade.Front) > 1 {
			front.Points = append(front.Points, chart.Point{X: trial.Metrics[x], Y: trial.Metrics[y]})
		}
		t.add(Cell{Text: fmt.Sprint("#", number)}, Cell{Text: reading(trial.Metrics, y)}, Cell{Text: reading(trial.Metrics, x)}, Cell{Text: trial.Params.String(), Code: true})
	}
	s := Section{ID: "trade-off", Title: "The trade-off", Blocks: []Block{
		{Text: "These are single, unconfirmed results from the search. The Pareto front shows the trials that meet the limits and that no other trial beats on both " + y + " and " + x + "."},
		plots(chart.Plot{Title: "The search's trials", X: metricAxis(trade.X), Y: metricAxis(trade.Y), Series: append([]chart.Series{front}, scatter(r, place)...)}),
	}}
	s.addTables(t)
	return s
}

func trials(r *evidence.Report) Section {
	if len(r.Trials) == 0 {
		return Section{}
	}
	t := TrialTable(r)
	t.Fold = count(len(r.Trials), "launch")
	return Section{ID: "trials", Title: "All trials", Blocks: []Block{{Table: t}}}
}

// TrialTable has a row for each trial, in order.
func TrialTable(r *evidence.Report) *Table {
	metric := r.Objectives[0].Metric
	t := &Table{Columns: []Column{{Title: "Trial"}, {Title: "State"}, {Title: metric, Numeric: true}, {Title: "took", Numeric: true}, {Title: "Settings", Wide: true}}}
	for _, trial := range r.Trials {
		state, took := Cell{Text: string(trial.State), Detail: trial.Where}, ""
		if trial.Slow {
			state.Detail += ", slow"
		}
		if trial.FalseStart {
			trial.Part += ", discarded"
		}
		if trial.Excluded != "" {
			trial.Part += ", excluded"
		}
		if trial.State == record.Failed {
			state.Tone = chart.Bad
		}
		if trial.Seconds > 0 {
			took = report.Duration(trial.Seconds)
		}
		t.add(
			Cell{Text: fmt.Sprint("#", trial.Number), Detail: trial.Part}, state, Cell{Text: reading(trial.Metrics, metric)}, Cell{Text: took},
			Cell{Text: trial.Params.String(), Code: true, Detail: trial.Problem},
		).Strong = r.Status.Best != nil && r.Status.Best.Verdict != record.Infeasible && trial.Number == r.Status.Best.Trial
	}
	return t
}
