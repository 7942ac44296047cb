package queue

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"autotune/internal/report"
	"autotune/internal/store"
	"autotune/probe"
)

// Options configure a queue.
type Options struct {
	Dir string // absolute; the caller ensures that no other queue has it open
	// Tolerance is how many bytes others may hold of a GPU that counts as free.
	Tolerance uint64
	Hooks     Hooks  // for studies that name none
	Token     string // kept from every child
	Log       hclog.Logger
}

// Queue is the daemon's studies. It is safe for concurrent use.
type Queue struct {
	options         Options
	storage         storage
	log             hclog.Logger
	driver          driver
	controllersLock *os.File
	validating      chan struct{} // bounds the submissions that are checked at once
	goroutines      sync.WaitGroup

	mu      sync.Mutex
	entries []*entry // in order of submission
	lastID  int
	changed chan struct{}
}

type entry struct {
	storedStudy
	run     *run      // while a controller holds its resources, whatever its state
	retryAt time.Time // after a crash
	// waitForGPUsUntil ends its wait for a GPU that NVML does not show.
	waitForGPUsUntil time.Time
	hooksStarted     bool // by this daemon
}

// Open reads the queue in a folder. Nothing starts before [Queue.Run].
func Open(options Options) (*Queue, error) {
	q := &Queue{options: options, storage: storage(options.Dir), log: options.Log, changed: make(chan struct{}), validating: make(chan struct{}, 4)}
	if err := errors.Join(q.storage.create(), q.storage.removeOrphanedSecrets()); err != nil {
		return nil, err
	}
	recorded, err := idsIn(q.storage.records())
	if err != nil {
		return nil, err
	}
	folders, err := idsIn(q.storage.studies())
	if err != nil {
		return nil, err
	}
	q.lastID = slices.Max(slices.Concat(recorded, folders, []int{0}))
	for _, number := range recorded {
		q.restore(strconv.Itoa(number))
	}
	if q.controllersLock, err = os.OpenFile(filepath.Join(options.Dir, "controllers.lock"), os.O_CREATE|os.O_RDWR, 0o600); err != nil {
		return nil, err
	}
	q.driver.reader = probe.Open()
	return q, nil
}

func (q *Queue) restore(id string) {
	r, loadErr := q.storage.load(id)
	if loadErr != nil {
		r = q.damagedStudy(id, loadErr)
	}
	if _, err := os.Stat(r.Folder); errors.Is(err, fs.ErrNotExist) && r.State.Final() && r.Webhook != pending && r.OnEnd != pending {
		q.pruneSecrets(&entry{storedStudy: storedStudy{Study: Study{ID: id}}}) // its owner has deleted it
		return
	}
	if r.State == Running || r.State == Queued {
		r.State, r.Reason = Queued, "waiting for the last daemon's trials to stop"
	}
	q.entries = append(q.entries, &entry{storedStudy: r, waitForGPUsUntil: time.Now().Add(driverWait), hooksStarted: loadErr != nil})
}

// damagedStudy keeps listing a study whose record cannot be read. It is never saved, and its submission is left alone,
// so the study goes on if the record is put back.
func (q *Queue) damagedStudy(id string, loadErr error) storedStudy {
	q.log.Error("study "+id+" cannot continue", "error", loadErr)
	study := Study{ID: id, State: Failed, Reason: loadErr.Error(), Folder: filepath.Join(q.storage.studies(), id), Resources: []string{}, Ended: time.Now()}
	if snapshot, err := store.Read(study.Folder); err == nil {
		p := report.StatusOf(snapshot, study.Ended)
		study.Space, study.Model, study.Objective, study.Progress = p.Space, p.Model, p.Objective, &p
	}
	return storedStudy{Study: study}
}

// Close releases the GPU driver, and the folder for the next daemon's controllers.
func (q *Queue) Close() {
	q.driver.reader.Close()
	q.controllersLock.Close()
}

// Studies lists every study, in order of submission.
func (q *Queue) Studies() []Study {
	q.mu.Lock()
	defer q.mu.Unlock()
	studies := make([]Study, len(q.entries))
	for i, e := range q.entries {
		studies[i] = e.Study
	}
	return studies
}

// Study returns one study.
func (q *Queue) Study(id string) (Study, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	e, err := q.find(id)
	if err != nil {
		return Study{}, err
	}
	return e.Study, nil
}

// Latest returns a study, and whether it has ended with its last trial stopped and counted.
func (q *Queue) Latest(id string) (study Study, over bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	e, err := q.find(id)
	if err != nil {
		return Study{}, true
	}
	return e.Study, e.State.Final() && !e.Live
}

// find is the only way from a caller's ID to a path.
func (q *Queue) find(id string) (*entry, error) {
	for _, e := range q.entries {
		if e.ID == id {
			return e, nil
		}
	}
	return nil, Errorf(NotFound, "there is no study %q", id)
}

// Changed returns a channel that is closed at the next change to any study.
func (q *Queue) Changed() <-chan struct{} {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.changed
}

func (q *Queue) broadcast() {
	close(q.changed)
	q.changed = make(chan struct{})
}

// commit makes a change only if it can be saved.
func (q *Queue) commit(e *entry, next storedStudy) error {
	if next.State.Final() && next.Ended.IsZero() {
		next.Ended = time.Now()
	}
	if err := q.storage.save(next); err != nil {
		return fmt.Errorf("saving study %s: %w", next.ID, err)
	}
	if next.State != e.State {
		q.log.Info("study "+next.ID+" is "+string(next.State), reasonField(next.Reason)...)
	}
	e.storedStudy = next
	q.broadcast()
	return nil
}

// commitOrLog records what has already happened, even if it cannot be saved. A later daemon would detect it again.
func (q *Queue) commitOrLog(e *entry, next storedStudy) {
	if err := q.commit(e, next); err != nil {
		q.log.Error("the queue on disk is out of date", "error", err)
		e.storedStudy = next
		q.broadcast()
	}
}

func reasonField(reason string) []any {
	if reason == "" {
		return nil
	}
	return []any{"reason", reason}
}
