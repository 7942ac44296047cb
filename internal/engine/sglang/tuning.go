package sglang

import (
	"autotune/internal/engine"
	"autotune/internal/memory"
	"autotune/spaces"
)

var tuning = engine.Tuning{TensorFlag: "tp-size", ReplicaFlag: "dp-size", ExpertFlag: "ep-size", SpeculationFlags: draftFlags, RuledOut: ruledOut}

func ruledOut(flag string, value spaces.Value, on engine.Target) string {
	hopper, blackwell := int(on.Capability) == 9, int(on.Capability) == 10
	switch flag + "=" + value.String() {
	case "speculative-algorithm=NEXTN":
		if on.Text("speculative-draft-model-path") != "" {
			return ""
		}
		return on.Needs("MTP head", (*memory.Model).HasMTP)
	case "quantization=fp8":
		return on.Requantizes()
	case "attention-backend=fa3":
		return on.Backend(on.Capability >= 8 && on.Capability < 10, hopper)
	case "attention-backend=flashinfer":
		return on.Backend(on.Capability >= 7.5, !hopper && !blackwell)
	}
	return ""
}

// adaptGains keeps the wide settings from undoing what the command has chosen.
func adaptGains(a *engine.Adapter) {
	a.KeepOwn("attention-backend")
	a.KeepOwnQuantization("quantization")
	if !a.TunesDrafts() {
		a.KeepOwn("speculative-algorithm")
		for _, given := range a.GreedyArguments(a.Space.Command) {
			if draftFlags.MatchString(given.Flag.ID) && given.Flag.ID != "speculative-algorithm" {
				a.Drop("the command sets speculation up with --"+given.Name, "speculative-algorithm")
			}
		}
	}
}
