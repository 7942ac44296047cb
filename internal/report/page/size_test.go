package page

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"autotune/internal/record"
	"autotune/internal/report"
	"autotune/internal/report/evidence"
	"autotune/internal/store"
	"autotune/objectives"
	"autotune/probe"
	"autotune/spaces"
)

const (
	manyTrials = 1000
	mostBytes  = 5_000_000
)

// largeStudy has twelve flags, and for each trial two GPUs and an engine whose timelines are as long as they get.
func largeStudy() *record.Snapshot {
	random := rand.New(rand.NewPCG(1, 2))
	s := &record.Snapshot{Study: record.Study{
		Model: "Qwen/Qwen3-8B", Engine: "vllm 0.32.0", Objective: objectives.Objective{Metric: "p99-ttft"}, FirstTrial: 1,
		Invocation: "autotune --space vllm.yaml", Version: "v1.2.3",
		Outcome: record.Outcome{Baseline: 1, Best: 2, Feasible: true, Ended: "the trial budget is used up"},
	}}
	for number := 1; number <= manyTrials; number++ {
		t := record.Trial{
			Number: number, Phase: record.PhaseSearch, State: record.OK, Params: spaces.Config{}, Seconds: 180, Started: time.Unix(int64(180*number), 0),
			Reading: measured(random), Where: &record.Where{Host: fmt.Sprint("node", number%2)},
		}
		for flag := range 12 {
			t.Params[fmt.Sprint("max-num-batched-tokens-", flag)] = spaces.Number(float64(random.IntN(32768)))
		}
		t.Command = "vllm serve Qwen/Qwen3-8B " + t.Params.String()
		s.Trials = append(s.Trials, t)
	}
	return s
}

func measured(random *rand.Rand) record.Reading {
	const samples = 128
	r := record.Reading{Metrics: objectives.Metrics{"throughput": 1000 + 500*random.Float64(), "error-rate": 0}, Curves: map[string]record.Curve{}}
	r.Intervals, r.Engine = map[string]record.Interval{}, &record.EngineReadings{}
	for _, timing := range report.Timings {
		median, curve := 50+500*random.Float64(), record.Curve{Samples: 500}
		for _, p := range []float64{0, 5, 10, 20, 30, 40, 50, 60, 70, 80, 85, 90, 95, 98, 99, 99.9, 100} {
			curve.Points = append(curve.Points, [2]float64{p, median * (0.5 + p/100)})
		}
		r.Curves[timing] = curve
		for _, statistic := range []string{"mean-", "p50-", "p90-", "p95-", "p99-"} {
			r.Metrics[statistic+timing], r.Intervals[statistic+timing] = median, record.Interval{Low: new(median * 0.9), High: new(median * 1.1), Samples: 500}
		}
	}
	r.GPUs = []probe.Usage{{UUID: "GPU-a"}, {UUID: "GPU-b"}}
	for i := range samples {
		at := float64(i*1406) / 1000
		for gpu := range r.GPUs {
			sample := probe.Sample{Seconds: at, MemoryUsedBytes: new(70<<30 + random.Uint64N(4<<30)), Utilization: new(float64(70 + random.IntN(30))), PowerWatts: new(float64(random.IntN(700_000)) / 1000)}
			r.GPUs[gpu].Timeline = append(r.GPUs[gpu].Timeline, sample)
		}
		r.Engine.Timeline = append(r.Engine.Timeline, record.EngineSample{Seconds: at, Running: new(float64(random.IntN(64))), Waiting: new(float64(random.IntN(8))), KVUsage: new(random.Float64())})
	}
	return r
}

func htmlOf(t testing.TB, s *record.Snapshot) []byte {
	var out bytes.Buffer
	if err := Report(evidence.Of(s, time.Now())).WriteHTML(&out); err != nil {
		t.Fatal(err)
	}
	return out.Bytes()
}

func TestReportOfAThousandTrialsIsWholeAndSmall(t *testing.T) {
	report := htmlOf(t, largeStudy())
	if len(report) > mostBytes {
		t.Errorf("the report takes %d bytes", len(report))
	}
	for _, part := range []string{"#1000<", "GPU memory in use", "GPU utilization", "KV cache in use", "each of 2 GPUs", "<span>vllm.yaml <", "v1.2.3", "node0, node1"} {
		if !bytes.Contains(report, []byte(part)) {
			t.Errorf("%q is missing", part)
		}
	}
}

// BenchmarkReport reads a study of 1,000 trials from its store and writes the HTML. The target is 2 s and 5 MB.
func BenchmarkReport(b *testing.B) {
	dir, s := b.TempDir(), largeStudy()
	db, err := store.Open(b.Context(), dir)
	if err != nil {
		b.Fatal(err)
	}
	var trials []*record.Trial
	for i := range s.Trials {
		trials = append(trials, &s.Trials[i])
	}
	err = db.Save(&s.Study, trials...)
	if db.Close(); err != nil {
		b.Fatal(err)
	}
	for b.Loop() {
		stored, err := store.Read(dir)
		if err != nil {
			b.Fatal(err)
		}
		b.ReportMetric(float64(len(htmlOf(b, stored)))/1e6, "MB")
	}
}
