package queue

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"autotune/internal/record"

	"github.com/hashicorp/go-hclog"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, dir string) *Queue {
	q, err := Open(Options{Dir: dir, Log: hclog.NewNullLogger()})
	check(t, err)
	t.Cleanup(q.Close)
	return q
}

func add(t *testing.T, q *Queue, state State) Study {
	study, err := q.add(storedStudy{Study: Study{State: state}}, Submission{})
	check(t, err)
	return study
}

func TestOnlyEndedTrialsResetTheCrashCount(t *testing.T) {
	for trialState, want := range map[record.State]State{record.OK: Queued, record.Interrupted: Failed} {
		q := open(t, t.TempDir())
		add(t, q, Queued)
		e, snapshot := q.entries[0], &record.Snapshot{}
		for range len(retryDelays) + 1 {
			e.State, snapshot.Trials = Running, append(snapshot.Trials, record.Trial{State: trialState})
			q.recordExit(e, exit{status: 1, cause: "a crash"}, snapshot)
		}
		if e.State != want {
			t.Errorf("with each trial %s, the study is %s: %s", trialState, e.State, e.Reason)
		}
	}
}

func TestReopeningShowsWhatIsDamagedLeavesOutWhatIsDeletedAndReusesNoID(t *testing.T) {
	dir := t.TempDir()
	q := open(t, dir)
	add(t, q, Running)
	add(t, q, Queued)
	check(t, os.WriteFile(filepath.Join(dir, "queue", "2.json"), []byte(`{"id": "2", "sta`), 0o600))
	check(t, os.Remove(add(t, q, Finished).Folder))
	check(t, os.WriteFile(filepath.Join(dir, "secrets", "9"), nil, 0o600)) // never acknowledged

	q = open(t, dir)
	add(t, q, Paused)
	var got []string
	for _, study := range q.Studies() {
		got = append(got, study.ID+" "+string(study.State))
	}
	kept, _ := idsIn(q.storage.secrets())
	if !slices.Equal(kept, []int{1, 2, 4}) || !slices.Equal(got, []string{"1 queued", "2 failed", "4 paused"}) {
		t.Errorf("the queue is %v, with the secrets of %v", got, kept)
	}
}

func TestAChangeThatCannotBeSavedIsNotMade(t *testing.T) {
	dir := t.TempDir()
	q := open(t, dir)
	id := add(t, q, Queued).ID
	check(t, os.RemoveAll(filepath.Join(dir, "queue")))
	_, pauseErr := q.Pause(t.Context(), id)
	_, addErr := q.add(storedStudy{Study: Study{State: Queued}}, Submission{})
	if studies := q.Studies(); pauseErr == nil || addErr == nil || len(studies) != 1 || studies[0].State != Queued {
		t.Errorf("%v, %v: %+v", pauseErr, addErr, studies)
	}
}

func TestAResumedStudyIsNotHeldToItsOldResult(t *testing.T) {
	q := open(t, t.TempDir())
	id, e := add(t, q, Running).ID, q.entries[0]
	nothingRan := &record.Snapshot{Study: record.Study{Outcome: record.Outcome{Ended: "it gave up"}}, Trials: []record.Trial{{State: record.Interrupted}}}
	q.recordExit(e, exit{status: exitInfeasible}, nothingRan)
	_, err := q.Resume(t.Context(), id)
	check(t, err)
	e.State = Running
	if q.recordExit(e, exit{stopped: true}, nothingRan); e.State != Queued { // before it had opened its store
		t.Errorf("it is %s: %s", e.State, e.Reason)
	}
}

func TestAnEditedSpaceGetsAWatchNoOtherGPU(t *testing.T) {
	allowed := []string{"GPU-1", "GPU-2"}
	if err := (Validation{Resources: []string{"GPU-2"}}).suitsWatch(allowed); err != nil {
		t.Error(err)
	}
	if err := (Validation{Resources: []string{"GPU-0", "GPU-1"}}).suitsWatch(allowed); err == nil {
		t.Error("it may take a GPU that the watch did not have")
	}
}
