package loadgen

import (
	"flag"
	"math"
	"os"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

// TestMain fixes the seed of the property tests. -rapid.seed on the command line still wins.
func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1")
	_ = flag.Set("rapid.nofailfile", "true")
	os.Exit(m.Run())
}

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
