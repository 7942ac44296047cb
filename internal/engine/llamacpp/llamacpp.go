// Package llamacpp registers llama.cpp's server. Flags that the installed version's help describes are not repeated here.
package llamacpp

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"autotune/internal/engine"
	"autotune/spaces"
)

func init() {
	engine.Register(engine.Engine{
		Name: "llamacpp", Title: "llama.cpp", Priority: 1,
		CLI: engine.CLI{
			Command: []string{"llama-server", "--model", engine.ModelPlaceholder},
			Find:    func(args []string) (int, bool) { return engine.AfterWords(args, "llama-server") },
			Help: &engine.HelpStyle{
				Definition:  regexp.MustCompile(`^(--?[A-Za-z](?:, +\S|\S| \S)*)(?: {2,}(.*))?\s*$`),
				NoEquals:    true,
				SwitchWords: []string{"1", "0", "-1", "true", "false", "enabled", "disabled"},
			},
			UnknownFlag: unknownFlag,
			Aliases: map[string]string{
				"m": "model", "b": "batch-size", "ub": "ubatch-size", "np": "parallel", "c": "ctx-size", "t": "threads",
				"tb": "threads-batch", "fa": "flash-attn", "ctk": "cache-type-k", "ctv": "cache-type-v", "kvu": "kv-unified",
				"ngl": "n-gpu-layers", "gpu-layers": "n-gpu-layers", "ncmoe": "n-cpu-moe",
			},
			Renamed: map[string]string{"draft-max": "spec-draft-n-max", "draft-min": "spec-draft-n-min"},
			Variables: map[string]string{
				"LLAMA_ARG_MODEL": "model", "LLAMA_ARG_HF_REPO": "hf-repo", "LLAMA_ARG_MMPROJ": "mmproj", "LLAMA_ARG_CTX_SIZE": "ctx-size", "LLAMA_ARG_N_PARALLEL": "parallel",
				"LLAMA_ARG_BATCH": "batch-size", "LLAMA_ARG_UBATCH": "ubatch-size", "LLAMA_ARG_THREADS": "threads", "LLAMA_ARG_N_GPU_LAYERS": "n-gpu-layers",
				"LLAMA_ARG_CACHE_TYPE_K": "cache-type-k", "LLAMA_ARG_CACHE_TYPE_V": "cache-type-v", "LLAMA_ARG_N_CPU_MOE": "n-cpu-moe", "LLAMA_ARG_FLASH_ATTN": "flash-attn",
			},
			ModelFlags: []string{"model", "hf-repo", "hf", "hfr"},
		},
		Server: engine.Server{
			Port: 8080, PortVariable: "LLAMA_ARG_PORT",
			Host: "127.0.0.1", HostVariable: "LLAMA_ARG_HOST",
			ListenFlags:     []string{"ssl-key-file", "ssl-cert-file", "api-prefix"},
			MetricsVariable: "LLAMA_ARG_ENDPOINT_METRICS",
			KeyVariable:     "LLAMA_API_KEY",
			KeyFileFlag:     "api-key-file",
			KeySeparator:    ",",
			StartupTime:     5 * time.Second,
		},
		Placement: engine.Placement{Parallelism: parallelism, UsesAllGPUs: true},
		Memory:    memoryRules,
		Tuning:    engine.Tuning{SpeculationFlags: draftFlags},
		Speed:     speedRules,
		Image: engine.Image{
			Name:    image,
			Serving: regexp.MustCompile(`llama[.-]?cpp:server`),
			Program: []string{"llama-server"},
			Workdir: "/app", // it finds its libraries in its working folder
		},
		Init:          engine.Init{VisionFlags: []string{"mmproj"}, Advise: advise},
		Observability: observability,
		AdaptSpace:    adapt,
	})
}

func unknownFlag(name string) spaces.Flag {
	flag := engine.PairedSwitch(name)
	if flag.ID == "flash-attn" {
		flag.Arity, flag.On, flag.Off = spaces.OneValue, []string{flag.Spelling, "on"}, []string{flag.Spelling, "off"}
	}
	return flag
}

var (
	buildNumber   = regexp.MustCompile(`^b?(\d{4,})\b`)
	hubRepository = regexp.MustCompile(`^[\w-][\w.-]*/[\w.-]+(:[\w.-]+)?$`)
	deviceMemory  = regexp.MustCompile(`\([1-9]\d* MiB`)
)

func image(f engine.Flags, gpus int) (string, bool) {
	name := "ghcr.io/ggml-org/llama.cpp:server"
	if gpus > 0 {
		name += "-cuda"
	}
	if build := buildNumber.FindStringSubmatch(f.Version); build != nil {
		return name + "-b" + build[1], true
	}
	return name, false
}

func adapt(a *engine.Adapter) {
	space := a.Space
	if devices, err := a.Ask("--list-devices"); err == nil && strings.Contains(devices, "devices") && !deviceMemory.MatchString(devices) {
		a.Drop("this llama.cpp sees no GPU", "n-gpu-layers", "n-cpu-moe")
	}
	if a.Lacks("kv-unified") {
		space.Command = space.Command.WithoutFlag(a, "kv-unified")
		a.Drop("without --kv-unified, slots would divide the context", "parallel")
	}
	if threads := space.Param("threads"); threads != nil && threads.Numbers() != nil {
		for _, cores := range []int{a.Host.PhysicalCores, a.Host.Cores} {
			if value := spaces.Number(float64(cores)); cores > 0 && !slices.ContainsFunc(threads.Values, value.Equal) {
				threads.Values = append(threads.Values, value)
			}
		}
		a.KeepValues("threads", "this machine has fewer cores", func(v spaces.Value) bool {
			count, _ := v.Float()
			return int(count) <= a.Host.Cores
		})
	}
	if model, ok := space.Command.Flag(a, "model"); ok && isHubRepository(model.String()) && !a.Lacks("hf-repo") {
		space.Command = space.Command.WithoutFlag(a, "model").WithFlag(a, "hf-repo", model.String())
		a.Notef("%s is not a file, so it is treated as a Hugging Face repository", model)
	}
}

func isHubRepository(model string) bool {
	folder, _, _ := strings.Cut(model, "/")
	_, err := os.Stat(folder)
	return err != nil && hubRepository.MatchString(model) && !strings.HasSuffix(strings.ToLower(model), ".gguf")
}
