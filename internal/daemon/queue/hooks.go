package queue

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"github.com/cenkalti/backoff/v5"

	"autotune/internal/record"
	"autotune/internal/report"
)

const (
	pending = "pending"

	webhookTimeout    = 10 * time.Second
	webhookRetryLimit = time.Hour
	commandTimeout    = 5 * time.Minute
)

// Check refuses a webhook that could never be called. Its error does not quote the URL.
func (h Hooks) Check() error {
	address, err := url.Parse(h.Webhook)
	if h.Webhook != "" && (err != nil || address.Hostname() == "" || address.Scheme != "http" && address.Scheme != "https") {
		return Errorf(Invalid, "the webhook is not an http:// or https:// URL")
	}
	return nil
}

// hookPayload is what a hook receives. Chat services show its text.
type hookPayload struct {
	Event string `json:"event"`
	Text  string `json:"text"`
	Study Study  `json:"study"`

	// Of a watch's gain.
	Command        string `json:"command,omitempty"`
	Report         string `json:"report,omitempty"` // the path of its HTML
	ReportMarkdown string `json:"report_markdown,omitempty"`
}

// Outcome says in a line how a study stands, or what came of it.
func (s Study) Outcome() string {
	if s.State == Finished && s.Progress != nil && s.Progress.Best != nil {
		return report.Conclusion(*s.Progress.Best)
	}
	if a := s.Activity; a != nil && s.State == Running {
		line := fmt.Sprintf("trial %d (%s): %s", a.Trial, a.Phase, a.Stage)
		if a.WaitsFor != nil {
			line = fmt.Sprintf("trial %d (%s): waiting for study %s to finish measuring on this machine", a.Trial, a.Phase, strings.Join(a.WaitsFor, " and study "))
		}
		if running := s.Progress.Trials[record.Running]; running > 1 {
			line += fmt.Sprintf("; %d trials are running", running)
		}
		return line
	}
	return s.Reason
}

// startHooks calls an ended study's pending hooks. One stays pending until it has returned, so a crash repeats it.
func (q *Queue) startHooks(ctx context.Context, e *entry) {
	e.hooksStarted = true
	q.skipHooks(e)
	q.pruneSecrets(e)
	study := e.Study
	call := func(status func(*storedStudy) *string, hook func(context.Context, Submission, hookPayload) error) {
		if *status(&e.storedStudy) != pending {
			return
		}
		submission, err := q.storage.submission(study.ID)
		text := strings.TrimSuffix(fmt.Sprintf("autotune study %s %s: %s", study.ID, study.State, study.Outcome()), ": ")
		q.goroutines.Go(func() {
			payload, reportErr := hookPayload{Event: "study.ended", Text: text, Study: study}.withGain()
			if err = cmp.Or(err, reportErr); err == nil {
				err = hook(ctx, submission, payload)
			}
			if err != nil && ctx.Err() != nil {
				return
			}
			q.mu.Lock()
			defer q.mu.Unlock()
			if !e.Ended.Equal(study.Ended) { // it has been resumed since
				return
			}
			next := e.storedStudy
			if *status(&next) = "done"; err != nil {
				*status(&next) = "failed: " + err.Error()
				q.log.Warn("a hook of study "+study.ID+" failed", "error", err)
			}
			q.commitOrLog(e, next)
			q.pruneSecrets(e)
		})
	}
	call(func(r *storedStudy) *string { return &r.Webhook }, postWebhook)
	call(func(r *storedStudy) *string { return &r.OnEnd }, q.runCommand)
}

func (q *Queue) pruneSecrets(e *entry) {
	if err := q.storage.pruneSecrets(e.Study); err != nil {
		q.log.Error("the secrets of study "+e.ID+" are still on disk", "error", err)
	}
}

// webhookClient follows no redirect, which would turn the POST into a GET and call that a success.
var webhookClient = &http.Client{Timeout: webhookTimeout, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}

func postWebhook(ctx context.Context, s Submission, a hookPayload) error {
	body, err := json.Marshal(a)
	if err != nil {
		return err
	}
	_, err = backoff.Retry(ctx, func() (any, error) {
		request, err := http.NewRequestWithContext(ctx, http.MethodPost, s.Webhook, bytes.NewReader(body))
		if err != nil {
			return nil, backoff.Permanent(err)
		}
		request.Header.Set("Content-Type", "application/json")
		response, err := webhookClient.Do(request)
		if err != nil {
			return nil, err
		}
		response.Body.Close()
		refused := fmt.Errorf("the webhook answered %d", response.StatusCode)
		switch code := response.StatusCode; {
		case code < http.StatusMultipleChoices:
			return nil, nil
		case code >= http.StatusInternalServerError, code == http.StatusRequestTimeout, code == http.StatusTooManyRequests:
			return nil, refused
		}
		return nil, backoff.Permanent(refused)
	}, backoff.WithMaxElapsedTime(webhookRetryLimit))
	if urlErr, ok := errors.AsType[*url.Error](err); ok {
		return urlErr.Err // without the URL
	}
	return err
}

// runCommand passes the study as data: on standard input, and in variables. The output is dropped, as nothing masks it.
func (q *Queue) runCommand(ctx context.Context, s Submission, a hookPayload) error {
	body, err := json.Marshal(a)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, commandTimeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, "/bin/sh", "-c", s.OnEnd)
	cmd.Dir, cmd.Stdin, cmd.WaitDelay = s.Dir, bytes.NewReader(append(body, '\n')), time.Second
	cmd.Env = append(q.environ(s), "AUTOTUNE_STUDY_ID="+a.Study.ID, "AUTOTUNE_STUDY_STATE="+string(a.Study.State),
		"AUTOTUNE_STUDY_FOLDER="+a.Study.Folder, "AUTOTUNE_STUDY_TEXT="+strings.ReplaceAll(a.Text, "\x00", ""))
	if a.Study.Watch != nil {
		cmd.Env = append(cmd.Env, "AUTOTUNE_WATCH_ID="+a.Study.Watch.Watch, "AUTOTUNE_COMMAND="+a.Command, "AUTOTUNE_REPORT="+a.Report)
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("the command ended with %w", errors.Join(err, ctx.Err()))
	}
	return nil
}
