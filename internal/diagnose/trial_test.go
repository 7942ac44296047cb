package diagnose

import (
	"slices"
	"testing"

	"autotune/internal/engine"
	"autotune/internal/loadgen"
	"autotune/internal/record"
	"autotune/internal/serverlog"
	"autotune/probe"
)

func addToLog(log *Log, text string) { engine.NewLogParser().Parse(text, log.Add) }

func healthyTrial(t *testing.T) Trial {
	vllm, err := engine.Named("vllm")
	if err != nil {
		t.Fatal(err)
	}
	return Trial{
		Engine: vllm, Log: &Log{Graphs: serverlog.Graphs{Batch: 16, Length: 8192}}, ClosedLoop: true, ReusesPrefixes: true,
		Load: &loadgen.Result{
			Sent: 200, OK: 200, PromptTokens: 200 * 4000, LongestTokens: 8192, Client: record.Client{PeakInFlight: 4},
			Metrics:   map[string]float64{"p50-itl": 20, "p99-itl": 90, "p99-ttft": 3000, "request-rate": 1, "mean-latency": 4000},
			Intervals: map[string]record.Interval{"p99-itl": {Samples: 9000}},
		},
		Samples:       slices.Repeat([]Sample{{Running: 4, KVUsage: 0.85}}, 10),
		PrefixHitRate: new(0.7), AcceptLength: new(2.31), DraftAcceptance: new(0.1),
		GPUs: []probe.Usage{{UUID: "GPU-a", MeanUtilization: new(90.0), OthersPeakMemoryBytes: new(uint64(300 << 20))}, {UUID: "GPU-b", MeanUtilization: new(0.0)}},
	}
}

func TestFindingsOfATrial(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*Trial)
		code   record.Code
		said   string
	}{
		"healthy":                {func(*Trial) {}, "", ""},
		"pauses":                 {func(t *Trial) { t.Load.Metrics["p99-itl"] = 2500 }, record.PrefillStarvesDecode, "2500 ms"},
		"pauses beyond prefills": {func(t *Trial) { t.Load.Metrics["p99-itl"] = 9000 }, "", ""},
		"preemptions":            {func(t *Trial) { t.Preemptions = 7 }, record.KVPressure, "7 preemptions"},
		"a queue for the cache":  {func(t *Trial) { t.Samples[3] = Sample{4, 2, 0.99} }, record.KVPressure, "99%"},
		"sessions miss":          {func(t *Trial) { t.PrefixHitRate = new(0.05) }, record.PrefixCacheThrash, "5%"},
		"nothing to hit":         {func(t *Trial) { t.PrefixHitRate, t.ReusesPrefixes = new(0.0), false }, "", ""},
		"short drafts":           {func(t *Trial) { t.AcceptLength = new(1.02) }, record.SpeculationIneffective, "1.02"},
		"refused drafts":         {func(t *Trial) { t.AcceptLength = nil }, record.SpeculationIneffective, "10%"},
		"long sequences":         {func(t *Trial) { t.Load.LongestTokens = 8193 }, record.GraphsMissed, "--max-seq-len-to-capture"},
		"V1 has no such limit": {func(t *Trial) {
			t.Load.LongestTokens = 30000
			addToLog(t.Log, vllmLine("INFO", "Initializing a V1 LLM engine (v0.10.2) with config: enforce_eager=False"))
		}, "", ""},
		"large batches":    {func(t *Trial) { t.Log.Graphs.Batch = 2 }, record.GraphsMissed, "--max-cudagraph-capture-size"},
		"an idle GPU":      {func(t *Trial) { t.GPUs[0].MeanUtilization = new(38.0) }, record.GPUUnderused, "38% on GPU-a"},
		"a light load":     {func(t *Trial) { t.GPUs[0].MeanUtilization, t.Load.Metrics["request-rate"] = new(38.0), 0.1 }, "", ""},
		"whole answers":    {func(t *Trial) { t.Load.NotStreamed = 200 }, record.NoStreaming, "200 of 200"},
		"resets":           {func(t *Trial) { t.Load.Failed, t.Load.Errors = 9, map[string]int{"reset": 9} }, record.RequestErrors, "9 reset"},
		"a tenant":         {func(t *Trial) { t.GPUs[0].OthersPeakMemoryBytes = new(uint64(9 << 30)) }, record.NoisyHost, "9.0 GiB"},
		"stolen time":      {func(t *Trial) { t.StolenCPU = 0.3 }, record.NoisyHost, "30%"},
		"a late client":    {func(t *Trial) { t.Load.Client.Limited = true }, record.NoisyHost, "load generator"},
		"heat":             {func(t *Trial) { t.GPUs[0].Throttling = []string{"thermal"} }, record.Throttled, "thermal"},
		"the power cap":    {func(t *Trial) { t.GPUs[0].Throttling = []string{"power-cap"} }, "", ""},
		"the log's events": {func(t *Trial) { addToLog(t.Log, uselessDrafts+schedulerCrash) }, record.SpeculationIneffective, "accept len"},
		"calibration":      {func(t *Trial) { addToLog(t.Log, stalledAgents); t.Log.ResetLoad() }, "", ""},
		"a failure": {func(t *Trial) {
			t.FailureCode, t.FailureMessage, t.Cause.Symptom = record.OutOfMemory, "it ended", record.NoRoomForCache
		}, record.OutOfMemory, "a higher --gpu-memory-utilization"},
	} {
		t.Run(name, func(t *testing.T) {
			trial := healthyTrial(t)
			c.change(&trial)
			expectFindings(t, trial.Findings(), c.code, c.said)
		})
	}
}
