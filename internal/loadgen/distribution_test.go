package loadgen

import (
	"encoding/json"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"pgregory.net/rapid"

	_ "autotune/internal/seeded"
)

func distributionOf(values ...float64) *distribution {
	d := &distribution{}
	for _, x := range values {
		d.add(x)
	}
	return d
}

func TestPercentilesOfKnownSamples(t *testing.T) {
	wantNear(t, "median", distributionOf(3, 1, 2).ranked().percentile(50), 2, 0)
	wantNear(t, "p90", distributionOf(10, 20, 30, 40).ranked().percentile(90), 37, 1e-12)
	wantNear(t, "p99 of one", distributionOf(7).ranked().percentile(99), 7, 0)
}

func TestPercentilesMatchASort(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		values := rapid.SliceOfN(rapid.Float64Range(0.001, 1e7), 1, 300).Draw(t, "values")
		p := rapid.Float64Range(0, 100).Draw(t, "p")
		got := distributionOf(values...).ranked().percentile(p)

		slices.Sort(values)
		whole, part := math.Modf(p / 100 * float64(len(values)-1))
		want := (1-part)*values[int(whole)] + part*values[min(int(whole)+1, len(values)-1)]
		if math.Abs(got-want) > 0.001*want {
			t.Fatalf("p%g = %g, want %g", p, got, want)
		}
	})
}

func TestIntervalsOfKnownSamples(t *testing.T) {
	upTo := func(n int) ranked {
		d := &distribution{}
		for i := range n {
			d.add(float64(i + 1))
		}
		return d.ranked()
	}
	// The textbook interval for the median of 100 is from the 40th value to the 61st.
	if i := upTo(100).interval(50); *i.Low != 40 || *i.High != 61 || i.Samples != 100 {
		t.Errorf("from %g to %g", *i.Low, *i.High)
	}
	for p, needed := range map[float64]int{99: 368, 95: 72, 90: 36, 50: 6} {
		if few, enough := upTo(needed-1).interval(p), upTo(needed).interval(p); !few.TooFew || few.High != nil || enough.TooFew {
			t.Errorf("p%g does not turn at %d samples", p, needed)
		}
	}
	exact, normal := upTo(normalFrom-1).interval(50), upTo(normalFrom).interval(50)
	wantNear(t, "the width by the normal", *normal.High-*normal.Low, *exact.High-*exact.Low, 0.05)
}

func TestIntervalsCoverTheTruth(t *testing.T) {
	r, covered := rand.New(rand.NewPCG(1, 2)), 0
	for range 1000 {
		d := &distribution{}
		for range 400 {
			d.add(r.ExpFloat64())
		}
		if i := d.ranked().interval(90); *i.Low <= math.Ln10 && math.Ln10 <= *i.High {
			covered++
		}
	}
	if covered < 935 || covered > 980 {
		t.Errorf("%d of 1000 intervals hold the true p90", covered)
	}
}

func TestCurvesFollowTheSamplesAndStaySmall(t *testing.T) {
	var stats stats
	for i := range 100_001 {
		stats.latency.add(1000 + float64(i)/100) // so percentile p is 1000 + 10p
	}
	_, _, curves := stats.summarize(0)
	curve := curves["latency"]
	if len(curves) != 1 || curve.Samples != 100_001 {
		t.Fatalf("want one curve of 100,001 samples, got %v", curves)
	}
	if first, last := curve.Points[0], curve.Points[len(curve.Points)-1]; first[0] != 0 || last[0] != 100 {
		t.Errorf("the curve runs from %v to %v", first, last)
	}
	for _, point := range curve.Points {
		if want := 1000 + 10*point[0]; math.Abs(point[1]/want-1) > 0.001 {
			t.Errorf("p%g is %g, want %g", point[0], point[1], want)
		}
	}
	if encoded, _ := json.Marshal(curve); len(encoded) > 300 {
		t.Errorf("a curve takes %d bytes", len(encoded))
	}
}
