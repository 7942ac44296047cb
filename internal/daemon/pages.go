package daemon

import (
	"bytes"
	"io"
	"net/http"
	"strings"
	"time"

	"autotune/internal/daemon/dashboard"
	"autotune/internal/daemon/queue"
	"autotune/internal/report/evidence"
	"autotune/internal/report/page"
)

// writePage sends a page whole or not at all.
func writePage(w http.ResponseWriter, policy string, write func(io.Writer) error) error {
	var text bytes.Buffer
	if err := write(&text); err != nil {
		return err
	}
	w.Header().Set("Content-Security-Policy", policy)
	return writeText(w, "text/html", text.Bytes())
}

// refuse answers a browser that asked for a page with a page, and anything else with JSON.
func refuse(w http.ResponseWriter, r *http.Request, status int, message string) {
	if !strings.Contains(r.Header.Get("Accept"), "text/html") || strings.HasPrefix(r.URL.Path, "/api/") {
		writeError(w, status, message)
		return
	}
	w.Header().Set("Content-Security-Policy", dashboard.Policy)
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(status)
	_ = dashboard.Problem{Title: http.StatusText(status), Message: message}.Write(w) // only the connection can fail
}

func toQueue(w http.ResponseWriter, r *http.Request) error {
	http.Redirect(w, r, "/", http.StatusSeeOther)
	return nil
}

func asset(mediaType string, text func() string) func(http.ResponseWriter, *http.Request) error {
	return func(w http.ResponseWriter, _ *http.Request) error { return writeText(w, mediaType, []byte(text())) }
}

func (s *server) queuePage(w http.ResponseWriter, _ *http.Request) error {
	gpus, notice := s.queue.GPUs()
	view := dashboard.NewQueue(s.queue.Studies(), gpus, notice)
	view.Watches = s.watches.List()
	return writePage(w, dashboard.Policy, view.Write)
}

func (s *server) studyPage(w http.ResponseWriter, r *http.Request) error {
	study, err := s.queue.Study(r.PathValue("id"))
	if err != nil {
		return err
	}
	gpus, _ := s.queue.GPUs()
	view := dashboard.NewStudy(study, gpus)
	if view.Version != "" && view.Version != r.URL.Query().Get("have") {
		report, err := s.evidence(r)
		if err != nil {
			return err
		}
		view.Show(report)
	}
	return writePage(w, dashboard.Policy, view.Write)
}

func (s *server) reportPage(w http.ResponseWriter, r *http.Request) error {
	report, err := s.evidence(r)
	if err != nil {
		return err
	}
	return writePage(w, page.Policy()+"; frame-ancestors 'none'", page.Report(report).WriteHTML)
}

func (s *server) evidence(r *http.Request) (*evidence.Report, error) {
	study, snapshot, err := s.snapshot(r)
	if err != nil {
		return nil, err
	}
	if snapshot.Study.FirstTrial == 0 {
		return nil, queue.Errorf(queue.NotFound, "study %s has not started, so there is nothing to report", study.ID)
	}
	report := evidence.Of(snapshot, time.Now())
	report.Closed = map[queue.State]string{queue.Cancelled: "was cancelled", queue.Expired: "reached its deadline"}[study.State]
	return report, nil
}
