package dashboard

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"autotune/internal/daemon/watcher"
	"autotune/internal/report/chart"
	"autotune/internal/report/page"
	"autotune/internal/watch"
	"autotune/objectives"
)

// Watch is a watch's page.
type Watch struct {
	watcher.Watch
	Figures []page.Figure
	Newest  []watcher.Round // its rounds, from the newest
	Ranges  []Range
	// Version changes with the history. A page that has this version is sent without the charts.
	Version string
	// History is nil until Show is called.
	History *page.Section
}

// Range is a link to so many hours of the history.
type Range struct {
	Name    string
	Hours   int
	Current bool
}

// NewWatch begins a watch's page, from what is known without reading its history.
func NewWatch(w watcher.Watch, hours int) *Watch {
	view := &Watch{Watch: w, Figures: Figures(w), Newest: slices.Clone(w.Rounds), Version: "none"}
	slices.Reverse(view.Newest)
	for _, r := range []Range{{Name: "3 hours", Hours: 3}, {Name: "Day", Hours: 24}, {Name: "Week", Hours: 7 * 24}, {Name: "Month", Hours: 30 * 24}} {
		r.Current = r.Hours == hours
		view.Ranges = append(view.Ranges, r)
	}
	if w.Latest != nil {
		view.Version = fmt.Sprint(w.Latest.Time.UnixMilli(), "-", cmp.Or(w.Headroom, &watcher.Headroom{}).MaxRate)
	}
	return view
}

// Write writes the page.
func (w *Watch) Write(out io.Writer) error { return templates.ExecuteTemplate(out, "watch", w) }

type badge struct {
	Text string
	Tone chart.Tone
}

// isLive reports whether a watch's latest figures are the present ones.
func isLive(w watcher.Watch) bool {
	return w.State != watcher.Stopped && w.State != watcher.Unreachable
}

func badgeOf(w watcher.Watch) badge {
	if isLive(w) && w.Missed() != nil {
		return badge{"missing an SLO", chart.Bad}
	}
	tones := map[watcher.State]chart.Tone{watcher.Watching: chart.Good, watcher.Learning: chart.Best, watcher.Unreachable: chart.Caution, watcher.Damaged: chart.Bad}
	return badge{string(w.State), cmp.Or(tones[w.State], chart.Plain)}
}

// Figures are a watch's latest traffic, each SLO's reading, and the headroom.
func Figures(w watcher.Watch) (figures []page.Figure) {
	p := w.Latest
	if p == nil {
		return nil
	}
	load := page.Figure{Label: "Traffic", Tone: chart.Plain, Value: objectives.Format("throughput", p.Metrics["throughput"]), Basis: "for each replica, over " + w.Sustain.String()}
	if rate, counted := p.Metrics["request-rate"]; counted {
		load.Value = objectives.Format("request-rate", rate)
	}
	if p.PromptTokens > 0 {
		load.Basis += fmt.Sprintf(", with prompts of %s tokens and answers of %s", whole(p.PromptTokens), whole(p.OutputTokens))
	}
	figures = append(figures, load)
	for _, slo := range w.SLOs {
		figure := page.Figure{Label: slo.Reads(), Tone: chart.Plain, Value: "unknown", Basis: "the server's metrics do not show whether " + slo.String()}
		if value, measured := w.Reading(slo); measured {
			figure.Value, figure.Tone, figure.Basis = objectives.Format(slo.Reads(), value), chart.Good, "meets "+slo.String()
			if !slo.Met(p.Metrics) {
				figure.Tone, figure.Basis = chart.Bad, "misses "+slo.String()
			}
		}
		figures = append(figures, figure)
	}
	figures = append(figures, headroomFigure(w))
	if !isLive(w) {
		figures[0].Basis = "as of " + formatTime(p.Time) + ", " + figures[0].Basis
		for i := range figures {
			figures[i].Tone = chart.Plain
		}
	}
	return figures
}

func headroomFigure(w watcher.Watch) page.Figure {
	figure, h := page.Figure{Label: "Headroom", Tone: chart.Plain, Value: "unknown", Basis: "it is predicted once there is traffic, and no study is measuring"}, w.Headroom
	switch {
	case h == nil:
	case h.Unknown != "":
		figure.Basis = h.Unknown
	default:
		limit := map[bool]string{true: " within the SLOs"}[w.SLOs != nil]
		figure.Value, figure.Tone = fmt.Sprintf("%+.0f%%", 100*(h.MaxRate/h.Rate-1)), map[bool]chart.Tone{true: chart.Good, false: chart.Bad}[h.MaxRate >= h.Rate]
		figure.Basis = fmt.Sprintf("predicted: a replica carries %.3g req/s%s, and the recent peak was %.3g", h.MaxRate, limit, h.Rate)
	}
	return figure
}

func whole(x float64) string { return humanize.Comma(int64(x + 0.5)) }

