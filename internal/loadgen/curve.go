package loadgen

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"autotune/internal/capacity"
	"autotune/internal/workload"
	"autotune/objectives"
)

const (
	firstCurveRound = 2000 // past the rounds of MaxRate
	sketchPoints    = 4
	precisePoints   = 7
	// A sketch takes no longer for a load test that is longer than this.
	longestSketched = 90 * time.Second
	// The points that size a deployment have at least so many requests, or last so long.
	sizingRequests, sizingTime = 150, 6 * time.Second
	// However slow the server, they have enough requests for a backlog to show.
	fewestSizing = 2 * minTrendRequests
)

// Sweep says how to measure a server's latency against its load.
type Sweep struct {
	SLOs []objectives.SLO `json:"slos,omitempty"`
	// Sizing says that GPUs will be counted from it, so that even a short load test gets points of some length.
	Sizing bool          `json:"sizing,omitempty"`
	Time   time.Duration `json:"time"` // at most
}

// IsPrecise reports whether the points are to find the highest rate, and not only to show the curve's shape.
func (s Sweep) IsPrecise() bool { return s.Sizing || len(s.SLOs) > 0 }

// Pace is what a sweep takes from the load test before it.
type Pace struct {
	Requests         int
	Elapsed, Latency time.Duration // of the whole test, and of its median request
	Session          time.Duration // as in a Result
}

func (r *Result) pace() Pace {
	return Pace{r.OK, r.Elapsed, time.Duration(r.Metrics["p50-latency"] * float64(time.Millisecond)), r.Session}
}

// Usual is the time that a sweep wants. It often takes less.
func (s Sweep) Usual(test Pace) time.Duration {
	const spare = 5 * time.Second
	sessions := 3 * test.Session // two in which they arrive, and one for the last to end
	switch {
	case s.Sizing:
		return 7*max(test.Elapsed, sessions, sizingTime, steadyRounds*test.Latency, test.Elapsed*fewestSizing/time.Duration(max(test.Requests, 1))) + spare
	case s.IsPrecise():
		return 6*max(test.Elapsed, sessions) + spare
	}
	return 2*max(min(test.Elapsed, longestSketched), sessions) + spare
}

// Curve measures open loops at several rates, on a server that has just given the result of a Run of the Spec.
// It returns the points that it has when its time is up or the server fails.
func Curve(ctx context.Context, target Target, spec workload.Spec, measured *Result, sweep Sweep, options Options) (capacity.Curve, error) {
	curve := slices.Clone(measured.LoadCurve)
	d, w, err := open(target, spec.WithDefaults(), options)
	if err != nil {
		return curve, err
	}
	defer d.client.close()
	end := time.Now().Add(sweep.Time)
	ctx, cancel := context.WithDeadline(ctx, end)
	defer cancel()

	points, doublings := sketchPoints, 3
	switch {
	case sweep.Sizing:
		points, doublings = precisePoints, 8
	case measured.Sent < minTrendRequests: // such short runs could not place a limit
		points, sweep.SLOs = sketchPoints-1, nil
	case sweep.IsPrecise():
		points = precisePoints
	}
	test := measured.pace()
	for len(curve) < points {
		rate, near := measured.Metrics["request-rate"], false
		if len(curve) > 0 {
			rate, near = nextRate(curve, sweep.SLOs)
		}
		if _, atLeast := curve.MaxRate(sweep.SLOs); atLeast {
			if doublings--; doublings < 0 {
				break
			} else if sweep.IsPrecise() && len(curve) > 2 { // the limit is still to be found
				points++
			}
		}
		rate = threeDigits(rate)
		requests := sweep.requests(rate, near, test)
		if rate <= 0 || float64(requests-1)/rate+max(test.Latency, test.Session).Seconds() > time.Until(end).Seconds() {
			break
		}
		result, err := d.measureRate(ctx, w, rate, requests, len(curve))
		if ctx.Err() != nil || errors.Is(err, ErrClientLimit) || result.Client.Limited { // the point says nothing of the server
			break
		}
		if curve = append(curve, result.LoadCurve...); err != nil || result.Hung || result.OK == 0 {
			return curve, err
		}
	}
	return curve, nil
}

