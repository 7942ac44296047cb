package daemon

import (
	"errors"
	"net/http"

	"autotune/internal/daemon/dashboard"
	"autotune/internal/daemon/queue"
	"autotune/internal/report"
)

const (
	healthPath  = "/healthz"
	studiesPath = "/api/v1/studies"
	watchesPath = "/api/v1/watches"
)

// route is a pattern of [http.ServeMux], and its handler. An error that it returns becomes the answer.
type route struct {
	pattern string
	handle  func(http.ResponseWriter, *http.Request) error
}

// routes is all that the daemon serves. A test compares it with openapi.yaml.
func (s *server) routes() []route {
	return []route{
		{"GET " + healthPath, health},
		{"GET " + signInPath, toQueue}, // without a session, it gets the form as any page does
		{"POST " + signInPath, s.signIn},
		{"POST /signout", s.signOut},
		{"GET /{$}", s.queuePage},
		{"GET /studies/{id}", s.studyPage},
		{"GET /studies/{id}/report", s.reportPage},
		{"GET /dashboard.css", asset("text/css", dashboard.Style)},
		{"GET /dashboard.js", asset("text/javascript", dashboard.Script)},
		{"GET /metrics", s.metrics()},
		{"GET /api/v1/openapi.yaml", describeAPI},
		{"GET /api/v1/gpus", s.listGPUs},
		{"GET " + studiesPath, s.listStudies},
		{"POST " + studiesPath, s.submit},
		{"GET " + studiesPath + "/{id}", studyHandler(s.showStudy)},
		{"GET " + studiesPath + "/{id}/trials", s.listTrials},
		{"GET " + studiesPath + "/{id}/trials/{number}/log", s.showLog},
		{"GET " + studiesPath + "/{id}/events", s.streamEvents},
		{"POST " + studiesPath + "/{id}/pause", studyHandler(s.queue.Pause)},
		{"POST " + studiesPath + "/{id}/resume", studyHandler(s.queue.Resume)},
		{"POST " + studiesPath + "/{id}/cancel", studyHandler(s.queue.Cancel)},
		{"GET /watches/{id}", s.watchPage},
		{"GET " + watchesPath, s.listWatches},
		{"POST " + watchesPath, s.addWatch},
		{"GET " + watchesPath + "/{id}", s.showWatch},
		{"GET " + watchesPath + "/{id}/history", s.showHistory},
		{"GET " + watchesPath + "/{id}/workload", s.showWorkload},
		{"POST " + watchesPath + "/{id}/stop", s.stopWatch},
	}
}

func (s *server) handler() http.Handler {
	mux := http.NewServeMux()
	for _, route := range s.routes() {
		mux.HandleFunc(route.pattern, func(w http.ResponseWriter, r *http.Request) {
			if err := route.handle(w, r); err != nil {
				s.fail(w, r, err)
			}
		})
	}
	return s.protect(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, pattern := mux.Handler(r); pattern == "" {
			w = unmatchedWriter{w, r}
		}
		mux.ServeHTTP(w, r)
	}))
}

// unmatchedWriter turns the mux's own 404 and 405 into our errors.
type unmatchedWriter struct {
	http.ResponseWriter
	request *http.Request
}

func (w unmatchedWriter) WriteHeader(status int) {
	refuse(w.ResponseWriter, w.request, status, "no route has this method and path; see /api/v1/openapi.yaml")
}

func (unmatchedWriter) Write(p []byte) (int, error) { return len(p), nil }

const tooLarge = "the request is over 4 MiB"

var errorStatus = map[queue.ErrorKind]int{queue.Invalid: http.StatusBadRequest, queue.NotFound: http.StatusNotFound, queue.Conflict: http.StatusConflict}

func (s *server) fail(w http.ResponseWriter, r *http.Request, err error) {
	if requestErr, ok := errors.AsType[*queue.RequestError](err); ok {
		refuse(w, r, errorStatus[requestErr.Kind], requestErr.Message)
	} else if errors.As(err, new(*http.MaxBytesError)) {
		writeError(w, http.StatusRequestEntityTooLarge, tooLarge)
	} else {
		s.log.Warn("a request failed", "route", r.Pattern, "error", err)
		refuse(w, r, http.StatusInternalServerError, err.Error())
	}
}

// errorBody is the body of every error.
type errorBody struct {
	Error string `json:"error"`
}

func writeError(w http.ResponseWriter, status int, message string) {
	writeJSON(w, status, errorBody{message})
}

func writeJSON(w http.ResponseWriter, status int, value any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = report.WriteJSON(w, value) // only the connection can fail
}
