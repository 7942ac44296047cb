package predict

import (
	"slices"

	"autotune/internal/plan"
	"autotune/spaces"
)

// KnowsAParam reports whether the model knows the effect of any parameter of a draft's space. If not, a ranking says nothing.
func KnowsAParam(draft *plan.Plan) bool {
	return slices.ContainsFunc(draft.Space.Params, func(p *spaces.Param) bool { return doubtOf(draft.Baseline, p.Name) != unknownDoubt })
}
