package page

import (
	"fmt"
	"slices"

	"github.com/dustin/go-humanize"

	"autotune/internal/record"
	"autotune/internal/report/chart"
	"autotune/internal/report/evidence"
	"autotune/probe"
)

const gibibyte = 1 << 30

func timelines(r *evidence.Report) Section {
	s := Section{ID: "timelines", Title: "GPU and KV cache"}
	var launches []int
	for _, side := range r.Sides {
		launches = append(launches, side.Launches[max(len(side.Launches)-1, 0):]...)
	}
	if launches == nil {
		return s
	}
	share := chart.Axis{Format: withUnit("%"), FromZero: true, Max: 100}
	whole := chart.Axis{Format: withUnit(""), FromZero: true, Whole: true}
	memory := gpuPlot(r, "GPU memory in use", chart.Axis{Format: withUnit(" GiB"), FromZero: true}, func(s probe.Sample) *float64 { return scaled(s.MemoryUsedBytes, 1.0/gibibyte) })
	cache := enginePlot(r, "KV cache in use", share, func(s record.EngineSample) *float64 { return scaled(s.KVUsage, 100) })
	charts := plots(
		memory, gpuPlot(r, "GPU utilization", share, func(s probe.Sample) *float64 { return s.Utilization }), cache,
		enginePlot(r, "Requests running", whole, func(s record.EngineSample) *float64 { return s.Running }),
		enginePlot(r, "Requests waiting", whole, func(s record.EngineSample) *float64 { return s.Waiting }),
	)
	var text string
	if len(charts.Plots) > 0 {
		text = fmt.Sprintf("One launch%s (%s).", map[bool]string{true: " of each"}[len(launches) > 1], numbers(launches))
	}
	if memory.Empty() {
		text = join(" ", text, "No GPU memory was read.")
	}
	if cache.Empty() && r.Status.Engine != "" {
		text = join(" ", text, "The engine did not report its use of the KV cache.")
	}
	s.Blocks = []Block{{Text: text}, charts}
	if t := usageTable(r); len(t.Rows) > 0 {
		s.Blocks = append(s.Blocks, Block{Table: t})
	}
	return s
}

func scaled[T uint64 | float64](value *T, factor float64) *float64 {
	if value == nil {
		return nil
	}
	return new(float64(*value) * factor)
}

// gpuPlot has a line for each GPU of each side.
func gpuPlot(r *evidence.Report, title string, y chart.Axis, read func(probe.Sample) *float64) chart.Plot {
	plot := chart.Plot{Title: title, Y: y}
	for n, side := range r.Sides {
		for _, gpu := range side.GPUs {
			line := chart.Series{Name: side.Title, Tone: sideTones[n], Shape: chart.Line}
			if len(side.GPUs) > 1 {
				line.Name += ", each of " + count(len(side.GPUs), "GPU")
			}
			for _, sample := range gpu.Timeline {
				if value := read(sample); value != nil {
					line.Points = append(line.Points, chart.Point{X: sample.Seconds, Y: *value})
				}
			}
			plot.Series = append(plot.Series, line)
		}
	}
	return overTime(plot, "since the launch")
}

func enginePlot(r *evidence.Report, title string, y chart.Axis, read func(record.EngineSample) *float64) chart.Plot {
	plot := chart.Plot{Title: title, Y: y}
	for n, side := range r.Sides {
		if side.Engine == nil {
			continue
		}
		line := chart.Series{Name: side.Title, Tone: sideTones[n], Shape: chart.Steps}
		for _, sample := range side.Engine.Timeline {
			if value := read(sample); value != nil {
				line.Points = append(line.Points, chart.Point{X: sample.Seconds, Y: *value})
			}
		}
		plot.Series = append(plot.Series, line)
	}
	return overTime(plot, "since the measurement began")
}

// overTime gives a plot whose points are in seconds its clock.
func overTime(plot chart.Plot, label string) chart.Plot {
	var last, unit float64
	for _, series := range plot.Series {
		for _, point := range series.Points {
			last = max(last, point.X)
		}
	}
	plot.X, unit = clockAxis(label, last)
	for _, series := range plot.Series {
		for i := range series.Points {
			series.Points[i].X /= unit
		}
	}
	return plot
}

func usageTable(r *evidence.Report) *Table {
	t := sideTable(r, "Reading")
	add := func(label string, format func(float64) string, read func(evidence.Side) []*float64) {
		cells, known := []Cell{{Text: label}}, false
		for _, side := range r.Sides {
			var texts []string
			for _, value := range slices.DeleteFunc(read(side), func(value *float64) bool { return value == nil }) {
				texts, known = append(texts, format(*value)), true
			}
			if texts == nil {
				texts = []string{absent}
			}
			cells = append(cells, Cell{Text: join(", ", texts...)})
		}
		if known {
			t.add(cells...)
		}
	}
	ofGPUs := func(read func(probe.Usage) *float64) func(evidence.Side) []*float64 {
		return func(side evidence.Side) (values []*float64) {
			for _, gpu := range side.GPUs {
				values = append(values, read(gpu))
			}
			return values
		}
	}
	ofEngine := func(read func(*record.EngineReadings) *float64) func(evidence.Side) []*float64 {
		return func(side evidence.Side) []*float64 {
			if side.Engine == nil {
				return nil
			}
			return []*float64{read(side.Engine)}
		}
	}
	bytes := func(value float64) string { return humanize.IBytes(uint64(value)) }
	add("Peak GPU memory", bytes, ofGPUs(func(u probe.Usage) *float64 { return scaled(u.PeakMemoryBytes, 1) }))
	add("Mean GPU utilization", percent, ofGPUs(func(u probe.Usage) *float64 { return u.MeanUtilization }))
	add("Mean GPU power", withUnit(" W"), ofGPUs(func(u probe.Usage) *float64 { return u.MeanPowerWatts }))
	add("Peak KV cache use", percent, ofEngine(func(e *record.EngineReadings) *float64 { return scaled(e.PeakKVUsage, 100) }))
	add("Most requests running", withUnit(""), ofEngine(func(e *record.EngineReadings) *float64 { return e.PeakRunning }))
	add("Most requests waiting", withUnit(""), ofEngine(func(e *record.EngineReadings) *float64 { return e.PeakWaiting }))
	add("Preemptions", humanize.Commaf, ofEngine(func(e *record.EngineReadings) *float64 { return e.Preemptions }))
	add("Prefix cache hits", percent, ofEngine(func(e *record.EngineReadings) *float64 { return scaled(e.PrefixHitRate, 100) }))
	return t
}
