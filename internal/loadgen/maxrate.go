package loadgen

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"autotune/internal/capacity"
	"autotune/internal/record"
	"autotune/internal/workload"
)

const (
	ratePrecision    = 1.05 // the search ends when a rate that fails is within this factor of one that holds
	steadyLevel      = 50   // with fewer requests, random bursts can look like a backlog or hide one
	maxLevels        = 14
	maxLevelRequests = 50_000
	defaultLevelTime = 30 * time.Second
	idleShare        = 0.1  // with fewer requests than this in flight on average, a lower rate changes nothing
	firstLevelRound  = 1000 // past the rounds of a search for saturation
)

// LevelsPerSearch is about how many runs of its Spec MaxRate takes as long as.
const LevelsPerSearch = 4

// MaxRate finds, on one running server, the highest open-loop rate at which meets accepts the metrics and no backlog
// builds up. It starts from the Spec's rate, or from the server's saturation if there is none, doubles or halves until
// it has a rate on each side, and then bisects to 5%. Every level lasts as long as the Spec's own run would, on prompts of its own.
//
// The Result is that of the best level, with the metric max-rate. If no rate holds, it is that of the lowest, without.
// Errors are as for Run.
func MaxRate(ctx context.Context, target Target, spec workload.Spec, meets func(metrics map[string]float64) bool, options Options) (*Result, error) {
	d, w, err := open(target, spec, options)
	if err != nil {
		return newResult(&phase{spec: w}), err
	}
	defer d.client.close()

	sized := w.HasSize()
	w, notes, err := d.adaptAndWarmUp(ctx, w)
	if err == nil {
		w.Rate, err = d.firstRate(ctx, w)
	}
	if err != nil {
		if errors.Is(err, errOverloaded) {
			err = fmt.Errorf("%w: %w", errGaveUp, err)
		}
		return finishPhase(&phase{spec: w}, err)
	}
	search := rateSearch{driver: d, spec: w, meets: meets, seconds: w.Duration.Seconds()}
	if !sized {
		search.seconds = min(defaultLevelTime.Seconds(), max(defaultRequests/w.Rate, minRunTime.Seconds()))
	} else if w.Requests > 0 {
		search.seconds = float64(w.Requests) / w.Rate
	}
	result, err := search.run(ctx, w.Rate)
	result.Levels, result.Warnings = search.levels, slices.Concat(notes, d.notes, result.Warnings)
	result.LoadCurve = search.curve
	return result, err
}

func (d *driver) firstRate(ctx context.Context, w workload.Workload) (float64, error) {
	if w.Rate > 0 {
		return w.Rate, nil
	}
	found, err := d.findSaturation(ctx, w, 2*defaultLevelTime)
	return threeDigits(openLoopShare * found.best.rate), err
}

type rateSearch struct {
	*driver
	spec    workload.Workload
	meets   func(map[string]float64) bool
	seconds float64 // of each level
	levels  []record.Level
	curve   capacity.Curve
}

func (s *rateSearch) run(ctx context.Context, rate float64) (*Result, error) {
	var best, last *Result
	passing, failing := 0.0, math.Inf(1)
	for len(s.levels) < maxLevels && failing > passing*ratePrecision {
		var met bool
		var err error
		last, met, err = s.try(ctx, rate, 1)
		// A level that overloaded the client says nothing about the server.
		if best != nil && (errors.Is(err, ErrClientLimit) || (!met && last.Client.Limited)) {
			best.Warnings = append(best.Warnings, fmt.Sprintf("the load generator could not sustain %g requests/s, so max-rate is a lower bound", rate))
			best.Client.Limited = true
			break
		}
		if err != nil || last.Hung {
			return last, err
		}
		if met {
			best, passing = last, rate
		} else {
			failing = rate
		}
		switch {
		case math.IsInf(failing, 1):
			rate *= 2
		case passing > 0:
			rate = math.Sqrt(passing * failing)
		case rate*last.Metrics["mean-latency"]/1000 < idleShare && last.Failed*2 < last.Sent, last.OK == 0 && len(s.levels) > 2:
			failing = 0
		default:
			rate = min(rate/2, cmp.Or(last.Metrics["request-rate"], rate))
		}
		rate = threeDigits(rate)
	}
	if best == nil {
		last.Warnings = append(last.Warnings, fmt.Sprintf("no rate met the limits, down to %g requests/s", s.levels[len(s.levels)-1].Rate))
		return last, nil
	}
	if math.IsInf(failing, 1) && !best.Client.Limited {
		best.Warnings = append(best.Warnings, "every rate that was tried met the limits, so max-rate is a lower bound")
	}
	if best.Sent < steadyLevel {
		best.Warnings = append(best.Warnings, fmt.Sprintf("max-rate is based on a step of only %d requests, and may be off by 25%%; set a longer --duration", best.Sent))
	}
	best.Metrics["max-rate"] = best.LoadCurve[0].Rate // below the level's, where its sessions never reached that
	return best, nil
}

func (s *rateSearch) try(ctx context.Context, rate float64, lengthFactor int) (result *Result, met bool, err error) {
	w := s.spec
	w.Rate, w.Concurrency, w.Speedup, w.Duration = rate, 0, 0, 0
	w.Requests = min(lengthFactor*max(int(math.Round(rate*s.seconds)), minTrendRequests), maxLevelRequests)
	p := &phase{driver: s.driver, stage: StageLoadSearch, spec: w}
	result, err = finishPhase(p, p.run(ctx, workload.Stream{Seed: s.options.Seed, Purpose: workload.Search, Round: firstLevelRound + len(s.levels)}))
	_, _, backlog := p.stats.backlog()
	withinLimits := err == nil && result.OK > 0 && !result.Hung && s.meets(result.Metrics)
	met = withinLimits && !backlog
	s.levels = append(s.levels, record.Level{Rate: rate, Requests: w.Requests, Met: met})
	if withinLimits && backlog && lengthFactor == 1 && w.Requests < steadyLevel {
		return s.try(ctx, rate, 2)
	}
	if err == nil {
		s.curve = append(s.curve, result.LoadCurve...)
	}
	return result, met, err
}
