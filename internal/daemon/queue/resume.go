package queue

import (
	"context"
	"errors"
	"os"
	"path/filepath"

	"autotune/spaces"
)

// correction is a submission with a new space, and what checking it gave.
type correction struct {
	submission Submission
	validation Validation
}

// Resume puts a paused or resumable study back in its place in the queue. A failed one takes its corrected space
// file. A paused one keeps its copy, as the file may since have been edited for another study.
func (q *Queue) Resume(ctx context.Context, id string) (Study, error) {
	study, err := q.Study(id)
	if err != nil {
		return study, err
	}
	var corrected *correction
	var note string
	submission, err := q.storage.submission(id) // if it is damaged, the controller says so
	text := readSpaceFile(submission.Dir, study.Space)
	switch changed := err == nil && !study.SpaceIsCopy && text != "" && text != submission.SpaceText; {
	case changed && study.Resumable:
		submission.SpaceText = text
		validation, err := q.validate(ctx, submission)
		if err == nil && study.Watch != nil {
			err = validation.suitsWatch(study.Resources)
		}
		if refusal, ok := errors.AsType[*RequestError](err); ok {
			return study, Errorf(Invalid, "%s has changed, but study %s cannot use it: %s", study.Space, id, refusal.Message)
		} else if err != nil {
			return study, err
		}
		corrected, note = &correction{submission, validation}, "It was resumed with the corrected "+study.Space+"."
	case changed:
		note = study.Space + " has changed, but the study keeps the copy that was submitted. To use the new one, submit it as a new study."
	case study.Resumable && (study.SpaceIsCopy || text == ""):
		note = "It was resumed with the space as it was submitted, as the daemon cannot read " + study.Space + ". To use a corrected one, submit it as a new study."
	}
	return q.transition(ctx, id, Queued, func(next *storedStudy) error {
		if next.Note = note; corrected == nil {
			return nil
		}
		next.describe(corrected.validation)
		return q.storage.saveSubmission(id, corrected.submission)
	})
}

// readSpaceFile returns "" unless the space is a regular file that the daemon can read. A pipe would block.
func readSpaceFile(dir, path string) string {
	if !filepath.IsAbs(path) {
		path = filepath.Join(dir, path)
	}
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return ""
	}
	text, _ := spaces.Read(path)
	return string(text)
}

// Advice says what to do about a study that can be resumed after a failure.
func (s Study) Advice() string {
	if !s.Resumable {
		return ""
	}
	advice := "Fix the cause and resume it (autotune resume " + s.ID + "). "
	if s.SpaceIsCopy {
		return advice + "The daemon has only a copy of the space, so submit a corrected one as a new study."
	}
	return advice + "A corrected " + s.Space + " is read again."
}
