package report

import (
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/jedib0t/go-pretty/v6/text"
	"golang.org/x/term"

	"autotune/internal/record"
	"autotune/internal/termtext"
	"autotune/internal/trial"
	"autotune/objectives"
)

const (
	redrawInterval = 500 * time.Millisecond
	eraseLine      = "\r\x1b[K"
)

// Live shows progress. On a terminal it keeps a status line below all that is written through it; elsewhere it
// writes a plain line at each change of stage.
type Live struct {
	out      io.Writer
	terminal *os.File // nil when out is none
	done     chan struct{}

	mu     sync.Mutex
	status func(now time.Time) string // nil when there is nothing to show
	stage  string

	running map[int]trial.Progress // by trial; only the study's goroutine uses it
}

// NewLive starts a display, which must be closed.
func NewLive(out io.Writer) *Live {
	l := &Live{out: out, done: make(chan struct{}), running: map[int]trial.Progress{}}
	if file, ok := out.(*os.File); ok && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb" {
		l.terminal = file
		go l.tick()
	}
	return l
}

func (l *Live) tick() {
	for {
		select {
		case <-l.done:
			return
		case <-time.After(redrawInterval):
			_, _ = l.Write(nil)
		}
	}
}

// Close removes the status line.
func (l *Live) Close() {
	close(l.done)
	l.show("", nil)
}

// Write puts whole lines above the status line.
func (l *Live) Write(lines []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.terminal == nil || l.status == nil {
		return l.out.Write(lines)
	}
	// A line that wraps could not be erased.
	width, _, err := term.GetSize(int(l.terminal.Fd()))
	if err != nil || width < 2 {
		width = 80
	}
	_, err = fmt.Fprint(l.out, eraseLine, string(lines), text.Snip(l.status(time.Now()), width-1, "…"))
	return len(lines), err
}

func (l *Live) show(stage string, status func(time.Time) string) {
	l.mu.Lock()
	changed := stage != l.stage
	if l.terminal != nil && l.status != nil && status == nil {
		fmt.Fprint(l.out, eraseLine)
	}
	l.stage, l.status = stage, status
	l.mu.Unlock()
	switch {
	case !changed || status == nil:
	case l.terminal != nil:
		_, _ = l.Write(nil)
	default:
		fmt.Fprintln(l, status(time.Now()))
	}
}

// Stage shows the progress of a load test that is no part of a study.
func (l *Live) Stage(progress trial.Progress) {
	l.show(progress.Stage, func(time.Time) string { return l.describe(progress) })
}

func (l *Live) describe(progress trial.Progress) string {
	const barWidth = 10
	switch {
	case l.terminal == nil || progress.Done+progress.Total == 0:
		return progress.Stage
	case progress.Total == 0:
		return fmt.Sprintf("%s %d", progress.Stage, progress.Done)
	}
	filled := min(barWidth*progress.Done/progress.Total, barWidth)
	return fmt.Sprintf("%s %s%s %d/%d", progress.Stage, strings.Repeat("█", filled), strings.Repeat("░", barWidth-filled), progress.Done, progress.Total)
}

// TrialProgress shows the running trials, the best so far and the time left.
func (l *Live) TrialProgress(s *record.Snapshot, t *record.Trial, progress trial.Progress) {
	changed := l.running[t.Number].Stage != progress.Stage
	if l.running[t.Number] = progress; l.terminal != nil {
		l.showRunning(s)
	} else if changed && progress.Stage != trial.StageStop {
		fmt.Fprintln(l, position(s, t, len(s.Ended())+1), progress.Stage)
	}
}

func (l *Live) showRunning(s *record.Snapshot) {
	numbers, stages := slices.Sorted(maps.Keys(l.running)), map[string]int{}
	for _, progress := range l.running {
		stages[progress.Stage]++
	}
	// The line is drawn on another goroutine, so it must not read the snapshot.
	head, started := fmt.Sprintf("%d ended · waiting for the next to begin", len(s.Ended())), time.Now()
	if len(numbers) > 0 {
		first := s.Trial(numbers[0])
		head, started = position(s, first, len(s.Ended())+1)+" "+l.describe(l.running[first.Number]), first.Started
	}
	if len(numbers) > 1 {
		head = fmt.Sprintf("%d ended · %d running (%s)", len(s.Ended()), len(numbers), counts(stages))
	}
	best, end := bestSoFar(s), s.ExpectedEnd(time.Now())
	l.show(fmt.Sprint(numbers, stages), func(now time.Time) string {
		return fmt.Sprintf("%s %s · best %s%s", head, formatDuration(now.Sub(started)), best, timeLeft(" · ", end, now))
	})
}

// TrialEnded writes a trial's result.
func (l *Live) TrialEnded(s *record.Snapshot, t *record.Trial) {
	if delete(l.running, t.Number); l.terminal != nil {
		l.showRunning(s)
	}
	if t.State == record.Interrupted {
		fmt.Fprintf(l, "%s interrupted\n", position(s, t, len(s.Ended())+1))
		return
	}
	result, now := string(t.State), time.Now()
	if metric := s.Study.Objective.Metric; t.State == record.OK {
		result = metric + " " + reading(t.Metrics, metric)
	}
	if predicted, has := t.Predicted[s.Study.Objective.Metric]; has && t.State != record.Failed {
		result += " (predicted " + objectives.Format(s.Study.Objective.Metric, predicted) + ")"
	}
	if t.Role != nil {
		fmt.Fprintln(l, strings.TrimSpace(fmt.Sprintf("%s %s in %s %s", position(s, t, 0), result, Duration(t.Seconds), ProblemOf(s, t))))
		return
	}
	lines := []string{fmt.Sprintf("%s %s in %s; best %s%s", position(s, t, len(s.Ended())), result, Duration(t.Seconds), bestSoFar(s), timeLeft("; ", s.ExpectedEnd(now), now))}
	for _, detail := range []string{termtext.Printable(t.Params.String()), ProblemOf(s, t)} {
		if detail != "" {
			lines = append(lines, "    "+detail)
		}
	}
	fmt.Fprintln(l, strings.Join(lines, "\n"))
}

// position gives the place in the budget apart from the number, as interrupted trials take numbers too.
func position(s *record.Snapshot, t *record.Trial, place int) string {
	name := fmt.Sprintf("trial #%d %s", t.Number, PhaseOf(t))
	if showsWorker(s, t) {
		name += " on " + termtext.Printable(t.Where.String())
	}
	if s.Study.Budget == 0 || t.Role != nil {
		return name + ":"
	}
	return fmt.Sprintf("[%d/%d] %s:", place, s.Study.Budget, name)
}

// showsWorker reports whether a trial's worker should be shown.
func showsWorker(s *record.Snapshot, t *record.Trial) bool {
	if t.Where == nil {
		return false
	}
	return t.Where.Job != "" || t.Where.Host != s.Study.Host.Hostname || s.Study.Jobs > 1 && len(t.Where.GPUs) > 0
}

func timeLeft(separator string, end, now time.Time) string {
	if end.Sub(now) < time.Second {
		return ""
	}
	return separator + formatDuration(end.Sub(now)) + " left"
}