// Show adds the charts of a history whose points are step apart.
func (w *Watch) Show(points []watcher.Point, step time.Duration, now time.Time) {
	w.History = &page.Section{ID: "history", Title: "Traffic and latency"}
	if len(points) == 0 {
		w.History.Blocks = []page.Block{{Text: "There is no sample in this time yet."}}
		return
	}
	t := newTimeline(points, step, now)
	var plots []chart.Plot
	for _, metric := range w.chartedMetrics() {
		plot := t.plot(metric, func(v float64) string { return objectives.Format(metric, v) }, metricOf(metric))
		for _, slo := range w.SLOs {
			if slo.Reads() == metric && !plot.Empty() {
				plot.Series = append(plot.Series, t.level("SLO: "+slo.String(), chart.Bad, slo.Limit))
			}
		}
		plots = append(plots, plot)
	}
	rate := t.plot("Requests a second, for each replica", func(v float64) string { return fmt.Sprintf("%.4g", v) }, metricOf("request-rate"))
	if h := w.Headroom; h != nil && h.Unknown == "" && !rate.Empty() {
		rate.Series = append(rate.Series, t.level("Predicted capacity for the recent traffic", chart.Caution, h.MaxRate))
	}
	plots = append(plots, rate,
		t.plot("Output tokens a second, for each replica", whole, metricOf("throughput")),
		t.plot("Mean prompt, in tokens", whole, func(p watcher.Point) (float64, bool) { return p.PromptTokens, p.PromptTokens > 0 }),
		t.plot("Mean answer, in tokens", whole, func(p watcher.Point) (float64, bool) { return p.OutputTokens, p.OutputTokens > 0 }),
		t.plot("Prefix cache hits", func(v float64) string { return fmt.Sprintf("%.3g%%", v) }, func(p watcher.Point) (float64, bool) {
			return 100 * *cmp.Or(p.PrefixHitRate, new(0.0)), p.PrefixHitRate != nil
		}),
	)
	text := "Each point sums up " + watcher.Seconds(step.Round(time.Millisecond).Seconds()).String() + ". The server timed the latencies, and their percentiles are estimates within its histograms' buckets."
	if plots[0].Empty() && rate.Empty() {
		text = "This engine's metrics count only tokens, so they show neither lengths nor latencies."
	}
	w.History.Blocks = []page.Block{{Text: text}, {Plots: slices.DeleteFunc(plots, chart.Plot.Empty)}}
}

// chartedMetrics are those of the SLOs, and one of the first token and of the others if the SLOs have none.
func (w *Watch) chartedMetrics() (metrics []string) {
	for _, slo := range w.SLOs {
		if watch.Watchable(slo) && !slices.Contains(metrics, slo.Reads()) {
			metrics = append(metrics, slo.Reads())
		}
	}
	for _, usual := range []string{"p99-ttft", "mean-tpot"} {
		if !slices.ContainsFunc(metrics, func(metric string) bool { return strings.HasSuffix(metric, usual[len(usual)-4:]) }) {
			metrics = append(metrics, usual)
		}
	}
	return metrics
}

func metricOf(name string) func(watcher.Point) (float64, bool) {
	return func(p watcher.Point) (float64, bool) {
		value, measured := p.Metrics[name]
		return value, measured
	}
}

// timeline draws points against the time before now.
type timeline struct {
	points     []watcher.Point
	step, unit time.Duration
	now        time.Time
	axis       chart.Axis
}

func newTimeline(points []watcher.Point, step time.Duration, now time.Time) timeline {
	t, name := timeline{points: points, step: step, unit: time.Second, now: now}, "s"
	switch age := now.Sub(points[0].Time); {
	case age > 72*time.Hour:
		t.unit, name = 24*time.Hour, "d"
	case age > 3*time.Hour:
		t.unit, name = time.Hour, "h"
	case age > 3*time.Minute:
		t.unit, name = time.Minute, "min"
	}
	t.axis = chart.Axis{Label: "before " + formatTime(now), Format: func(v float64) string { return fmt.Sprintf("%.4g %s", 0-v, name) }}
	return t
}

func (t timeline) x(at time.Time) float64 { return float64(at.Sub(t.now)) / float64(t.unit) }

// plot breaks its line where the server was away.
func (t timeline) plot(title string, format func(float64) string, read func(watcher.Point) (float64, bool)) chart.Plot {
	plot := chart.Plot{Title: title, X: t.axis, Y: chart.Axis{Format: format, FromZero: true}}
	var last time.Time
	for _, p := range t.points {
		value, known := read(p)
		if !known {
			continue
		}
		if p.Time.Sub(last) > 3*t.step {
			plot.Series = append(plot.Series, chart.Series{Tone: chart.Best, Shape: chart.Line})
		}
		line := &plot.Series[len(plot.Series)-1]
		line.Points, last = append(line.Points, chart.Point{X: t.x(p.Time), Y: value}), p.Time
	}
	return plot
}

func (t timeline) level(name string, tone chart.Tone, y float64) chart.Series {
	return chart.Series{Name: name, Tone: tone, Shape: chart.Dashes, Points: []chart.Point{{X: t.x(t.points[0].Time), Y: y}, {X: 0, Y: y}}}
}
