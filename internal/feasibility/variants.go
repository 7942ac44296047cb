package feasibility

import (
	"maps"
	"slices"

	"autotune/internal/record"
	"autotune/spaces"
)

// Of returns what is known of the engine and checkpoint that a configuration chooses.
func (in Input) Of(config spaces.Config) Input {
	if in.Variants == nil {
		return in
	}
	i, _ := in.Space.Select(config)
	return in.variant(i)
}

func (in Input) variant(i int) Input {
	v := in.Variants[i]
	v.GPUs, v.Context, v.Baseline = in.GPUs, in.Context, nil
	if in.Baseline != nil {
		if chosen, own := ownTrial(in.Space, in.Baseline); chosen == i {
			v.Baseline = own
		}
	}
	return v
}

// ownTrial returns which variant a trial ran, and the trial with its parameters as that variant names them.
func ownTrial(space *spaces.Space, t *record.Trial) (i int, own *record.Trial) {
	own = new(*t)
	i, own.Params = space.Select(t.Params)
	return i, own
}

func newVariants(in Input) (checkers []*Checker) {
	for i := range in.Variants {
		checkers = append(checkers, New(in.variant(i)))
	}
	return checkers
}

// of returns the checker of a configuration's variant, and the configuration in its terms.
func (c *Checker) of(config spaces.Config) (*Checker, spaces.Config) {
	if c.variants == nil {
		return c, config
	}
	i, own := c.in.Space.Select(config)
	return c.variants[i], own
}

func (c *Checker) fallbackOfVariant(command spaces.Command, baseline spaces.Config, tried []*record.Trial) (spaces.Config, int) {
	i, own := c.in.Space.Select(baseline)
	var ownTried []*record.Trial
	for _, t := range tried {
		_, ownT := ownTrial(c.in.Space, t)
		ownTried = append(ownTried, ownT)
	}
	leaner, context := c.variants[i].Fallback(command, own, ownTried)
	if leaner != nil {
		leaner = c.in.Space.Joined(i, leaner)
	}
	return leaner, context
}

// narrowVariants keeps the values that any checkpoint allows, and says whose each note is unless all share it.
func (c *Checker) narrowVariants(baseline spaces.Config) (params []*spaces.Param, notes []string) {
	space := c.in.Space
	offered, owned := spaces.Config{}, spaces.Config{}
	kept, byVariant := map[string][]spaces.Value{}, make([][]string, len(c.variants))
	for i, v := range c.variants {
		_, own := v.in.Space.Baseline(v.in.Engine)
		if chosen, config := space.Select(baseline); chosen == i {
			own = config
		}
		var narrowed []*spaces.Param
		narrowed, byVariant[i] = v.Narrow(own)
		for _, p := range narrowed {
			joined := space.Joined(i, spaces.Config{p.Name: {}})
			maps.Copy(offered, joined)
			for name, value := range joined {
				if value.IsNull() {
					kept[name] = append(kept[name], p.Values...)
				}
			}
		}
		maps.Copy(owned, space.Joined(i, nil))
	}
	for _, p := range space.Params {
		narrow := *p
		_, chooses := owned[p.Name]
		if _, isOffered := offered[p.Name]; !isOffered && !chooses {
			continue
		} else if !chooses {
			gone := func(value spaces.Value) bool { return !slices.Contains(kept[p.Name], value) }
			narrow.Values, narrow.Lossy = slices.DeleteFunc(slices.Clone(p.Values), gone), slices.DeleteFunc(slices.Clone(p.Lossy), gone)
		}
		params = append(params, &narrow)
	}
	return params, VariantNotes(space, byVariant)
}

// VariantNotes lists what is said of each of a space's Variants. A note that not all of them have begins with whose it is.
func VariantNotes(space *spaces.Space, byVariant [][]string) (notes []string) {
	for i, own := range byVariant {
		for _, note := range own {
			var whose spaces.Config // what the variants with this note have in common
			lacking := 0
			for j, others := range byVariant {
				if choice := space.Joined(j, nil); !slices.Contains(others, note) {
					lacking++
				} else if whose == nil {
					whose = choice
				} else {
					maps.DeleteFunc(whose, func(name string, value spaces.Value) bool { return choice[name] != value })
				}
			}
			if len(whose) == 0 {
				whose = space.Joined(i, nil)
			}
			if lacking > 0 {
				note = "with " + whose.String() + ", " + note
			}
			if !slices.Contains(notes, note) {
				notes = append(notes, note)
			}
		}
	}
	return notes
}
