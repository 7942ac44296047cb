package search

import (
	"math"
	"math/rand/v2"
	"slices"
)

const (
	gridLevels     = 5   // on a continuous or wide range, at first
	gridMaxLevels  = 129 // after the last refinement
	gridWideRange  = 16  // a stepped range with more levels than this is coarsened
	gridCandidates = 256
)

// proposeGrid visits a grid, and halves its spacing on the coarsened ranges each time it is used up.
func proposeGrid(p *problem, rng *rand.Rand) (Point, error) {
	for levels := gridLevels; levels <= gridMaxLevels; levels = 2*levels - 1 {
		grid := p.coarsened(levels)
		if grid.size() == p.size() {
			break
		}
		if points, err := grid.untried(gridCandidates, grid.uniform(rng), rng); err == nil {
			return p.leastOverlapping(points), nil
		}
	}
	points, err := p.untried(gridCandidates, p.uniform(rng), rng)
	if err != nil {
		return nil, err
	}
	return p.leastOverlapping(points), nil
}

// coarsened is the space with each continuous or wide range cut to evenly spaced levels.
func (s *space) coarsened(levels int) *space {
	grid := *s
	grid.axes = slices.Clone(s.axes)
	for i, a := range s.axes {
		if !a.isRange() || a.levels > 0 && a.levels <= max(levels, gridWideRange) {
			continue
		}
		low, high := a.unit(a.Min), a.unit(a.snap(a.Max))
		values := make([]float64, levels)
		for k := range values {
			values[k] = a.fromUnit(low + (high-low)*float64(k)/float64(levels-1))
		}
		values = slices.Compact(values)
		grid.axes[i] = axis{Dimension: Dimension{Values: values}, levels: len(values)}
	}
	return &grid
}

// leastOverlapping picks the point that shares the fewest values with the tried ones. Squaring the count
// penalises shared pairs too, so a grid cut short resembles an orthogonal array.
func (s *space) leastOverlapping(points []Point) Point {
	var best Point
	least := math.MaxInt
	for _, p := range points {
		overlap := 0
		for _, other := range s.triedPoints {
			shared := 0
			for i, x := range p {
				if x == other[i] || math.IsNaN(x) && math.IsNaN(other[i]) {
					shared++
				}
			}
			overlap += shared * shared
		}
		if overlap < least {
			best, least = p, overlap
		}
	}
	return best
}
