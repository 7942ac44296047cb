package loadgen

import (
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestMeasurementDuringACompilationIsRepeatedAndNotStopped(t *testing.T) {
	for compiles, wantMeasurements := range map[int]int{0: 1, 1: 2, 9: 3} {
		synctest.Test(t, func(t *testing.T) {
			var compiled, measurements atomic.Int64
			target, s := serve(t, func(c *call) {
				if n := measurements.Load(); n <= int64(compiles) && n > compiled.Load() {
					c.wait(5 * time.Second)
					compiled.Store(n)
				}
				c.answer(10*ms, ms)
			})
			r := mustRun(t, target, specOf(t, "concurrency=2 requests=100 output-tokens=20"), Options{
				OnMeasure: func() { measurements.Add(1) }, Compilations: func() int { return int(compiled.Load()) },
				Cutoff: &Cutoff{ShouldStop: func(bounds map[string]float64) bool { return bounds["mean-ttft"] > 20 }},
			})
			if stillCold := compiles > maxRepeats; r.Bounds != nil || int(measurements.Load()) != wantMeasurements ||
				mentions(r.Warnings, "still compiled") != stillCold || (r.Metrics["mean-ttft"] > 11) != stillCold {
				t.Errorf("%d compilations: %d measurements, %+v", compiles, measurements.Load(), r)
			}
			var prompts []string
			for _, c := range s.take(nil) {
				prompts = append(prompts, c.prompt)
			}
			if slices.Sort(prompts); len(slices.Compact(slices.Clone(prompts))) < len(prompts) {
				t.Error("a repeat could be served from the prefix cache")
			}
		})
	}
}

func TestServerThatIsStillLoadingIsWaitedFor(t *testing.T) {
	for _, warmUp := range []string{"warmup=0", "warmup=2"} {
		for allowed, wantFailed := range map[time.Duration]int{time.Hour: 0, time.Second: 8} {
			synctest.Test(t, func(t *testing.T) {
				loaded := time.Now().Add(10 * time.Minute)
				target, _ := serve(t, func(c *call) {
					if time.Now().Before(loaded) {
						c.refuse(http.StatusServiceUnavailable, "Loading model")
						return
					}
					c.answer(10*ms, ms)
				})
				r := mustRun(t, target, specOf(t, "concurrency=2 requests=8 "+warmUp), Options{Stall: time.Minute, LoadedBy: time.Now().Add(allowed)})
				if r.Failed != wantFailed || r.Metrics["p99-ttft"] > 11 {
					t.Errorf("%s, %v allowed: %+v", warmUp, allowed, r)
				}
			})
		}
	}
}

func TestIgnoreEOSIsDroppedWhereItBreaksTheServersParser(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const naturalEnd = 50
		target, _ := serve(t, func(c *call) {
			switch c.tokens(min(c.maxTokens, naturalEnd), 10*ms, ms); {
			case c.maxTokens <= naturalEnd:
				c.finish("length", c.words(), c.maxTokens)
			case c.body["ignore_eos"] == true:
				c.event(`{"error":{"message":"Unexpected token 200002 while expecting start token 200006"}}`)
			default:
				c.finish("stop", c.words(), naturalEnd)
			}
		})
		if r := mustRun(t, target, specOf(t, "concurrency=2 requests=8 output-tokens=99"), Options{}); r.Failed > 0 || !mentions(r.Warnings, "ignore_eos") {
			t.Errorf("%+v", r)
		}
		c, err := Calibrate(t.Context(), target, specOf(t, "concurrency=2 output-tokens=99"), Goal{}, Options{})
		// The baseline's measurement may be the first to ask for long answers.
		if mustRun(t, target, c.Spec, Options{}); err != nil || !slices.Contains(c.Spec.Adaptation.Refused, "ignore_eos") {
			t.Errorf("later trials would send it: %+v, %v", c, err)
		}
	})
}

func TestTPOTIsTrueOrAbsentWhereTokensHaveNoChunk(t *testing.T) {
	const load = "concurrency=1 requests=2 warmup=0 output-tokens=100"
	for _, shown := range []int{5, 20, 80} {
		wantMetrics(t, measure(t, load, func(c *call) {
			c.tokens(shown, 10*ms, 10*ms)
			c.wait(time.Duration(100-shown) * 10 * ms)
			c.finish("length", 1, 100)
		}), map[string]float64{"mean-tpot": 10})
	}
	for _, released := range []string{"x", strings.Repeat("word", 90)} {
		r := measure(t, load, func(c *call) {
			c.wait(900 * ms)
			c.delta(`"content":"` + released + `"`)
			for range 10 {
				c.wait(10 * ms)
				c.delta(`"content":"x"`)
			}
			c.finish("length", 1, 100)
		})
		if wantAbsent(t, r, "mean-tpot"); !mentions(r.Warnings, "no TPOT") {
			t.Errorf("%+v", r)
		}
	}
}

func TestWarmUpReachesTheRealLoad(t *testing.T) {
	for _, load := range []string{"concurrency=64", "rate=32"} {
		synctest.Test(t, func(t *testing.T) {
			var inFlight atomic.Int64
			var reached atomic.Bool
			target, _ := serve(t, func(c *call) {
				if inFlight.Add(1) == 64 && !c.measured() {
					reached.Store(true)
				}
				defer inFlight.Add(-1)
				c.answer(time.Second, ms)
			})
			if mustRun(t, target, specOf(t, load+" requests=1 output-tokens=2"), Options{}); !reached.Load() {
				t.Errorf("%s: the warm-up was lighter", load)
			}
		})
	}
}
