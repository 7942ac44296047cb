// Package vllm registers vLLM. Flags that the installed version's help describes are not repeated here.
package vllm

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"strconv"
	"strings"
	"time"

	"autotune/internal/engine"
	"autotune/probe"
	"autotune/spaces"
)

const (
	name             = "vllm"
	shareFlag        = "gpu-memory-utilization"
	cpuCacheVariable = "VLLM_CPU_KVCACHE_SPACE"
)

func init() {
	engine.Register(engine.Engine{
		Name: name, Title: "vLLM", Priority: 3,
		CLI: engine.CLI{
			Command:     []string{"vllm", "serve", engine.ModelPlaceholder},
			Find:        findFlags,
			VersionArgs: engine.PythonVersionArgs("vllm", "--version"),
			Help:        engine.Argparse,
			HelpFlags:   []string{"--help=all", "--help"}, // where plain --help is complete, --help=all is a search for the word "all"
			Aliases: map[string]string{
				"tp": "tensor-parallel-size", "pp": "pipeline-parallel-size", "dp": "data-parallel-size", "pcp": "prefill-context-parallel-size", "q": "quantization",
				"dcp": "decode-context-parallel-size", "dpl": "data-parallel-size-local", "ep": "enable-expert-parallel", "sc": "speculative-config", "cc": "compilation-config",
			},
			Common:   []string{"device", "served-model-name", "lora-modules", "long-prefill-token-threshold"},
			Switches: []string{"trust-remote-code", "enforce-eager", "async-scheduling"},
			Unlisted: regexp.MustCompile(`^O\d?$`), // -O3
			Replaced: []engine.Replacement{{
				Old: "max-seq-len-to-capture", OldValues: []float64{8192, 16384, 32768, 65536}, // a context length
				New: "max-cudagraph-capture-size", NewValues: []float64{64, 128, 256, 512, 1024}, // tokens in a step
			}},
			Obsolete:        []string{"disable-log-requests", "use-v2-block-manager"},
			ConfigFlag:      "config",
			ModelFlags:      []string{"model"},
			PositionalModel: true,
			RevisionFlag:    "revision",
			DownloadFlag:    "download-dir",
		},
		Server: engine.Server{
			Port:        8000,
			ListenFlags: []string{"uds", "ssl-keyfile", "ssl-certfile"},
			SocketFlag:  "uds",
			KeyVariable: "VLLM_API_KEY",
			StartupTime: 90 * time.Second,
		},
		Placement: engine.Placement{
			Parallelism: parallelism,
			OnCPU:       isCPUBuild,
			Flags:       []string{"device-ids"},
			Choose:      chooseGPUs,
			TritonCache: tritonCache,
			ReadsUUIDs:  readsUUIDs,
		},
		Memory: memoryRules,
		Tuning: tuning,
		Speed:  speedRules,
		Image: engine.Image{
			Name:    image,
			HostIPC: true,
			Serving: regexp.MustCompile(`vllm-openai|vllm-cpu`),
			Program: []string{"vllm", "serve"},
			Python:  true,

			KServeArgs: "VLLM_ADDITIONAL_ARGS",
		},
		Init:          engine.Init{ToolFlags: []string{"tool-call-parser", "enable-auto-tool-choice"}, Advise: advise},
		Observability: observability,
		AdaptSpace:    adapt,
		WriteConfig:   writeConfig,
	})
}

func findFlags(args []string) (int, bool) {
	for _, program := range []string{"vllm", "vllm.entrypoints.cli.main"} {
		if start, found := engine.AfterWords(args, program, "serve"); found {
			return start, true
		}
	}
	return engine.AfterModule(args, "vllm.")
}

// readsUUIDs is false for older versions, which take each entry for a number. Which one first did not is not known here.
func readsUUIDs(version string) bool { return minorVersion(version) >= 32 }

// minorVersion is the N of 0.N, more than any such from 1.0 on, and -1 if it is not known.
func minorVersion(version string) int {
	var major, minor int
	if _, err := fmt.Sscanf(strings.TrimPrefix(version, "v"), "%d.%d", &major, &minor); err != nil {
		return -1
	}
	return 1000*major + minor
}

func chooseGPUs(f engine.Flags, visible []probe.GPU) []probe.GPU {
	list := f.Text("device-ids")
	return probe.Visible(visible, list, list != "" && f.Text("distributed-executor-backend") != "ray")
}

// tritonCache lies in vLLM's own cache, which is known to be writable.
func tritonCache(f engine.Flags) string {
	cache := cmp.Or(f.Getenv("XDG_CACHE_HOME"), path.Join(f.Getenv("HOME"), ".cache"))
	return path.Join(cmp.Or(f.Getenv("VLLM_CACHE_ROOT"), path.Join(cache, "vllm")), "triton_cache")
}

// runsUnchunked reports whether chunked prefill can be turned off. The V1 engine, the default from 0.8 on, first
// ignored that, and now warns of crashes and wrong output.
func runsUnchunked(f engine.Flags) bool {
	minor := minorVersion(f.Version)
	return minor >= 0 && (minor < 8 || minor < 11 && f.Getenv("VLLM_USE_V1") == "0")
}

func isCPUBuild(f engine.Flags) bool {
	return strings.Contains(f.Version, "+cpu") || f.Getenv("VLLM_TARGET_DEVICE") == "cpu"
}

func image(f engine.Flags, _ int) (string, bool) {
	if isCPUBuild(f) {
		return engine.ReleaseImage("vllm/vllm-openai-cpu", f.Version)
	}
	return engine.ReleaseImage("vllm/vllm-openai", f.Version)
}

func adapt(a *engine.Adapter) {
	f := a.Read(a.Space.Command)
	adaptGains(a, f)
	if !runsUnchunked(f) && !strings.EqualFold(f.Text("enable-chunked-prefill"), "false") {
		a.Drop("vLLM does not support turning it off from 0.8 on", "enable-chunked-prefill")
	}
	if !isCPUBuild(f) {
		return
	}
	a.Drop("this is vLLM's CPU build", shareFlag, "max-cudagraph-capture-size", "max-seq-len-to-capture")
	if !a.Host.AVX512F {
		a.KeepValues("kv-cache-dtype", "an fp8 cache on a CPU needs AVX-512", func(v spaces.Value) bool { return !strings.HasPrefix(v.String(), "fp8") })
	}
	if f.Text(shareFlag, "kv-cache-memory-bytes") != "" || f.Getenv(cpuCacheVariable) != "" {
		return
	}
	gibibytes := strconv.FormatUint(min(max(a.Host.MemoryTotalBytes>>30/8, 1), 40), 10)
	a.Space.Command = a.Space.Command.WithEnv(cpuCacheVariable, gibibytes)
	a.Notef("set %s=%s (GiB): on a CPU, vLLM would fill this machine's memory with cache", cpuCacheVariable, gibibytes)
}
