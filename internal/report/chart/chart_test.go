package chart

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"

	_ "autotune/internal/seeded"
)

func plain(value float64) string { return fmt.Sprintf("%.4g", value) }

func TestPointsAlignWithTicks(t *testing.T) {
	axis := Axis{Format: plain, FromZero: true, Max: 100}
	drawn, err := Plot{X: axis, Y: axis, Series: []Series{{Shape: Steps, Points: []Point{{X: 20, Y: 80, Tip: "<b>"}, {X: 60, Y: 40}}}}}.HTML()
	if err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{
		`<circle cx="20%" cy="20%" r="3"><title>&lt;b&gt;</title>`, `d="M20 20H60V60"`,
		`y="20%" dy=".32em" text-anchor="end">80<`, ` x="20%" y="100%" dy="1.5em" text-anchor="middle">20<`,
	} {
		if !strings.Contains(string(drawn), want) {
			t.Errorf("%s is missing from\n%s", want, drawn)
		}
	}
}

func TestAnyValuesFitTheFrameUnderDistinctLabels(t *testing.T) {
	value := rapid.Custom(func(t *rapid.T) float64 {
		return float64(rapid.IntRange(-50, 1000).Draw(t, "digits")) * math.Pow10(rapid.OneOf(rapid.IntRange(-6, 9), rapid.IntRange(-323, 305)).Draw(t, "power"))
	})
	rapid.Check(t, func(t *rapid.T) {
		axis := Axis{Format: plain, FromZero: rapid.Bool().Draw(t, "from zero"), MayBeLog: rapid.Bool().Draw(t, "log")}
		values := rapid.SliceOfN(value, 1, 4).Draw(t, "values")
		r := axis.scaleFor(values)
		var labels []string
		for _, tick := range r.ticks {
			labels = append(labels, plain(tick))
		}
		if len(labels) < minTicks || len(labels) > maxTicks || len(slices.Compact(slices.Clone(labels))) < len(labels) {
			t.Fatalf("the ticks are %v", labels)
		}
		slack := (r.ticks[1] - r.ticks[0]) * 1e-6
		if low, high := bounded(slices.Min(values)), bounded(slices.Max(values)); r.ticks[0] > low+slack || r.ticks[len(r.ticks)-1] < high-slack {
			t.Fatalf("%v lie outside the ticks %v", values, labels)
		}
		for _, v := range append(values, r.ticks...) {
			if at := r.percent(v); !(at >= 0 && at <= 100) {
				t.Fatalf("%g lies at %g%%", v, at)
			}
		}
	})
}

func TestRatiosAreCentredOnNoChange(t *testing.T) {
	half, vast := Span{Low: 0.25, Value: 0.5, High: 1}, Span{Low: 1, Value: 20, High: math.MaxFloat64}
	Align([]*Span{&half, &vast}, true)
	for want, span := range map[[3]float64]Span{{26.86, 50, 38.43}: half, {50, 100, 100}: vast} {
		drawn, _ := span.HTML()
		var got [3]float64
		for i, match := range regexp.MustCompile(`(?:x1|x2|cx)="([\d.]+)%"`).FindAllStringSubmatch(string(drawn), 3) {
			got[i], _ = strconv.ParseFloat(match[1], 64)
		}
		if got != want {
			t.Errorf("the ends and the value lie at %v, want %v", got, want)
		}
	}
}

func TestALogScaleStopsAtItsFloor(t *testing.T) {
	r := Axis{MayBeLog: true, FromZero: true, Floor: 1}.scaleFor([]float64{0, 0.001, 10, 240})
	if !slices.Equal(r.ticks, []float64{1, 3, 10, 30, 100, 300}) || r.percent(0) != 0 || r.percent(0.001) != 0 {
		t.Errorf("the ticks are %v, and 0 lies at %g%%", r.ticks, r.percent(0))
	}
}