// requests sizes a point. Only those near the limit are as long as the load test, and they shrink with the sweep's time.
func (s Sweep) requests(rate float64, near bool, test Pace) int {
	full, fewest := test.Elapsed, min(test.Requests, minTrendRequests)
	if s.Sizing {
		fewest = fewestSizing
		full = max(full, steadyRounds*test.Latency, time.Duration(min(sizingRequests/rate, sizingTime.Seconds())*float64(time.Second)))
	}
	length := full
	if !s.IsPrecise() {
		length = min(full, longestSketched) / 3
	} else if !near {
		length = full / 3
	}
	share := min(s.Time.Seconds()/s.Usual(test).Seconds(), 1)
	// A server absorbs a burst into its batch, so a run of under a few latencies would hide an overload.
	shortest := min(3*test.Latency, full/2).Seconds()
	if s.IsPrecise() {
		shortest = max(shortest, 2*test.Session.Seconds()*share)
	} else {
		shortest *= share
	}
	seconds := max(length.Seconds()*share, shortest, test.Session.Seconds()) // a shorter run would never reach its rate
	return min(max(int(math.Round(rate*seconds)), fewest), maxLevelRequests)
}

// nextRate finds a rate on each side of the limit, then one on the curve's flat part, and then those near the limit.
func nextRate(curve capacity.Curve, slos []objectives.SLO) (rate float64, near bool) {
	curve = curve.Sorted()
	limit, atLeast := curve.MaxRate(slos)
	switch lowest := curve[0]; {
	case atLeast:
		return 2 * curve[len(curve)-1].Rate, false
	case limit == 0:
		return min(lowest.Rate, cmp.Or(lowest.Saturation, lowest.Rate)) / 2, false
	case lowest.Rate > 0.6*limit:
		return 0.4 * limit, false
	case curve[len(curve)-1].Rate < 1.4*curve.Saturation(): // only a clear overload shows what the server can serve
		return 2 * curve.Saturation(), false
	}
	below, above := 0.0, math.Inf(1)
	for _, p := range curve {
		if p.Rate <= limit {
			below = p.Rate
		} else {
			above = min(above, p.Rate, max(cmp.Or(p.Saturation, p.Rate), limit))
		}
	}
	if gap := above - below; above > 1.25*below && !math.IsInf(above, 1) {
		return min(max(limit, below+gap/3), above-gap/4), true
	}
	for _, share := range []float64{1, 0.92, 1.08, 0.85, 1.15} {
		if !slices.ContainsFunc(curve, func(p capacity.Point) bool { return math.Abs(p.Rate/limit-share) < 0.03 }) {
			return share * limit, true
		}
	}
	return limit, true
}

// RunRates is Run at each of some rates in turn, each with prompts of its own. The Result is the last one's, with the
// points of all. It ends at a rate that hangs the server, or at which every request fails.
func RunRates(ctx context.Context, target Target, spec workload.Spec, rates []float64, options Options) (*Result, error) {
	spec.Rate = slices.Max(rates)
	d, w, err := open(target, spec, options)
	if err != nil {
		return newResult(&phase{spec: w}), err
	}
	defer d.client.close()
	w, notes, err := d.adaptAndWarmUp(ctx, w)
	if err != nil {
		return finishPhase(&phase{spec: w}, err)
	}
	var result *Result
	var curve capacity.Curve
	for i, rate := range rates {
		spec.Rate = rate
		requests := cmp.Or(spec.WithDefaults().Requests, max(int(math.Round(rate*spec.Duration.Seconds())), 1))
		if result, err = d.measureRate(ctx, w, rate, requests, i); err != nil {
			break
		}
		if curve = append(curve, result.LoadCurve...); result.Hung || result.OK == 0 {
			break
		}
	}
	result.LoadCurve, result.Warnings = curve, slices.Concat(notes, d.notes, result.Warnings)
	return result, err
}

func (d *driver) measureRate(ctx context.Context, w workload.Workload, rate float64, requests, round int) (*Result, error) {
	w.Rate, w.Requests, w.Concurrency, w.Speedup, w.Duration = rate, requests, 0, 0, 0
	p := &phase{driver: d, stage: StageCurve, spec: w}
	return finishPhase(p, p.run(ctx, workload.Stream{Seed: d.options.Seed, Purpose: workload.Search, Round: firstCurveRound + round}))
}
