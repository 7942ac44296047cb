package loadgen

import (
	"math"
	"testing"
	"testing/synctest"
	"time"

	"autotune/internal/capacity"
	"autotune/objectives"
)

// curveOf measures a server that serves 40 requests/s. A share of 1 gives the sweep its usual time.
func curveOf(t *testing.T, settings string, sweep Sweep, share float64) (curve capacity.Curve) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		target, _ := serve(t, slots(4, 100*ms))
		spec, options := specOf(t, "output-tokens=2 prompt-tokens=8 warmup=0 "+settings), Options{Seed: 1}
		measured, err := Run(t.Context(), target, spec, options)
		if err != nil {
			t.Fatal(err)
		}
		began := time.Now()
		sweep.Time = time.Duration(share * float64(sweep.Usual(measured.pace())))
		if curve, err = Curve(t.Context(), target, spec, measured, sweep, options); err != nil || time.Since(began) > sweep.Time {
			t.Errorf("%v, after %v of %v on the test's own clock", err, time.Since(began), sweep.Time)
		}
	})
	return curve
}

func TestCurveFindsSaturationFromAnyLoad(t *testing.T) {
	for _, load := range []string{"concurrency=1 requests=8", "concurrency=32 requests=100", "rate=2 requests=10", "rate=100 requests=100"} {
		rate, atLeast := curveOf(t, load, Sweep{Sizing: true}, 1).MaxRate(nil)
		if wantNear(t, load, rate, 40, 0.1); atLeast {
			t.Errorf("%s: the limit was not reached", load)
		}
	}
}

// In an M/D/4 queue with a service time of 100 ms, the p95 of the latency reaches 200 ms at about 29 requests/s.
func TestCurveFindsTheRateThatBreaksAnSLO(t *testing.T) {
	slos := []objectives.SLO{{Metric: "p95-latency", Op: "<", Limit: 200}}
	if rate, _ := curveOf(t, "rate=20 requests=400", Sweep{SLOs: slos}, 1).MaxRate(slos); math.Abs(rate/29-1) > 0.1 {
		t.Errorf("%v requests/s", rate)
	}
}

func TestSketchHasBothSidesOfTheKneeAndShrinksToItsTime(t *testing.T) {
	for _, share := range []float64{1, 0.4} {
		curve := curveOf(t, "rate=32 requests=200", Sweep{}, share).Sorted()
		if len(curve) != sketchPoints || curve[0].Rate > 20 || curve[3].Saturation == 0 {
			t.Errorf("with %v of the time: %+v", share, curve)
		}
	}
	if curve := curveOf(t, "rate=32 requests=200", Sweep{}, 0.001); len(curve) != 1 {
		t.Errorf("with no time, there are %d points besides the load test's own", len(curve)-1)
	}
}

func TestNoRateWarmsTheCacheForAnother(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		target, _ := serve(t, prefixCache())
		r, err := RunRates(t.Context(), target, specOf(t, "duration=5s output-tokens=2"), []float64{1, 2, 4}, Options{})
		if err != nil || len(r.LoadCurve) != 3 {
			t.Fatalf("%v: %+v", err, r.LoadCurve)
		}
		for _, p := range r.LoadCurve {
			wantNear(t, "ttft", p.Metrics["mean-ttft"], 200, 0.001)
			wantNear(t, "requests", float64(p.Requests), 5*p.Rate, 0)
		}
	})
}

// A session's turns spill past the time in which sessions arrive, so a short run sends far less than its rate.
func TestSessionsDoNotOverstateTheCapacity(t *testing.T) {
	const sessions, served = "preset=agent prompt-tokens=600 output-tokens=2 warmup=0 ", 4
	slos := []objectives.SLO{{Metric: "p99-ttft", Op: "<", Limit: 3000}}
	synctest.Test(t, func(t *testing.T) {
		target, _ := serve(t, slots(served, time.Second))
		spec := specOf(t, sessions+"concurrency=2 requests=16")
		measured := mustRun(t, target, spec, Options{})
		sweep := Sweep{SLOs: slos, Sizing: true}
		sweep.Time = sweep.Usual(measured.pace())
		curve, err := Curve(t.Context(), target, spec, measured, sweep, Options{})
		if rate, atLeast := curve.MaxRate(slos); err != nil || atLeast || rate > served || rate < 0.8*served {
			t.Errorf("%v: the curve gives %v requests/s", err, rate)
		}
		searched, err := MaxRate(t.Context(), target, specOf(t, sessions+"rate=4 duration=5s"), func(m map[string]float64) bool { return objectives.Sustained(slos, m) }, Options{})
		if rate := searched.Metrics["max-rate"]; err != nil || rate > 1.1*served || rate < 0.7*served {
			t.Errorf("%v: the search gives %v requests/s", err, rate)
		}
	})
}
