package workload

import (
	"cmp"
	"math"
	"time"
)

// Scaled returns so many times the load, for a server with so many times the GPUs. A trace keeps its requests and is
// replayed faster. Any other run gets more requests, so that it lasts as long, and never fewer.
func (s Spec) Scaled(share float64) Spec {
	if share == 1 {
		return s
	}
	times := func(n int, by float64) int { return max(int(math.Round(float64(n)*by)), min(n, 1)) }
	if s.Timed() {
		if s.Duration = time.Duration(float64(s.Duration) / share); s.Rate == 0 {
			s.Speedup = cmp.Or(s.Speedup, 1) * share
		}
	} else {
		s.Requests = times(s.Requests, max(share, 1))
	}
	if s.Rate, s.Concurrency = s.Rate*share, times(s.Concurrency, share); s.Warmup != nil {
		s.Warmup = new(times(*s.Warmup, max(share, 1)))
	}
	return s
}

// IsGenerated reports whether every prompt is text of our making.
func (s Spec) IsGenerated() bool { return s.File == "" || s.Contents != nil && !s.Contents.HasText }
