// Package watch decides when a server's tuning may have gone stale, from samples of its traffic.
//
// It is pure: the only time that it knows is that of the samples, so weeks of them are judged in milliseconds.
// It would rather notice a change late than twice, since each notice may cost a night of a GPU.
package watch

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"autotune/internal/traffic"
	"autotune/objectives"
)

const (
	// SamplesToSustain is how many samples make up the longest change that is ignored.
	SamplesToSustain = 6
	// Before it can judge traffic, a Detector needs this many samples and requests, at the least.
	SamplesToLearn, RequestsToLearn = 2 * (SamplesToSustain + 2), 2 * fewestParts * partRequests
	// Recent is how many samples a Detector looks back.
	Recent = 2 * fewestParts * longestPart

	day, week = 24 * time.Hour, 7 * 24 * time.Hour
	// memory is how long traffic that has ended, or an SLO that was missed, stays no news. It covers a weekly cycle.
	memory = week + day

	// Levels have moved once they are this far beyond all that is known; or less far, if they came there in one jump.
	moved, movedByJump, jump = 1.4, 1.15, 1.5
	// The rate has risen once it is this far above its known peak. In the first week, that may be a weekend's.
	risen, risenInFirstWeek = 1.5, 3
)

// Sample is what a deployment did in the few minutes up to End.
type Sample struct {
	End time.Time `json:"end"`
	// Engine names the engines and their versions, or is empty if a replica did not tell.
	Engine string `json:"engine,omitempty"`
	traffic.Interval
}

// Kind is what sort of thing has changed.
type Kind string

// The kinds of cause.
const (
	TrafficMoved  Kind = "traffic"
	EngineChanged Kind = "version"
	SLOMissed     Kind = "slo"
)

// Cause is a reason to ask whether other flags would do better.
type Cause struct {
	Kind Kind   `json:"kind"`
	Text string `json:"text"`
	// Since is when the traffic that matters to it began. It is zero if the traffic has not changed.
	Since time.Time `json:"since,omitzero"`
}

// Detector finds causes. Its exported fields are its state, which is stored; [Detector.Restore] brings back the rest.
type Detector struct {
	SLOs []objectives.SLO `json:"slos,omitempty"`

	Regimes []*regime            `json:"regimes,omitempty"` // from the oldest
	Missed  map[string]time.Time `json:"missed,omitempty"`  // when each SLO last was
	Engines []string             `json:"engines,omitempty"` // the last few, the current one last
	Quiet   *quiet               `json:"quiet,omitempty"`

	rows []row
}

// regime is a kind of traffic that is known: the range of its levels over its first day, and its peak rate.
type regime struct {
	Low   levels    `json:"low"`
	High  levels    `json:"high"`
	Peak  float64   `json:"peak"`
	Began time.Time `json:"began"`
	Seen  time.Time `json:"seen"`
	// RisingUntil ends the day in which a rate that has risen finds its new peak.
	RisingUntil time.Time `json:"rising_until,omitzero"`
}

// quiet is the day after a study was decided on. What else happens to the traffic and the SLOs in it has the same cause.
type quiet struct {
	Until   time.Time `json:"until"`
	Studied levels    `json:"studied"`
	Moved   bool      `json:"moved,omitempty"`
}

// Restore takes a sample that was observed before the Detector's state was stored.
func (d *Detector) Restore(s Sample) {
	d.rows = append(d.rows[max(len(d.rows)+1-Recent, 0):], rowOf(s, d.SLOs))
}

// Observe takes the next sample, and returns the causes that are new.
func (d *Detector) Observe(s Sample) (causes []Cause) {
	d.Restore(s)
	if now, before := spans(d.rows); now != nil {
		causes = d.judgeTraffic(s.End, now, before)
		hasMoved := causes != nil
		causes = append(causes, d.judgeSLOs(s.End, now)...)
		switch q := d.Quiet; {
		case q == nil:
		case s.End.Before(q.Until):
			q.Moved, causes = q.Moved || hasMoved, nil
		default:
			// It is the same time of day again, so what differs from the traffic that was studied is no cycle.
			if change := describeChange(q.Studied, now, moved); q.Moved && change != "" && !hasMoved {
				causes = append(causes, Cause{TrafficMoved, change, now.start()})
			}
			d.Quiet = nil
		}
	}
	return append(causes, d.judgeEngine()...)
}

// Studied says that the causes so far have led to a study.
func (d *Detector) Studied(at time.Time) {
	d.Quiet = &quiet{Until: at.Add(day)}
	if now, _ := spans(d.rows); now != nil {
		d.Quiet.Studied = now.median()
	}
}

// HasLearnt reports whether there has been enough traffic to judge a change by.
func (d *Detector) HasLearnt() bool { return len(d.Regimes) > 0 }

