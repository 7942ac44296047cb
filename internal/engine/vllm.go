package engine

import (
	"fmt"
	"slices"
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
	helpStyle: argparseHelp,
	aliases:   map[string]string{"tp": "tensor-parallel-size", "pp": "pipeline-parallel-size", "dp": "data-parallel-size", "q": "quantization"},
	replaced: []succession{{
		old: "max-seq-len-to-capture", oldValues: []float64{8192, 16384, 32768, 65536}, // a context length
		new: "max-cudagraph-capture-size", newValues: []float64{64, 128, 256, 512, 1024}, // tokens in a step
	}},
	obsolete:    []string{"disable-log-requests", "use-v2-block-manager"},
	unknownFlag: func(name string) spaces.Flag { return pairedSwitch(dashed(name)) },
	adapt:       adaptVLLM,

	cacheVariables: []string{"VLLM_CACHE_ROOT", "TORCHINDUCTOR_CACHE_DIR"},
	// Older versions take each entry for a number. Which one first did not is not known here.
	readsUUIDs: func(version string) bool {
		var major, minor int
		_, err := fmt.Sscanf(strings.TrimPrefix(version, "v"), "%d.%d", &major, &minor)
		return err == nil && (major > 0 || minor >= 32)
	},

	listenFlags:  []string{"uds", "ssl-keyfile", "ssl-certfile"},
	readyPaths:   []string{"/health"},
	keyVariable:  "VLLM_API_KEY",
	gpuFactors:   []string{"tensor-parallel-size", "pipeline-parallel-size", "data-parallel-size"},
	contextFlag:  "max-model-len",
	memoryShare:  "gpu-memory-utilization",
	memorySaving: []string{"tensor-parallel-size", "pipeline-parallel-size", "cpu-offload-gb"},
	memoryHungry: []string{"max-num-batched-tokens", "max-num-seqs", "max-cudagraph-capture-size", "max-seq-len-to-capture"},
	sizing:       &vllmSizing,
}

const cpuCacheVariable = "VLLM_CPU_KVCACHE_SPACE"

func (in *Installed) isCPUBuild(command spaces.Command) bool {
	return strings.Contains(in.Version, "+cpu") || in.getenv(command, "VLLM_TARGET_DEVICE") == "cpu"
}

func adaptVLLM(a *adaptation) {
	if p := a.space.Param("speculative-config"); p != nil {
		if own, isSet := a.space.Command.Flag(a.installed, p.Name); isSet && !slices.ContainsFunc(p.Values, own.Equal) {
			p.Values = append(p.Values, own)
			a.notef("added the command's own value to speculative-config")
		}
	}
	if !a.installed.isCPUBuild(a.space.Command) {
		return
	}
	const why = "this is vLLM's CPU build"
	a.drop(why, "gpu-memory-utilization", "max-cudagraph-capture-size", "max-seq-len-to-capture")
	if !cpu.X86.HasAVX512F {
		a.keepValues("kv-cache-dtype", "an fp8 cache on a CPU needs AVX-512", func(v spaces.Value) bool { return !strings.HasPrefix(v.String(), "fp8") })
	}
	_, hasShare := a.space.Command.Flag(a.installed, "gpu-memory-utilization")
	_, hasBytes := a.space.Command.Flag(a.installed, "kv-cache-memory-bytes")
	if hasShare || hasBytes || a.installed.getenv(a.space.Command, cpuCacheVariable) != "" {
		return
	}
	gibibytes := strconv.FormatUint(min(max(a.host.MemoryTotalBytes>>30/8, 1), 40), 10)
	a.space.Command = a.space.Command.WithEnv(cpuCacheVariable, gibibytes)
	a.notef("set %s=%s (GiB): on a CPU, vLLM would fill this machine's memory with cache", cpuCacheVariable, gibibytes)
}
