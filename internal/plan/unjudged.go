package plan

import (
	"slices"
	"strings"

	"autotune/spaces"
)

// blindSpot is a kind of setting whose effect the workload cannot show.
type blindSpot struct {
	covers func(*spaces.Param) bool
	why    string
}

func (p *Plan) blindSpots() (spots []blindSpot) {
	if p.Engine == nil || p.Space.Measure != "" {
		return nil
	}
	if p.Workload.IsGenerated() {
		spots = append(spots, blindSpot{p.Engine.Speculates,
			"its text is generated, and how many drafts are accepted depends on the text. Give your own prompts with --workload FILE"})
	}
	if !p.Workload.MaySharePrefixes() {
		spots = append(spots, blindSpot{p.Engine.CachesPrefixes,
			"its prompts share no prefix, so it shows only what the cache costs. Use --workload rag, agent or a file of your own"})
	}
	return spots
}

// cannotJudge says, in a sentence for each cause, which of the parameters that are wanted the workload cannot judge.
func (p *Plan) cannotJudge(wanted func(*spaces.Param) bool) (sentences []string) {
	for _, spot := range p.blindSpots() {
		var names []string
		for _, param := range p.Space.Params {
			if spot.covers(param) && wanted(param) {
				names = append(names, param.Name)
			}
		}
		if names != nil {
			sentences = append(sentences, "the workload cannot judge "+strings.Join(names, ", ")+": "+spot.why)
		}
	}
	return sentences
}

// Unjudged says which of a configuration's changes to the baseline the workload cannot judge, and why.
func (p *Plan) Unjudged(config spaces.Config) []string {
	side, own := p.side(config)
	return side.cannotJudge(func(param *spaces.Param) bool {
		value, active := own[param.Name]
		return active && !value.Equal(side.Baseline.Config[param.Name])
	})
}

// heldParams are those of a built-in space that the search leaves as the baseline has them, as the workload cannot judge
// them. A space with several parameters for one such setting is about that setting, so it is searched all the same.
func (p *Plan) heldParams() (held []*spaces.Param) {
	if !p.IsBuiltIn() {
		return nil
	}
	for _, spot := range p.blindSpots() {
		covered := slices.DeleteFunc(slices.Clone(p.Space.Params), func(param *spaces.Param) bool { return !spot.covers(param) })
		if len(covered) == 1 && Offers(covered[0], p.Baseline.Config[covered[0].Name]) {
			held = append(held, covered[0])
		}
	}
	return held
}

// SearchFilters keep the search from changing the parameters that are held.
func (p *Plan) SearchFilters() (filters []func(spaces.Config) bool) {
	for _, param := range p.heldParams() {
		filters = append(filters, func(config spaces.Config) bool { return config[param.Name].Equal(p.Baseline.Config[param.Name]) })
	}
	return filters
}

// unjudgedParams warns of those among the tuned parameters that the workload cannot judge.
func (p *Plan) unjudgedParams(tuned []*spaces.Param) (warnings []string) {
	for i, side := range p.sides() {
		for _, warning := range side.cannotJudge(func(param *spaces.Param) bool {
			joined := p.Space.Joined(i, spaces.Config{param.Name: {}})
			return slices.ContainsFunc(tuned, func(q *spaces.Param) bool { value, named := joined[q.Name]; return named && value.IsNull() })
		}) {
			if slices.ContainsFunc(p.heldParams(), func(held *spaces.Param) bool { return strings.Contains(warning, " "+held.Name+":") }) {
				warning = strings.Replace(warning, ": ", ", so the search leaves that as it is: ", 1)
			}
			if !slices.Contains(warnings, warning) {
				warnings = append(warnings, warning)
			}
		}
	}
	return warnings
}
