package trial

import (
	"context"
	"time"

	"autotune/internal/engine"
	"autotune/internal/record"
	"autotune/internal/timeline"
)

const (
	scrapeInterval = time.Second
	// Some engines answer only between batches, which on a CPU can be long.
	scrapeTimeout = 5 * time.Second
)

// metricsSampler samples a server's own metrics. A scrape that fails costs a sample, never the trial.
type metricsSampler struct {
	read        func(context.Context) engine.Scrape
	stopScrapes context.CancelFunc
	done        chan struct{}

	first    engine.Scrape
	sums     engine.Scrape
	peaks    engine.Scrape
	counts   map[engine.Metric]int
	timeline timeline.Timeline[record.EngineSample]
}

func (r *runner) scrapeMetrics(ctx context.Context) engine.Scrape {
	ctx, cancel := context.WithTimeout(ctx, scrapeTimeout)
	defer cancel()
	scrape, err := engine.ReadMetrics(ctx, r.url, r.spec.APIKey)
	if err != nil {
		scrape = engine.Scrape{}
	}
	r.serverLog.loggedMetrics().Complete(scrape, r.spec.SharedCache)
	return scrape
}

// sampleMetrics reads the counters before it returns, so that the warm-up is no part of their differences.
func sampleMetrics(ctx context.Context, read func(context.Context) engine.Scrape) *metricsSampler {
	s := &metricsSampler{read: read, done: make(chan struct{}), first: read(ctx), sums: engine.Scrape{}, peaks: engine.Scrape{}, counts: map[engine.Metric]int{}}
	ctx, s.stopScrapes = context.WithCancel(ctx)
	go func() {
		defer close(s.done)
		start := time.Now()
		for {
			select {
			case <-ctx.Done():
				return
			case <-time.After(min(max(time.Since(start), scrapeInterval/10), scrapeInterval)): // sooner at first, for a short run
			}
			if sample := s.add(read(ctx)); sample != (record.EngineSample{}) {
				sample.Seconds = time.Since(start).Round(time.Millisecond).Seconds()
				s.timeline.Add(sample)
			}
		}
	}()
	return s
}

func (s *metricsSampler) add(scrape engine.Scrape) record.EngineSample {
	for metric, value := range scrape {
		s.sums[metric] += value
		s.peaks[metric] = max(s.peaks[metric], value)
		s.counts[metric]++
	}
	return record.EngineSample{Running: optional(scrape, engine.Running), Waiting: optional(scrape, engine.Waiting), KVUsage: optional(scrape, engine.KVUsage)}
}

func optional(scrape engine.Scrape, metric engine.Metric) *float64 {
	if value, reported := scrape[metric]; reported {
		return &value
	}
	return nil
}

// stop returns nil if the engine reported nothing.
func (s *metricsSampler) stop(ctx context.Context) *record.EngineReadings {
	s.stopScrapes()
	<-s.done
	last := s.read(ctx)
	if len(last)+len(s.sums) == 0 {
		return nil
	}
	means, increases := engine.Scrape{}, engine.Scrape{}
	for metric, sum := range s.sums {
		means[metric] = sum / float64(s.counts[metric])
	}
	// A counter that is absent at first has not counted yet, unless that scrape failed altogether.
	if _, scraped := s.first[engine.Running]; scraped || s.counts[engine.Running] == 0 {
		for metric, value := range last {
			increases[metric] = value - s.first[metric]
		}
	}
	share := func(part, whole engine.Metric, otherwise *float64) *float64 {
		if increases[whole] <= 0 {
			return otherwise
		}
		return new(increases[part] / increases[whole])
	}
	readings := &record.EngineReadings{
		KVCapacityTokens: int(max(last[engine.KVTokens], s.first[engine.KVTokens])),
		MeanRunning:      optional(means, engine.Running), PeakRunning: optional(s.peaks, engine.Running),
		MeanWaiting: optional(means, engine.Waiting), PeakWaiting: optional(s.peaks, engine.Waiting),
		MeanKVUsage: optional(means, engine.KVUsage), PeakKVUsage: optional(s.peaks, engine.KVUsage),
		Preemptions:     optional(increases, engine.Preemptions),
		PrefixHitRate:   share(engine.PrefixHits, engine.PrefixQueries, optional(last, engine.PrefixHitRate)),
		DraftAcceptance: share(engine.DraftAccepted, engine.DraftTokens, nil),
		Timeline:        s.timeline.Samples(),
	}
	if means[engine.AcceptLength] > 0 { // an engine may report 0 without speculation
		readings.AcceptLength = optional(means, engine.AcceptLength)
	}
	if accepted := share(engine.DraftAccepted, engine.Drafts, nil); accepted != nil {
		readings.AcceptLength = new(1 + *accepted) // a step also yields the model's own token
	}
	return readings
}
