package page

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"autotune/internal/record"
	"autotune/internal/report"
	"autotune/internal/report/chart"
	"autotune/internal/report/evidence"
	"autotune/objectives"
)

func comparison(r *evidence.Report) Section {
	s := Section{ID: "comparison", Title: "Baseline vs. best"}
	switch {
	case len(r.Sides) == 0:
		return s
	case len(r.Sides) == 1:
		s.Title, s.Blocks = "The baseline", []Block{{Text: "There is no other configuration to compare it with. The range below a value is its 95% interval within that one launch."}}
	case r.Pairs > 1:
		s.Blocks = []Block{{Text: fmt.Sprintf("Both were launched again in %s, in alternating order, each pair with new requests. Values are means over the pairs, geometric where they are positive. "+
			"A change counts as better or worse only if its whole interval is on that side. The verdict is based on the objective and the limits, and the objective's interval is the verdict's own.", count(r.Pairs, "pair"))}}
	default:
		s.Blocks = []Block{{Text: "There are too few pairs of fresh launches to compute intervals, so none of these changes is confirmed. " +
			"The range below a value is its 95% interval within one launch. Variation between launches is larger."}}
	}
	if best := r.Status.Best; slices.ContainsFunc(best.Ablations, func(w record.Ablation) bool { return !w.Kept }) {
		s.Blocks[0].Text += fmt.Sprintf(" The best is trial %d without the flags that gained too little.", best.Trial)
	}
	if r.Compared {
		s.Title = "First vs. second"
	}
	s.addTables(changeTable(r), limitTable(r), settingTable(r))
	return s
}

func sideTable(r *evidence.Report, first string) *Table {
	t := &Table{Columns: []Column{{Title: first}}}
	for _, side := range r.Sides {
		t.Columns = append(t.Columns, Column{Title: side.Title, Numeric: true})
	}
	return t
}

func changeTable(r *evidence.Report) *Table {
	t := sideTable(r, "Metric")
	if len(r.Sides) > 1 {
		t.Columns = append(t.Columns, Column{Title: "change, unconfirmed", Numeric: true})
	}
	if r.Pairs > 1 {
		t.Columns[3].Title = "change, 95% interval"
		t.Columns = append(t.Columns, Column{Title: "worse ← no change → better", Drawn: true})
	}
	for i, c := range r.Changes {
		cells := []Cell{{Text: c.Metric, Detail: explain(c.Metric)}}
		for _, side := range r.Sides {
			cells = append(cells, Cell{Text: reading(side.Metrics, c.Metric), Detail: withinLaunch(side, c.Metric)})
		}
		t.add(append(cells, changeCells(r, c)...)[:len(t.Columns)]...).Strong = i < len(r.Objectives)
	}
	t.alignSpans(true)
	return t
}

func withinLaunch(side evidence.Side, metric string) string {
	interval, known := side.Intervals[metric]
	if !known {
		return ""
	}
	if interval.Low == nil || interval.High == nil {
		return "only " + count(interval.Samples, "sample") + map[bool]string{true: " each"}[len(side.Launches) > 1]
	}
	return objectives.Format(metric, *interval.Low) + " to " + objectives.Format(metric, *interval.High)
}

func changeCells(r *evidence.Report, c report.Change) []Cell {
	signed := func(ratio float64) string {
		return strings.Replace(fmt.Sprintf("%+.1f%%", 100*(ratio-1)), "-", "−", 1)
	}
	text, drawn := Cell{Tone: toneOf(r, c)}, Cell{}
	if c.Ratio > 0 {
		text.Text = signed(c.Ratio)
	}
	text.Text = join(" ", text.Text, map[chart.Tone]string{chart.Good: "(better)", chart.Bad: "(worse)"}[text.Tone])
	if c.Low == 0 {
		return []Cell{text, drawn}
	}
	if text.Detail = signed(c.Low) + " to " + signed(c.High); c.Confidence != 0.95 {
		text.Detail += " at " + percent(100*c.Confidence)
	}
	if c.Maximize != nil {
		span := chart.Span{Low: c.Low, Value: c.Ratio, High: c.High, Tone: text.Tone, Reference: new(1.0)}
		if !*c.Maximize {
			span.Low, span.Value, span.High = 1/c.High, 1/c.Ratio, 1/c.Low
		}
		span.Tip = fmt.Sprintf("gain %s, interval %s to %s", formatRatio(span.Value), formatRatio(span.Low), formatRatio(span.High))
		drawn.Span = &span
	}
	return []Cell{text, drawn}
}

