package page

import (
	"cmp"
	"fmt"

	"github.com/dustin/go-humanize"

	"autotune/internal/record"
	"autotune/internal/report/chart"
	"autotune/internal/report/evidence"
	"autotune/probe"
)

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
	memory := gpuPlot(r, "GPU memory in use", chart.Axis{Format: withUnit(" GiB"), FromZero: true}, func(s probe.Sample) *float64 { return scaled(s.MemoryUsedBytes, 1.0/humanize.GiByte) })
	cache := enginePlot(r, "KV cache in use", share, func(s record.EngineSample) *float64 { return scaled(s.KVUsage, 100) })
	charts := plots(
		memory, gpuPlot(r, "GPU utilization", share, func(s probe.Sample) *float64 { return s.Utilization }), cache,
		enginePlot(r, "Requests running", whole, func(s record.EngineSample) *float64 { return s.Running }),
		enginePlot(r, "Requests waiting", whole, func(s record.EngineSample) *float64 { return s.Waiting }),
	)
	var text string
	if len(charts.Plots) > 0 {
		text = fmt.Sprintf("One launch%s (%s).", map[bool]string{true: " of each"}[len(launches) > 1], trialNumbers(launches))
	}
	if memory.Empty() {
		text = join(" ", text, "No GPU memory was read.")
	}
	if cache.Empty() && r.Status.Engine != "" {
		text = join(" ", text, "The engine did not report its use of the KV cache.")
	}
	s.Blocks = []Block{{Text: text}, charts}
	s.addTables(usageTable(r))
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

// overTime adds a time axis to a plot whose points are in seconds.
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

// usageRows each read either every GPU or the engine.
var usageRows = []struct {
	label  string
	format func(float64) string
	gpu    func(probe.Usage) *float64
	engine func(*record.EngineReadings) *float64
}{
	{"Peak GPU memory", func(n float64) string { return humanize.IBytes(uint64(n)) }, func(u probe.Usage) *float64 { return scaled(u.PeakMemoryBytes, 1) }, nil},
	{"Mean GPU utilization", percent, func(u probe.Usage) *float64 { return u.MeanUtilization }, nil},
	{"Mean GPU power", withUnit(" W"), func(u probe.Usage) *float64 { return u.MeanPowerWatts }, nil},
	{"Peak KV cache use", percent, nil, func(e *record.EngineReadings) *float64 { return scaled(e.PeakKVUsage, 100) }},
	{"Most requests running", withUnit(""), nil, func(e *record.EngineReadings) *float64 { return e.PeakRunning }},
	{"Most requests waiting", withUnit(""), nil, func(e *record.EngineReadings) *float64 { return e.PeakWaiting }},
	{"Preemptions", humanize.Commaf, nil, func(e *record.EngineReadings) *float64 { return e.Preemptions }},
	{"Prefix cache hits", percent, nil, func(e *record.EngineReadings) *float64 { return scaled(e.PrefixHitRate, 100) }},
}

func usageTable(r *evidence.Report) *Table {
	t := sideTable(r, "Reading")
	for _, row := range usageRows {
		cells, known := []Cell{{Text: row.label}}, false
		for _, side := range r.Sides {
			var texts []string
			add := func(value *float64) {
				if value != nil {
					texts, known = append(texts, row.format(*value)), true
				}
			}
			if row.gpu != nil {
				for _, gpu := range side.GPUs {
					add(row.gpu(gpu))
				}
			} else if side.Engine != nil {
				add(row.engine(side.Engine))
			}
			cells = append(cells, Cell{Text: cmp.Or(join(", ", texts...), absent)})
		}
		if known {
			t.add(cells...)
		}
	}
	return t
}
