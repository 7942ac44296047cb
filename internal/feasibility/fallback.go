package feasibility

import (
	"maps"
	"math"
	"slices"

	"autotune/internal/record"
	"autotune/spaces"
)

// Fallback says what to launch after the last of the tried trials ran out of memory: a leaner configuration or, when
// that cannot help, the user's command with a shorter context. It returns nil and 0 if there is neither.
func (c *Checker) Fallback(command spaces.Command, baseline spaces.Config, tried []*record.Trial) (leaner spaces.Config, shorterContext int) {
	if c.variants != nil {
		return c.fallbackOfVariant(command, baseline, tried)
	}
	last := tried[len(tried)-1]
	if !slices.ContainsFunc(c.in.Space.Params, c.in.Engine.IsContext) {
		shorterContext = c.in.Engine.FallbackContext(command, last.Symptom, last.FittingContext)
	}
	// Where the cache falls short of the context even after one step, further ones would leave little to tune.
	if last.Symptom == record.ContextTooLong && shorterContext > 0 && len(tried) > 1 {
		return nil, shorterContext
	}
	for _, config := range c.leanerConfigs(baseline, last.Symptom) {
		_, allowed := c.in.Space.Resolve(config)
		isTried := func(t *record.Trial) bool { return maps.EqualFunc(t.Params, config, spaces.Value.Equal) }
		if allowed && c.Allows(config) && !slices.ContainsFunc(tried, isTried) {
			return config, 0
		}
	}
	return nil, shorterContext
}

// leanerConfigs lists configurations that need less and less memory. Step k moves every parameter that bears on
// memory k levels from its own value: a launch costs too much to try them one by one.
func (c *Checker) leanerConfigs(baseline spaces.Config, symptom record.Symptom) []spaces.Config {
	levels := c.valuesBeyond(baseline, func(p *spaces.Param) int { return c.in.Engine.FallbackDirection(p, symptom) })
	if len(levels) == 0 && symptom != record.MemoryTaken && symptom != record.CacheFull { // nothing is known of these flags, and smaller is most often leaner
		levels = c.valuesBeyond(baseline, func(p *spaces.Param) int {
			if c.in.Engine.IsContext(p) || c.in.Engine.FallbackDirection(p, symptom) != 0 {
				return 0
			}
			return -1
		})
	}
	var configs []spaces.Config
	for step, moved := 0, true; moved; step++ {
		config := maps.Clone(baseline)
		moved = false
		for name, values := range levels {
			config[name] = values[min(step, len(values)-1)]
			moved = moved || step < len(values)
		}
		if moved {
			configs = append(configs, config)
		}
	}
	return configs
}

// valuesBeyond lists, nearest first, each parameter's lossless values that lie in its direction.
func (c *Checker) valuesBeyond(baseline spaces.Config, direction func(*spaces.Param) int) map[string][]spaces.Value {
	beyond := map[string][]spaces.Value{}
	for _, p := range c.in.Space.Params {
		sign, levels := float64(direction(p)), levelsOf(p)
		if sign == 0 || len(levels) == 0 {
			continue
		}
		if sign < 0 {
			slices.Reverse(levels)
		}
		from, known := baseline[p.Name].Float()
		if !known { // the engine's own choice, most likely near the middle
			from = levels[(len(levels)-1)/2]
		}
		for _, level := range levels {
			if value := spaces.Number(level); sign*(level-from) > 0 && !slices.ContainsFunc(p.Lossy, value.Equal) {
				beyond[p.Name] = append(beyond[p.Name], value)
			}
		}
	}
	return beyond
}

// levelsOf returns a parameter's numbers in ascending order: of a wide range its doublings, of a narrow one six.
func levelsOf(p *spaces.Param) []float64 {
	var levels []float64
	for _, value := range p.Values {
		if level, ok := value.Float(); ok {
			levels = append(levels, level)
		}
	}
	if r := p.Range; r != nil {
		const wide, intervals = 8, 5
		next := func(level float64) float64 { return level - (r.Max-r.Min)/intervals }
		if r.Min > 0 && r.Max/r.Min >= wide {
			next = func(level float64) float64 { return level / 2 }
		}
		levels = append(levels, r.Min)
		for level := r.Max; level-r.Min > (r.Max-r.Min)*1e-9; level = next(level) {
			if r.Step > 0 {
				levels = append(levels, r.Min+math.Floor((level-r.Min)/r.Step+1e-9)*r.Step)
			} else {
				levels = append(levels, level)
			}
		}
	}
	slices.Sort(levels)
	return slices.Compact(levels)
}