// judgeTraffic learns only from the span before the one that it judges, or a change would be learnt as it came in.
func (d *Detector) judgeTraffic(at time.Time, now, before span) []Cause {
	if before == nil {
		return nil
	}
	if !d.HasLearnt() {
		if before.isSteady() {
			d.addRegime(at, before)
		}
		return nil
	}
	d.learn(at, before)
	margin := moved
	if now.isBeyond(before.median(), before.median(), jump) {
		margin = movedByJump
	}
	var known *regime
	for _, r := range d.Regimes {
		if !now.isBeyond(r.Low, r.High, margin) {
			known, r.Seen = r, at
		}
	}
	if known == nil {
		last := slices.MaxFunc(d.Regimes, func(a, b *regime) int { return a.Seen.Compare(b.Seen) })
		d.addRegime(at, now)
		return []Cause{{TrafficMoved, describeChange(last.nearest(now.median()), now, movedByJump), now.start()}}
	}
	d.Regimes = slices.DeleteFunc(d.Regimes, func(r *regime) bool { return at.Sub(r.Seen) > memory })
	return known.judgeRate(at, now, before)
}

func (d *Detector) addRegime(at time.Time, s span) {
	const most = 16
	d.Regimes = append(d.Regimes[max(len(d.Regimes)+1-most, 0):], &regime{Low: s.median(), High: s.median(), Peak: s.sustainedRate(), Began: at, Seen: at, RisingUntil: at.Add(day)})
}

// learn widens each regime that is in its first day, if the span is near it.
func (d *Detector) learn(at time.Time, s span) {
	for _, r := range d.Regimes {
		if at.Sub(r.Began) > day || !s.isSteady() || s.isBeyond(r.Low, r.High, moved) {
			continue
		}
		for i, level := range s.median() {
			if level > 0 && r.Low[i] == 0 {
				r.Low[i] = level
			}
			if level > 0 {
				r.Low[i], r.High[i] = min(r.Low[i], level), max(r.High[i], level)
			}
		}
	}
}

func (r *regime) nearest(to levels) levels {
	for i := range to {
		to[i] = min(max(to[i], r.Low[i]), r.High[i])
	}
	return to
}

// judgeRate ignores a fall, as flags that carry the peak carry less too.
func (r *regime) judgeRate(at time.Time, now, before span) []Cause {
	margin, rate := risen, now.sustainedRate()
	if at.Sub(r.Began) < week {
		margin, r.Peak = risenInFirstWeek, max(r.Peak, before.sustainedRate())
	}
	switch {
	case at.Before(r.RisingUntil):
		r.Peak = max(r.Peak, rate)
	case rate > margin*r.Peak:
		text := fmt.Sprintf("the rate rose to %.2g times its usual peak", rate/r.Peak)
		r.Peak, r.RisingUntil = rate, at.Add(day)
		return []Cause{{TrafficMoved, text, now.start()}}
	}
	return nil
}

// judgeSLOs reports a miss once: one that returns with each day's peak is no news.
func (d *Detector) judgeSLOs(at time.Time, now span) (causes []Cause) {
	maps.DeleteFunc(d.Missed, func(_ string, last time.Time) bool { return at.Sub(last) > memory })
	for i, slo := range d.SLOs {
		if slices.ContainsFunc(now, func(p part) bool { return !p.misses(i) }) {
			continue
		}
		if _, known := d.Missed[slo.String()]; !known {
			causes = append(causes, Cause{SLOMissed, "the SLO " + slo.String() + " is being missed", now.start()})
		}
		if d.Missed == nil {
			d.Missed = map[string]time.Time{}
		}
		d.Missed[slo.String()] = at
	}
	return causes
}

// judgeEngine waits until a rolling upgrade is over, and takes a rollback for no news.
func (d *Detector) judgeEngine() (causes []Cause) {
	const remembered = 4
	latest := d.rows[max(len(d.rows)-SamplesToSustain-2, 0):]
	engine := latest[0].engine
	isOther := func(r row) bool { return r.engine != engine }
	if engine == "" || strings.Contains(engine, traffic.EngineSeparator) || d.Engines != nil && slices.ContainsFunc(latest, isOther) {
		return nil
	}
	if d.Engines != nil && !slices.Contains(d.Engines, engine) {
		causes = []Cause{{Kind: EngineChanged, Text: fmt.Sprintf("the engine changed from %s to %s", d.Engines[len(d.Engines)-1], engine)}}
	}
	d.Engines = append(slices.DeleteFunc(d.Engines, func(known string) bool { return known == engine }), engine)
	d.Engines = d.Engines[max(len(d.Engines)-remembered, 0):]
	return causes
}
