package trial

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"autotune/internal/engine"
	"autotune/internal/timeline"
)

func TestLongMeasurementKeepsABoundedTimelineAndTrueRates(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start, scrapes := time.Now(), 0
		watch := sampleMetrics(t.Context(), func(context.Context) engine.Scrape {
			if scrapes++; scrapes == 50 {
				return engine.Scrape{}
			}
			seconds := time.Since(start).Seconds()
			return engine.Scrape{engine.Running: 3, engine.PrefixHits: 9000 + seconds, engine.PrefixQueries: 9000 + 4*seconds}
		})
		time.Sleep(time.Hour)
		got := watch.stop(t.Context())
		last := got.Timeline[len(got.Timeline)-1]
		if *got.MeanRunning != 3 || *got.PrefixHitRate != 0.25 || got.Preemptions != nil || len(got.Timeline) > timeline.MaxSamples || last.Seconds < 3500 {
			t.Errorf("%+v", got)
		}
	})
}
