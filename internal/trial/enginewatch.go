package trial

import (
	"context"
	"time"

	"autotune/internal/engine"
	"autotune/internal/record"
)

const (
	scrapeInterval = time.Second
	// llama.cpp answers between batches, which on a CPU can be long.
	scrapeTimeout = 5 * time.Second
	maxTimeline   = 128
)

// engineWatch samples a server's own metrics. A scrape that fails costs a sample, never the trial.
type engineWatch struct {
	read        func(context.Context) engine.Scrape
	stopScrapes context.CancelFunc
	done        chan struct{}

	first    engine.Scrape
	sums     engine.Scrape
	peaks    engine.Scrape
	counts   map[engine.Quantity]int
	timeline []record.EngineSample
}

func (r *runner) readEngine(ctx context.Context) engine.Scrape {
	ctx, cancel := context.WithTimeout(ctx, scrapeTimeout)
	defer cancel()
	scrape, err := engine.ReadMetrics(ctx, r.url, r.spec.APIKey)
	if err != nil {
		scrape = engine.Scrape{}
	}
	r.serverLog.factsSoFar().Complete(scrape, r.spec.SharedCache)
	return scrape
}

// watchEngine reads the counters before it returns, so that the warm-up is no part of their differences.
func watchEngine(ctx context.Context, read func(context.Context) engine.Scrape) *engineWatch {
	w := &engineWatch{read: read, done: make(chan struct{}), first: read(ctx), sums: engine.Scrape{}, peaks: engine.Scrape{}, counts: map[engine.Quantity]int{}}
	ctx, w.stopScrapes = context.WithCancel(ctx)
	go func() {
		defer close(w.done)
		begun, stride := time.Now(), 1
		for n := 0; ; n++ {
			select {
			case <-ctx.Done():
				return
			case <-time.After(min(max(time.Since(begun), scrapeInterval/10), scrapeInterval)): // sooner at first, for a short run
			}
			sample := w.add(read(ctx))
			if sample == (record.EngineSample{}) || n%stride != 0 {
				continue
			}
			sample.Seconds = time.Since(begun).Round(time.Millisecond).Seconds()
			if w.timeline = append(w.timeline, sample); len(w.timeline) == maxTimeline {
				for i := range maxTimeline / 2 {
					w.timeline[i] = w.timeline[2*i]
				}
				w.timeline, stride = w.timeline[:maxTimeline/2], 2*stride
			}
		}
	}()
	return w
}

func (w *engineWatch) add(scrape engine.Scrape) record.EngineSample {
	for quantity, value := range scrape {
		w.sums[quantity] += value
		w.peaks[quantity] = max(w.peaks[quantity], value)
		w.counts[quantity]++
	}
	return record.EngineSample{Running: optional(scrape, engine.Running), Waiting: optional(scrape, engine.Waiting), KVUsage: optional(scrape, engine.KVUsage)}
}

func optional(scrape engine.Scrape, quantity engine.Quantity) *float64 {
	if value, reported := scrape[quantity]; reported {
		return &value
	}
	return nil
}

// stop returns nil if the engine said nothing.
func (w *engineWatch) stop(ctx context.Context) *record.EngineReadings {
	w.stopScrapes()
	<-w.done
	last := w.read(ctx)
	if len(last)+len(w.sums) == 0 {
		return nil
	}
	means, rises := engine.Scrape{}, engine.Scrape{}
	for quantity, sum := range w.sums {
		means[quantity] = sum / float64(w.counts[quantity])
	}
	// A counter that is absent at first has not counted yet, unless that scrape failed altogether.
	if _, scraped := w.first[engine.Running]; scraped || w.counts[engine.Running] == 0 {
		for quantity, value := range last {
			rises[quantity] = value - w.first[quantity]
		}
	}
	share := func(part, whole engine.Quantity, otherwise *float64) *float64 {
		if rises[whole] <= 0 {
			return otherwise
		}
		return new(rises[part] / rises[whole])
	}
	readings := &record.EngineReadings{
		KVCapacityTokens: int(max(last[engine.KVTokens], w.first[engine.KVTokens])),
		MeanRunning:      optional(means, engine.Running), PeakRunning: optional(w.peaks, engine.Running),
		MeanWaiting: optional(means, engine.Waiting), PeakWaiting: optional(w.peaks, engine.Waiting),
		MeanKVUsage: optional(means, engine.KVUsage), PeakKVUsage: optional(w.peaks, engine.KVUsage),
		Preemptions:     optional(rises, engine.Preemptions),
		PrefixHitRate:   share(engine.PrefixHits, engine.PrefixQueries, optional(last, engine.PrefixHitRate)),
		DraftAcceptance: share(engine.DraftAccepted, engine.DraftTokens, nil),
		Timeline:        w.timeline,
	}
	if means[engine.AcceptLength] > 0 { // SGLang reports 0 without speculation
		readings.AcceptLength = optional(means, engine.AcceptLength)
	}
	if accepted := share(engine.DraftAccepted, engine.Drafts, nil); accepted != nil {
		readings.AcceptLength = new(1 + *accepted) // a step also yields the model's own token
	}
	return readings
}
