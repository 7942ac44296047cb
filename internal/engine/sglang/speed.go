package sglang

import (
	"cmp"
	"strings"

	"autotune/internal/engine"
	"autotune/internal/perfmodel"
)

var speedRules = engine.Speed{
	Scheduler: scheduler,
	Exact: []string{
		"chunked-prefill-size", "max-prefill-tokens", "max-running-requests", "mem-fraction-static", "max-total-tokens", "context-length",
		"cuda-graph-max-bs", "cuda-graph-max-bs-decode",
	},
	Rough: []string{
		"kv-cache-dtype", "quantization", "dtype", "tp-size", "pp-size", "dp-size", "schedule-conservativeness", "enable-mixed-chunk",
		"prefill-decode-interval", "disable-radix-cache", "disable-overlap-schedule", "disable-cuda-graph", "disable-decode-cuda-graph",
	},
	Unmodelled: []string{"speculative-algorithm", "enable-lora", "cpu-offload-gb", "enable-dp-attention", "enable-torch-compile", "attention-backend", "schedule-policy", "ep-size"},
}

func scheduler(f engine.Flags, r engine.Requirements, gpu engine.GPU) (perfmodel.Scheduler, error) {
	const mostRequests, firstReserve, prefillTokens = 4096, 0.7, 16384
	chunk, graphBatch := defaultSizes(gpu)
	if r.Tensor >= 4 {
		graphBatch = cmp.Or(map[float64]float64{128: 160, 256: 512}[graphBatch], graphBatch)
	}
	s := perfmodel.Scheduler{
		StepTokens: cmp.Or(f.Count("chunked-prefill-size"), int(chunk)), Unchunked: strings.HasPrefix(f.Text("chunked-prefill-size"), "-"),
		Sequences:    cmp.Or(f.Count("max-running-requests"), mostRequests),
		PrefillFirst: !f.IsOn("enable-mixed-chunk"), DecodeRounds: f.Count("prefill-decode-interval"),
		Reserve:       min(firstReserve*cmp.Or(f.Number("schedule-conservativeness"), 1), 1),
		PrefixCaching: !f.IsOn("disable-radix-cache"), Overlap: !f.IsOn("disable-overlap-schedule"),
	}
	if most := cmp.Or(f.Count("max-prefill-tokens"), prefillTokens); s.Unchunked || f.Count("max-prefill-tokens") > 0 && most < s.StepTokens {
		s.StepTokens = most
	}
	if !f.IsOn("disable-cuda-graph") && !f.IsOn("disable-decode-cuda-graph") {
		s.GraphTokens = cmp.Or(f.Count("cuda-graph-max-bs-decode"), f.Count("cuda-graph-max-bs"), f.Count("max-running-requests"), int(graphBatch))
	}
	return s, nil
}
