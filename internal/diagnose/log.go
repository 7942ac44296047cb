package diagnose

import (
	"cmp"
	"regexp"
	"strings"

	"autotune/internal/engine"
	"autotune/internal/record"
)

// Log gathers evidence from a server's log. Its zero value is ready for use.
type Log struct {
	Graphs engine.Graphs

	engine, mentioned *engine.Engine
	load              load
	faults            faults
	layersOnCPU       string
	throttling        string
	sharing           string
	scratch           engine.Observation
}

// Read takes the next line, or several.
func (l *Log) Read(text string) {
	observe := l.observe
	eachRecord(text, func(record string) {
		if l.engine == nil && l.mentioned == nil {
			l.mentioned = engine.Mentioned(record)
		}
		engine.Observe(record, &l.scratch, observe)
	})
}

// ForgetLoad drops what the log has shown of the server's traffic, and keeps what it showed of its start.
func (l *Log) ForgetLoad() { l.load = load{} }

// HasStatistics reports whether the log said anything of how the server fared under load.
func (l *Log) HasStatistics() bool { return l.load.reports+l.load.drafts.reports > 0 }

func (l *Log) observe(o *engine.Observation) {
	if o.Engine != nil {
		l.engine = o.Engine
	}
	switch o.Sign {
	case engine.Unremarkable:
		l.readMachine(o.Text)
	case engine.Starting:
		l.load.replicas = nil // a new process has an empty cache
	case engine.Configured:
		l.Graphs.Read(o.Text)
	case engine.LayersOnCPU:
		l.layersOnCPU = o.Text
	default:
		l.load.observe(o, l.Graphs)
	}
	l.faults.observe(o)
}

// slowdown is a line of nvidia-smi -q, or of the kernel, which people paste along with a log.
var slowdown = regexp.MustCompile(`(HW|SW) (Thermal |Power Brake )?Slowdown +: Active|cpu clock throttled`)

func (l *Log) readMachine(text string) {
	if l.throttling == "" && (strings.Contains(text, ": Active") || strings.Contains(text, "throttled")) {
		l.throttling = slowdown.FindString(text)
	}
	if l.sharing == "" && engine.BlamesOtherProcesses(text) {
		l.sharing = text
	}
}

// Findings lists failures first. It is never nil.
func (l *Log) Findings() []record.Finding {
	found := findings{engine: cmp.Or(l.engine, l.mentioned), list: []record.Finding{}}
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
		found.add(record.GPUUnderused, onLayersOnCPU, "part of the model runs on the CPU: %s", quote(l.layersOnCPU))
	}
	if l.sharing != "" {
		found.add(record.NoisyHost, onNoise, "%s", quote(l.sharing))
	}
	if l.throttling != "" {
		found.add(record.Throttled, onThrottling, "%s", quote(l.throttling))
	}
}