func limitTable(r *evidence.Report) *Table {
	t := sideTable(r, "Limit")
	for _, limit := range r.LimitResults {
		cells := []Cell{{Text: limit.Limit}}
		for n, met := range limit.Met {
			cell := Cell{Text: "kept"}
			if len(r.Sides[n].Metrics) == 0 {
				cell.Text = "not measured"
			} else if limit.Standings != nil && limit.Standings[n].Status == record.LimitClose {
				cell = Cell{Text: "too close to call", Tone: chart.Caution}
				if side := limit.Standings[n]; side.Low != nil {
					cell.Detail = objectives.Format(limit.Metric, *side.Low) + " to " + objectives.Format(limit.Metric, *side.High)
				}
			} else if !met {
				cell = Cell{Text: "broken", Tone: chart.Bad}
			}
			cells = append(cells, cell)
		}
		t.add(cells...)
	}
	return t
}

func settingTable(r *evidence.Report) *Table {
	t := sideTable(r, "Setting")
	for _, name := range report.ParamNames(r.Sides[0].Params, r.Sides[len(r.Sides)-1].Params) {
		cells := []Cell{{Text: name, Code: true}}
		for _, side := range r.Sides {
			cells = append(cells, Cell{Text: report.Setting(side.Params, name), Code: true})
		}
		changed := cells[1].Text != cells[len(cells)-1].Text
		if changed {
			cells[len(cells)-1].Detail = "changed"
		}
		t.add(cells...).Strong = changed
	}
	return t
}

func distributions(r *evidence.Report) Section {
	// Tokens that arrive together are microseconds apart, which is not worth most of an axis.
	const shortestTime = 0.1 // ms
	shown := []float64{50, 90, 99, 100}
	t := &Table{Fold: "The numbers", Columns: []Column{
		{Title: "Time"}, {Title: "Side"}, {Title: "p50", Numeric: true}, {Title: "p90", Numeric: true}, {Title: "p99", Numeric: true},
		{Title: "longest", Numeric: true}, {Title: "samples", Numeric: true},
	}}
	var charts []chart.Plot
	for _, timing := range report.Timings {
		format := func(value float64) string { return objectives.Format("p50-"+timing, value) }
		plot := chart.Plot{
			Title: timingNames[timing], Y: chart.Axis{Label: timing, Format: ticksOf("p50-" + timing), FromZero: true, MayBeLog: true},
			X: chart.Axis{Label: "percentile", Format: func(p float64) string { return fmt.Sprintf("p%g", p) }, FromZero: true, Max: 100},
		}
		for n, side := range r.Sides {
			d, measured := side.Distributions[timing]
			if !measured {
				continue
			}
			mean := chart.Series{Name: side.Title + ", " + count(d.Mean.Samples, "sample"), Tone: sideTones[n], Shape: chart.Line, Points: pointsOf(d.Mean.Points)}
			cells := []Cell{{Text: timing}, {Text: side.Title}}
			for _, p := range shown {
				cell := Cell{Text: absent}
				if i := slices.IndexFunc(mean.Points, func(point chart.Point) bool { return point.X == p }); i >= 0 {
					cell.Text = format(mean.Points[i].Y)
					if floor := max(mean.Points[i].Y/10, shortestTime); p == 50 {
						plot.Y.Floor = min(cmp.Or(plot.Y.Floor, floor), floor)
					}
					mean.Points[i].Tip = fmt.Sprintf("%s: p%g is %s", side.Title, p, cell.Text)
				}
				cells = append(cells, cell)
			}
			t.add(append(cells, Cell{Text: fmt.Sprint(d.Mean.Samples)})...).Continues = n > 0
			if len(d.Launches) > 1 {
				for _, launch := range d.Launches {
					plot.Series = append(plot.Series, chart.Series{Tone: mean.Tone, Shape: chart.Faint, Points: pointsOf(launch.Points)})
				}
			}
			plot.Series = append(plot.Series, mean)
		}
		charts = append(charts, plot)
	}
	if len(t.Rows) == 0 {
		return Section{}
	}
	text := "How long requests took, from fastest to slowest, in one launch. Lower is better."
	if r.Pairs > 1 {
		text = "How long requests took, from fastest to slowest. Lower is better. Each percentile is a geometric mean over the launches, and the thin lines show each launch."
	}
	return Section{ID: "latency", Title: "Latency distributions", Blocks: []Block{{Text: text}, plots(charts...), {Table: t}}}
}

func pointsOf(pairs [][2]float64) (points []chart.Point) {
	for _, pair := range pairs {
		points = append(points, chart.Point{X: pair[0], Y: pair[1]})
	}
	return points
}
