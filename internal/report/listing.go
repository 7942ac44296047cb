package report

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/jedib0t/go-pretty/v6/table"

	"autotune/internal/record"
	"autotune/internal/termtext"
)

// WriteTrials writes a study's trials as a table.
func WriteTrials(w io.Writer, s *record.Snapshot) {
	metric, best := s.Study.Objective.Metric, BestOf(s)
	header := table.Row{"#", "phase", "state", metric, "time", "settings"}
	showWorkers := slices.ContainsFunc(s.Trials, func(t record.Trial) bool { return showsWorker(s, &t) })
	if showWorkers {
		header = slices.Insert(header, len(header)-1, "where")
	}
	t := newTable(header, 1, 4, 5)
	for i := range s.Trials {
		trial := &s.Trials[i]
		state, took := trial.State, ""
		if trial.Number == best.Trial && best.Verdict != record.Infeasible {
			state += ", best"
		}
		if trial.Excluded != "" {
			state += ", excluded"
		}
		if trial.Seconds > 0 {
			took = Duration(trial.Seconds)
		}
		settings := termtext.Printable(trial.Params.String())
		for _, remark := range []string{ProblemOf(s, trial), findingCodes(trial)} {
			settings = strings.TrimSpace(settings + "\n" + remark)
		}
		row := table.Row{trial.Number, PhaseOf(trial), state, reading(trial.Metrics, metric), took}
		if showWorkers {
			row = append(row, termtext.Printable(trial.Where.String()))
		}
		t.AppendRow(append(row, settings))
	}
	fmt.Fprintln(w, t.Render())
}

// WriteStatus writes where a study stands.
func WriteStatus(w io.Writer, s *record.Snapshot, now time.Time) {
	status := StatusOf(s, now)
	progress := fmt.Sprintf("%d ended", status.Ended)
	if status.Budget > 0 {
		progress = fmt.Sprintf("%d of %d ended", status.Ended, status.Budget)
	}
	if len(status.Trials) > 0 {
		progress += " (" + counts(status.Trials) + ")"
	}
	lines := [][2]string{
		{"Study", status.Study}, {"State", strings.TrimSuffix(status.State+": "+status.Reason, ": ")}, {"Space", status.Space}, {"Model", status.Model},
		{"Engine", status.Engine}, {"Objective", status.Objective}, {"Trials", progress}, {"Best", bestSoFar(s)},
	}
	if confirmation := s.Study.Outcome.Confirmation; confirmation != nil && status.State == Finished {
		lines[len(lines)-1] = [2]string{"Verdict", Conclusion(*status.Best)}
	} else if confirmation.IsConfirmed() && status.Best != nil {
		lines[len(lines)-1][1] += ", by the search's single readings"
		lines = append(lines, [2]string{"Verdict", Conclusion(*status.Best)}, [2]string{"", Stands})
	}
	if !status.ExpectedEnd.IsZero() {
		lines = append(lines, [2]string{"Time left", "about " + formatDuration(status.ExpectedEnd.Sub(now))})
	}
	WriteLabelled(w, lines)
}

func bestSoFar(s *record.Snapshot) string {
	outcome, metric := s.Study.Outcome, s.Study.Objective.Metric
	if !outcome.Feasible || s.Study.Compared {
		return "none yet"
	}
	best, baseline := s.Trial(outcome.Best).Metrics, s.Trial(outcome.Baseline).Metrics
	if outcome.Best == outcome.Baseline {
		return reading(best, metric) + " (the baseline)"
	}
	return fmt.Sprintf("%s (%s)", reading(best, metric), strings.TrimSuffix(fmt.Sprintf("#%d, %s", outcome.Best, change(baseline, best, metric)), ", "))
}
