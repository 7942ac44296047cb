package capacity

import (
	"math"
	"math/rand/v2"
	"testing"

	"autotune/objectives"
)

var under100 = []objectives.SLO{{Metric: "p99-ttft", Op: "<", Limit: 100}}

func at(rate, ttft float64) Point {
	return Point{Rate: rate, Metrics: objectives.Metrics{"p99-ttft": ttft, "error-rate": 0, "request-rate": rate, "throughput": 250 * rate}}
}

func TestMaxRate(t *testing.T) {
	queued, failing := at(8, 90), at(8, 60)
	queued.Saturation, failing.Metrics["error-rate"] = 5, 0.2
	calm, burst := at(3, 20), at(6, 50)
	calm.Metrics["p50-latency"], burst.Metrics["p50-latency"], burst.Requests = 3000, 10_000, 80
	for name, c := range map[string]struct {
		curve   Curve
		slos    []objectives.SLO
		rate    float64
		atLeast bool
	}{
		"interpolated":                         {Curve{at(4, 200), at(1, 20), at(2, 50)}, under100, 3, false},
		"every rate holds":                     {Curve{at(1, 20), at(2, 50)}, under100, 2, true},
		"a burst that was absorbed":            {Curve{calm, burst}, under100, 3, true},
		"none holds":                           {Curve{at(1, 101), at(2, 150)}, under100, 0, false},
		"no points":                            {nil, under100, 0, false},
		"a queue within the SLO":               {Curve{at(2, 20), at(6, 50), queued}, under100, 4.75, false},
		"a queue and no SLO":                   {Curve{at(2, 20), queued}, nil, 4.75, false},
		"failed requests":                      {Curve{at(2, 20), at(4, 50), failing}, under100, 4, false},
		"failed requests and no SLO":           {Curve{at(2, 20), at(4, 50), failing}, nil, 4, false},
		"a metric that is missing":             {Curve{at(2, 20), {Rate: 4}}, under100, 2, false},
		"a floor on throughput limits no load": {Curve{at(1, 20), at(2, 50)}, []objectives.SLO{{Metric: "throughput", Op: ">", Limit: 1e6}}, 2, true},
		"a lucky point above an unlucky one":   {Curve{at(1, 20), at(3, 125), at(5, 80), at(8, 400)}, under100, 4, false},
	} {
		if rate, atLeast := c.curve.MaxRate(c.slos); math.Abs(rate-c.rate) > 1e-6 || atLeast != c.atLeast {
			t.Errorf("%s: %v, at least: %v", name, rate, atLeast)
		}
	}
}

// An M/M/1 queue that serves 10 requests/s has a p99 of 4.6 s / (10 - rate), so 2 s allows 7.7 requests/s.
func TestMaxRateOfANoisyQueue(t *testing.T) {
	random, misses := rand.New(rand.NewPCG(1, 2)), 0
	for range 500 {
		var curve Curve
		for _, rate := range []float64{4, 6, 7, 7.5, 8, 9} {
			curve = append(curve, at(rate, 4605/(10-rate)*math.Exp(0.2*random.NormFloat64())))
		}
		if rate, _ := curve.MaxRate([]objectives.SLO{{Metric: "p99-ttft", Op: "<", Limit: 2000}}); math.Abs(rate/7.7-1) > 0.1 {
			misses++
		}
	}
	if misses > 15 {
		t.Errorf("%d of 500 estimates are over 10%% off", misses)
	}
}

func TestDeployment(t *testing.T) {
	curve := Curve{at(2, 50), at(4, 200)} // 3 requests/s, of 250 tokens
	for demand, want := range map[Demand]Capacity{
		{}:                             {},
		{TargetRate: 30}:               {Replicas: 10, GPUs: 20},
		{TargetRate: 31, GPUPrice: 2}:  {Replicas: 11, GPUs: 22, CostPerHour: 44, CostPerMillionTokens: 44 / 27.9},
		{TargetRate: 0.5, GPUPrice: 9}: {Replicas: 1, GPUs: 2, CostPerHour: 18, CostPerMillionTokens: 40},
		{GPUPrice: 2.7}:                {Replicas: 1, GPUs: 2, CostPerHour: 5.4, CostPerMillionTokens: 2},
	} {
		got := Of(curve, under100, 2, demand)
		if got.Replicas != want.Replicas || got.GPUs != want.GPUs || got.CostPerHour != want.CostPerHour || math.Abs(got.CostPerMillionTokens-want.CostPerMillionTokens) > 1e-6 {
			t.Errorf("%+v takes %+v", demand, got)
		}
	}
	if got := Of(Curve{at(1, 500)}, under100, 1, Demand{30, 2}); got != (Capacity{Demand: Demand{30, 2}}) {
		t.Errorf("where no rate holds: %+v", got)
	}
}
