package scaffold

import (
	"cmp"
	"slices"

	"gopkg.in/yaml.v3"

	"autotune/internal/engine"
)

// Load is the workload that the user's flags name.
type Load struct {
	Settings [][2]string // keys of a space's workload, with their values, in the order given
	// Paced says that the settings, or the times in their file, say how fast requests come.
	Paced bool
}

func workloadFor(shipped *yaml.Node, advice engine.Advice, chosen Load) (load *yaml.Node, why string) {
	load = mapping()
	if shipped != nil && shipped.Kind == yaml.MappingNode {
		load = shipped
	}
	load.Style = yaml.FlowStyle
	if advice.Preset != "" || field(load, "preset") == nil {
		set(load, "preset", word(cmp.Or(advice.Preset, "chat")))
	}
	if chosen.Paced {
		unset(load, "concurrency")
	}
	names := func(key string) bool {
		return slices.ContainsFunc(chosen.Settings, func(setting [2]string) bool { return setting[0] == key })
	}
	why = "Match this to your traffic: use another preset (rag, long-context, ...), a file of requests, a rate or a concurrency."
	if !names("preset") && advice.PresetWhy != "" {
		why = advice.PresetWhy
	}
	if len(advice.Models) > 0 && !names("models") {
		set(load, "models", words(advice.Models))
		why += "\nRequests go to the LoRA adapters. Fields such as stop_token_ids go in extra-body."
	}
	for _, setting := range chosen.Settings {
		value := word(setting[1])
		if number, isNumber := valueOf(&yaml.Node{Kind: yaml.ScalarNode, Value: setting[1]}).Float(); isNumber && scalar(number).Value == setting[1] {
			value.Tag = "" // so that it is not quoted
		}
		set(load, setting[0], value)
	}
	return load, why
}

func words(texts []string) *yaml.Node {
	list := sequence(yaml.FlowStyle)
	for _, text := range texts {
		list.Content = append(list.Content, word(text))
	}
	return list
}
