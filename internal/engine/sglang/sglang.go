// Package sglang registers SGLang. Flags that the installed version's help describes are not repeated here.
package sglang

import (
	"slices"
	"strings"
	"time"

	"autotune/internal/engine"
	"autotune/probe"
	"autotune/spaces"
)

func init() {
	engine.Register(engine.Engine{
		Name: "sglang", Title: "SGLang", Priority: 2,
		CLI: engine.CLI{
			Command:     []string{"python", "-m", "sglang.launch_server", "--model-path", engine.ModelPlaceholder},
			Find:        findFlags,
			VersionArgs: engine.PythonVersionArgs("sglang", "version"),
			Help:        engine.Argparse,
			UnknownFlag: engine.BareSwitch,
			Aliases: map[string]string{
				"tp": "tp-size", "tensor-parallel-size": "tp-size", "pp": "pp-size", "pipeline-parallel-size": "pp-size",
				"dp": "dp-size", "data-parallel-size": "dp-size", "model": "model-path",
			},
			Switches:   []string{"trust-remote-code"},
			Common:     []string{"served-model-name", "lora-paths"},
			DashesOnly: true,
			SISizes:    true,
			Renamed: map[string]string{
				"cuda-graph-max-bs":   "cuda-graph-max-bs-decode",
				"cuda-graph-bs":       "cuda-graph-bs-decode",
				"disable-cuda-graph":  "disable-decode-cuda-graph",
				"max-loras-per-batch": "max-device-loras",
			},
			SplitOff: map[string]string{"disable-cuda-graph": "disable-prefill-cuda-graph"},
			Obsolete: []string{"disable-outlines-disk-cache", "show-time-cost", "triton-attention-reduce-in-fp32"},
			Removed: map[string]string{
				"enable-dp-attention":                "write --attn-dp-size N instead of it and --dp-size N",
				"enable-flashinfer-allreduce-fusion": "write --flashinfer-allreduce-fusion-backend auto",
				"disable-fast-image-processor":       "write --image-processor-backend pil",
			},
			ConfigFlag:      "config",
			ModelFlags:      []string{"model-path"},
			PositionalModel: true,
			RevisionFlag:    "revision",
			DownloadFlag:    "download-dir",
		},
		Server: engine.Server{
			Port:          30000,
			Host:          "127.0.0.1",
			ListenFlags:   []string{"ssl-keyfile", "ssl-certfile"},
			ReadyPaths:    []string{"/ready", "/health"}, // /health generates a token, which takes seconds; old versions have only that
			MetricsSwitch: "enable-metrics",
			StartupTime:   60 * time.Second,
		},
		Placement: engine.Placement{
			Parallelism: parallelism,
			Flags:       []string{"base-gpu-id", "gpu-id-step", "nccl-port", "dist-init-addr"},
			Choose:      chooseGPUs,
			ReadsUUIDs:  func(string) bool { return false }, // its all-reduce takes each entry for a number
		},
		Memory: memoryRules,
		Tuning: tuning,
		Speed:  speedRules,
		Image: engine.Image{
			Name:    func(f engine.Flags, _ int) (string, bool) { return engine.ReleaseImage("lmsysorg/sglang", f.Version) },
			HostIPC: true,
			Python:  true,
		},
		Init:          engine.Init{ToolFlags: []string{"tool-call-parser"}, Advise: advise},
		Observability: observability,
		AdaptSpace:    adapt,
	})
}

func findFlags(args []string) (int, bool) {
	if start, found := engine.AfterWords(args, "sglang", "serve"); found {
		return start, true
	}
	return engine.AfterModule(args, "sglang.")
}

func chooseGPUs(f engine.Flags, visible []probe.GPU) (chosen []probe.GPU) {
	for i := f.Count("base-gpu-id"); i < len(visible); i += max(f.Count("gpu-id-step"), 1) {
		chosen = append(chosen, visible[i])
	}
	return chosen
}

func adapt(a *engine.Adapter) {
	adaptGains(a)
	algorithm := a.Space.Param("speculative-algorithm")
	if _, hasDraft := a.Setting(a.Space.Command, "speculative-draft-model-path"); hasDraft || algorithm == nil {
		return
	}
	const why = "the command has no --speculative-draft-model-path"
	a.KeepValues(algorithm.Name, why, func(v spaces.Value) bool { return v.String() != "EAGLE3" })
	if !slices.ContainsFunc(algorithm.Values, func(v spaces.Value) bool { return !v.IsNull() && !strings.EqualFold(v.String(), "NGRAM") }) {
		a.Drop(why, "speculative-num-steps", "speculative-eagle-topk")
	}
}
