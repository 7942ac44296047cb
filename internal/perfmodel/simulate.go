package perfmodel

import (
	"cmp"
	"math"
	"slices"

	"autotune/objectives"
)

// maxStretch is the most steps of the same decodes that are timed as one, by the step in their middle.
const maxStretch = 64

// replica simulates one scheduler and its clients.
type replica struct {
	scheduler
	costs    costs
	load     Load
	sessions []int       // the first request of each that has not started
	arriving []*sequence // sent, and not yet seen by the scheduler, soonest first
	pool     []sequence  // by request
	now      float64
	// seenUntil is the latest arrival that the next step can include.
	seenUntil float64
	timings   *timings
}

// simulate returns a load test's metrics.
func simulate(s Server, z coefficients, load Load) objectives.Metrics {
	count := max(s.Replicas, 1) * max(s.Pipeline, 1)
	if load.Users > 0 {
		count = min(count, load.Users)
	}
	sessions := make([][]int, count)
	for i, started := 0, 0; i < len(load.Requests); i++ {
		if !load.Requests[i].Follows {
			sessions[started%count] = append(sessions[started%count], i)
			started++
		}
	}
	// The work is that of all stages, so their caches add up, and are shared by as many batches as there are stages.
	t, pool := newTimings(load), make([]sequence, len(load.Requests))
	for i := range count {
		r := replica{
			scheduler: scheduler{Scheduler: s.Scheduler, cache: newCache(&s, z, load)},
			costs:     s.costs(z), load: load, sessions: sessions[i], pool: pool, timings: t,
		}
		r.StepTokens, r.Sequences = max(r.StepTokens, 1), max(r.Sequences, 1)
		r.run((load.Users + count - 1 - i) / count)
	}
	return t.metrics(s.GPUs())
}

func (r *replica) run(users int) {
	for n := 0; len(r.sessions) > 0 && (r.load.Users == 0 || n < users); n++ {
		r.startSession()
	}
	for len(r.arriving)+len(r.waiting)+len(r.running) > 0 {
		if len(r.waiting)+len(r.running) == 0 {
			r.now = max(r.now, r.arriving[0].visible)
			r.seenUntil = r.now
		}
		for len(r.arriving) > 0 && r.arriving[0].visible <= r.seenUntil {
			r.waiting, r.arriving = append(r.waiting, r.arriving[0]), r.arriving[1:]
		}
		r.step(r.schedule())
	}
}

func (r *replica) startSession() {
	index, at := r.sessions[0], r.now
	if r.sessions = r.sessions[1:]; r.load.Users == 0 {
		at = r.load.Requests[index].At
	}
	r.send(index, at)
}

func (r *replica) send(index int, at float64) {
	if r.load.Users > 0 && r.load.Seconds > 0 && at >= r.load.Seconds {
		return
	}
	q, request := &r.pool[index], &r.load.Requests[index]
	*q = sequence{Request: request, index: index, sent: at, visible: at + r.costs.frontEnd + r.costs.tokenizer*float64(request.Prompt)}
	// Requests reach the scheduler in the order in which they were sent.
	i, _ := slices.BinarySearchFunc(r.arriving, at, func(other *sequence, at float64) int { return cmp.Or(cmp.Compare(other.sent, at), -1) })
	r.arriving = slices.Insert(r.arriving, i, q)
}

// step runs the scheduled batch and, if it is steady, as many more of it as nothing interrupts.
func (r *replica) step(steady bool) {
	var b batch
	work, steps := r.cache.work, maxStretch
	for _, q := range r.running {
		if q.scheduled > 0 {
			b.add(work, float64(q.computed), float64(q.scheduled))
			steps = min(steps, q.Output-q.generated)
		}
		if q.scheduled == q.behind() {
			b.sampled++
		}
	}
	seconds := r.costs.seconds(&b)
	if steps = max(steps, 1); steady {
		steps = r.stretch(steps, seconds)
		more := b.sequences * float64(steps-1) / 2
		b.cacheBytes, b.cacheFLOPs = b.cacheBytes+more*work.FullBytes, b.cacheFLOPs+more*work.FullFLOPs
		seconds = r.costs.seconds(&b)
	} else {
		steps = 1
	}
	start := r.now
	r.now += seconds * float64(steps)
	if r.seenUntil = r.now; r.Overlap {
		r.seenUntil -= seconds
	}
	r.calmSteps += steps
	if !b.prompts {
		r.decodeSteps += steps
	}
	r.emit(start, seconds, steps)
}

// stretch cuts a number of steps to those before the next arrival, and before the cache is full.
func (r *replica) stretch(steps int, seconds float64) int {
	most := 1 + r.cache.free/(float64(len(r.running))*(r.cache.work.FullBytes+r.cache.work.WindowBytes))
	if len(r.arriving) > 0 {
		most = min(most, math.Ceil((r.arriving[0].visible-r.now)/seconds))
	}
	return int(max(min(float64(steps), most), 1))
}

// emit gives out the tokens of some steps, and ends the requests that are complete.
func (r *replica) emit(start, seconds float64, steps int) {
	inRow, ended := 0, false
	for _, q := range r.running {
		sampled := q.scheduled > 0 && q.scheduled == q.behind()
		if q.computed, q.scheduled = q.computed+q.scheduled*steps, 0; steps > 1 {
			r.cache.grow(q, q.computed)
		}
		if sampled {
			switch inRow += steps - 1; {
			case q.generated == 0:
				q.first = start + seconds
			case q.last == start:
				inRow++
			default:
				r.timings.addGaps(start+seconds-q.last, 1)
			}
			q.generated, q.last = q.generated+steps, r.now
		}
		if q.generated >= q.Output {
			r.finish(q)
			ended = true
		}
	}
	if ended {
		r.running = slices.DeleteFunc(r.running, func(q *sequence) bool { return q.generated >= q.Output })
	}
	r.timings.addGaps(seconds, inRow)
}

func (r *replica) finish(q *sequence) {
	r.cache.release(q)
	r.timings.add(q)
	switch next := q.index + 1; {
	case next < len(r.load.Requests) && r.load.Requests[next].Follows:
		r.send(next, r.now+r.load.Requests[next].At)
	case len(r.sessions) > 0:
		r.startSession()
	}
}
