package vllm

import (
	"fmt"
	"strings"

	"github.com/tidwall/gjson"

	"autotune/internal/engine"
	"autotune/internal/memory"
	"autotune/spaces"
)

const speculationFlag = "speculative-config"

var tuning = engine.Tuning{
	TensorFlag: "tensor-parallel-size", ReplicaFlag: "data-parallel-size", ExpertFlag: "enable-expert-parallel", ExpertsSpanReplicas: true,
	SpeculationFlags: draftFlags,
	RuledOut:         ruledOut,
}

// usesOwnHead is false for a draft model, even one that is an MTP head.
func usesOwnHead(config spaces.Value) bool {
	return gjson.Get(config.String(), "method").Str == "mtp" && !gjson.Get(config.String(), "model").Exists()
}

func ruledOut(flag string, value spaces.Value, on engine.Target) string {
	text := value.String()
	tokens, _ := value.Float()
	switch blackwell := int(on.Capability) == 10; {
	case flag == speculationFlag && usesOwnHead(value):
		return on.Needs("MTP head", (*memory.Model).HasMTP)
	case flag == "quantization" && text == "fp8":
		return on.Requantizes()
	case flag == "long-prefill-token-threshold" && on.Context > 0 && tokens > float64(on.Context):
		return fmt.Sprintf("it is above the context length of %d", on.Context)
	case flag != "attention-backend" || text != "FLASH_ATTN" && text != "FLASHINFER":
		return ""
	case on.Model != nil && on.Model.HasLatentAttention():
		return "the model's latent attention has backends of its own"
	default:
		return on.Backend(on.Capability >= 8, blackwell == (text == "FLASHINFER"))
	}
}

// adaptGains keeps the wide settings from undoing what the command has chosen, or asking what this version lacks.
func adaptGains(a *engine.Adapter, f engine.Flags) {
	a.KeepOwn(speculationFlag, "attention-backend")
	a.KeepOwnQuantization("quantization")
	if isCPUBuild(f) {
		a.Drop("this is vLLM's CPU build", "quantization", "attention-backend", "async-scheduling")
	}
	if a.TunesDrafts() {
		return
	}
	if isCPUBuild(f) {
		a.Drop("this is vLLM's CPU build", speculationFlag)
	}
	if minor := minorVersion(f.Version); minor >= 0 && minor < 11 {
		a.KeepValues(speculationFlag, "the method mtp needs vLLM 0.11", func(v spaces.Value) bool { return !usesOwnHead(v) })
	}
	for _, given := range a.GreedyArguments(a.Space.Command) {
		switch id := given.Flag.ID; {
		case draftFlags.MatchString(id) && (id != speculationFlag || given.Key != "") && a.Space.Param(speculationFlag) != nil:
			a.Drop("the command sets speculation up with --"+engine.WithKey(given.Name, given.Key), speculationFlag, "async-scheduling")
		case id == "attention-config" && strings.Contains(given.Key+strings.Join(given.Values, ""), "backend"):
			a.Drop("the command chooses one with --attention-config", "attention-backend")
		}
	}
}
