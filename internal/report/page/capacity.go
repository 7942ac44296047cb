package page

import (
	"fmt"
	"slices"

	"autotune/internal/capacity"
	"autotune/internal/report"
	"autotune/internal/report/chart"
	"autotune/internal/report/evidence"
	"autotune/objectives"
)

func loadCurves(r *evidence.Report) Section {
	var all capacity.Curve
	for _, side := range r.Sides {
		all = append(all, side.Curve...)
	}
	if len(all) == 0 {
		return Section{}
	}
	names := report.CurveMetrics(all, r.CurveLimits, report.LatencyObjectives(r.Objectives)...)
	t := &Table{Fold: "The numbers", Columns: []Column{{Title: "Side"}, {Title: "requests/s", Numeric: true}, {Title: "requests", Numeric: true}}}
	var charts []chart.Plot
	for _, name := range names {
		t.Columns, charts = append(t.Columns, Column{Title: name, Numeric: true}), append(charts, curvePlot(r, name, all.Sorted()))
	}
	t.Columns = append(t.Columns, Column{Title: "Note"})
	for _, side := range r.Sides {
		for i, p := range side.Curve {
			cells := []Cell{{Text: side.Title}, {Text: fmt.Sprintf("%.4g", p.Rate)}, {Text: fmt.Sprint(p.Requests)}}
			for _, name := range names {
				cells = append(cells, Cell{Text: reading(p.Metrics, name)})
			}
			t.add(append(cells, Cell{Text: report.DescribePoint(p, r.CurveLimits)})...).Continues = i > 0
		}
	}
	text := "Each point is an open loop at that rate, in one launch of each command. Where a queue builds up, the times depend on how long the run lasted."
	return Section{ID: "load", Title: "Latency against load", Blocks: []Block{{Text: text}, plots(charts...), {Table: t}}}
}

// curvePlot has a line for each side, and one for each SLO on the metric. all holds every side's points, sorted.
func curvePlot(r *evidence.Report, metric string, all capacity.Curve) chart.Plot {
	plot := chart.Plot{
		Title: metric,
		X:     chart.Axis{Label: "requests per second", Format: withUnit(""), FromZero: true},
		Y:     chart.Axis{Label: explain(metric), Format: ticksOf(metric), FromZero: true, MayBeLog: true},
	}
	for n, side := range r.Sides {
		line, queued := chart.Series{Name: side.Title, Tone: sideTones[n], Shape: chart.Line}, chart.Series{Name: "a queue builds up", Tone: chart.Bad, Shape: chart.Marks}
		for _, p := range side.Curve {
			if value, measured := p.Metrics[metric]; measured {
				point := chart.Point{X: p.Rate, Y: value, Tip: fmt.Sprintf("%s: %s at %.4g requests/s", side.Title, objectives.Format(metric, value), p.Rate)}
				if line.Points = append(line.Points, point); p.Saturation > 0 {
					queued.Points = append(queued.Points, point)
				}
			}
		}
		plot.Series = append(slices.Insert(plot.Series, 0, queued), line)
	}
	for _, slo := range r.CurveLimits {
		if slo.Reads() == metric {
			plot.Series = append(plot.Series, chart.Series{Name: slo.String(), Tone: chart.Plain, Shape: chart.Dashes, Points: []chart.Point{{Y: slo.Limit}, {X: all[len(all)-1].Rate, Y: slo.Limit}}})
		}
	}
	return plot
}
