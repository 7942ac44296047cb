package engine

import (
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"autotune/internal/record"
	"autotune/spaces"
)

// watchedFlags are those whose applied value an engine reveals. Nothing else is taken from its answers, which may
// hold its keys.
var watchedFlags = map[*Engine][]string{
	&vllm: {
		"max-model-len", "max-num-batched-tokens", "enable-chunked-prefill", "enable-prefix-caching", "block-size", "kv-cache-dtype",
		"gpu-memory-utilization", "async-scheduling", "enforce-eager", "max-cudagraph-capture-size", "max-seq-len-to-capture",
	},
	&sglang: {
		"context-length", "chunked-prefill-size", "max-prefill-tokens", "max-running-requests", "max-total-tokens", "mem-fraction-static",
		"page-size", "schedule-policy", "schedule-conservativeness", "kv-cache-dtype", "attention-backend", "enable-mixed-chunk",
		"enable-torch-compile", "disable-radix-cache", "disable-overlap-schedule", "cuda-graph-max-bs", "cuda-graph-max-bs-decode",
		"speculative-num-steps", "speculative-eagle-topk", "speculative-num-draft-tokens",
	},
	&llamacpp: {"ctx-size", "parallel", "batch-size", "ubatch-size", "n-gpu-layers", "flash-attn", "cache-reuse", "context-shift", "swa-full"},
}

// Asked holds the values that a command gives to watched flags, by their long names.
type Asked map[string]string

var (
	plainValue = regexp.MustCompile(`^[\w.-]{1,32}$`)
	shortSize  = regexp.MustCompile(`^([\d.]+)([kKmMgG])$`)
)

// Asked leaves out the values that ask the engine to choose.
func (in *Installed) Asked(command spaces.Command) Asked {
	asked := Asked{}
	for _, flag := range watchedFlags[in.Engine] {
		value, isSet := in.Setting(command, flag)
		number, isNumber := value.Float()
		if word := value.String(); isSet && !value.IsNull() && word != "auto" && (!isNumber || number > 0) && plainValue.MatchString(word) {
			asked[flag] = word
		}
	}
	return asked
}

// Applied gathers what one source says of the flags that were asked for. A source that ever confirms a value is
// believed, as engines also print the settings of a draft model, and their defaults.
type Applied struct {
	asked     Asked
	confirmed map[string]bool
	changed   map[string]record.Override
}

// Expect begins to gather.
func (a Asked) Expect() *Applied {
	return &Applied{asked: a, confirmed: map[string]bool{}, changed: map[string]record.Override{}}
}

func (a *Applied) saw(source, flag, value, note string) {
	asked, wasAsked := a.asked[flag]
	switch {
	case !wasAsked || a.confirmed[flag] || !plainValue.MatchString(value):
	case sameSetting(asked, value):
		a.confirmed[flag] = true
		delete(a.changed, flag)
	default:
		a.changed[flag] = record.Override{Flag: flag, Asked: asked, Applied: strings.ToLower(value), Source: source, Note: note}
	}
}

// Changes lists, by flag, what any of the sources saw changed. The first to name a flag is quoted. Sources may be nil.
func Changes(sources ...*Applied) []record.Override {
	byFlag := map[string]record.Override{}
	for _, source := range slices.Backward(sources) {
		if source != nil {
			maps.Copy(byFlag, source.changed)
		}
	}
	return slices.SortedFunc(maps.Values(byFlag), func(a, b record.Override) int { return strings.Compare(a.Flag, b.Flag) })
}

var synonyms = map[string]string{"on": "true", "enabled": "true", "off": "false", "disabled": "false", "bf16": "bfloat16"}

func sameSetting(asked, applied string) bool {
	if x, isNumber := settingNumber(asked); isNumber {
		y, _ := settingNumber(applied)
		return math.Abs(x-y) < 1e-6
	}
	fold := func(word string) string {
		if synonym, has := synonyms[strings.ToLower(word)]; has {
			return synonym
		}
		return strings.ToLower(word)
	}
	// An engine may name the variant that it chose, as fp8_e4m3 for fp8.
	return fold(asked) == fold(applied) || strings.HasPrefix(fold(applied), fold(asked)+"_")
}

// settingNumber also reads vLLM's sizes, where 8k is 8000 and 8K is 8192.
func settingNumber(word string) (float64, bool) {
	scale := 1.0
	if match := shortSize.FindStringSubmatch(word); match != nil {
		word, scale = match[1], map[string]float64{"k": 1e3, "m": 1e6, "g": 1e9, "K": 1 << 10, "M": 1 << 20, "G": 1 << 30}[match[2]]
	}
	number, err := strconv.ParseFloat(word, 64)
	return number * scale, err == nil
}
