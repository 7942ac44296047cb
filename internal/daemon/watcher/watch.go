// Package watcher runs the daemon's watches: it samples each server, and queues a study when one is due.
//
// A watched server is only ever sent GET requests for its metrics and its version. As in the queue, a decision is on
// disk before it is acted on, so the daemon may be killed at any point.
package watcher

import (
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"autotune/internal/daemon/queue"
	"autotune/internal/traffic"
	"autotune/internal/watch"
	"autotune/objectives"
)

// Request asks for a watch. It holds secrets, so it is kept with the submissions.
type Request struct {
	URLs []string `json:"urls"` // one for each replica
	traffic.Access
	Hours watch.Hours `json:"hours,omitempty"`
	// Sustain is the longest change that is ignored, such as 30m.
	Sustain string `json:"sustain,omitempty"`
	// GPU is the model of the server's GPUs, for predictions. The default is that of those which a study would get.
	GPU string `json:"gpu,omitempty"`
	// Submission is that of each study, but for its workload.
	queue.Submission
}

// State is how a watch stands.
type State string

// The states of a watch.
const (
	Learning    State = "learning" // it has seen too little traffic to judge a change
	Watching    State = "watching"
	Unreachable State = "unreachable"
	Stopped     State = "stopped"
	Damaged     State = "damaged"
)

// Watch is what the API shows of a watch. It holds no secret, and what it points to is never changed.
type Watch struct {
	ID    string `json:"id"`
	State State  `json:"state"`
	// Problem says why the last scrape failed, or why the watch is damaged.
	Problem string `json:"problem,omitempty"`
	// Warning says what its studies may share with the server.
	Warning string `json:"warning,omitempty"`

	URLs      []string         `json:"urls"`
	Engine    string           `json:"engine,omitempty"`
	Space     string           `json:"space"`
	Objective string           `json:"objective"`
	SLOs      []objectives.SLO `json:"slos,omitempty"`
	Hours     watch.Hours      `json:"hours,omitempty"`
	TimeZone  string           `json:"time_zone,omitempty"` // the daemon's, by which the hours go
	Sustain   Seconds          `json:"sustain_seconds"`
	// Resources are all that its studies may claim.
	Resources []string  `json:"claims"`
	Created   time.Time `json:"created"`

	// Latest sums up the samples of the last Sustain.
	Latest   *Point    `json:"latest,omitempty"`
	Headroom *Headroom `json:"headroom,omitempty"`
	Rounds   []Round   `json:"rounds"` // the last hundred, from the oldest
	// Due are the causes that no round has taken up yet, as the model is being asked, or a study has not ended.
	Due []watch.Cause `json:"due,omitempty"`
}

// Seconds is a duration as JSON has it.
type Seconds float64

// Duration converts it.
func (s Seconds) Duration() time.Duration { return time.Duration(float64(s) * float64(time.Second)) }

func (s Seconds) String() string {
	text := s.Duration().String()
	for _, zeros := range []string{"m0s", "h0m"} {
		if strings.HasSuffix(text, zeros) {
			text = text[:len(text)-2]
		}
	}
	return text
}

// Point is one replica's traffic and latency over some time. What the engine does not report is absent.
type Point struct {
	Time          time.Time          `json:"time"` // of its end
	PromptTokens  float64            `json:"prompt_tokens,omitempty"`
	OutputTokens  float64            `json:"output_tokens,omitempty"`
	PrefixHitRate *float64           `json:"prefix_hit_rate,omitempty"`
	Metrics       objectives.Metrics `json:"metrics"`
}

func pointOf(end time.Time, v traffic.Interval) Point {
	p := Point{Time: end, PromptTokens: v.Prompt.Mean(), OutputTokens: v.Output.Mean(), Metrics: v.Metrics()}
	if v.PrefixQueries > 0 {
		p.PrefixHitRate = new(v.PrefixHits / v.PrefixQueries)
	}
	return p
}

// Headroom is how much more of the recent traffic one replica is predicted to carry.
type Headroom struct {
	At time.Time `json:"at"`
	// Rate is that of the busiest recent traffic, and MaxRate the highest that is predicted to meet the SLOs.
	Rate    float64 `json:"rate,omitempty"`
	MaxRate float64 `json:"max_rate"`
	// Unknown, if not empty, says why there is no prediction.
	Unknown string `json:"unknown,omitempty"`
}

// Round is some causes, and what was done about them.
type Round struct {
	Number int           `json:"number"`
	At     time.Time     `json:"at"`
	Causes []watch.Cause `json:"causes"`
	// Tune says that a study is due, and Decision why or why not.
	Tune     bool   `json:"tune"`
	Decision string `json:"decision"`
	// Study is the ID of the study, once it is queued. Outcome says how that stands, or what it waits for.
	Study   string `json:"study,omitempty"`
	Outcome string `json:"outcome,omitempty"`
}

// Cause says what happened.
func (r Round) Cause() string {
	var texts []string
	for _, cause := range r.Causes {
		texts = append(texts, cause.Text)
	}
	return strings.Join(texts, "; ")
}

// AllowedHours is the hours with their time zone, or "" if a study may run at any time.
func (w Watch) AllowedHours() string {
	if w.Hours == "" {
		return ""
	}
	return string(w.Hours) + " " + w.TimeZone
}

// Missed lists the SLOs that the latest traffic missed.
func (w Watch) Missed() (missed []string) {
	for _, slo := range w.SLOs {
		if value, measured := w.Reading(slo); measured && !slo.Met(objectives.Metrics{slo.Reads(): value}) {
			missed = append(missed, slo.String())
		}
	}
	return missed
}

// Reading is the latest value of an SLO's metric, if the server's metrics tell it.
func (w Watch) Reading(slo objectives.SLO) (value float64, measured bool) {
	if w.Latest != nil && watch.Watchable(slo) {
		value, measured = w.Latest.Metrics[slo.Reads()]
	}
	return value, measured
}

// Summary says in a line how the watch stands.
func (w Watch) Summary() string {
	switch last := len(w.Rounds) - 1; {
	case w.Problem != "":
		return w.Problem
	case w.State == Stopped:
		return "It reads nothing, and queues no study."
	case len(w.Due) > 0:
		return "Not judged yet: " + Round{Causes: w.Due}.Cause() + "."
	case last >= 0:
		r := w.Rounds[last]
		outcome, _, _ := strings.Cut(r.Outcome, "\n")
		return strings.TrimSpace(fmt.Sprintf("%s: %s. %s %s", r.At.Local().Format("Mon 2 Jan 15:04"), r.Cause(), r.Decision, outcome))
	case w.State == Learning:
		return fmt.Sprintf("It is learning the usual traffic, which takes at least %s and %s requests.",
			Seconds((watch.SamplesToLearn * w.period()).Round(time.Second).Seconds()), humanize.Comma(watch.RequestsToLearn))
	}
	return "Nothing has changed."
}
