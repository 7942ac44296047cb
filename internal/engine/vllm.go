package engine

import (
	"strconv"
	"strings"

	"golang.org/x/sys/cpu"

	"autotune/spaces"
)

var vllm = Engine{
	Name:           "vllm",
	defaultCommand: []string{"vllm", "serve", ModelPlaceholder},
	defaultPort:    8000,
	program: func(args []string) (int, bool) {
		if start, found := afterWords(args, "vllm", "serve"); found {
			return start, true
		}
		if start, found := afterWords(args, "vllm.entrypoints.cli.main", "serve"); found {
			return start, true
		}
		return afterModule(args, "vllm.")
	},
	// Where plain --help is complete, --help=all is a search for the word "all".
	helpFlags: []string{"--help=all", "--help"},
	versionArgs: func(program []string) []string {
		if args, ok := pythonVersionArgs(program, "vllm"); ok {
			return args
		}
		return append(withoutSubcommand(program), "--version")
	},
	helpStyle:   argparseHelp,
	aliases:     map[string]string{"tp": "tensor-parallel-size", "pp": "pipeline-parallel-size", "dp": "data-parallel-size", "q": "quantization"},
	replaced:    map[string]string{"max-seq-len-to-capture": "max-cudagraph-capture-size"},
	unknownFlag: func(name string) spaces.Flag { return pairedSwitch(dashed(name)) },
	adapt:       adaptVLLM,

	listenFlags:  []string{"uds", "ssl-keyfile", "ssl-certfile"},
	readyPaths:   []string{"/health"},
	keyVariable:  "VLLM_API_KEY",
	gpuFactors:   []string{"tensor-parallel-size", "pipeline-parallel-size", "data-parallel-size"},
	contextFlag:  "max-model-len",
	memoryShare:  "gpu-memory-utilization",
	memorySaving: []string{"tensor-parallel-size", "pipeline-parallel-size", "cpu-offload-gb"},
	memoryHungry: []string{"max-num-batched-tokens", "max-num-seqs", "max-cudagraph-capture-size", "max-seq-len-to-capture"},
}

func adaptVLLM(a *adaptation) {
	if !strings.Contains(a.installed.Version, "+cpu") && a.installed.getenv(a.space.Command, "VLLM_TARGET_DEVICE") != "cpu" {
		return
	}
	const why = "this is vLLM's CPU build"
	a.drop(why, "gpu-memory-utilization", "max-cudagraph-capture-size", "max-seq-len-to-capture")
	if !cpu.X86.HasAVX512F {
		a.keepValues("kv-cache-dtype", "an fp8 cache on a CPU needs AVX-512", func(v spaces.Value) bool { return !strings.HasPrefix(v.String(), "fp8") })
	}
	const cacheVariable = "VLLM_CPU_KVCACHE_SPACE"
	_, hasShare := a.space.Command.Flag(a.installed, "gpu-memory-utilization")
	_, hasBytes := a.space.Command.Flag(a.installed, "kv-cache-memory-bytes")
	if hasShare || hasBytes || a.installed.getenv(a.space.Command, cacheVariable) != "" {
		return
	}
	gibibytes := strconv.FormatUint(min(max(a.host.MemoryTotalBytes>>30/8, 1), 40), 10)
	a.space.Command = a.space.Command.WithEnv(cacheVariable, gibibytes)
	a.notef("set %s=%s (GiB): on a CPU, vLLM would fill this machine's memory with cache", cacheVariable, gibibytes)
}
