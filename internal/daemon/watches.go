package daemon

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"autotune/internal/daemon/dashboard"
	"autotune/internal/daemon/queue"
	"autotune/internal/daemon/watcher"
	"autotune/internal/report"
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

// Watches lists the watches.
func (c *Client) Watches(ctx context.Context) (watches []watcher.Watch, err error) {
	err = c.call(ctx, http.MethodGet, watchesPath, nil, &watches)
	return watches, err
}

// AddWatch starts a watch.
func (c *Client) AddWatch(ctx context.Context, request watcher.Request) (watch watcher.Watch, err error) {
	body, err := json.Marshal(request)
	if err == nil {
		err = c.call(ctx, http.MethodPost, watchesPath, body, &watch)
	}
	return watch, err
}

// Watch returns one watch, which it first stops if asked to.
func (c *Client) Watch(ctx context.Context, id string, stop bool) (watch watcher.Watch, err error) {
	if strings.Trim(id, "./") == "" {
		return watch, badInput("there is no watch %q", id)
	}
	method, path := http.MethodGet, watchesPath+"/"+url.PathEscape(id)
	if stop {
		method, path = http.MethodPost, path+"/stop"
	}
	err = c.call(ctx, method, path, nil, &watch)
	return watch, err
}

// PageOf is the address of a watch's page.
func (c *Client) PageOf(watch watcher.Watch) string { return c.server + "/watches/" + watch.ID }

// WriteWatches writes watches as a table.
func WriteWatches(w io.Writer, watches []watcher.Watch) {
	if len(watches) == 0 {
		fmt.Fprintln(w, "No server is watched. Add one with autotune watch --url URL --space FILE.")
		return
	}
	rows := [][]string{{"ID", "state", "server", ""}}
	for _, watch := range watches {
		summary, _, _ := strings.Cut(watch.Summary(), ". ")
		rows = append(rows, []string{watch.ID, string(watch.State), strings.Join(watch.URLs, ", "), summary})
	}
	report.WriteRows(w, rows)
}

// WriteWatch writes how a watch stands.
func WriteWatch(w io.Writer, watch watcher.Watch) {
	lines := [][2]string{{"Watch", watch.ID}, {"State", string(watch.State)}, {"", watch.Summary()}, {"Server", strings.Join(watch.URLs, ", ")}, {"Engine", watch.Engine}}
	for _, figure := range dashboard.Figures(watch) {
		lines = append(lines, [2]string{figure.Label, figure.Value + " (" + figure.Basis + ")"})
	}
	report.WriteLabelled(w, append(lines, [][2]string{
		{"Space", watch.Space}, {"Objective", watch.Objective}, {"Claims", strings.Join(watch.Resources, ", ")}, {"Hours", cmp.Or(string(watch.Hours), "any")},
	}...))
}
