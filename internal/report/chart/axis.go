package chart

import (
	"math"
	"slices"

	"github.com/aclements/go-moremath/scale"
)

const (
	minTicks, maxTicks = 3, 6
	// Values that span more than this ratio would lie on top of each other on a linear scale.
	logFrom = 25
	// A measure command may print any number. Near the ends of float64, the search for ticks would never end.
	maxMagnitude = 1e30
)

// Axis says how to read one direction of a chart.
type Axis struct {
	Label  string
	Format func(float64) string // a value with its unit
	// FromZero starts a linear scale at 0, and Max, if positive, ends it.
	FromZero bool
	Max      float64
	// MayBeLog allows a logarithmic scale, where the values call for one.
	MayBeLog bool
	// Floor is where a logarithmic scale may end. Smaller values are drawn at its edge.
	Floor float64
	// Whole keeps ticks to whole numbers.
	Whole bool
}

// axisScale maps an axis's values to positions and ticks.
type axisScale struct {
	scale scale.Quantitative
	ticks []float64
	isLog bool
}

// scaleFor makes a scale that begins and ends on a tick, so that every value lies between two labels.
func (a Axis) scaleFor(values []float64) axisScale {
	low, high := bounded(slices.Min(values)), bounded(slices.Max(values))
	if floor := max(low, a.Floor); a.MayBeLog && floor > 0 && high/floor > logFrom {
		ticks := logTicks(floor, high)
		return axisScale{scale: &scale.Log{Min: ticks[0], Max: ticks[len(ticks)-1], Base: 10}, ticks: ticks, isLog: true}
	}
	if a.FromZero {
		low = min(low, 0)
	}
	if a.Max > 0 {
		high = max(high, a.Max)
	}
	// Equal values still need a scale, and one on which the labels differ.
	if least := max(-low, high) / 100; least == 0 {
		high = 1
	} else if high-low < least {
		low, high = low-least/2, high+least/2
	}
	ticks := a.linearTicks(low, high)
	return axisScale{scale: &scale.Linear{Min: ticks[0], Max: ticks[len(ticks)-1]}, ticks: ticks}
}

// linearTicks takes the smallest round step that encloses the range.
func (a Axis) linearTicks(low, high float64) (ticks []float64) {
	const rounding = 1e-9
	for power := int(math.Floor(math.Log10((high - low) / maxTicks))); ; power++ {
		for _, digit := range []float64{1, 2, 5} {
			step := digit * math.Pow10(power)
			first, last := math.Floor(low/step+rounding), math.Ceil(high/step-rounding)
			if last-first >= maxTicks || a.Whole && step < 1 {
				continue
			}
			for i := first; i <= last || len(ticks) < minTicks; i++ {
				ticks = append(ticks, i*step)
			}
			return ticks
		}
	}
}

// logTicks takes the finest ladder of round values that encloses the range: 1, 2, 5, then 1, 3, then powers of ten.
func logTicks(low, high float64) []float64 {
	for level := 0; ; level++ {
		digits, decades := [][]float64{{1, 2, 5}, {1, 3}, {1}}[min(level, 2)], max(level-1, 1)
		var ticks []float64
		for i, power := 0, int(math.Floor(math.Log10(low))); len(ticks) == 0 || ticks[len(ticks)-1] < high; i++ {
			tick := digits[i%len(digits)] * math.Pow10(power+i/len(digits)*decades)
			if tick <= low {
				ticks = nil
			}
			ticks = append(ticks, tick)
		}
		if len(ticks) <= maxTicks {
			return ticks
		}
	}
}

// percent is a value's place along the axis, to a precision that no screen exceeds.
func (r axisScale) percent(value float64) float64 {
	if r.isLog && value <= 0 {
		return 0
	}
	return round(100 * min(max(r.scale.Map(value), 0), 1))
}

func bounded(value float64) float64 {
	if math.Abs(value) < 1/maxMagnitude {
		return 0
	}
	return min(max(value, -maxMagnitude), maxMagnitude)
}

func round(percent float64) float64 { return math.Round(percent*100) / 100 }
