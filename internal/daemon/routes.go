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
)

// route is a pattern of [http.ServeMux], and its handler. An error that it returns becomes the answer.
type route struct {
	pattern string
	handle  func(http.ResponseWriter, *http.Request) error
}

// routes is all that the daemon serves. A test holds it to openapi.yaml.
func (s *server) routes() []route {
	return []route{
		{"GET " + healthPath, health},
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
		{"GET " + studiesPath + "/{id}", s.showStudy},
		{"GET " + studiesPath + "/{id}/trials", s.listTrials},
		{"GET " + studiesPath + "/{id}/trials/{number}/log", s.showLog},
		{"GET " + studiesPath + "/{id}/events", s.streamEvents},
		{"POST " + studiesPath + "/{id}/pause", steer(s.queue.Pause)},
		{"POST " + studiesPath + "/{id}/resume", steer(s.queue.Resume)},
		{"POST " + studiesPath + "/{id}/cancel", steer(s.queue.Cancel)},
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
	return s.guard(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, pattern := mux.Handler(r); pattern == "" {
			w = unrouted{w}
		}
		mux.ServeHTTP(w, r)
	}))
}

// unrouted gives the mux's own refusals the shape of ours.
type unrouted struct{ http.ResponseWriter }

func (w unrouted) WriteHeader(status int) {
	writeError(w.ResponseWriter, status, "no route has this method and path; see /api/v1/openapi.yaml")
}

func (unrouted) Write(p []byte) (int, error) { return len(p), nil }

const tooLarge = "the request is over 4 MiB"

var refusalStatus = map[queue.RefusalKind]int{queue.Invalid: http.StatusBadRequest, queue.Unknown: http.StatusNotFound, queue.TooLate: http.StatusConflict}

func (s *server) fail(w http.ResponseWriter, r *http.Request, err error) {
	if refusal, ok := errors.AsType[*queue.Refusal](err); ok {
		writeError(w, refusalStatus[refusal.Kind], refusal.Message)
	} else if errors.As(err, new(*http.MaxBytesError)) {
		writeError(w, http.StatusRequestEntityTooLarge, tooLarge)
	} else {
		s.log.Warn("a request failed", "route", r.Pattern, "error", err)
		writeError(w, http.StatusInternalServerError, err.Error())
	}
}

// problem is the body of every error.
type problem struct {
	Error string `json:"error"`
}

func writeError(w http.ResponseWriter, status int, message string) {
	writeJSON(w, status, problem{message})
}

func writeJSON(w http.ResponseWriter, status int, value any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = report.WriteJSON(w, value) // only the connection can fail
}
