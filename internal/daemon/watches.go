package daemon

import (
	"cmp"
	"net/http"
	"strconv"
	"time"

	"autotune/internal/daemon/dashboard"
	"autotune/internal/daemon/queue"
	"autotune/internal/daemon/watcher"
)

func (s *server) listWatches(w http.ResponseWriter, _ *http.Request) error {
	writeJSON(w, http.StatusOK, s.watches.List())
	return nil
}

func (s *server) addWatch(w http.ResponseWriter, r *http.Request) error {
	var request watcher.Request
	if err := decodeBody(r, &request, `watch, such as {"urls": ["http://localhost:8000"], "args": ["--space", "my.yaml"], "dir": "/work"}`); err != nil {
		return err
	}
	watch, err := s.watches.Add(r.Context(), request)
	if err == nil {
		w.Header().Set("Location", watchesPath+"/"+watch.ID)
		writeJSON(w, http.StatusCreated, watch)
	}
	return err
}

func (s *server) showWatch(w http.ResponseWriter, r *http.Request) error {
	watch, err := s.watches.Watch(r.PathValue("id"))
	if err == nil {
		writeJSON(w, http.StatusOK, watch)
	}
	return err
}

func (s *server) stopWatch(w http.ResponseWriter, r *http.Request) error {
	watch, err := s.watches.Stop(r.Context(), r.PathValue("id"))
	if err == nil {
		writeJSON(w, http.StatusOK, watch)
	}
	return err
}

// hoursAsked is how far back a request for a history reaches.
func hoursAsked(r *http.Request) (int, error) {
	const most = 24 * 500
	hours, err := strconv.Atoi(cmp.Or(r.URL.Query().Get("hours"), "24"))
	if err != nil || hours < 1 || hours > most {
		return 0, queue.Errorf(queue.Invalid, "hours must be a whole number from 1 to %d", most)
	}
	return hours, nil
}

func (s *server) showHistory(w http.ResponseWriter, r *http.Request) error {
	hours, err := hoursAsked(r)
	if err != nil {
		return err
	}
	points, _, err := s.watches.History(r.PathValue("id"), time.Duration(hours)*time.Hour)
	if err == nil {
		writeJSON(w, http.StatusOK, points)
	}
	return err
}

func (s *server) showWorkload(w http.ResponseWriter, r *http.Request) error {
	recording, err := s.watches.Workload(r.PathValue("id"))
	if err != nil {
		return err
	}
	return writeText(w, "application/yaml", recording.Text())
}

func (s *server) watchPage(w http.ResponseWriter, r *http.Request) error {
	watch, err := s.watches.Watch(r.PathValue("id"))
	hours, hoursErr := hoursAsked(r)
	if err = cmp.Or(err, hoursErr); err != nil {
		return err
	}
	view := dashboard.NewWatch(watch, hours)
	if view.Version != r.URL.Query().Get("have") {
		points, step, err := s.watches.History(watch.ID, time.Duration(hours)*time.Hour)
		if err != nil {
			return err
		}
		view.Show(points, step, time.Now())
	}
	return writePage(w, dashboard.Policy, view.Write)
}
