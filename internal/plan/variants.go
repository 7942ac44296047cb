package plan

import (
	"cmp"
	"maps"
	"os"
	"slices"
	"strings"

	"autotune/internal/feasibility"
	"autotune/spaces"
)

// SplitModels reads a model, which may list several with commas. A path that exists is one, whatever it holds.
func SplitModels(text string) (names []string, _ error) {
	if _, err := os.Stat(text); err == nil || !strings.Contains(text, ",") {
		return []string{text}, nil
	}
	for name := range strings.SplitSeq(text, ",") {
		if name = strings.TrimSpace(name); name == "" {
			return nil, InputErrorf("the model %q has an empty entry", text)
		}
		names = append(names, name)
	}
	return names, nil
}

// readVariants plans each engine and checkpoint of a space as if it stood alone. The first is returned, and holds the rest.
func (b planner) readVariants(space *spaces.Space) (*Plan, error) {
	model := b.options.Model
	if names, err := SplitModels(cmp.Or(model, space.Model)); err != nil {
		return nil, err
	} else if len(names) > 1 && space.Variants != nil {
		return nil, InputErrorf("%s already has several choices, so list the checkpoints there, as in model: [A, B]", space.File)
	} else if len(names) > 1 {
		if space, err = space.WithModels(names); err != nil {
			return nil, err
		}
		model = ""
	}
	if space.Variants == nil {
		return b.read(space)
	}
	if model != "" && !slices.ContainsFunc(space.Variants, func(v *spaces.Space) bool { return v.Model == "" }) {
		return nil, InputErrorf("--model has no effect, as %s names the model of each of its choices", space.File)
	}
	var sides []*Plan
	for i, v := range space.Variants {
		if b.options.Model = model; v.Model != "" {
			b.options.Model = ""
		}
		side, err := b.read(v)
		if err != nil {
			return nil, err
		}
		choice := space.Joined(i, nil)
		if _, isEngine := choice["engine"]; isEngine && len(choice) == 1 && side.Engine != nil && side.Engine.IsKnown() {
			// Whether it is lossy goes by what it serves, and its command may name that itself.
			side.Space.Model = cmp.Or(side.Engine.Read(side.Space.Command).Model(), side.Space.Model)
		}
		side.listedAs, sides = choice["engine"].String(), append(sides, side)
	}
	first := *sides[0]
	first.variants = sides
	return &first, nil
}

// sides are the plans that each have one engine and one checkpoint.
func (p *Plan) sides() []*Plan {
	if p.variants == nil {
		return []*Plan{p}
	}
	return p.variants
}

// side returns the plan of the engine and checkpoint that a configuration chooses, and the configuration in its terms.
func (p *Plan) side(config spaces.Config) (*Plan, spaces.Config) {
	i, own := p.Space.Select(config)
	return p.sides()[i], own
}

// joinVariants makes one space of the variants as they have been adapted.
func (p *Plan) joinVariants() {
	if p.variants == nil {
		return
	}
	var own []*spaces.Space
	var changes, warnings [][]string
	p.Sizing = p.variants[0].Sizing
	for _, v := range p.variants {
		own, p.Sizing.Variants = append(own, v.Space), append(p.Sizing.Variants, v.Sizing)
		changes, warnings = append(changes, v.changes), append(warnings, v.warnings)
	}
	p.Space, p.Engine = spaces.Join(own), p.variants[0].Engine
	p.changes = append(p.changes, feasibility.VariantNotes(p.Space, changes)...)
	p.warnings = append(p.warnings, feasibility.VariantNotes(p.Space, warnings)...)
	p.Sizing.Space = p.Space
	p.Baseline = p.asJoined(0, p.variants[0].Baseline)
}

// asJoined restates a variant's launch in terms of the whole space.
func (p *Plan) asJoined(i int, launch Launch) Launch {
	if p.variants != nil {
		space := *p.Space
		space.Engine, space.Model, space.Command = launch.Space.Engine, launch.Space.Model, launch.Space.Command
		launch.Config, launch.Space = p.Space.Joined(i, launch.Config), &space
	}
	return launch
}

// firstTries launches every other engine and checkpoint once as it stands, so that none is judged by a poor guess at its flags.
func (p *Plan) firstTries() (tries []spaces.Config) {
	for i := 1; i < len(p.variants); i++ {
		if choice := p.Space.Joined(i, nil); !p.Options.Lossless || p.IsLossless(choice) {
			tries = append(tries, choice)
		}
	}
	return tries
}

// baselineOf is where a variant starts from, given the study's baseline and a change to it.
func (p *Plan) baselineOf(baseline, changes spaces.Config) spaces.Config {
	config := spaces.Config{}
	maps.Copy(config, baseline)
	maps.Copy(config, changes)
	i, _ := p.Space.Select(config)
	if first, _ := p.Space.Select(baseline); i == first {
		return baseline
	}
	return p.Space.Joined(i, p.variants[i].Baseline.Config)
}

// engineLabel lists the engines with their versions.
func (p *Plan) engineLabel() string {
	var labels []string
	for _, side := range p.sides() {
		if side.Engine != nil && !slices.Contains(labels, side.Engine.Label()) {
			labels = append(labels, side.Engine.Label())
		}
	}
	return strings.Join(labels, ", ")
}

// otherCommands has, for the identity, the command of each engine after the first.
func (p *Plan) otherCommands() map[string]string {
	commands := map[string]string{}
	for _, v := range p.variants {
		if v.listedAs != p.listedAs {
			key := "command of " + v.listedAs
			commands[key] = cmp.Or(commands[key], shellOf(v.Space))
		}
	}
	return commands
}
