package search

import (
	"slices"

	"autotune/search/internal/gp"
)

// dominates reports whether the losses a are nowhere worse than b, and somewhere better.
func dominates(a, b []float64) bool {
	for k := range a {
		if a[k] > b[k] {
			return false
		}
	}
	return !slices.Equal(a, b)
}

// undominated returns the items that no other dominates, in order of their losses.
func undominated[T any](items []T, losses func(T) []float64) []T {
	sorted := slices.SortedStableFunc(slices.Values(items), func(a, b T) int { return slices.Compare(losses(a), losses(b)) })
	var kept []T
	for _, item := range sorted {
		if !slices.ContainsFunc(kept, func(other T) bool { return dominates(losses(other), losses(item)) }) {
			kept = append(kept, item)
		}
	}
	return kept
}

// paretoResults returns the undominated results among those that meet the limits.
func (p *problem) paretoResults() []result {
	within := slices.DeleteFunc(p.results(), func(r result) bool { return r.violation() > 0 || !r.complete() })
	return undominated(within, func(r result) []float64 { return r.loss })
}

// A front is the Pareto front of the losses on one or two objectives, sorted by the first.
type front [][]float64

func newFront(losses [][]float64) front {
	return undominated(losses, func(l []float64) []float64 { return l })
}

// improvement is an outcome's expected improvement on the front. With two objectives it is the expected
// hypervolume improvement over the front's length, which makes the two cases comparable.
func (f front) improvement(outcome []gp.Posterior) float64 {
	if len(outcome) == 1 {
		return outcome[0].ExpectedImprovement(f[0][0])
	}
	// The area is bounded a little beyond the front's ends, so that extending them counts too.
	first, last := f[0], f[len(f)-1]
	right := last[0] + 0.1 + (last[0]-first[0])/4
	top := first[1] + 0.1 + (first[1]-last[1])/4
	return f.expectedArea(outcome, right, top) / (right - first[0] + top - last[1])
}

// expectedArea sums over the vertical strips between the front's points. The objectives are
// independent, so in each strip the expected width and height multiply.
func (f front) expectedArea(outcome []gp.Posterior, right, top float64) float64 {
	area, covered := 0.0, 0.0
	for _, corner := range f {
		reach := outcome[0].ExpectedImprovement(corner[0])
		area += (reach - covered) * outcome[1].ExpectedImprovement(top)
		covered, top = reach, corner[1]
	}
	return area + (outcome[0].ExpectedImprovement(right)-covered)*outcome[1].ExpectedImprovement(top)
}
