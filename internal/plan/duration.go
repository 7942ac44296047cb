package plan

import (
	"cmp"
	"fmt"
	"math"
	"time"

	"github.com/dustin/go-humanize/english"

	"autotune/internal/capacity"
	"autotune/internal/loadgen"
	"autotune/internal/memory"
	"autotune/internal/record"
)

// MaxLaunchesPerAblation bounds the launches that try the winner without one of its flags.
const MaxLaunchesPerAblation = 2

// EndsWhenConverged reports whether the user left the length of the search open.
func (p *Plan) EndsWhenConverged() bool { return p.Options.Trials == 0 && p.Options.Deadline.IsZero() }

// Ablates reports whether the winner is tried without each of its flags.
func (p *Plan) Ablates() bool { return len(p.Goal.Objectives) == 1 && !p.Options.KeepFlags }

// FewestPairs is how many pairs a deadline must leave time for.
func (p *Plan) FewestPairs() int { return min(p.Options.Confirm, MinPairs) }

// usualStart is a guess at the server's start, once its downloads and caches are in place.
func (p *Plan) usualStart() time.Duration {
	const diskBytesPerSecond = 1 * memory.GiB
	if p.Engine == nil {
		return 0
	}
	start := p.Engine.Server.StartupTime
	if model := p.Sizing.Model; model != nil {
		start += time.Duration(model.Estimate(memory.Launch{}, memory.GPU{}).Weights / diskBytesPerSecond * float64(time.Second))
	}
	return start
}

// LongestStart is the most that a second start is expected to take, however slow the first was.
func (p *Plan) LongestStart() time.Duration { return 2 * p.usualStart() }

// spaceSize counts the space's configurations and a baseline outside it, or is 0 where they are too many to matter.
func (p *Plan) spaceSize() int {
	const tooMany = 10_000
	size, outside := 1, 0
	for _, param := range p.Space.Params {
		values := len(param.Values)
		if r := param.Range; r != nil && r.Step > 0 {
			values = int(min((r.Max-r.Min)/r.Step, tooMany)) + 1
		}
		if size *= values; size == 0 || size > tooMany {
			return 0
		}
		if !Offers(param, p.Baseline.Config[param.Name]) {
			outside = 1
		}
	}
	return size + outside
}

// maxAblationLaunches counts some launches without each flag, and then the shorter command's pairs.
func (p *Plan) maxAblationLaunches() int {
	flags, pairs := len(p.Space.Params), p.Options.Confirm
	if !p.Ablates() || flags < 2 || pairs < 2 { // one pair gives no interval
		return 0
	}
	return MaxLaunchesPerAblation*flags + 2*p.Options.MostPairs()
}

// describeDuration guesses how long a study will take before any trial has shown it.
func (p *Plan) describeDuration(study record.Study) string {
	const stopping = 10 * time.Second
	trials := cmp.Or(float64(study.SpaceSize), math.Inf(1))
	launches := min(trials, cmp.Or(float64(study.Budget), math.Inf(1))) + 2*float64(study.Confirm)
	var further string
	if n := p.maxAblationLaunches(); n > 0 {
		further = fmt.Sprintf("; ablation of the winner's flags may take %d more", n)
	}
	if p.Space.Measure != "" {
		if math.IsInf(launches, 1) {
			return ""
		}
		return fmt.Sprintf("about %.0f runs of your measure command%s", launches, further)
	}
	each := p.usualStart() + p.measuringTime() + stopping
	// The baseline and the pairs run alone, and the search's launches side by side.
	alone, jobs := 1+2*float64(study.Confirm), float64(p.workers.jobs)
	rounds := alone + math.Ceil((launches-alone)/jobs)
	if !study.Deadline.IsZero() && rounds*each.Seconds() > time.Until(study.Deadline).Seconds() {
		return "until the deadline; the first launch will show how many trials fit, and how long each can be"
	}
	return fmt.Sprintf("roughly %s: around %s of about %s each%s", roughly(rounds*each.Seconds()), english.Plural(int(launches), "launch", "launches"), roughly(each.Seconds()), further)
}

func (p *Plan) measuringTime() time.Duration {
	load, calibration := p.Workload, p.Goal.Calibration(p.Options.Deadline)
	measuring := calibration.Budget
	switch {
	case load.Duration > 0:
		measuring = load.Duration
	case load.Requests > 0 && load.Rate > 0:
		measuring = time.Duration(min(float64(load.Requests)/load.Rate, 1e8) * float64(time.Second))
	}
	if p.Goal.SearchesLoad() {
		const levels = 4
		measuring *= levels
	}
	return measuring
}

func roughly(seconds float64) string {
	switch {
	case seconds < 90:
		return fmt.Sprintf("%.0f s", seconds)
	case seconds < 90*60:
		return fmt.Sprintf("%.0f min", seconds/60)
	}
	return fmt.Sprintf("%.1f h", seconds/3600)
}

// Sweep says how curves of latency against load are measured, but not for how long. It is nil where there are none,
// or where every trial's search for the highest rate gives one.
func (p *Plan) Sweep() *loadgen.Sweep {
	if p.Options.NoCurve || p.Space.Measure != "" || p.Goal.SearchesLoad() {
		return nil
	}
	return &loadgen.Sweep{SLOs: capacity.Limits(p.Goal.LoadLimits()), Sizing: p.Options.Demand != capacity.Demand{}}
}

func (p *Plan) describeCurves() string {
	sweep := p.Sweep()
	if sweep == nil || p.Options.Confirm == 0 && !sweep.Sizing {
		return ""
	}
	return fmt.Sprintf("latency against load for the baseline and the winner, in up to %s each (--no-curve)", roughly(sweep.Usual(loadgen.Pace{Requests: math.MaxInt32, Elapsed: p.measuringTime()}).Seconds()))
}
