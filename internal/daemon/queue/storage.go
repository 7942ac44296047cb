package queue

import (
	"bytes"
	"encoding/gob"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/renameio/v2"
)

// storedStudy is what the queue keeps of a study across restarts.
type storedStudy struct {
	Study
	// TimeLimit is the study's --time, which becomes its deadline at its first start.
	TimeLimit time.Duration `json:"allowed,omitempty"`
	// Crashes counts the controllers that have failed since EndedTrials last grew.
	EndedTrials int `json:"reached,omitempty"`
	Crashes     int `json:"crashes,omitempty"`
	// ResumedAtTrials is how many trials it had when it was resumed despite a result. That result is ignored until it has more.
	ResumedAtTrials int `json:"overruled,omitempty"`
	// Live is set from before a controller starts until its processes are known to be gone.
	Live bool `json:"live,omitempty"`
}

// storage is the daemon's folder.
type storage string

func (d storage) records() string { return filepath.Join(string(d), "queue") }
func (d storage) secrets() string { return filepath.Join(string(d), "secrets") }
func (d storage) studies() string { return filepath.Join(string(d), "studies") }

func (d storage) create() error {
	return errors.Join(os.MkdirAll(d.records(), 0o700), os.MkdirAll(d.secrets(), 0o700), os.MkdirAll(d.studies(), 0o755),
		syncFolder(string(d)), syncFolder(filepath.Dir(string(d))))
}

// WritePrivate replaces a file that only its owner reads. After a power loss it is the old one or the new.
func WritePrivate(path string, content []byte) error {
	dir := filepath.Dir(path)
	if err := renameio.WriteFile(path, content, 0o600, renameio.WithTempDir(dir), renameio.WithStaticPermissions(0o600)); err != nil {
		return err
	}
	return syncFolder(dir)
}

func syncFolder(path string) error {
	folder, err := os.Open(path)
	if errors.Is(err, fs.ErrPermission) { // one that we cannot list is not one that we made
		return nil
	} else if err != nil {
		return err
	}
	defer folder.Close()
	return folder.Sync()
}

func (d storage) save(r storedStudy) error {
	r.Activity = nil
	encoded, err := json.Marshal(r)
	if err != nil {
		return err
	}
	return WritePrivate(filepath.Join(d.records(), r.ID+".json"), encoded)
}

// saveSubmission uses gob, which unlike JSON keeps bytes that are not UTF-8, as in a space saved as UTF-16.
func (d storage) saveSubmission(id string, s Submission) error {
	var encoded bytes.Buffer
	if err := gob.NewEncoder(&encoded).Encode(s); err != nil {
		return err
	}
	return WritePrivate(filepath.Join(d.secrets(), id), encoded.Bytes())
}

func (d storage) submission(id string) (s Submission, err error) {
	file, err := os.Open(filepath.Join(d.secrets(), id))
	if err != nil {
		return s, err
	}
	defer file.Close()
	if err := gob.NewDecoder(file).Decode(&s); err != nil {
		return s, fmt.Errorf("%s is damaged: %w", file.Name(), err)
	}
	return s, nil
}

// pruneSecrets keeps of an ended study's secrets only what a resume or its pending hooks need.
func (d storage) pruneSecrets(study Study) error {
	if study.Resumable {
		return nil
	}
	if study.Webhook != pending && study.OnEnd != pending {
		return os.RemoveAll(filepath.Join(d.secrets(), study.ID))
	}
	whole, err := d.submission(study.ID)
	if err != nil {
		return err
	}
	var needed Submission
	if study.Webhook == pending {
		needed.Webhook = whole.Webhook
	}
	if study.OnEnd == pending {
		needed.OnEnd, needed.Dir, needed.Env = whole.OnEnd, whole.Dir, whole.Env
	}
	return d.saveSubmission(study.ID, needed)
}

// idsIn lists, in order, the IDs that name something in a folder.
func idsIn(dir string) ([]int, error) {
	entries, err := os.ReadDir(dir)
	var numbers []int
	for _, entry := range entries {
		if number, err := strconv.Atoi(strings.TrimSuffix(entry.Name(), ".json")); err == nil {
			numbers = append(numbers, number)
		}
	}
	slices.Sort(numbers)
	return numbers, err
}

func (d storage) load(id string) (r storedStudy, err error) {
	path := filepath.Join(d.records(), id+".json")
	encoded, err := os.ReadFile(path)
	if err != nil {
		return r, err
	}
	if err := json.Unmarshal(encoded, &r); err != nil || r.ID != id || !slices.Contains(States, r.State) {
		return r, fmt.Errorf("%s is damaged", path)
	}
	r.Folder = filepath.Join(d.studies(), id) // the daemon's folder may have moved
	return r, nil
}

// removeOrphanedSecrets removes the secrets of submissions that were never acknowledged, and half-written ones.
func (d storage) removeOrphanedSecrets() error {
	entries, err := os.ReadDir(d.secrets())
	for _, entry := range entries {
		if _, missing := os.Stat(filepath.Join(d.records(), entry.Name()+".json")); errors.Is(missing, fs.ErrNotExist) && !strings.HasPrefix(entry.Name(), WatchSecrets) {
			err = errors.Join(err, os.Remove(filepath.Join(d.secrets(), entry.Name())))
		}
	}
	return err
}
