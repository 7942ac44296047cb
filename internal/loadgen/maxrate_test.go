package loadgen

import (
	"testing"
	"testing/synctest"
	"time"
)

func maxRate(t *testing.T, script func() func(*call), settings, metric string, limit float64) (r *Result) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		target, _ := serve(t, script())
		meets := func(m map[string]float64) bool { return m["error-rate"] == 0 && m[metric] < limit }
		var err error
		if r, err = MaxRate(t.Context(), target, specOf(t, "output-tokens=2 prompt-tokens=20 "+settings), meets, Options{Stall: time.Hour}); err != nil {
			t.Fatal(err)
		}
	})
	return r
}

func TestMaxRateFindsAFractionalRate(t *testing.T) {
	for _, start := range []string{"", "rate=0.03 requests=10", "rate=5 duration=60s"} {
		r := maxRate(t, func() func(*call) { return slots(1, 2500*ms) }, "arrival=constant "+start, "p99-latency", 2600)
		wantNear(t, "max-rate from "+start, r.Metrics["max-rate"], 0.39, 0.04)
		wantNear(t, "latency at that rate", r.Metrics["p50-latency"], 2500, 0.04)
	}
}

func TestMaxRateIsNoHigherThanTheServerSustains(t *testing.T) {
	r := maxRate(t, func() func(*call) { return slots(4, 100*ms) }, "", "p99-latency", 1e9)
	wantNear(t, "max-rate", r.Metrics["max-rate"], 40, 0.15)
}

func TestMaxRateIsAbsentWhenNoRateMeetsTheSLO(t *testing.T) {
	for name, script := range map[string]func() func(*call){
		"too slow": func() func(*call) { return slots(4, time.Second) },
		"refuses":  func() func(*call) { return func(c *call) { c.refuse(500, "no") } },
	} {
		r := maxRate(t, script, "rate=2 requests=20", "p50-latency", 900)
		wantAbsent(t, r, "max-rate")
		if len(r.Levels) > 6 || !mentions(r.Warnings, "no rate met") {
			t.Errorf("%s: %+v, %q", name, r.Levels, r.Warnings)
		}
	}
}

func TestNoLevelWarmsTheCacheForAnother(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		target, _ := serve(t, prefixCache())
		meets := func(m map[string]float64) bool {
			wantNear(t, "ttft", m["mean-ttft"], 200, 0.001)
			return m["request-rate"] < 30
		}
		r, err := MaxRate(t.Context(), target, specOf(t, "rate=10 requests=20 output-tokens=2"), meets, Options{})
		if err != nil || len(r.Levels) < 4 {
			t.Errorf("error %v, levels %+v", err, r.Levels)
		}
	})
}
