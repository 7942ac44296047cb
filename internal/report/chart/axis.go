package chart

import (
	"math"
	"slices"

	"github.com/aclements/go-moremath/scale"
)

const (
	maxTicks = 6
	margin   = 0.06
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
	// Whole keeps ticks to whole numbers.
	Whole bool
}

// axisScale maps an axis's values to positions and ticks.
type axisScale struct {
	scale scale.Quantitative
	ticks []float64
	isLog bool
}

func (a Axis) scaleFor(values []float64) axisScale {
	low, high := bounded(slices.Min(values)), bounded(slices.Max(values))
	if a.MayBeLog && low > 0 && high/low > logFrom {
		return logScale(low, high)
	}
	fromZero := a.FromZero && low >= 0
	if fromZero {
		low = 0
	}
	// Equal values still need a scale, and one on which the labels differ.
	padding := max((high-low)*margin, max(math.Abs(high), math.Abs(low))*0.005)
	if padding == 0 {
		padding = 1
	}
	s := &scale.Linear{Min: low - padding, Max: high + padding}
	if fromZero || low >= 0 && s.Min < 0 {
		s.Min = 0
	}
	if a.Max > 0 && a.Max >= high {
		s.Max = a.Max
	}
	// The library steps by 1 or 5. Leaving out every other tick adds steps of 2.
	options := scale.TickOptions{Max: 2*maxTicks - 1}
	if a.Whole {
		options.MaxLevel = 1000 // from level 0, whose step is 1
	}
	ticks, _ := s.Ticks(options)
	if len(ticks) > maxTicks {
		step := ticks[1] - ticks[0]
		ticks = slices.DeleteFunc(ticks, func(tick float64) bool { return math.Mod(math.Round(tick/step), 2) != 0 })
	}
	for i, tick := range ticks {
		if math.Abs(tick) < padding*1e-6 { // a zero that rounding has missed
			ticks[i] = 0
		}
	}
	return axisScale{scale: s, ticks: ticks}
}

func logScale(low, high float64) axisScale {
	padding := math.Pow(high/low, margin)
	s := &scale.Log{Min: low / padding, Max: high * padding, Base: 10}
	ticks, minor := s.Ticks(scale.TickOptions{Max: maxTicks})
	if len(ticks) < 3 {
		ticks = slices.DeleteFunc(minor, func(tick float64) bool {
			digit := math.Round(tick / math.Pow(10, math.Floor(math.Log10(tick)+1e-9)))
			return digit != 1 && digit != 3
		})
	}
	return axisScale{scale: s, ticks: ticks, isLog: true}
}

// percent is a value's place along the axis, to a precision that no screen exceeds.
func (r axisScale) percent(value float64) float64 {
	return round(100 * min(max(r.scale.Map(value), 0), 1))
}

func bounded(value float64) float64 {
	if math.Abs(value) < 1/maxMagnitude {
		return 0
	}
	return min(max(value, -maxMagnitude), maxMagnitude)
}

func round(percent float64) float64 { return math.Round(percent*100) / 100 }
