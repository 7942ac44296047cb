package plan

import (
	"cmp"
	"fmt"
	"math"
	"time"

	"autotune/internal/memory"
	"autotune/internal/record"
)

// MaxLaunchesPerAblation bounds the launches that try the winner without one of its flags.
const MaxLaunchesPerAblation = 2

// EndsWhenConverged reports whether the user left the length of the search open.
func (p *Plan) EndsWhenConverged() bool { return p.Options.Trials == 0 && p.Options.Deadline.IsZero() }

// Ablates reports whether the winner is tried without each of its flags.
func (p *Plan) Ablates() bool { return len(p.Goal.Objectives) == 1 && !p.Options.KeepFlags }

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
	const diskBytesPerSecond, stopping = 1 * memory.GiB, 10 * time.Second
	trials := 1.0
	for _, param := range p.Space.Params {
		if trials *= float64(len(param.Values)); param.Range != nil {
			trials = math.Inf(1)
			break
		}
	}
	launches := min(trials+1, cmp.Or(float64(study.Budget), math.Inf(1))) + 2*float64(study.Confirm)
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
	each := p.Engine.Server.StartupTime + p.measuringTime() + stopping
	if model := p.Sizing.Model; model != nil {
		each += time.Duration(model.Estimate(memory.Launch{}, memory.GPU{}).Weights / diskBytesPerSecond * float64(time.Second))
	}
	// The baseline and the pairs run alone, and the search's launches side by side.
	alone, jobs := 1+2*float64(study.Confirm), float64(p.workers.jobs)
	rounds := alone + math.Ceil((launches-alone)/jobs)
	if fitting := max(math.Floor(float64(time.Until(study.Deadline))/float64(each)), 1); !study.Deadline.IsZero() && fitting < rounds {
		rounds, launches, further = fitting, fitting+max(fitting-alone, 0)*(jobs-1), ""
	}
	return fmt.Sprintf("roughly %s: around %.0f launches of about %s each%s", roughly(rounds*each.Seconds()), launches, roughly(each.Seconds()), further)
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
