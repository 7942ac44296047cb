package queue

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// validateTimeout allows for an engine that takes minutes to print its help.
const validateTimeout = 10 * time.Minute

// Submit checks a study as its controller will, and queues it. It is on disk when Submit returns.
func (q *Queue) Submit(ctx context.Context, s Submission) (Study, error) {
	r, s, _, err := q.prepare(ctx, s)
	if err != nil {
		return Study{}, err
	}
	return q.add(r, s)
}

// prepare checks a submission, and fills in its defaults.
func (q *Queue) prepare(ctx context.Context, s Submission) (r storedStudy, _ Submission, validation Validation, err error) {
	s.Webhook, s.OnEnd = cmp.Or(s.Webhook, q.options.Hooks.Webhook), cmp.Or(s.OnEnd, q.options.Hooks.OnEnd)
	if s.Dir == "" {
		s.Dir, _ = os.Getwd() // check refuses an empty one
	}
	if err = s.check(); err == nil {
		validation, err = q.validate(ctx, s)
	}
	if err != nil {
		return r, s, validation, err
	}
	s.SpaceText = string(validation.SpaceText)
	r = storedStudy{TimeLimit: validation.TimeLimit, Study: Study{
		State: Queued, Dir: s.Dir, Deadline: validation.Deadline, SpaceIsCopy: readSpaceFile(s.Dir, validation.Space) != s.SpaceText,
	}}
	r.describe(validation)
	if s.Webhook != "" {
		r.Webhook = pending
	}
	if s.OnEnd != "" {
		r.OnEnd = pending
	}
	return r, s, validation, nil
}

func (s *Study) describe(v Validation) {
	s.Space, s.Model, s.Objective, s.SLOs, s.Resources = v.Space, v.Model, v.Objective, v.SLOs, append([]string{}, v.Resources...)
}

func (s Submission) check() error {
	if info, err := os.Stat(s.Dir); err != nil || !info.IsDir() || !filepath.IsAbs(s.Dir) {
		return Errorf(Invalid, "%q is not the absolute path of a folder on the daemon's machine (from another machine, submit with --remote-dir)", s.Dir)
	}
	for name, value := range s.Env {
		if name == "" || strings.ContainsAny(name, "=\x00") || strings.Contains(value, "\x00") {
			name, _, _ = strings.Cut(name, "=")
			return Errorf(Invalid, "env: %q cannot be set as written", name)
		}
	}
	for _, arg := range append([]string{s.OnEnd}, s.Args...) {
		const longest = 100 << 10 // Linux passes no argument over 128 KiB
		if strings.Contains(arg, "\x00") || len(arg) > longest {
			return Errorf(Invalid, "an argument holds a NUL byte, or is over 100 KiB")
		}
	}
	return s.Check()
}

func (q *Queue) validate(ctx context.Context, s Submission) (Validation, error) {
	return q.ask(ctx, s, ControllerConfig{})
}

// ask runs a controller that launches nothing.
func (q *Queue) ask(ctx context.Context, s Submission, config ControllerConfig) (validation Validation, err error) {
	config.ValidateOnly, config.SpaceText = true, []byte(s.SpaceText)
	select {
	case q.validating <- struct{}{}:
		defer func() { <-q.validating }()
	case <-ctx.Done():
		return validation, ctx.Err()
	}
	ctx, cancel := context.WithTimeout(ctx, validateTimeout)
	defer cancel()
	var stdout, stderr bytes.Buffer
	cmd := q.controllerCommand(ctx, s)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	err = execController(cmd, config)
	switch {
	case ctx.Err() != nil:
		return validation, fmt.Errorf("checking the study: %w", ctx.Err())
	case cmd.ProcessState.ExitCode() == exitBadInput:
		return validation, Errorf(Invalid, "%s", exitReason(stderr.String(), err))
	case err != nil:
		return validation, errors.New(exitReason(stderr.String(), err))
	case json.Unmarshal(stdout.Bytes(), &validation) != nil: // as after --help
		return validation, Errorf(Invalid, "the arguments do not describe a study")
	}
	return validation, nil
}

func (q *Queue) add(r storedStudy, s Submission) (Study, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.lastID++
	r.ID, r.Submitted = strconv.Itoa(q.lastID), time.Now()
	r.Folder = filepath.Join(q.storage.studies(), r.ID)
	e := &entry{}
	err := errors.Join(os.Mkdir(r.Folder, 0o755), syncFolder(q.storage.studies()), q.storage.saveSubmission(r.ID, s))
	if err == nil {
		err = q.commit(e, r)
	}
	if err != nil {
		_, _ = os.Remove(r.Folder), q.storage.removeOrphanedSecrets() // the first error says more
		return Study{}, err
	}
	q.entries = append(q.entries, e)
	return e.Study, nil
}
