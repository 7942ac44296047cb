package workload

import (
	"bytes"
	"crypto/sha256"
	"encoding/gob"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/google/renameio/v2"
)

const (
	cacheAboveBytes = 4 << 20 // a smaller file is parsed in under a second
	cacheUnusedFor  = 7 * 24 * time.Hour
	cacheVersion    = 3 // raise it when a file is to be read differently
)

// fileCache keeps what was read from one large file in the user's cache folder, as each trial is a process of its own.
// The zero value keeps nothing.
type fileCache struct{ dir, key string }

// openCache hashes the Spec's file, which takes a hundredth of the time that parsing it does.
func (s Spec) openCache() fileCache {
	root, rootErr := os.UserCacheDir()
	if info, err := os.Stat(s.File); rootErr != nil || err != nil || !info.Mode().IsRegular() || info.Size() < cacheAboveBytes {
		return fileCache{}
	}
	file, err := os.Open(s.File)
	if err != nil {
		return fileCache{}
	}
	defer file.Close()
	hash := sha256.New()
	if _, err := io.Copy(hash, file); err != nil {
		return fileCache{}
	}
	return fileCache{filepath.Join(root, "autotune", "workloads"), fmt.Sprintf("%d %x %q %q %q %d %q", cacheVersion, hash.Sum(nil), filepath.Base(s.File), s.Columns, s.TimeUnit, s.BlockSize, s.Turns)}
}

// cached returns what read returned for the same file and part before, or else calls it.
func cached[T any](c fileCache, part string, read func() (T, error)) (T, error) {
	if c.dir == "" {
		return read()
	}
	path := filepath.Join(c.dir, fmt.Sprintf("%x", sha256.Sum256([]byte(c.key+part))))
	var kept T
	if content, err := os.ReadFile(path); err == nil && gob.NewDecoder(bytes.NewReader(content)).Decode(&kept) == nil {
		_ = os.Chtimes(path, time.Time{}, time.Now())
		return kept, nil
	}
	value, err := read()
	var encoded bytes.Buffer
	if err == nil && gob.NewEncoder(&encoded).Encode(value) == nil && os.MkdirAll(c.dir, 0o700) == nil {
		c.removeUnused()
		_ = renameio.WriteFile(path, encoded.Bytes(), 0o600) // only the next trial is slower without it
	}
	return value, err
}

func (c fileCache) removeUnused() {
	files, _ := os.ReadDir(c.dir)
	for _, file := range files {
		if info, err := file.Info(); err == nil && time.Since(info.ModTime()) > cacheUnusedFor {
			_ = os.Remove(filepath.Join(c.dir, file.Name()))
		}
	}
}

func (c fileCache) summary(read func() (*fileSummary, error)) (*fileSummary, error) {
	type stored struct {
		Contents    Contents
		API         string
		Units       units
		Notes       []string
		Stride      int
		First, Last time.Duration
		Times       []time.Duration
	}
	s, err := cached(c, "summary", func() (stored, error) {
		f, err := read()
		return stored{f.Contents, f.api, f.units, f.notes, f.stride, f.first, f.last, f.times}, err
	})
	return &fileSummary{Contents: s.Contents, api: s.API, units: s.Units, notes: s.Notes, first: s.First, last: s.Last, times: s.Times, stride: s.Stride}, err
}

func (c fileCache) entries(window selection, read func() ([]entry, error)) (entries []entry, _ error) {
	type stored struct {
		Format, API    string
		Timed          bool
		At             time.Duration
		Messages       []Message
		Options        map[string]json.RawMessage
		Blocks         []string
		Prompt, Output int
		Session        int
		Follows        bool
		Pause, Offset  time.Duration
		Extends        bool
		Reply          string
	}
	kept, err := cached(c, fmt.Sprint(window), func() (kept []stored, _ error) {
		entries, err := read()
		for _, e := range entries {
			kept = append(kept, stored{
				e.format, e.api, e.timed, e.at, e.messages, e.options, e.blocks, e.promptTokens, e.outputTokens,
				e.session, e.follows, e.pause, e.offset, e.extends, e.reply,
			})
		}
		return kept, err
	})
	for _, s := range kept {
		entries = append(entries, entry{
			s.Format, s.Timed, s.At, s.Messages, s.Options, s.API, s.Prompt, s.Blocks, s.Output,
			s.Session, s.Follows, s.Pause, s.Offset, s.Extends, s.Reply,
		})
	}
	return entries, err
}
