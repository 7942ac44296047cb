package objectives

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestParseObjective(t *testing.T) {
	for _, c := range []struct {
		text string
		own  bool
		want string // the objective, or part of the error
	}{
		{"p99-ttft", false, "{p99-ttft false}"},
		{" P99_TTFT ", false, "{p99-ttft false}"},
		{"max:throughput", false, "{throughput true}"},
		{"throughput", true, "{throughput true}"},
		{"MAX: Score", true, "{Score true}"},
		{"min:throughput", false, "worst"},
		{"min:cost", false, "unknown metric"},
		{"cost", true, "needs a direction"},
		{"ttft", false, "needs a statistic"},
		{"best:cost", true, "invalid objective"},
	} {
		objective, err := Parse(c.text, c.own)
		got := fmt.Sprintf("{%s %v}", objective.Metric, objective.Maximize)
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("Parse(%q) gave %s, want %s", c.text, got, c.want)
		}
	}
}

func TestSLOUnitsAgree(t *testing.T) {
	for want, spellings := range map[SLO][]string{
		{Metric: "error-rate", Op: "<", Limit: 0.01}:  {"error-rate < 1%", "error-rate<0.01", "Error_Rate < 1 %"},
		{Metric: "p99-ttft", Op: "<", Limit: 2000}:    {"p99-ttft < 2s", "p99-ttft<2000ms", "p99-ttft < 2000", "P99-TTFT < 2 S"},
		{Metric: "throughput", Op: ">=", Limit: 1500}: {"throughput >= 1500", "throughput ≥ 1.5e3 tok/s"},
	} {
		for _, text := range spellings {
			if got, err := ParseSLO(text, false); got != want || err != nil {
				t.Errorf("%q gave %v, %v", text, got, err)
			}
		}
	}
	for _, text := range []string{"p99-ttft", "p99-ttft = 2s", "p99-ttft < 5%", "throughput > 2s", "error-rate < 5", "p99-itl < -1ms", "p99-itl < NaN", "p99-itl < 1,5s", "cost < 1"} {
		if slo, err := ParseSLO(text, false); err == nil {
			t.Errorf("%q was read as %v", text, slo)
		}
	}
}

func TestMetAgreesWithTheComparison(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		number := rapid.Map(rapid.IntRange(-50, 50), func(n int) float64 { return float64(n) / 4 })
		value, limit := number.Draw(t, "value"), number.Draw(t, "limit")
		for op, want := range map[string]bool{"<": value < limit, "<=": value <= limit, ">": value > limit, ">=": value >= limit} {
			slo, err := ParseSLO(fmt.Sprint("x ", op, " ", limit), true)
			if err != nil || slo.Met(Metrics{"x": value}) != want || !math.IsInf(slo.Excess(nil), 1) {
				t.Fatalf("%v %s %v: error %v, excess %v", value, op, limit, err, slo.Excess(Metrics{"x": value}))
			}
		}
	})
}

func TestGuardRails(t *testing.T) {
	baseline := Metrics{"error-rate": 0.02, "throughput": 1000, "mean-tpot": 20}
	latency, throughput := Objective{Metric: "p99-ttft"}, Objective{Metric: "throughput", Maximize: true}
	for want, got := range map[string][]SLO{
		"[error-rate < 3% throughput >= 900 tok/s mean-tpot <= 30 ms]": GuardRails(latency, nil, baseline),
		"[error-rate < 3%]":  GuardRails(throughput, nil, baseline),
		"[error-rate <= 3%]": GuardRails(latency, []SLO{{Metric: "p99-itl", Op: "<", Limit: 80}}, baseline),
		"[]":                 append(GuardRails(latency, []SLO{{Metric: "error-rate", Op: "<", Limit: 0.5}}, baseline), GuardRails(latency, nil, Metrics{"cost": 1})...),
	} {
		if fmt.Sprint(got) != want {
			t.Errorf("got %v, want %s", got, want)
		}
	}
}

func TestGainIsAboveOneWhenBetter(t *testing.T) {
	low, high := Metrics{"x": 50}, Metrics{"x": 100}
	lower, _ := Objective{Metric: "x"}.Gain(high, low)
	higher, _ := Objective{Metric: "x", Maximize: true}.Gain(low, high)
	if _, ok := (Objective{Metric: "x"}).Gain(Metrics{"x": -1}, low); lower != 2 || higher != 2 || ok {
		t.Errorf("gains %v and %v; a ratio of a negative reading: %v", lower, higher, ok)
	}
}

func TestLimitsOnEachRequest(t *testing.T) {
	var slos []SLO
	for _, text := range []string{"TTFT < 2s", "ttft<1500", "tpot <= 50ms", "p50-itl < 1s"} {
		slo, err := ParseSLO(text, false)
		if err != nil {
			t.Fatal(err)
		}
		slos = append(slos, slo)
	}
	if got := fmt.Sprint(RequestLimits(slos)); got != "map[tpot:50 ttft:1500]" {
		t.Errorf("limits %s", got)
	}
	for change, want := range map[string]bool{"": true, "p99-tpot": false, "error-rate": false} {
		metrics := Metrics{"p99-ttft": 1000, "p99-tpot": 50, "p50-itl": 10}
		if metrics[change] += 0.5; Sustained(slos, metrics) != want {
			t.Errorf("%v is sustained: %v", metrics, !want)
		}
	}
	if own, _ := ParseSLO("latency < 5", true); !own.Met(Metrics{"latency": 4}) {
		t.Error("a measure command's own latency was taken for a limit on each request")
	}
}
