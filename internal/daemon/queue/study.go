// Package queue runs the daemon's studies: each as a child process, its controller, once its resources are free.
//
// A change is on disk before it is acknowledged or acted on, so the daemon may be killed at any point. A controller
// stops when its standard input closes, so none outlives the daemon for long.
package queue

import (
	"fmt"
	"strings"
	"time"

	"autotune/internal/record"
	"autotune/internal/report"
)

// State is where a study is in the queue.
type State string

// The states of a study. The last four are final.
const (
	Queued    State = "queued"
	Running   State = "running"
	Paused    State = "paused"
	Finished  State = "finished"
	Failed    State = "failed"
	Cancelled State = "cancelled"
	Expired   State = "expired" // its deadline passed while it did not run
)

// States lists every state.
var States = []State{Queued, Running, Paused, Finished, Failed, Cancelled, Expired}

// Final reports whether a study in this state has ended. Only one that is [Study.Resumable] may run again.
func (s State) Final() bool { return s != Queued && s != Running && s != Paused }

// Study is what the API shows of a study. It holds no secret, and what it points to is never changed.
type Study struct {
	ID    string `json:"id"`
	State State  `json:"state"`
	// Reason says why it waits, or why it ended.
	Reason string `json:"reason,omitempty"`
	// Resumable marks a study that failed for a cause that can be fixed. Its submission is kept for that.
	Resumable bool     `json:"resumable,omitempty"`
	Folder    string   `json:"folder"`
	Dir       string   `json:"dir"` // where it was submitted
	Space     string   `json:"space"`
	Model     string   `json:"model,omitempty"`
	Objective string   `json:"objective"`
	SLOs      []string `json:"slos,omitempty"`
	// SpaceIsCopy says that the daemon did not see the submitted space in a file, and so can read no correction.
	SpaceIsCopy bool `json:"space_is_copy,omitempty"`
	// Note says which space the last resume used, where that is in doubt.
	Note string `json:"note,omitempty"`
	// Resources are what it may occupy: GPUs by UUID, ssh hosts, or this machine. No two running studies share one.
	Resources []string `json:"claims"`

	Submitted time.Time `json:"submitted"`
	Started   time.Time `json:"started,omitzero"`
	Deadline  time.Time `json:"deadline,omitzero"`
	Ended     time.Time `json:"ended,omitzero"`

	Progress *report.Status `json:"progress,omitempty"` // from its first start on
	Activity *Activity      `json:"activity,omitempty"` // while a trial runs

	Watch *Origin `json:"watch,omitempty"` // if a watch queued it

	// Webhook and OnEnd are "pending", "done", "skipped", or "failed: " and the cause.
	Webhook string `json:"webhook,omitempty"`
	OnEnd   string `json:"on_end,omitempty"`
}

// Launches counts its trials, of every phase and state.
func (s Study) Launches() (launches int) {
	if s.Progress != nil {
		for _, count := range s.Progress.Trials {
			launches += count
		}
	}
	return launches
}

// Activity is what the latest trial is doing.
type Activity struct {
	Trial int    `json:"trial"`
	Phase string `json:"phase"`
	Stage string `json:"stage"`
	// WaitsFor names the daemon's studies that hold the machine, while the trial waits for it.
	WaitsFor []string `json:"waits_for,omitempty"`
}

// Submission asks for a study. It may hold secrets, so it is kept apart, and only while it is needed.
type Submission struct {
	Args []string `json:"args"` // the study's flags
	Dir  string   `json:"dir,omitempty"`
	// Env overrides the daemon's own environment.
	Env map[string]string `json:"env,omitempty"`
	// SpaceText stands for the file that --space names.
	SpaceText string `json:"space_text,omitempty"`
	Hooks
}

// Hooks say what is notified when a study ends.
type Hooks struct {
	Webhook string `json:"webhook,omitempty"`
	OnEnd   string `json:"on_end,omitempty"` // for sh -c
}

// RequestError is an error that the caller must fix.
type RequestError struct {
	Kind    ErrorKind
	Message string
}

// ErrorKind is what is wrong with a request.
type ErrorKind int

// The kinds of [RequestError].
const (
	Invalid ErrorKind = iota
	NotFound
	Conflict
)

func (r *RequestError) Error() string { return r.Message }

// Errorf formats a [RequestError].
func Errorf(kind ErrorKind, format string, args ...any) error {
	return &RequestError{Kind: kind, Message: fmt.Sprintf(format, args...)}
}

// Goal is the objective, and the SLOs.
func (s Study) Goal() string { return strings.Join(append([]string{s.Objective}, s.SLOs...), ", ") }

// Confirmed is the result that stands while a resumed search goes on, if there is one.
func (s Study) Confirmed() string {
	if p := s.Progress; s.State != Finished && p != nil && p.Best != nil && p.Best.Gain.Pairs > 1 && (p.Best.Verdict == record.Improved || p.Best.Verdict == record.KeepBaseline) {
		return report.Conclusion(*p.Best)
	}
	return ""
}
