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

// SearchFilters keep the search of a built-in space from settings that the workload cannot judge. A user's own are tried.
func (p *Plan) SearchFilters() []func(spaces.Config) bool {
	if !p.IsBuiltIn() || p.unjudgedParams(p.Space.Params) == nil {
		return nil
	}
	return []func(spaces.Config) bool{func(config spaces.Config) bool { return p.Unjudged(config) == nil }}
}

// unjudgedParams warns of those among the tuned parameters that the workload cannot judge.
func (p *Plan) unjudgedParams(tuned []*spaces.Param) (warnings []string) {
	for i, side := range p.sides() {
		for _, warning := range side.cannotJudge(func(param *spaces.Param) bool {
			joined := p.Space.Joined(i, spaces.Config{param.Name: {}})
			return slices.ContainsFunc(tuned, func(q *spaces.Param) bool { value, named := joined[q.Name]; return named && value.IsNull() })
		}) {
			if p.IsBuiltIn() {
				warning = strings.Replace(warning, ": ", ", so the search leaves that as it is: ", 1)
			}
			if !slices.Contains(warnings, warning) {
				warnings = append(warnings, warning)
			}
		}
	}
	return warnings
}
