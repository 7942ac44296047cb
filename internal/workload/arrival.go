package workload

import (
	"time"

	"gonum.org/v1/gonum/stat/distuv"
)

// burstShape is the shape of gamma arrivals. Their gaps vary twice as much as Poisson's, whose shape is 1.
const burstShape = 0.25

// arrivals returns a function that gives n start times in turn, the first at 0. The n gaps are scaled to fill
// exactly the given seconds: left alone, 100 Poisson arrivals miss their rate by 10%, which near saturation
// changes latency far more than any flag does.
func arrivals(process string, st Stream, n int, seconds float64) func() time.Duration {
	total, gap := 0.0, gaps(process, st)
	for range n {
		total += gap()
	}
	elapsed, gap := 0.0, gaps(process, st)
	return func() time.Duration {
		at := elapsed / total * seconds
		elapsed += gap()
		return time.Duration(at*float64(time.Second) + 0.5)
	}
}

func gaps(process string, st Stream) func() float64 {
	r := st.random(forArrivals, 0)
	switch process {
	case Constant:
		return func() float64 { return 1 }
	case Gamma:
		return distuv.Gamma{Alpha: burstShape, Beta: 1, Src: r}.Rand
	}
	return r.ExpFloat64
}
