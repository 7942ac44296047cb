package engine

import (
	"os"
	"regexp"
	"slices"
	"strings"

	"autotune/spaces"
)

var llamacpp = Engine{
	Name:           "llamacpp",
	defaultCommand: []string{"llama-server", "--model", ModelPlaceholder},
	defaultPort:    8080,
	program:        func(args []string) (int, bool) { return afterWords(args, "llama-server") },
	helpFlags:      []string{"--help"},
	versionArgs:    func(program []string) []string { return append(slices.Clone(program), "--version") },
	helpStyle:      llamaHelp,
	aliases: map[string]string{
		"m": "model", "b": "batch-size", "ub": "ubatch-size", "np": "parallel", "c": "ctx-size", "t": "threads",
		"tb": "threads-batch", "fa": "flash-attn", "ctk": "cache-type-k", "ctv": "cache-type-v", "kvu": "kv-unified",
		"ngl": "n-gpu-layers", "gpu-layers": "n-gpu-layers", "ncmoe": "n-cpu-moe",
	},
	renamed: map[string]string{"draft-max": "spec-draft-n-max", "draft-min": "spec-draft-n-min"},
	unknownFlag: func(name string) spaces.Flag {
		flag := pairedSwitch(dashed(name))
		if flag.ID == "flash-attn" {
			flag.Arity, flag.On, flag.Off = spaces.OneValue, []string{flag.Spelling, "on"}, []string{flag.Spelling, "off"}
		}
		return flag
	},
	adapt: adaptLlamaCpp,

	listenFlags:     []string{"ssl-key-file", "ssl-cert-file", "api-prefix"},
	readyPaths:      []string{"/health"},
	metricsVariable: "LLAMA_ARG_ENDPOINT_METRICS",
	keyVariable:     "LLAMA_API_KEY",
	contextFlag:     "ctx-size",
	memoryHungry:    []string{"batch-size", "ubatch-size", "parallel", "n-gpu-layers"},
	memorySaving:    []string{"n-cpu-moe"},
	sizing:          &llamacppSizing,
}

var (
	hubRepository = regexp.MustCompile(`^[\w-][\w.-]*/[\w.-]+(:[\w.-]+)?$`)
	deviceMemory  = regexp.MustCompile(`\([1-9]\d* MiB`)
)

func adaptLlamaCpp(a *adaptation) {
	space, installed := a.space, a.installed
	if devices, err := a.ask("--list-devices"); err == nil && strings.Contains(devices, "devices") && !deviceMemory.MatchString(devices) {
		a.drop("this llama.cpp sees no GPU", "n-gpu-layers", "n-cpu-moe")
	}
	if installed.lacks("kv-unified") {
		space.Command = space.Command.WithoutFlag(installed, "kv-unified")
		a.drop("without --kv-unified, slots would divide the context", "parallel")
	}
	if threads := space.Param("threads"); threads != nil && threads.Numbers() != nil {
		for _, cores := range []int{a.host.PhysicalCores, a.host.Cores} {
			if value := spaces.Number(float64(cores)); cores > 0 && !slices.ContainsFunc(threads.Values, value.Equal) {
				threads.Values = append(threads.Values, value)
			}
		}
		a.keepValues("threads", "this machine has fewer cores", func(v spaces.Value) bool {
			count, _ := v.Float()
			return int(count) <= a.host.Cores
		})
	}
	if model, ok := space.Command.Flag(installed, "model"); ok && isHubRepository(model.String()) && !installed.lacks("hf-repo") {
		space.Command = space.Command.WithoutFlag(installed, "model").WithFlag(installed, "hf-repo", model.String())
		a.notef("%s is no file, so it is taken for a Hugging Face repository", model)
	}
}

func isHubRepository(model string) bool {
	folder, _, _ := strings.Cut(model, "/")
	_, err := os.Stat(folder)
	return err != nil && hubRepository.MatchString(model) && !strings.HasSuffix(strings.ToLower(model), ".gguf")
}
