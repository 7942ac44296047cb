package confirm

import (
	"cmp"
	"math"
	"slices"

	"autotune/internal/record"
	"autotune/search"
	"autotune/spaces"
)

// Model stands in for the launches of an ablation, for the parameters that it knows.
type Model struct {
	Knows  []string
	Expect func(spaces.Config) (search.Expectation, bool)
}

// addedRisk is by how much dropping a setting may lower the probability of meeting the limits.
const addedRisk = 0.02

// prune puts back the settings that are expected to gain little, the least first. It comes before the pairs, so that
// they measure the very command that is printed.
func (c Confirmer) prune(config spaces.Config) (_ spaces.Config, dropped []record.Ablation) {
	if c.Model == nil || !c.Plan.Ablates() {
		return config, nil
	}
	full, ok := c.Model.Expect(config)
	baseline, _ := c.Model.Expect(c.Baseline.Config)
	tolerance := max(expendableShare*(baseline.Loss-full.Loss), expendableLoss)
	var entries []record.Ablation
	for _, name := range c.changedParams(config) {
		if entry, known := c.predictAblation(config, name); known && ok {
			entries = append(entries, entry)
		}
	}
	slices.SortStableFunc(entries, func(a, b record.Ablation) int { return cmp.Compare(a.Gain, b.Gain) })
	for _, entry := range entries {
		shorter, allowed := c.without(config, entry.Param)
		expected, starts := c.Model.Expect(shorter)
		if allowed && starts && len(c.changedParams(shorter)) > 0 && expected.Loss-full.Loss <= tolerance && expected.Within >= full.Within-addedRisk {
			config, dropped = shorter, append(dropped, record.Ablation{Param: entry.Param, Gain: entry.Gain, Predicted: true})
		}
	}
	return config, dropped
}

// predictAblation is what one setting is expected to bring, if the model knows it.
func (c Confirmer) predictAblation(config spaces.Config, name string) (entry record.Ablation, known bool) {
	if c.Model == nil || !slices.Contains(c.Model.Knows, name) {
		return entry, false
	}
	shorter, allowed := c.without(config, name)
	with, known := c.Model.Expect(config)
	without, starts := c.Model.Expect(shorter)
	entry = record.Ablation{Param: name, Kept: true, Predicted: true}
	switch {
	case !allowed:
		entry.Needed = "the constraints require it"
	case !starts:
		entry.Needed = "the server would not start without it"
	case without.Within < with.Within-addedRisk:
		entry.Needed = "it helps to meet the limits"
		fallthrough
	default:
		entry.Gain = math.Exp(without.Loss - with.Loss)
	}
	return entry, known
}
