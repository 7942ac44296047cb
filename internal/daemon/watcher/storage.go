package watcher

import (
	"bufio"
	"bytes"
	"encoding/gob"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"autotune/internal/daemon/queue"
	"autotune/internal/watch"
)

// format is that of a watch's folder. A daemon's folder without watches/ is format 0, and making that is its migration.
const format = 1

// stored is what a watch keeps across restarts, beside its history and its request.
type stored struct {
	Format int `json:"format"`
	Watch
	Detector *watch.Detector `json:"detector"`
	// Recheck are the causes to take up again at RecheckAt.
	Recheck   []watch.Cause `json:"recheck,omitempty"`
	RecheckAt time.Time     `json:"recheck_at,omitzero"`
	// SpaceIsCopy says that the daemon never saw the space in a file.
	SpaceIsCopy bool `json:"space_is_copy,omitempty"`
}

// folder is one watch's place in the daemon's folder.
type folder struct{ daemon, id string }

func (f folder) path(name ...string) string {
	return filepath.Join(append([]string{f.daemon, "watches", f.id}, name...)...)
}

func (f folder) secrets() string { return filepath.Join(f.daemon, "secrets", queue.WatchSecrets+f.id) }

func (f folder) save(s stored) error {
	encoded, err := json.Marshal(s)
	if err != nil {
		return err
	}
	return queue.WritePrivate(f.path("watch.json"), encoded)
}

func (f folder) load() (s stored, err error) {
	path := f.path("watch.json")
	encoded, err := os.ReadFile(path)
	switch {
	case err != nil:
		return s, err
	case json.Unmarshal(encoded, &s) == nil && s.Format > format:
		return s, fmt.Errorf("%s has format %d, and this autotune reads up to %d; upgrade autotune", path, s.Format, format)
	case json.Unmarshal(encoded, &s) != nil || s.ID != f.id || s.Detector == nil || s.Sustain.Duration() < shortestSustain:
		return s, fmt.Errorf("%s is damaged; delete its folder, and start the watch again", path)
	}
	return s, nil
}

// saveRequest uses gob for the reason that a submission does.
func (f folder) saveRequest(r Request) error {
	var encoded bytes.Buffer
	if err := gob.NewEncoder(&encoded).Encode(r); err != nil {
		return err
	}
	return queue.WritePrivate(f.secrets(), encoded.Bytes())
}

func (f folder) request() (r Request, err error) {
	encoded, err := os.ReadFile(f.secrets())
	if err == nil && gob.NewDecoder(bytes.NewReader(encoded)).Decode(&r) != nil {
		err = fmt.Errorf("%s is damaged; delete the watch's folder, and start it again", f.secrets())
	}
	return r, err
}

const (
	segmentSamples = 288 // a day's, by default
	keptSegments   = 35
)

// history is a watch's samples as JSON lines, in a file for each stretch of time, so that the oldest can be dropped.
type history struct {
	dir    string
	period time.Duration // of a sample
}

func (h history) segment(t time.Time) int64 { return t.UnixNano() / int64(segmentSamples*h.period) }

func (h history) path(segment int64) string {
	return filepath.Join(h.dir, fmt.Sprint(segment, ".jsonl"))
}

func (w Watch) period() time.Duration { return w.Sustain.Duration() / watch.SamplesToSustain }

func (h history) append(s watch.Sample) error {
	line, err := json.Marshal(s)
	if err != nil {
		return err
	}
	path := h.path(h.segment(s.End))
	if _, err := os.Stat(path); err != nil {
		h.dropBefore(h.segment(s.End) - keptSegments)
	}
	file, err := os.OpenFile(path, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(append([]byte{'\n'}, line...)) // the line before may have been cut short by a crash
	return errors.Join(err, file.Close())
}

func (h history) dropBefore(oldest int64) {
	files, _ := os.ReadDir(h.dir) // the write that follows reports a folder that is gone
	for _, file := range files {
		if segment, err := strconv.ParseInt(strings.TrimSuffix(file.Name(), ".jsonl"), 10, 64); err == nil && segment < oldest {
			_ = os.Remove(h.path(segment))
		}
	}
}

// read visits the samples that ended after from, up to the time to. It skips a line that a crash cut short.
func (h history) read(from, to time.Time, visit func(watch.Sample)) error {
	for segment := max(h.segment(from), h.segment(to)-keptSegments); segment <= h.segment(to); segment++ {
		file, err := os.Open(h.path(segment))
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return err
		}
		lines := bufio.NewScanner(file)
		for lines.Buffer(nil, 1<<20); lines.Scan(); {
			var s watch.Sample
			if json.Unmarshal(lines.Bytes(), &s) == nil && s.End.After(from) && s.Seconds > 0 {
				visit(s)
			}
		}
		if err := errors.Join(lines.Err(), file.Close()); err != nil {
			return err
		}
	}
	return nil
}
