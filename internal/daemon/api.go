package daemon

import (
	"bytes"
	"cmp"
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"path/filepath"
	"slices"
	"strconv"

	"autotune/internal/daemon/dashboard"
	"autotune/internal/daemon/queue"
	"autotune/internal/record"
	"autotune/internal/report"
	"autotune/internal/store"
)

//go:embed openapi.yaml
var openAPI []byte

func writeText(w http.ResponseWriter, mediaType string, text []byte) error {
	w.Header().Set("Content-Type", mediaType+"; charset=utf-8")
	_, _ = w.Write(text) // only the connection can fail
	return nil
}

func health(w http.ResponseWriter, _ *http.Request) error {
	return writeText(w, "text/plain", []byte("ok\n"))
}

func describeAPI(w http.ResponseWriter, _ *http.Request) error {
	return writeText(w, "application/yaml", openAPI)
}

func (s *server) listGPUs(w http.ResponseWriter, _ *http.Request) error {
	var answer struct {
		GPUs   []queue.GPU `json:"gpus"`
		Notice string      `json:"notice,omitempty"`
	}
	answer.GPUs, answer.Notice = s.queue.GPUs()
	writeJSON(w, http.StatusOK, answer)
	return nil
}

func (s *server) listStudies(w http.ResponseWriter, _ *http.Request) error {
	writeJSON(w, http.StatusOK, s.queue.Studies())
	return nil
}

// decodeBody refuses unknown keys. what names the body's kind, with an example.
func decodeBody(r *http.Request, into any, what string) error {
	body, err := io.ReadAll(r.Body)
	if errors.As(err, new(*http.MaxBytesError)) {
		return err
	}
	decoder := json.NewDecoder(bytes.NewReader(bytes.TrimPrefix(body, []byte("\ufeff"))))
	decoder.DisallowUnknownFields()
	if err = cmp.Or(err, decoder.Decode(into)); err == nil && decoder.More() {
		err = errors.New("unexpected data after the first JSON value")
	}
	if err != nil {
		return queue.Errorf(queue.Invalid, "the body is not a valid %s: %v", what, err)
	}
	return nil
}

func (s *server) submit(w http.ResponseWriter, r *http.Request) error {
	var submission queue.Submission
	if err := decodeBody(r, &submission, `submission, such as {"args": ["--space", "my.yaml"], "dir": "/work"}`); err != nil {
		return err
	}
	study, err := s.queue.Submit(r.Context(), submission)
	if err == nil {
		w.Header().Set("Location", studiesPath+"/"+study.ID)
		writeJSON(w, http.StatusCreated, study)
	}
	return err
}

func (s *server) showStudy(_ context.Context, id string) (queue.Study, error) {
	return s.queue.Study(id)
}

// studyHandler answers with the study that an action returns.
func studyHandler(action func(context.Context, string) (queue.Study, error)) func(http.ResponseWriter, *http.Request) error {
	return func(w http.ResponseWriter, r *http.Request) error {
		study, err := action(r.Context(), r.PathValue("id"))
		if err == nil {
			writeJSON(w, http.StatusOK, study)
		}
		return err
	}
}

// snapshot reads the study that a request names. One that has not started has no trials, and an empty definition.
func (s *server) snapshot(r *http.Request) (queue.Study, *record.Snapshot, error) {
	study, err := s.queue.Study(r.PathValue("id"))
	if err != nil {
		return study, nil, err
	}
	snapshot, err := store.Read(study.Folder)
	if errors.Is(err, store.ErrNoStudy) {
		return study, &record.Snapshot{Dir: study.Folder}, nil
	}
	return study, snapshot, err
}

func (s *server) listTrials(w http.ResponseWriter, r *http.Request) error {
	_, snapshot, err := s.snapshot(r)
	if err == nil {
		writeJSON(w, http.StatusOK, report.TrialsOf(snapshot))
	}
	return err
}

func (s *server) showLog(w http.ResponseWriter, r *http.Request) error {
	const defaultTail, maxTail = 64 << 10, 1 << 20
	study, err := s.queue.Study(r.PathValue("id"))
	if err != nil {
		return err
	}
	query := r.URL.Query()
	most, err := strconv.ParseInt(cmp.Or(query.Get("bytes"), strconv.Itoa(defaultTail)), 10, 64)
	if err != nil || most < 1 || most > maxTail {
		return queue.Errorf(queue.Invalid, "bytes must be from 1 to %d", maxTail)
	}
	names := dashboard.LogNames
	if name := query.Get("name"); slices.Contains(names, name) {
		names = []string{name}
	} else if name != "" {
		return queue.Errorf(queue.Invalid, "name must be server or measure")
	}
	number, _ := strconv.Atoi(r.PathValue("number")) // there is no trial 0
	for _, name := range names {
		text, err := queue.Tail(filepath.Join((&record.Snapshot{Dir: study.Folder}).LogDir(number), name+".log"), most)
		if err == nil {
			return writeText(w, "text/plain", bytes.ToValidUTF8(text, []byte("\ufffd")))
		} else if !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return queue.Errorf(queue.NotFound, "trial %q of study %s has no such log", r.PathValue("number"), study.ID)
}
