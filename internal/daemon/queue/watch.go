package queue

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/google/renameio/v2"

	"autotune/internal/record"
	"autotune/internal/report"
	"autotune/internal/report/evidence"
	"autotune/internal/report/page"
	"autotune/internal/store"
	"autotune/objectives"
)

// WatchSecrets begins the names of the watches' files among the secrets.
const WatchSecrets = "watch-"

// skipped is the state of the hooks of a watch's study that confirmed no gain: they may apply what they are given.
const skipped = "skipped"

// Origin says which watch queued a study, and why.
type Origin struct {
	Watch string `json:"id"`
	Round int    `json:"round"`
	Cause string `json:"cause"`
}

// Question asks the performance model about a submission's own command, under its workload.
type Question struct {
	// Observed is what a running server measured under that workload.
	Observed objectives.Metrics
	// Rank asks for the best settings too, which takes longer.
	Rank bool
	// GPU, if not empty, is the model of the server's GPUs, in place of those that a study would get.
	GPU      string
	GPUBytes uint64
}

// Forecast answers a [Question].
type Forecast struct {
	// Unknown, if not empty, says why the model cannot predict.
	Unknown string
	// MaxRate is the highest rate within the SLOs at which the command is predicted to serve this traffic.
	MaxRate float64
	// Gain is the ratio of the best settings to the command, above 1 when better.
	Gain float64
	// MeetsSLOs says that the best settings are predicted to meet the SLOs, and the command to miss one.
	MeetsSLOs bool
	// Overloaded says that even the best settings are predicted to miss an SLO by far.
	Overloaded bool
	// Unranked, if not empty, says why the model cannot compare settings.
	Unranked string
}

// Check validates a watch's submission without queueing it. It may claim any resources.
func (q *Queue) Check(ctx context.Context, s Submission) (Study, Validation, error) {
	r, _, validation, err := q.prepare(ctx, s)
	return r.Study, validation, cmp.Or(err, validation.suitsWatch(validation.Resources))
}

// suitsWatch is checked whenever a watch's space is read, as it may have been edited.
func (v Validation) suitsWatch(allowed []string) error {
	if v.HasMeasure {
		return Errorf(Invalid, "a watch's studies send the recorded traffic to servers of their own, so leave the measure command out of %s", v.Space)
	}
	if i := slices.IndexFunc(v.Resources, func(resource string) bool { return !slices.Contains(allowed, resource) }); i >= 0 {
		return Errorf(Invalid, "it would now use %s, which it did not before, and which may be the watched server's; stop the watch and start a new one", v.Resources[i])
	}
	return nil
}

// Forecast runs the performance model in a child, as a study would be run: in the submission's folder and environment.
func (q *Queue) Forecast(ctx context.Context, s Submission, question Question) (Forecast, error) {
	validation, err := q.ask(ctx, s, ControllerConfig{Question: &question})
	return validation.Forecast, err
}

// SubmitFor queues a watch's study, which may claim only the allowed resources, and ends by the deadline if there is one.
func (q *Queue) SubmitFor(ctx context.Context, origin Origin, s Submission, allowed []string, deadline time.Time) (Study, error) {
	r, s, validation, err := q.prepare(ctx, s)
	if err = cmp.Or(err, validation.suitsWatch(allowed)); err != nil {
		return Study{}, err
	}
	r.Watch, r.Deadline = &origin, deadline
	return q.add(r, s)
}

// HasGain reports whether the study has ended with a confirmed gain.
func (s Study) HasGain() bool {
	return s.State == Finished && s.Progress != nil && s.Progress.Best != nil && s.Progress.Best.Verdict == record.Improved
}

// skipHooks settles the pending hooks of a watch's study that has nothing to apply.
func (q *Queue) skipHooks(e *entry) {
	next := e.storedStudy
	for _, hook := range []*string{&next.Webhook, &next.OnEnd} {
		if *hook == pending && next.Watch != nil && !next.HasGain() {
			*hook = skipped
		}
	}
	if next.Webhook != e.Webhook || next.OnEnd != e.OnEnd {
		q.commitOrLog(e, next)
	}
}

// withGain turns the payload of a watch's study into news of its gain, with the command and the report.
func (a hookPayload) withGain() (hookPayload, error) {
	if a.Study.Watch == nil {
		return a, nil
	}
	snapshot, err := store.Read(a.Study.Folder)
	if err != nil {
		return a, err
	}
	document := page.Report(evidence.Of(snapshot, time.Now()))
	var html, markdown bytes.Buffer
	if err := document.WriteHTML(&html); err != nil {
		return a, err
	} else if err := document.WriteMarkdown(&markdown); err != nil {
		return a, err
	}
	a.Event, a.Command = "watch.improved", report.Result(a.Study.Progress.Best.Configuration)
	a.Report, a.ReportMarkdown = filepath.Join(a.Study.Folder, "report.html"), markdown.String()
	a.Text = fmt.Sprintf("autotune watch %s: %s. Study %s: %s\n%s", a.Study.Watch.Watch, a.Study.Watch.Cause, a.Study.ID, a.Study.Outcome(), a.Command)
	return a, renameio.WriteFile(a.Report, html.Bytes(), 0o644, renameio.WithTempDir(a.Study.Folder))
}

// CurrentSpace returns what a submission's space file holds now, or "" if the daemon cannot read it.
func CurrentSpace(s Submission, path string) string { return readSpaceFile(s.Dir, path) }
