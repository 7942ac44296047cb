package search

import (
	"errors"
	"math"
	"slices"
	"strconv"
	"strings"
)

// maxLevels keeps a level's index exact in a float64 and within an int on every platform we build for.
const maxLevels = 1 << 52

// An axis is a validated Dimension. It maps between coordinates, level indices and the unit interval.
type axis struct {
	Dimension
	levels int     // 0 if continuous
	scale  float64 // the power of ten that makes every point of a stepped range whole
}

func newAxis(d Dimension) (axis, error) {
	a := axis{Dimension: d}
	switch {
	case d.Choices > 0:
		a.levels, a.Values = d.Choices, nil
	case len(d.Values) > 0:
		for i, v := range d.Values {
			if !finite(v) || i > 0 && v <= d.Values[i-1] {
				return a, errors.New("values must be finite, distinct and ascending")
			}
		}
		a.levels = len(d.Values)
	case !finite(d.Max-d.Min) || d.Min > d.Max:
		return a, errors.New("min and max must be finite, with min at most max")
	case !finite(d.Step) || d.Step < 0:
		return a, errors.New("step must be finite and not negative")
	case d.Log && d.Min <= 0:
		return a, errors.New("a logarithmic range needs a positive min")
	case d.Min == d.Max:
		a.levels, a.Values = 1, []float64{d.Min}
	case d.Step > 0:
		steps := math.Floor((d.Max-d.Min)/d.Step + 1e-9)
		if steps >= maxLevels {
			return a, errors.New("step is too small for this range")
		}
		a.levels = int(steps) + 1
		a.scale = math.Pow10(max(decimals(d.Min), decimals(d.Step)))
	}
	return a, nil
}

func finite(x float64) bool { return !math.IsNaN(x) && !math.IsInf(x, 0) }

func decimals(x float64) int {
	_, fraction, _ := strings.Cut(strconv.FormatFloat(x, 'f', -1, 64), ".")
	return len(fraction)
}

func clamp(x, low, high float64) float64 { return max(low, min(x, high)) }

func (a axis) unordered() bool { return a.Choices > 0 }
func (a axis) isRange() bool   { return a.Choices <= 0 && len(a.Values) == 0 }

// level returns the coordinate of the k-th level.
func (a axis) level(k int) float64 {
	switch {
	case a.unordered():
		return float64(k)
	case len(a.Values) > 0:
		return a.Values[k]
	}
	x := a.Min + float64(k)*a.Step
	if math.Abs(x*a.scale) < maxLevels {
		x = math.Round(x*a.scale) / a.scale
	}
	return min(x, a.Max) + 0 // adding 0 turns -0 into 0
}

func (a axis) nearestLevel(x float64) int {
	return int(clamp(math.Round(a.position(x)), 0, float64(a.levels-1)))
}

// position is x as a fractional level index. Beyond a list it stays within a level of the end.
func (a axis) position(x float64) float64 {
	switch {
	case a.unordered():
		return x
	case a.isRange():
		return (x - a.Min) / a.Step
	case a.levels == 1:
		return 0
	}
	above, _ := slices.BinarySearch(a.Values, x)
	above = max(1, min(above, a.levels-1))
	low, high := a.Values[above-1], a.Values[above]
	return clamp(float64(above-1)+(x-low)/(high-low), -1, float64(a.levels))
}

// span is the range that the unit interval covers, in logarithms if Log is set. A stepped range is widened
// by half a step, so that its ends are drawn as often as their neighbours.
func (a axis) span() (low, high float64) {
	low, high = a.Min, a.Max
	if a.levels > 0 {
		low, high = a.Min-a.Step/2, a.Min+(float64(a.levels)-0.5)*a.Step
	}
	if a.Log {
		return math.Log(max(low, a.Min/2)), math.Log(high)
	}
	return low, high
}

// unit places x in [0, 1], clamping what lies outside the dimension. NaN stays NaN.
func (a axis) unit(x float64) float64 {
	if !a.isRange() {
		return clamp((a.position(x)+0.5)/float64(a.levels), 0, 1)
	}
	if a.Log {
		x = math.Log(max(x, 0))
	}
	low, high := a.span()
	return clamp((x-low)/(high-low), 0, 1)
}

// fromUnit returns the valid coordinate at u.
func (a axis) fromUnit(u float64) float64 {
	u = clamp(u, 0, 1)
	if !a.isRange() {
		return a.level(min(int(u*float64(a.levels)), a.levels-1))
	}
	low, high := a.span()
	x := low + u*(high-low)
	if a.Log {
		x = math.Exp(x)
	}
	switch {
	case a.levels > 0:
		return a.level(a.nearestLevel(x))
	case u == 0:
		return a.Min
	case u == 1:
		return a.Max
	}
	return clamp(x, a.Min, a.Max)
}

// snap returns the valid coordinate closest to x.
func (a axis) snap(x float64) float64 {
	if a.levels == 0 {
		return clamp(x, a.Min, a.Max)
	}
	return a.level(a.nearestLevel(x))
}
