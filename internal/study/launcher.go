package study

import (
	"cmp"
	"context"
	"slices"
	"time"

	"autotune/internal/bias"
	"autotune/internal/plan"
	"autotune/internal/record"
	"autotune/internal/scheduler"
)

// launcher runs a confirmation's launches. It answers from the store where an earlier run has made them.
type launcher struct{ recorder *recorder }

func (l launcher) Launch(ctx context.Context, launches ...plan.Launch) ([]record.Trial, error) {
	pace := l.recorder.history.pace()
	needed := pace.Finalist
	if len(launches) == 2 {
		needed = pace.Pair()
	}
	jobs := make([]scheduler.Job, len(launches))
	for i, launch := range launches {
		if jobs[i].Launch = launch; l.recorder.history.qualityCheck(launch) != nil {
			needed += l.recorder.history.qualityTime()
		}
		if len(launches) == 2 {
			other := launches[1-i]
			jobs[i].MinHostGPUs = other.Engine.GPUsNeeded(other.Command)
		}
	}
	for attempt := 1; ; attempt++ {
		first, err := l.run(ctx, jobs[0], needed)
		if err != nil || len(jobs) == 1 || first.Role.Is(record.SideFinalist) && first.State != record.OK {
			return []record.Trial{first}, err
		}
		jobs[1].Prefer, jobs[1].Pinned = first.Where, true
		second, err := l.run(ctx, jobs[1], 0)
		if !scheduler.RetryPair(err, attempt) {
			return []record.Trial{first, second}, err
		}
		h := l.recorder.history
		h.log.Warn("restarting a confirmation pair on another worker", "pair", first.Role.Pair, "why", err)
		unpaired := *first.Role
		unpaired.Unpaired = true
		h.Trial(first.Number).Role = &unpaired
		if err := l.recorder.save(h.Trial(first.Number)); err != nil {
			return nil, err
		}
	}
}

// run begins a launch only if what it belongs to, which takes needed, can end before the deadline.
func (l launcher) run(ctx context.Context, job scheduler.Job, needed time.Duration) (record.Trial, error) {
	h := l.recorder.history
	check := h.qualityCheck(job.Launch)
	for _, t := range slices.Backward(h.Trials[h.Study.FirstTrial-1:]) {
		unevaluated := check != nil && check.Script != "" && t.State == record.OK // the quality command is new
		if t.Role != nil && *t.Role == *job.Role && t.Has(job.Config) && t.State != record.Interrupted && !lacksObjective(&t, h.plan.Goal) && !unevaluated {
			return t, nil
		}
	}
	if r := l.recorder; needed > 0 && job.Role.Side != record.SideAblation && job.Role.Side != record.SideCurve && !r.warnedOfTime && !h.hasAblated() {
		r.warnedOfTime = h.warnIfPairsCannotFit(job.Role.Pair)
	}
	if !h.hasTimeFor(needed) {
		return record.Trial{}, plan.ErrOutOfTime
	}
	if job.Prefer == nil {
		job.Prefer, job.Avoid = confirmationWorker(h)
	}
	return l.recorder.scheduler.RunOne(ctx, job)
}

// confirmationWorker is where the next pair should run: where the last did, else the baseline, but on no slow worker.
func confirmationWorker(h *history) (prefer *record.Where, avoid []string) {
	slow := h.Study.Outcome.Slow
	for _, w := range slow {
		isNode := func(t record.Trial) bool { return t.Where != nil && t.Where.Host == w.Where.Host && t.Where.Job != "" }
		if slices.ContainsFunc(h.Trials, isNode) { // Slurm refuses a name that it does not know
			avoid = append(avoid, w.Where.Host)
		}
	}
	otherHost := false
	for _, t := range h.comparable() {
		if t.State == record.OK && t.Where != nil && !bias.IsSlow(slow, t.Where) {
			prefer, otherHost = cmp.Or(prefer, t.Where), otherHost || !slices.Contains(avoid, t.Where.Host)
		}
	}
	if last := h.Trial(len(h.Trials)); last.Role != nil && last.State != record.Interrupted {
		prefer = last.Where
	}
	if !otherHost {
		avoid = nil
	}
	return prefer, avoid
}
