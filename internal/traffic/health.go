package traffic

import (
	"context"
	"time"

	"autotune/internal/diagnose"
	"autotune/internal/engine"
	"autotune/internal/loadgen"
	"autotune/internal/record"
)

// Health is what a server's metrics show of it, in the form in which a trial is diagnosed.
type Health struct {
	diagnose.Trial
	// SinceStart says that the counters are those of the server's whole life, as they did not move while it was read.
	SinceStart bool
}

// ReadHealth scrapes a server for a time.
func ReadHealth(ctx context.Context, server Server, duration time.Duration) (Health, error) {
	const scrapes = 10
	var pages [][]*Reading
	for end := time.Now().Add(duration); ; {
		page, err := server.Read(ctx)
		if err == nil {
			pages = append(pages, page)
		} else if pages == nil {
			return Health{}, err
		}
		if !time.Now().Before(end) {
			return HealthOf(pages...), nil
		} else if !sleep(ctx, min(duration/scrapes, time.Second)) {
			return Health{}, ctx.Err()
		}
	}
}

// HealthOf takes the successive pages of one server.
func HealthOf(pages ...[]*Reading) Health {
	first, last := pages[0], pages[len(pages)-1]
	h, grown := Health{}, increases{}
	h.Engine, h.Load = last[0].Engine, &loadgen.Result{}
	for _, page := range pages {
		for _, r := range page {
			h.Samples = append(h.Samples, diagnose.Sample{Running: r.Gauges[engine.Running], Waiting: r.Gauges[engine.Waiting], KVUsage: r.Gauges[engine.KVUsage]})
			h.Load.Client.PeakInFlight = max(h.Load.Client.PeakInFlight, int(r.Gauges[engine.Running]))
			if length := r.Gauges[engine.AcceptLength]; length > 0 {
				h.AcceptLength = &length
			}
		}
	}
	for _, now := range last {
		for _, earlier := range first {
			if more, ok := now.since(earlier); ok && earlier.replica == now.replica {
				grown.add(more)
			}
		}
	}
	if h.SinceStart = grown.counter(engine.OutputTokens)+grown.counter(engine.Preemptions) == 0; h.SinceStart {
		grown = increases{}
		for _, now := range last {
			grown.add(now.sinceStart())
		}
	}
	v := grown.interval(0)
	h.Preemptions = grown.counter(engine.Preemptions)
	h.Load.Metrics, h.Load.Intervals = v.Metrics(), map[string]record.Interval{"p99-itl": {Samples: int(v.ITL.Count)}}
	h.Load.OK, h.Load.PromptTokens = int(v.Requests), int(v.Prompt.Sum)
	if drafted := grown.counter(engine.DraftTokens); drafted > 0 {
		h.DraftAcceptance = new(grown.counter(engine.DraftAccepted) / drafted)
	}
	if steps := grown.counter(engine.Drafts); steps > 0 {
		h.AcceptLength = new(1 + grown.counter(engine.DraftAccepted)/steps)
	}
	return h
}

func (g increases) add(other increases) {
	for s, value := range other {
		g[s] += value
	}
}
