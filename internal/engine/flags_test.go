package engine

import (
	"testing"

	"autotune/spaces"
)

// The values are those of human_readable_int in each engine's source.
func TestSizesAreReadAsTheEnginesReadThem(t *testing.T) {
	for name, sizes := range map[string]map[string]float64{
		"vllm":   {"16k": 16000, "16K": 16384, "25.6k": 25600, "1m": 1e6, "1M": 1 << 20, "2g": 2e9, "2G": 2 << 30, "4096": 4096, ".9": 0.9, "-1": -1, "1e3": 1000},
		"sglang": {"16k": 16000, "16Ki": 16384, "1M": 1e6, "1Mi": 1 << 20},
	} {
		e, _ := Named(name)
		for word, want := range sizes {
			if got, ok := e.ParseSize(word); !ok || got != want {
				t.Errorf("%s reads %s as %v, want %v", name, word, got, want)
			}
		}
		for _, word := range []string{"", "auto", "K", "8x", "8 K", "inf", "NaN", "1e999"} {
			if got, ok := e.ParseSize(word); ok {
				t.Errorf("%s reads %q as %v", name, word, got)
			}
		}
	}
}

func TestEveryReaderTakes16KFor16384(t *testing.T) {
	space, a := install(t, "command: vllm serve m --max-model-len 16K --enable-auto-tool-choice\nparams: {a: [1]}", "")
	if got := a.Sizer(space).Requirements(nil, 0, nil, GPU{}).Context; got != 16384 {
		t.Errorf("it is sized for %d tokens", got)
	}
	if got := a.FallbackContext(space.Command, "", 0); got != 8192 {
		t.Errorf("half of it is %d", got)
	}
	if got := a.Advise(space.Command).Preset; got != "agent" {
		t.Errorf("it is too short for an agent: the preset is %q", got)
	}
}

func TestSizingAndPlacementCountTheSameGPUs(t *testing.T) {
	for command, want := range map[string]int{
		"vllm serve m -tp 2 -pp 2 -dp 3":                     12,
		"sglang serve m --tp 4 --dp 2":                       8,
		"sglang serve m --tp 4 --dp 2 --enable-dp-attention": 4,
	} {
		space, a := install(t, "command: "+command+"\nparams: {a: [1]}", "")
		if sized, placed := a.Sizer(space).Requirements(spaces.Config{}, 0, nil, GPU{}).GPUs, a.GPUsNeeded(space.Command); sized != want || placed != want {
			t.Errorf("%s is sized for %d GPUs and placed on %d, want %d", command, sized, placed, want)
		}
	}
}
