package diagnose

import (
	"cmp"

	"autotune/internal/engine"
	"autotune/internal/record"
	"autotune/internal/serverlog"
)

// Log collects evidence from the events of a server's log. Its zero value is ready for use.
type Log struct {
	Graphs serverlog.Graphs

	engine, hintedEngine string
	load                 load
	faults               faults
	layersOnCPU          string
	noLayersOnGPU        string
	gpuInUse             bool
	throttling           string
	interference         string
}

// Add takes the next event.
func (l *Log) Add(e *serverlog.Event) {
	if e.Kind == serverlog.EngineHint {
		l.hintedEngine = e.Format.Engine
		return
	}
	if e.Format != nil {
		l.engine = e.Format.Engine
	}
	switch e.Kind {
	case serverlog.Starting:
		l.load.replicas = nil // a new process has an empty cache
	case serverlog.Config:
		if e.Format != nil && e.Format.ReadGraphs != nil {
			e.Format.ReadGraphs(&l.Graphs, e.Text)
		}
	case serverlog.LayersOnCPU:
		l.layersOnCPU = e.Text
	case serverlog.NoLayersOnGPU:
		l.noLayersOnGPU = e.Text
	case serverlog.GPUInUse:
		l.gpuInUse = true
	case serverlog.Throttled:
		l.throttling = cmp.Or(l.throttling, e.Value)
	case serverlog.Interference:
		l.interference = cmp.Or(l.interference, e.Text)
	default:
		l.load.observe(e, l.Graphs)
	}
	l.faults.observe(e)
}

// ResetLoad drops what the log has shown of the server's traffic, and keeps what it showed of its start.
func (l *Log) ResetLoad() { l.load = load{} }

// HasStatistics reports whether the log had any statistics of the server under load.
func (l *Log) HasStatistics() bool { return l.load.reports+l.load.drafts.reports > 0 }

// Findings lists failures first. It is never nil.
func (l *Log) Findings() []record.Finding {
	found := findings{list: []record.Finding{}}
	found.engine, _ = engine.Named(cmp.Or(l.engine, l.hintedEngine)) // nil if the log names none
	l.faults.report(&found)
	l.load.reportFailures(&found)
	l.reportSlowness(&found)
	return found.list
}

func (l *Log) reportSlowness(found *findings) {
	l.load.report(found)
	if l.Graphs.Off != "" {
		found.add(record.GraphsMissed, onGraphsOff, "the engine started on a GPU with %s", quote(l.Graphs.Off))
	}
	if l.layersOnCPU != "" {
		found.add(record.GPUUnderused, onLayersOnCPU.orExplained(l.layersOnCPU), "part or all of the model runs on the CPU: %s", quote(l.layersOnCPU))
	}
	if l.noLayersOnGPU != "" && l.gpuInUse { // without a GPU it is a build for CPUs
		found.add(record.GPUUnderused, onLayersOnCPU, "a GPU is in use, and holds no layer: %s", quote(l.noLayersOnGPU))
	}
	if l.interference != "" {
		found.add(record.NoisyHost, onNoise, "%s", quote(l.interference))
	}
	if l.throttling != "" {
		found.add(record.Throttled, onThrottling, "%s", quote(l.throttling))
	}
}
