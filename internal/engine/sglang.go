package engine

import "autotune/spaces"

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
		"dp": "dp-size", "data-parallel-size": "dp-size",
	},
	renamed: map[string]string{
		"cuda-graph-max-bs":   "cuda-graph-max-bs-decode",
		"disable-cuda-graph":  "disable-decode-cuda-graph",
		"max-loras-per-batch": "max-device-loras",
	},
	unknownFlag: func(name string) spaces.Flag { return bareSwitch(dashed(name)) },

	listenFlags: []string{"ssl-keyfile", "ssl-certfile"},
	// /health generates a token, which takes seconds; old versions have only that.
	readyPaths:    []string{"/ready", "/health"},
	metricsSwitch: "enable-metrics",
	gpuFactors:    []string{"tp-size", "pp-size", "dp-size"},
	contextFlag:   "context-length",
	memoryShare:   "mem-fraction-static",
	memoryHungry:  []string{"chunked-prefill-size", "cuda-graph-max-bs", "cuda-graph-max-bs-decode", "max-running-requests"},
	memorySaving:  []string{"tp-size", "pp-size"},
}
