package daemon

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"time"

	"autotune/internal/daemon/dashboard"
	"autotune/internal/daemon/queue"
	"autotune/internal/daemon/watcher"
	"autotune/internal/report"
)

// WriteQueue writes studies as a table.
func WriteQueue(w io.Writer, studies []queue.Study) {
	if len(studies) == 0 {
		fmt.Fprintln(w, "The queue is empty. Add a study with autotune submit.")
		return
	}
	rows := [][]string{{"ID", "state", "space", "objective", "trials", ""}}
	for _, s := range studies {
		outcome, _, _ := strings.Cut(s.Outcome(), "\n")
		rows = append(rows, []string{s.ID, string(s.State), s.Space, s.Goal(), trialCount(s), outcome})
	}
	report.WriteRows(w, rows)
}

// WriteStudy writes where a study stands.
func WriteStudy(w io.Writer, s queue.Study) {
	lines := [][2]string{{"Study", s.ID}, {"State", string(s.State)}}
	for line := range strings.SplitSeq(s.Outcome(), "\n") {
		lines = append(lines, [2]string{"", line})
	}
	lines = append(lines, [][2]string{
		{"", s.Advice()}, {"Note", s.Note}, {"Confirmed", s.Confirmed()},
		{"Folder", s.Folder}, {"Space", s.Space}, {"Model", s.Model}, {"Objective", s.Objective}, {"SLOs", strings.Join(s.SLOs, ", ")}, {"Claims", strings.Join(s.Resources, ", ")},
		{"Trials", trialCount(s)}, {"Submitted", formatTime(s.Submitted)}, {"Started", formatTime(s.Started)}, {"Deadline", formatTime(s.Deadline)},
		{"Ended", formatTime(s.Ended)}, {"Webhook", s.Webhook}, {"On end", s.OnEnd},
	}...)
	if p := s.Progress; p != nil {
		lines = append(lines, [2]string{"Expected", formatTime(p.ExpectedEnd)})
		if p.Best != nil && s.State != queue.Failed {
			lines = append(lines, [2]string{"Best", report.Result(p.Best.Configuration)})
		}
	}
	report.WriteLabelled(w, lines)
}

func trialCount(s queue.Study) string {
	switch p := s.Progress; {
	case p == nil:
		return ""
	case p.Budget > 0:
		return fmt.Sprintf("%d of %d", p.Ended, p.Budget)
	default:
		return fmt.Sprint(p.Ended)
	}
}

func formatTime(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.Local().Format("Mon 2 Jan 15:04:05")
}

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
		{"Space", watch.Space}, {"Objective", watch.Objective}, {"Claims", strings.Join(watch.Resources, ", ")}, {"Hours", cmp.Or(watch.AllowedHours(), "any")}, {"Warning", watch.Warning},
	}...))
}
