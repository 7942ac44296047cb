package study

import (
	"maps"
	"math"
	"slices"

	"autotune/internal/record"
	"autotune/spaces"
)

// memoryLadder lists configurations that need less and less memory. Rung k moves every parameter that bears on
// memory k levels from its own value: a launch costs too much to try them one by one.
func (s *Study) memoryLadder(own spaces.Config, symptom record.Symptom) []spaces.Config {
	steps := s.stepsFrom(own, func(p *spaces.Param) int { return s.engine.Relief(p, symptom) })
	if len(steps) == 0 && symptom != record.MemoryTaken && symptom != record.CacheFull { // nothing is known of these flags, and smaller is most often leaner
		steps = s.stepsFrom(own, func(p *spaces.Param) int {
			if s.engine.IsContext(p) || s.engine.Relief(p, symptom) != 0 {
				return 0
			}
			return -1
		})
	}
	var ladder []spaces.Config
	for rung, moved := 0, true; moved; rung++ {
		config := maps.Clone(own)
		moved = false
		for name, values := range steps {
			config[name] = values[min(rung, len(values)-1)]
			moved = moved || rung < len(values)
		}
		if moved {
			ladder = append(ladder, config)
		}
	}
	return ladder
}

// stepsFrom lists, nearest first, each parameter's lossless values that lie in its direction.
func (s *Study) stepsFrom(own spaces.Config, direction func(*spaces.Param) int) map[string][]spaces.Value {
	steps := map[string][]spaces.Value{}
	for _, p := range s.space.Params {
		sign, levels := float64(direction(p)), levelsOf(p)
		if sign == 0 || len(levels) == 0 {
			continue
		}
		if sign < 0 {
			slices.Reverse(levels)
		}
		from, known := own[p.Name].Float()
		if !known { // the engine's own choice, most likely near the middle
			from = levels[(len(levels)-1)/2]
		}
		for _, level := range levels {
			if value := spaces.Number(level); sign*(level-from) > 0 && !slices.ContainsFunc(p.Lossy, value.Equal) {
				steps[p.Name] = append(steps[p.Name], value)
			}
		}
	}
	return steps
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
