// Package store keeps a study in a folder: a SQLite database, a lock, and each trial's logs.
//
// One controller writes; anyone may read at any time. A change is on disk when its call returns, whole or not at all.
package store

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"autotune/internal/record"

	"github.com/gofrs/flock"
)

const (
	databaseFile = "study.db"
	lockFile     = "study.lock"
	// A reader holds the lock for an instant, to see whether a controller does.
	lockTimeout = time.Second
	// legacyInterference begins the warning that marks interference in records without the field.
	legacyInterference = "somebody else came to its GPU: "
)

// ErrNoStudy means that a folder holds no study.
var ErrNoStudy = errors.New("no study")

// ErrDatabaseLost means that a folder has a study's logs, but its database is missing or empty.
var ErrDatabaseLost = errors.New("the study's results are lost")

// Store is a study's folder, held for writing.
type Store struct {
	dir  string
	db   *sql.DB
	lock *flock.Flock
	// path is the database's, made absolute, and file is what was there when it was opened.
	path string
	file fs.FileInfo
}

// Open takes the study in dir, which it creates if need be. It fails if another process has taken it.
func Open(ctx context.Context, dir string) (*Store, error) {
	if err := checkNotLost(dir); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, fmt.Errorf("creating the study's folder: %w", err)
	}
	s := &Store{dir: dir, lock: flock.New(filepath.Join(dir, lockFile), flock.SetPermissions(0o644))}
	lockCtx, cancel := context.WithTimeout(ctx, lockTimeout)
	defer cancel()
	if _, err := s.lock.TryLockContext(lockCtx, 10*time.Millisecond); errors.Is(err, context.DeadlineExceeded) {
		return nil, fmt.Errorf("the study in %s is locked: another autotune is running it", dir)
	} else if err != nil {
		return nil, fmt.Errorf("locking the study: %w", err)
	}
	var err error
	if s.db, err = openDatabase(dir, "rwc"); err == nil {
		err = migrate(s.db)
	}
	if err == nil {
		s.path, _ = filepath.Abs(filepath.Join(dir, databaseFile)) // as openDatabase has done
		s.file, err = os.Stat(s.path)
	}
	if err != nil {
		s.Close()
		return nil, explain(dir, err)
	}
	return s, nil
}

// Close releases the study.
func (s *Store) Close() {
	if s.db != nil {
		s.db.Close()
	}
	_ = s.lock.Unlock() // exiting releases it in any case
}

// Save writes the study and some trials in one transaction.
func (s *Store) Save(study *record.Study, trials ...*record.Trial) error {
	err := inTransaction(s.db, func(tx *sql.Tx) error {
		if err := put(tx, "study", 1, study); err != nil {
			return err
		}
		for _, t := range trials {
			if err := put(tx, "trials", t.Number, t); err != nil {
				return err
			}
		}
		return nil
	})
	if err == nil {
		return nil
	}
	// SQLite refuses to write to a file that is no longer at its path.
	if now, statErr := os.Stat(s.path); errors.Is(statErr, fs.ErrNotExist) || statErr == nil && !os.SameFile(now, s.file) {
		return fmt.Errorf("%s or its folder was moved or deleted while the study ran. If it was moved, the trials saved so far are intact: "+
			"run the same command again with --study set to the new folder. If it was deleted, the same command starts over", filepath.Join(s.dir, databaseFile))
	}
	return cmp.Or(checkNotLost(s.dir), explain(s.dir, err))
}

func put(tx *sql.Tx, table string, id int, value any) error {
	encoded, err := json.Marshal(value)
	if err != nil {
		return err
	}
	_, err = tx.Exec("INSERT OR REPLACE INTO "+table+" (id, record) VALUES (?, ?)", id, string(encoded))
	return err
}

