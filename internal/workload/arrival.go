package workload

import (
	"cmp"
	"time"

	"gonum.org/v1/gonum/stat/distuv"
)

const defaultBurstiness = 2

// arrivals returns a function that gives n start times in turn, the first at 0. The n gaps are scaled to fill
// exactly the given seconds: left alone, 100 Poisson arrivals miss their rate by 10%, which near saturation
// changes latency far more than any flag does.
func (s Spec) arrivals(st Stream, n int, seconds float64) func() time.Duration {
	total, gap := 0.0, s.gaps(st)
	for range n {
		total += gap()
	}
	elapsed, gap := 0.0, s.gaps(st)
	return func() time.Duration {
		at := elapsed / total * seconds
		elapsed += gap()
		return time.Duration(at*float64(time.Second) + 0.5)
	}
}

func (s Spec) gaps(st Stream) func() float64 {
	r := st.random(forArrivals, 0)
	switch s.Arrival {
	case Constant:
		return func() float64 { return 1 }
	case Gamma:
		variation := cmp.Or(s.Burstiness, defaultBurstiness)
		return distuv.Gamma{Alpha: 1 / (variation * variation), Beta: 1, Src: r}.Rand
	}
	return r.ExpFloat64
}
