package search

import (
	"math"
	"testing"

	"pgregory.net/rapid"

	_ "autotune/internal/seeded"
)

func anyDimension(t *rapid.T) Dimension {
	low := float64(rapid.IntRange(1, 1000).Draw(t, "low")) / 100
	high := low + float64(rapid.IntRange(0, 100000).Draw(t, "width"))/100
	return rapid.SampledFrom([]Dimension{
		{Choices: 1 + int(high)%5},
		{Values: []float64{-low, 0, high}},
		{Min: -low, Max: high},
		{Min: low, Max: high, Log: true},
		{Min: -low, Max: high, Step: 0.05},
		{Min: low, Max: high, Step: 16, Log: true},
	}).Draw(t, "dimension")
}

func TestTheUnitIntervalMapsToValidCoordinatesAndBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		a, err := newAxis(anyDimension(t))
		if err != nil {
			t.Fatal(err)
		}
		x := a.fromUnit(rapid.Float64Range(-0.1, 1.1).Draw(t, "u"))
		if a.snap(x) != x || a.isRange() && (x < a.Min || x > a.Max) || a.levels > 0 && decimals(x) > 2 {
			t.Fatalf("%v is not a point of the axis", x)
		}
		if back := a.fromUnit(a.unit(x)); math.Abs(back-x) > 1e-9 {
			t.Fatalf("%v came back as %v", x, back)
		}
	})
}