// Load returns what earlier runs left, or ErrNoStudy. A trial that they left running is now interrupted.
func (s *Store) Load() (*record.Snapshot, error) {
	snapshot, err := load(s.db, s.dir)
	if err != nil {
		return nil, err
	}
	snapshot.Running = true
	if abandoned := interruptRunning(snapshot); len(abandoned) > 0 {
		return snapshot, s.Save(&snapshot.Study, abandoned...)
	}
	return snapshot, nil
}

// Read returns a study as it is now, also while it runs. It needs no room on the disk.
func Read(dir string) (*record.Snapshot, error) {
	if err := checkNotLost(dir); err != nil {
		return nil, err
	}
	if _, err := os.Stat(filepath.Join(dir, databaseFile)); errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w in %s", ErrNoStudy, dir)
	}
	// Not read-only: after a kill, opening rolls back the write that was under way.
	db, err := openDatabase(dir, "rw")
	if err != nil {
		return nil, explain(dir, err)
	}
	defer db.Close()
	running := isLocked(dir)
	snapshot, err := load(db, dir)
	if err != nil {
		return nil, err
	}
	if snapshot.Running = running || isLocked(dir); !snapshot.Running {
		interruptRunning(snapshot)
	}
	return snapshot, nil
}

// checkNotLost keeps a new study from overwriting the logs of one whose database has gone. A trial is stored before
// its folder is made, so a first run that was killed early has none.
func checkNotLost(dir string) error {
	if logs, _ := fs.Glob(os.DirFS(dir), "trials/[0-9][0-9][0-9][0-9]"); len(logs) == 0 {
		return nil
	}
	path, state := filepath.Join(dir, databaseFile), "missing"
	if info, err := os.Stat(path); err == nil && info.Size() <= 1 { // SQLite takes one byte for an empty file too
		state = "empty"
	} else if !errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return fmt.Errorf("%w: %s is %s, but trials have run in that folder. %s", ErrDatabaseLost, path, state, restoreAdvice)
}

func isLocked(dir string) bool {
	lock := flock.New(filepath.Join(dir, lockFile), flock.SetFlag(os.O_RDONLY))
	defer lock.Close()
	free, err := lock.TryRLock()
	return err == nil && !free
}

func load(db *sql.DB, dir string) (*record.Snapshot, error) {
	snapshot := &record.Snapshot{Dir: dir}
	version, err := formatVersion(db)
	if err == nil && version > 0 {
		err = scan(db, snapshot)
	}
	if err != nil {
		return nil, explain(dir, err)
	}
	if snapshot.Study.FirstTrial == 0 {
		return nil, fmt.Errorf("%w in %s", ErrNoStudy, dir)
	}
	return snapshot, nil
}

// scan reads with one statement, so that the study and its trials are of the same moment.
func scan(db *sql.DB, s *record.Snapshot) error {
	rows, err := db.Query("SELECT 0 AS number, record FROM study UNION ALL SELECT id, record FROM trials ORDER BY number")
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		var number int
		var encoded []byte
		if err := rows.Scan(&number, &encoded); err != nil {
			return err
		}
		var into any = &s.Study
		if number > 0 {
			s.Trials = append(s.Trials, record.Trial{})
			into = &s.Trials[len(s.Trials)-1]
		}
		if number != len(s.Trials) {
			return fmt.Errorf("%w: trial %d is missing", errDamaged, len(s.Trials))
		}
		if err := json.Unmarshal(encoded, into); err != nil {
			return fmt.Errorf("%w: record %d cannot be read", errDamaged, number)
		}
		if t := s.Trial(number); t != nil && t.State == record.Interrupted && len(t.Warnings) == 1 {
			t.Interference = t.Interference || strings.HasPrefix(t.Warnings[0], legacyInterference)
		}
	}
	return rows.Err()
}

func interruptRunning(s *record.Snapshot) (changed []*record.Trial) {
	for i := range s.Trials {
		if t := &s.Trials[i]; t.State == record.Running {
			t.State = record.Interrupted
			changed = append(changed, t)
		}
	}
	return changed
}
