package engine

import (
	"slices"
	"strings"

	"autotune/spaces"
)

var sglang = Engine{
	Name:           "sglang",
	defaultCommand: []string{"python", "-m", "sglang.launch_server", "--model-path", ModelPlaceholder},
	defaultPort:    30000,
	program: func(args []string) (int, bool) {
		if start, found := afterWords(args, "sglang", "serve"); found {
			return start, true
		}
		return afterModule(args, "sglang.")
	},
	helpFlags: []string{"--help"},
	versionArgs: func(program []string) []string {
		if args, ok := pythonVersionArgs(program, "sglang"); ok {
			return args
		}
		return append(withoutSubcommand(program), "version")
	},
	helpStyle: argparseHelp,
	aliases: map[string]string{
		"tp": "tp-size", "tensor-parallel-size": "tp-size", "pp": "pp-size", "pipeline-parallel-size": "pp-size",
		"dp": "dp-size", "data-parallel-size": "dp-size", "model": "model-path",
	},
	renamed: map[string]string{
		"cuda-graph-max-bs":   "cuda-graph-max-bs-decode",
		"cuda-graph-bs":       "cuda-graph-bs-decode",
		"disable-cuda-graph":  "disable-decode-cuda-graph",
		"max-loras-per-batch": "max-device-loras",
	},
	splitOff: map[string]string{"disable-cuda-graph": "disable-prefill-cuda-graph"},
	obsolete: []string{"disable-outlines-disk-cache", "show-time-cost", "triton-attention-reduce-in-fp32"},
	removed: map[string]string{
		"enable-dp-attention":                "write --attn-dp-size N in place of it and --dp-size N",
		"enable-flashinfer-allreduce-fusion": "write --flashinfer-allreduce-fusion-backend auto",
		"disable-fast-image-processor":       "write --image-processor-backend pil",
	},
	dashesOnly:  true,
	unknownFlag: func(name string) spaces.Flag { return bareSwitch(dashed(name)) },
	adapt:       adaptSGLang,

	placementFlags: []string{"base-gpu-id", "gpu-id-step", "nccl-port", "dist-init-addr"},
	cacheVariables: []string{"SGLANG_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR"},
	readsUUIDs:     func(string) bool { return false }, // its all-reduce takes each entry for a number

	listenFlags: []string{"ssl-keyfile", "ssl-certfile"},
	// /health generates a token, which takes seconds; old versions have only that.
	readyPaths:    []string{"/ready", "/health"},
	metricsSwitch: "enable-metrics",
	gpuFactors:    []string{"tp-size", "pp-size", "dp-size"},
	contextFlag:   "context-length",
	memoryShare:   "mem-fraction-static",
	memoryHungry:  []string{"chunked-prefill-size", "cuda-graph-max-bs", "cuda-graph-max-bs-decode", "max-running-requests"},
	memorySaving:  []string{"tp-size", "pp-size", "cpu-offload-gb"},
	sizing:        &sglangSizing,
}

func adaptSGLang(a *adaptation) {
	algorithm := a.space.Param("speculative-algorithm")
	if _, hasDraft := a.installed.setting(a.space.Command, "speculative-draft-model-path"); hasDraft || algorithm == nil {
		return
	}
	const why = "the command has no --speculative-draft-model-path"
	a.keepValues(algorithm.Name, why, func(v spaces.Value) bool { return v.String() != "EAGLE3" })
	if !slices.ContainsFunc(algorithm.Values, func(v spaces.Value) bool { return !v.IsNull() && !strings.EqualFold(v.String(), "NGRAM") }) {
		a.drop(why, "speculative-num-steps", "speculative-eagle-topk")
	}
}
