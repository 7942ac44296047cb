package search

import (
	"math"

	"autotune/search/internal/gp"
)

// inputs describes the axes to the Gaussian process.
func (s *space) inputs() []gp.Input {
	inputs := make([]gp.Input, len(s.axes))
	for i, a := range s.axes {
		inputs[i] = gp.Input{Unordered: a.unordered(), Sentinel: a.startsWithSentinel()}
	}
	return inputs
}

// startsWithSentinel detects lists such as 0, 1024, 4096. Servers often read 0 or -1 as "no limit".
func (a axis) startsWithSentinel() bool {
	return len(a.Values) > 2 && (a.Values[0] == 0 || a.Values[0] == -1) && a.Values[1] > 1
}

// features encodes a point for the Gaussian process.
func (s *space) features(p Point) []float64 {
	features := make([]float64, len(p))
	for i, a := range s.axes {
		features[i] = a.feature(p[i])
	}
	return features
}

// feature is 0 at an ordered axis's first point and 1 at its last. Sizes and counts tend to act by ratio,
// so a positive linear axis uses the mean of its linear and logarithmic positions.
func (a axis) feature(x float64) float64 {
	if a.unordered() || math.IsNaN(x) {
		return x
	}
	if a.levels == 1 {
		return 0.5
	}
	low, high := a.snap(math.Inf(-1)), a.snap(math.Inf(1))
	feature := (x - low) / (high - low)
	if !a.isRange() {
		feature = a.position(x) / float64(a.levels-1)
	}
	if low > 0 {
		byRatio := math.Log(max(x, 0)/low) / math.Log(high/low)
		if a.Log {
			feature = byRatio
		} else {
			feature = (feature + byRatio) / 2
		}
	}
	return clamp(feature, -0.25, 1.25)
}
