package page

import (
	"fmt"
	"slices"

	"autotune/internal/record"
	"autotune/internal/report"
	"autotune/internal/report/chart"
	"autotune/internal/report/evidence"
	"autotune/objectives"
)

func flags(r *evidence.Report) Section {
	s := Section{ID: "flags", Title: "Effect of each flag"}
	if len(r.Flags) == 0 {
		return s
	}
	metric := r.Objectives[0].Metric
	if ablation := r.Status.Best.Ablations; len(ablation) > 0 {
		heading, text := "Measured on the winner", "Each changed flag was reset to its baseline value in turn, for one or two launches. This gives a rough estimate, with no interval."
		if slices.ContainsFunc(ablation, func(a record.Ablation) bool { return a.Predicted }) {
			heading, text = "On the winner", "The performance model judged the flags that it knows, with no launch. Any other was reset to its baseline value for one or two launches."
		}
		if len(ablation) == 1 && ablation[0].Gain == r.Status.Best.Gain.Estimate {
			text = "Only one flag differs from the baseline, so it accounts for the whole gain, with the interval above."
		}
		s.Blocks = append(s.Blocks, Block{Heading: heading}, Block{Text: text}, Block{Table: ablationTable(r)})
	}
	text := "Search results for " + metric + ", grouped by each flag's value, largest differences first. " +
		"The other flags varied too, and the search favours good configurations, so these are hints, not measured effects."
	if len(r.Status.Best.Slow) > 0 {
		text += " Results from a slow worker are shown uncorrected."
	}
	s.Blocks = append(s.Blocks, Block{Heading: "Seen in the search"}, Block{Text: text}, Block{Table: groupTable(r)})
	return s
}

func ablationTable(r *evidence.Report) *Table {
	t := &Table{Columns: []Column{{Title: "Flag"}, {Title: "gain, roughly", Numeric: true}, {Title: "In the command"}, {Title: "worse ← no change → better", Drawn: true}}}
	for _, ablation := range r.Status.Best.Ablations {
		flag, gain, outcome, drawn := Cell{Text: ablation.Param, Code: true}, Cell{Text: absent}, Cell{Text: "dropped", Detail: "gain too small"}, Cell{}
		if ablation.Kept {
			flag.Detail = report.Setting(r.Sides[0].Params, ablation.Param) + " → " + report.Setting(r.Status.Best.Params, ablation.Param)
			outcome = Cell{Text: "kept", Detail: ablation.Needed}
		}
		if ablation.Gain > 0 {
			gain.Text, gain.Detail = formatRatio(ablation.Gain), map[bool]string{true: "predicted"}[ablation.Predicted]
			drawn.Span = &chart.Span{Low: 1, Value: ablation.Gain, High: ablation.Gain, Reference: new(1.0), Tone: chart.Best, Tip: "about " + gain.Text}
		}
		t.add(flag, gain, outcome, drawn)
	}
	t.alignSpans(true)
	return t
}

func groupTable(r *evidence.Report) *Table {
	metric := r.Objectives[0].Metric
	t := &Table{Columns: []Column{
		{Title: "Flag"}, {Title: "Value"}, {Title: "trials", Numeric: true}, {Title: "median", Numeric: true}, {Title: "best", Numeric: true},
		{Title: "lowest, median, highest", Drawn: true},
	}}
	for _, flag := range r.Flags {
		for i, g := range flag.Groups {
			name, tried := Cell{Code: true}, Cell{Text: fmt.Sprint(g.Measured + g.Failed + g.Stopped)}
			median, best, drawn := Cell{Text: absent}, Cell{Text: absent}, Cell{}
			if i == 0 {
				name.Text = flag.Param
			}
			if g.Failed > 0 {
				tried.Detail = fmt.Sprint(g.Failed, " failed")
			}
			if g.Stopped > 0 {
				tried.Detail = join(", ", tried.Detail, fmt.Sprint(g.Stopped, " stopped"))
			}
			if v := g.Readings; v != nil {
				median.Text, best.Text = objectives.Format(metric, v.Median), objectives.Format(metric, v.Best)
				drawn.Span = &chart.Span{
					Low: v.Best, Value: v.Median, High: v.Worst, Tone: chart.Plain,
					Tip: fmt.Sprintf("best %s, median %s, worst %s", best.Text, median.Text, objectives.Format(metric, v.Worst)),
				}
			}
			t.add(name, Cell{Text: g.Value, Code: true}, tried, median, best, drawn).Continues = i > 0
		}
	}
	t.alignSpans(false)
	return t
}
