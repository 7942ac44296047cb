package loadgen

import (
	"context"
	"errors"
	"slices"
	"time"

	"autotune/internal/workload"
)

const (
	maxRepeats   = 2
	repeatRounds = 1 << 20 // apart, past the rounds of any search
	loadingRetry = 250 * time.Millisecond
)

// run is runOnce, repeated where the result would describe a server's first moments, or our own ignore_eos.
func (p *phase) run(ctx context.Context, stream workload.Stream) error {
	for repeats := 0; ; repeats++ {
		before := p.coldEvents()
		err := p.runOnce(ctx, stream)
		cold := p.stage != StageWarmUp && (err == nil || errors.Is(err, errStoppedEarly)) && p.coldEvents() > before
		switch {
		case errors.Is(err, errPastEnd):
			// The adaptation is shared with the calibration, so later trials go without it too.
			p.spec.Adaptation.Refused = append(slices.Clip(p.spec.Adaptation.Refused), "ignore_eos")
			p.notes = append(p.notes, err.Error()+", so requests go without it")
		case !cold:
			return err
		case repeats >= maxRepeats:
			p.notes = append(p.notes, "the server still compiled kernels in a third measurement, so its latencies may read too high")
			return err
		}
		*p = phase{driver: p.driver, stage: p.stage, spec: p.spec, cutoff: p.cutoff, maxOutput: p.maxOutput}
		if repeats+1 >= maxRepeats {
			p.cutoff = nil // no repeat could undo a stop that a compilation caused
		}
		// The same prompts would now be found in the server's cache.
		stream.Purpose, stream.Round = workload.Search, stream.Round+repeatRounds
		if p.stage == StageMeasure && p.options.OnMeasure != nil {
			p.options.OnMeasure()
		}
	}
}

// coldEvents counts the delays so far that a warm server does not have.
func (d *driver) coldEvents() int {
	events := int(d.waits.Load())
	if d.options.Compilations != nil {
		events += d.options.Compilations()
	}
	return events
}

func (p *phase) mayDropIgnoreEOS() bool {
	return p.traffic != nil && p.spec.Adaptation != nil && !slices.Contains(p.spec.Adaptation.Refused, "ignore_eos")
}

// completeWhenLoaded sends a request again for as long as the server may say that it is loading.
func (p *phase) completeWhenLoaded(ctx context.Context, body []byte, a *answer) {
	for {
		p.client.complete(ctx, p.spec.Path(), body, p.spec.Timeout, a)
		if !a.failure.isLoading() || time.Now().After(p.options.LoadedBy) || !p.sleepUntil(ctx, p.now()+loadingRetry) {
			return
		}
		a.failure = nil
		p.waits.Add(1)
		p.watchdog.token(p.now()) // it answers, so it has not hung
	}
}
