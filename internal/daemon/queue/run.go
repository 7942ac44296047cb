package queue

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"autotune/internal/diagnose"
	"autotune/internal/record"
	"autotune/internal/report"
	"autotune/internal/store"
	"autotune/internal/trial"
)

// retryDelays follow each crash in a row. One crash more fails the study.
var retryDelays = []time.Duration{time.Second, 3 * time.Second, 9 * time.Second}

// run is a study's hold on its resources.
type run struct {
	stop context.CancelFunc
	done chan struct{}
}

// exit is how a controller ended.
type exit struct {
	stopped bool // by us, or because of other GPU processes
	status  int
	cause   string // unless it succeeded
}

func (q *Queue) start(ctx context.Context, e *entry) {
	next := e.storedStudy
	next.State, next.Reason, next.Live = Running, "", true
	if next.Started.IsZero() {
		if next.Started = time.Now(); next.TimeLimit > 0 && (next.Deadline.IsZero() || next.TimeLimit < time.Until(next.Deadline)) {
			next.Deadline = next.Started.Add(next.TimeLimit).Round(0)
		}
	}
	if err := q.commit(e, next); err != nil {
		e.Reason, e.retryAt = "waiting: "+err.Error(), time.Now().Add(slices.Max(retryDelays))
		return
	}
	q.holdResources(ctx, e, func(ctx context.Context) exit { return q.runController(ctx, e, next.Study) })
}

// holdResources holds a study's resources while work runs, and until all that a controller may have left is gone.
func (q *Queue) holdResources(ctx context.Context, e *entry, work func(context.Context) exit) {
	ctx, stop := context.WithCancel(ctx)
	held, folder := &run{stop: stop, done: make(chan struct{})}, e.Folder
	e.run = held
	q.goroutines.Go(func() {
		defer debug.FreeOSMemory() // a long study is large, and an idle daemon collects rarely
		defer close(held.done)
		defer stop()
		end := work(ctx)
		q.cleanUp(folder)
		snapshot, _ := store.Read(folder) // there is none if it never got so far
		q.mu.Lock()
		defer q.mu.Unlock()
		e.run = nil
		q.recordExit(e, end, snapshot)
	})
}

func (q *Queue) cleanUp(folder string) {
	ctx, cancel := context.WithTimeout(context.Background(), stopTimeout)
	defer cancel()
	if err := trial.CleanUp(ctx, folder, trial.Slots); err != nil {
		q.log.Warn("a trial may have left processes", "error", err)
	}
}

