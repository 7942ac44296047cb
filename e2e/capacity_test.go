package e2e

import (
	"math"
	"strings"
	"testing"
)

func TestCurvesAndCapacityComeFromTheConfirmingLaunches(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.write("space.yaml", `
command: vllm serve model --max-num-seqs 1 --tensor-parallel-size 2
params: {max-num-seqs: [1, 2]}
workload: {rate: 40, requests: 12, warmup: 0, prompt-tokens: 8, output-tokens: 2}
objective: p50-ttft
guard-rails: false`)
	u.script(rule{When: "seqs 2", FirstTokenMS: 5}, rule{Slots: 1, FirstTokenMS: 60})
	u.tune(2, "--confirm", "1", "--no-output-check").expect(0, "latency against load")
	var got resultJSON
	u.start("best", "--study", "study", "--target-rate", "1000", "--gpu-price", "2", "--json").expect(0, "per million output tokens", "With no SLO").decode(&got)
	if len(u.launches()) != 4 || len(got.Curve) < 2 || len(got.Baseline.Curve) < 2 || got.Baseline.Capacity.MaxRate >= 17 || got.Capacity.MaxRate <= got.Baseline.Capacity.MaxRate {
		t.Errorf("after %d launches: %+v", len(u.launches()), got)
	}
	if c := got.Capacity; c.Replicas != int(math.Ceil(1000/c.MaxRate)) || c.GPUs != 2*c.Replicas || math.Abs(c.Cost-float64(2*c.GPUs)/7.2) > 1e-6 {
		t.Errorf("%+v", c)
	}
	expectContains(t, u.start("report", "--study", "study", "--target-rate", "1000", "-o", "-").expect(0).stdout.String(), "Latency against load", "replicas on", "requests per second")
	u.start("best", "--study", "study", "--target-rate", "NaN").expect(2, "--target-rate", "plain number")
}

func TestBenchPrintsACurve(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	_, address := u.startServer("server")
	bench := func(flags string) *job {
		return u.start(strings.Fields("bench --requests 3 --warmup 0 --output-tokens 2 --url http://" + address + " " + flags)...)
	}
	got := bench("--rate 80,20,40 --json").expect(0).decoded()
	if len(got.Curve) != 3 || got.Curve[0].Rate != 20 || got.Curve[2].Rate != 80 || got.Curve[1].Metrics["p99-ttft"] <= 0 {
		t.Errorf("%+v", got)
	}
	expectContains(t, bench("--rate 40 --max-rate --slo p99-ttft<0.001ms").expect(0).stdout.String(), "requests/s", "misses p99-ttft <")
	bench("--rate 1,,4").expect(2, "--rate 1,,4")
	bench("--rate 1,2 --max-rate --slo p99-ttft<1s").expect(2, "chooses its own rates")
}

func TestServerThatExitsUnderItsCurveKeepsItsReading(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.write("space.yaml", twoSeqsSpace+steadyLoad)
	u.script(rule{When: "seqs 1 ", FirstTokenMS: 100, DieAtInFlight: 2})
	u.tune(2, "--confirm", "1", "--concurrency", "1", "--no-output-check").expect(0, "the server exited under the higher load of its curve")
	if pair := inPhase(u.trials(), "confirm"); len(pair) != 2 || pair[0].State != "ok" || pair[0].Metrics["p50-latency"] < 100 {
		t.Errorf("%+v", pair)
	}
}
