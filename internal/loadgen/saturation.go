package loadgen

import (
	"context"
	"errors"
	"fmt"
	"time"

	"autotune/internal/record"
	"autotune/internal/workload"
)

const (
	levelGrowth  = 4
	levelRounds  = 3 // requests for each user
	maxUsers     = 1024
	minLevelTime = 250 * time.Millisecond // shorter levels measure the scheduler's jitter
	plateauGain  = 1.25                   // a level that gains less than this on those before has found the plateau
	maxFailShare = 0.05
)

// level is what a closed loop achieved.
type level struct {
	users      int
	rate       float64 // requests/s
	throughput float64 // output tokens/s
	latency    time.Duration
	metrics    map[string]float64
}

// saturation is the outcome of raising the load until the rate levels off.
type saturation struct {
	best        level
	kneeLatency time.Duration // of the last level that still raised the rate
	highest     int           // the most users that the server carried
	limit       string        // why the search ended before a plateau; empty if it found one
	probes      []record.Probe
}

// errOverloaded is a level at which requests failed.
var errOverloaded = errors.New("requests failed")

// findSaturation runs closed loops of 1, 4, 16... users. It starts no level that could overrun the time allowed,
// judging by the rate so far; a closed loop cannot pile up a queue that takes longer than that to drain.
func (d *driver) findSaturation(ctx context.Context, spec workload.Workload, allowed time.Duration) (saturation, error) {
	var s saturation
	deadline := time.Now().Add(allowed)
	for round, users, requests := 0, 1, 1; ; round++ {
		l, err := d.measureLevel(ctx, closedLoop(spec, users, requests), round)
		if err != nil {
			s.limit = fmt.Sprintf("at concurrency %d, %v", users, err)
			if s.highest > 0 && (errors.Is(err, ErrClientLimit) || (errors.Is(err, errOverloaded) && d.isAlive(ctx, spec))) {
				return s, nil
			}
			return s, err
		}
		s.probes = append(s.probes, record.Probe{Round: round, Users: users, Requests: requests, Metrics: l.metrics})
		improved := l.rate > plateauGain*s.best.rate
		if round == 1 {
			// The first level is a single request of any length, so it is compared by tokens, is trusted only
			// where going on is costly, and never stands as the result.
			improved = l.throughput > plateauGain*s.best.throughput || s.best.latency < time.Second
			s.best = level{}
		}
		s.highest = users
		if l.rate > s.best.rate {
			s.best = l
		}
		if !improved {
			return s, nil
		}
		s.kneeLatency = l.latency

		affordable := int(s.best.rate * time.Until(deadline).Seconds())
		next := min(levelGrowth*users, maxUsers, affordable/2)
		switch {
		case users == maxUsers:
			s.limit = fmt.Sprintf("it tries no more than %d requests at once", maxUsers)
			return s, nil
		case next < min(2*users, maxUsers):
			s.limit = "a higher load would take too long"
			return s, nil
		}
		users, requests = next, min(max(levelRounds*next, 16, int(s.best.rate*minLevelTime.Seconds())), affordable)
	}
}

func (d *driver) measureLevel(ctx context.Context, spec workload.Workload, round int) (level, error) {
	p := &phase{driver: d, stage: StageCalibrate, spec: spec}
	return p.level(ctx, workload.Stream{Seed: d.options.Seed, Purpose: workload.Search, Round: round})
}

func (p *phase) level(ctx context.Context, stream workload.Stream) (level, error) {
	err := p.run(ctx, stream)
	t := &p.stats
	if err != nil && !errors.Is(err, errGaveUp) {
		return level{}, err
	}
	if t.ok == 0 || (t.failed > 1 && float64(t.failed) > maxFailShare*float64(t.ok+t.failed)) {
		return level{}, fmt.Errorf("%d of %d %w: %s", t.failed, t.ok+t.failed, errOverloaded, t.firstError)
	}
	latency := time.Duration(t.latency.mean() * float64(time.Millisecond))
	rate := t.steadyRate()
	metrics, _, _ := t.summarize(t.end)
	return level{metrics: metrics, users: p.spec.Concurrency, rate: rate, throughput: rate * float64(t.outputTokens) / float64(t.ok), latency: latency}, nil
}

// isAlive distinguishes a server that sheds load from one that has crashed.
func (d *driver) isAlive(ctx context.Context, spec workload.Workload) bool {
	_, err := d.measureLevel(ctx, closedLoop(spec, 1, 1), -1)
	return err == nil
}