// runController runs a study's controller to its end.
func (q *Queue) runController(ctx context.Context, e *entry, study Study) exit {
	submission, err := q.storage.submission(study.ID)
	if err == nil {
		_, err = os.Stat(submission.Dir) // exec would blame the program
	}
	if err == nil {
		err = os.MkdirAll(study.Folder, 0o755)
	}
	var log *os.File
	if err == nil {
		log, err = os.OpenFile(filepath.Join(study.Folder, "controller.log"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o644)
	}
	if err != nil {
		return exit{cause: err.Error()}
	}
	defer log.Close()
	earlier, _ := log.Seek(0, io.SeekEnd)

	updates, out := io.Pipe()
	interfered := make(chan bool)
	go func() { interfered <- q.readUpdates(e, updates) }()
	cmd := q.controllerCommand(ctx, submission, "--study="+study.Folder)
	cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = out, log, []*os.File{q.controllersLock}
	err = execController(cmd, ControllerConfig{SpaceText: []byte(submission.SpaceText), Deadline: study.Deadline, Tolerance: q.options.Tolerance})
	out.Close()
	end := exit{stopped: <-interfered || ctx.Err() != nil, status: cmd.ProcessState.ExitCode()}
	if end.status == 0 {
		return exit{}
	}
	now, _ := log.Seek(0, io.SeekEnd)
	stderr, _ := Tail(log.Name(), min(now-earlier, 16<<10))
	end.cause = exitReason(string(stderr), err)
	return end
}

// readUpdates keeps a study up to date with its controller's updates.
func (q *Queue) readUpdates(e *entry, updates io.Reader) (interfered bool) {
	for lines := bufio.NewReader(updates); ; {
		line, err := lines.ReadBytes('\n')
		if err != nil {
			return interfered
		}
		var u update
		if json.Unmarshal(line, &u) != nil || u.Progress == nil {
			continue
		}
		q.mu.Lock()
		e.Progress, e.Activity, interfered = u.Progress, u.Activity, interfered || u.Interfered
		q.nameHolders()
		q.broadcast()
		q.mu.Unlock()
	}
}

// nameHolders tells each trial that waits for this machine which studies are measuring on it.
func (q *Queue) nameHolders() {
	var holders []string
	for _, e := range q.entries {
		if e.Activity != nil && e.Activity.Stage != trial.StageQuiet && slices.ContainsFunc(e.Resources, isGPU) {
			holders = append(holders, e.ID)
		}
	}
	for _, e := range q.entries {
		if e.Activity != nil && e.Activity.Stage == trial.StageQuiet && slices.ContainsFunc(e.Resources, isGPU) {
			activity := *e.Activity
			activity.WaitsFor, e.Activity = holders, &activity
		}
	}
}

// recordExit decides what becomes of a study whose controller has ended.
func (q *Queue) recordExit(e *entry, end exit, snapshot *record.Snapshot) {
	next := e.storedStudy
	next.Live, next.Activity = false, nil
	hasResult := false
	if snapshot != nil {
		next.Progress = new(report.StatusOf(snapshot, time.Now()))
		hasResult = snapshot.Study.Outcome.Ended != "" && (next.ResumedAtTrials == 0 || len(snapshot.Trials) > next.ResumedAtTrials)
		// Only now do trials count as progress: those that failed by the machine's fault have been invalidated.
		if ended := len(snapshot.Trials) - next.Progress.Trials[record.Interrupted]; ended > next.EndedTrials {
			next.EndedTrials, next.Crashes = ended, 0
		}
	}
	switch {
	case next.State.Final():
	case hasResult && snapshot.Study.Outcome.Ended == record.OnlyBaseline:
		next.State, next.Reason, next.Resumable = Failed, cmp.Or(end.cause, record.OnlyBaseline), true
	case hasResult && report.BestOf(snapshot).Verdict == record.Infeasible:
		// With nothing measured, the model or the machine may be at fault. Limits that were not met will not be next time.
		next.State, next.Reason, next.Resumable = Failed, whyInfeasible(snapshot), snapshot.Study.Outcome.Baseline == 0
	case hasResult: // even if no daemon was there to see it
		next.State, next.Reason = Finished, next.Progress.Reason
	case end.stopped && next.State == Running:
		next.State = Queued
	case end.stopped || next.State != Running:
	case end.status == exitBadInput || end.status == exitInfeasible:
		next.State, next.Reason, next.Resumable = Failed, end.cause, true
	case next.Crashes >= len(retryDelays):
		next.State, next.Reason, next.Resumable = Failed, fmt.Sprintf("%s (%d times in a row)", end.cause, next.Crashes+1), true
	default:
		e.retryAt = time.Now().Add(retryDelays[next.Crashes])
		next.State, next.Reason, next.Crashes = Queued, "to be retried: "+cmp.Or(end.cause, "it ended without a result"), next.Crashes+1
	}
	q.commitOrLog(e, next)
	q.nameHolders()
}

// NothingMeasured begins the reason of a study whose launches all failed.
const NothingMeasured = "nothing was measured"

// whyInfeasible gives the cause, and on a second line the remedy.
func whyInfeasible(s *record.Snapshot) string {
	if best := report.BestOf(s); len(best.Unmet) > 0 {
		var readings []string
		for _, miss := range report.Misses(s, best) {
			readings = append(readings, cmp.Or(miss.To, "nothing"))
		}
		return fmt.Sprintf("no trial met %s; the nearest miss read %s\n%s", strings.Join(best.Unmet, " and "), strings.Join(readings, " and "), report.LimitAdvice)
	}
	for _, t := range s.Ended() {
		if t.Failure != nil {
			return fmt.Sprintf("%s; trial %d failed with %s: %s\n%s", NothingMeasured, t.Number, t.Failure.Code, t.Failure.Message, diagnose.AllFindings(t.Reading)[0].Advice)
		}
	}
	return NothingMeasured + ": " + s.Study.Outcome.Ended
}

// Tail returns the last bytes of a file.
func Tail(path string, maxBytes int64) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	size, err := file.Seek(0, io.SeekEnd)
	if err != nil {
		return nil, err
	}
	return io.ReadAll(io.NewSectionReader(file, max(size-maxBytes, 0), min(size, maxBytes)))
}
