package page

import (
	"fmt"
	"math"

	"autotune/internal/record"
	"autotune/internal/report"
	"autotune/internal/report/chart"
	"autotune/internal/report/evidence"
)

func predictions(r *evidence.Report) Section {
	objective := r.Objectives[0]
	metrics := report.PredictedMetrics(objective)
	t := &Table{Fold: "Each prediction", Columns: []Column{{Title: "Trial"}}}
	for _, metric := range metrics {
		t.Columns = append(t.Columns, Column{Title: metric, Numeric: true})
	}
	var misses []report.Miss
	low, high := math.Inf(1), math.Inf(-1)
	series := scatter(r, func(trial evidence.Trial) (chart.Point, bool) {
		miss := report.Miss{Predicted: trial.Predicted, Measured: trial.Metrics}
		if _, ok := miss.Share(objective.Metric); !ok || !trial.Searched || trial.State != record.OK {
			return chart.Point{}, false
		}
		cells := []Cell{{Text: fmt.Sprint("#", trial.Number)}}
		for _, metric := range metrics {
			cells = append(cells, Cell{Text: reading(miss.Measured, metric), Detail: "predicted " + reading(miss.Predicted, metric)})
		}
		t.add(cells...)
		x, y := miss.Predicted[objective.Metric], miss.Measured[objective.Metric]
		misses, low, high = append(misses, miss), min(low, x, y), max(high, x, y)
		return chart.Point{X: x, Y: y, Tip: tip(trial, objective.Metric)}, true
	})
	if misses == nil {
		return Section{}
	}
	equal := chart.Series{Name: "as predicted", Tone: chart.Plain, Shape: chart.Dashes, Points: []chart.Point{{X: low, Y: low}, {X: high, Y: high}}}
	x, y := metricAxis(objective), metricAxis(objective)
	x.Label, y.Label = "predicted "+objective.Metric, "measured "+objective.Metric
	s := Section{ID: "predictions", Title: "Predicted against measured", Blocks: []Block{
		{Text: "The performance model chose these launches, and the verdict rests on measurements alone. " + report.DescribeMisses(misses, metrics)},
		plots(chart.Plot{Title: "The search's trials", X: x, Y: y, Series: append([]chart.Series{equal}, series...)}),
	}}
	s.addTables(t)
	return s
}
