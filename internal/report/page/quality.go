package page

import (
	"cmp"
	"fmt"
	"strings"

	"autotune/internal/report"
	"autotune/internal/report/chart"
	"autotune/internal/report/evidence"
)

// qualityChecks lists every check of a study. The verdict has the result's own.
func qualityChecks(r *evidence.Report) Section {
	if r.Status.Best == nil || len(r.Status.Best.QualityChecks) == 0 {
		return Section{}
	}
	t := &Table{Columns: []Column{{Title: "Lossy settings"}, {Title: "Trial", Numeric: true}, {Title: "Loss", Numeric: true}, {Title: "Result"}, {Title: "Evidence", Wide: true}}}
	tones := map[string]chart.Tone{report.QualityPassed: chart.Good, report.QualityFailed: chart.Bad, report.QualityUnchecked: chart.Caution}
	for _, check := range r.Status.Best.QualityChecks {
		loss, grounds := Cell{Text: absent}, cmp.Or(check.Failed, check.Unchecked)
		if check.Loss != nil {
			loss.Text, grounds = report.Percent(*check.Loss), strings.Join(report.QualityLines(check.Quality)[1:], "; ")
		}
		if check.MaxLoss != nil {
			loss.Detail = "limit " + percent(100**check.MaxLoss)
		}
		t.add(Cell{Text: strings.Join(check.Lossy, " "), Code: true}, Cell{Text: fmt.Sprint("#", check.Trial)}, loss, Cell{Text: check.Status, Tone: tones[check.Status]}, Cell{Text: grounds})
	}
	text := "Lossy settings are compared with the baseline when they take the lead. The loss is the share of the baseline's quality that is gone."
	return Section{ID: "quality", Title: "Quality", Blocks: []Block{{Text: text}, {Table: t}}}
}
