package e2e

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

func TestDaemonRunsAStudyAsItWasSubmitted(t *testing.T) {
	t.Parallel()
	d := newUser(t).serve()
	expectContains(t, d.start("status").expect(0).stdout.String(), "The queue is empty")
	d.start("serve", "--listen", "127.0.0.1:0").expect(1, "another daemon is using it")
	d.write("space.yaml", gatedSpace)
	first := d.submit(1)

	// Another shell, in another folder, whose PATH alone has the engine.
	other := newUser(t)
	check(t, os.Symlink(must(os.Executable()), filepath.Join(other.dir, "python")))
	other.env = append(other.env, "PATH="+other.dir+":"+os.Getenv("PATH"), "AUTOTUNE_TOKEN="+d.token, "SEQS=7")
	other.write("space.yaml", "engine: openai\ncommand: python --port {port} --max-num-seqs $SEQS\nparams: {max-num-seqs: [7, 8, 9]}"+quickLoad)
	second := strings.TrimSpace(other.start("submit", "--server", d.url, "--space", "space.yaml", "--trials", "2", "--confirm=0", "--no_early_stop", "--requests", "3").expect(0).stdout.String())
	other.write("space.yaml", "edited: [")
	d.awaitStudy(second, "queued", "study "+first+" is using this machine")
	expectContains(t, d.start("status").expect(0).stdout.String(), "running", "queued", "waiting: study "+first)

	d.write("open", "")
	study := d.awaitStudy(second, "finished", "the trial budget is used up")
	if study.Folder != filepath.Join(d.dir, "autotune/studies", second) || study.Started.Before(d.study(first).Ended) {
		t.Errorf("%+v", study)
	}
	if launches := other.launches(); len(launches) != 2 || flagOf(launches[0].Args, "--max-num-seqs") != "7" {
		t.Errorf("launches in the submitter's folder: %+v", launches)
	}
	best := d.start("best", "--study", study.Folder).expect(0).stdout.String()
	expectContains(t, d.start("status", second).expect(0).stdout.String(), "finished", "2 of 2", best)
	expectContains(t, d.start("status", "--study", study.Folder).expect(0).stdout.String(), "2 of 2 ended")
	if got := d.start("trials", "--study", study.Folder, "--json").expect(0).stdout.String(); got != d.ask("GET", "/api/v1/studies/"+second+"/trials", "").body {
		t.Error("the API and the command list other trials")
	}
	d.process.signal(syscall.SIGTERM)
	d.process.expect(0)
	d.start("pause", first).expect(1, "no daemon serves")
}

func TestDaemonRefusesABadStudyAtOnce(t *testing.T) {
	t.Parallel()
	d := newUser(t).serve()
	d.write("space.yaml", seqsSpace)
	d.write("typo.yaml", "command: vllm serve m\nparams: {max-num-seq: [1, 2]}"+quickLoad)
	d.write("absent.yaml", "command: no-such-server {port}\nparams: {a: [1, 2]}"+quickLoad)
	for _, flags := range []string{"--space typo.yaml", "--space absent.yaml", "--space none.yaml", "--trials 3", "--space space.yaml --objective p99-tft",
		"--space space.yaml --rate x", "--space space.yaml --until 2001-01-01T00:00:00Z", "--space space.yaml --until 07:00 --time 1h"} {
		alone := d.start(strings.Fields(flags)...).expect(2).stderr.String()
		d.start(strings.Fields("submit "+flags)...).expect(2, alone[strings.LastIndex(alone, "autotune: "):])
	}
	d.start("submit", "--space", "space.yaml", "--study", "mine").expect(2, "leave out --study")
	d.start("submit", "--space", "/dev/stdin").expect(2, "nothing could be read")
	d.start("submit", "--space", "space.yaml", "--trails", "3").expect(2, "--trials")
	d.start("submit", "--space", "space.yaml", "--webhook", "example.com/x").expect(2, "not an http")
	d.start("submit", "--space", "space.yaml", "--remote-dir", filepath.Join(d.dir, "none")).expect(2, "not the absolute path of a folder")
	for _, body := range []string{``, `[]`, `{}`, `{"flags": []}`, `{"args": ["--help"]}`, `{"args": ["probe"]}`, `{"args": ["\u0000"]}`, `{"args": ["--space", "space.yaml"]} {}`,
		`{"args": ["--space", "space.yaml"], "env": {"A=B": ""}}`, `{"args": ["--under-daemon=false", "--space", "space.yaml", "--study", "x"]}`} {
		if got := d.ask("POST", "/api/v1/studies", body); got.status != 400 {
			t.Errorf("%s: %+v", body, got)
		}
	}
	if got := d.ask("GET", "/api/v1/studies", "").body; got != "[]\n" || len(d.launches()) > 0 {
		t.Errorf("the queue holds %s", got)
	}
}

func TestDaemonKilledTwentyTimesLosesNothing(t *testing.T) {
	t.Parallel()
	d := newUser(t).serve()
	d.write("space.yaml", seqsSpace)
	d.script(rule{FirstTokenMS: 20})
	long := d.submit(1000, "--sampler", "random", "--no-early-stop")
	ids, random := []string{long}, rand.New(rand.NewPCG(1, 2))
	var kept []trialJSON
	for kill := range 20 {
		switch launched := len(d.launches()); kill % 4 {
		case 0: // at once, as the daemon takes over from the last
		case 1:
			ids = append(ids, d.submit(1))
		case 2:
			await(t, "a server starts", time.Minute, func() bool { return len(d.launches()) > launched })
		case 3:
			await(t, "a trial ends", time.Minute, func() bool { return d.study(long).Progress.Ended > len(kept) })
			time.Sleep(time.Duration(random.IntN(100)) * time.Millisecond)
		}
		now := ended(d.trialsOf(long))
		d.kill()
		if diff := diffTrials(kept, now[:min(len(kept), len(now))]); diff != "" && len(kept) > 0 {
			t.Fatalf("after kill %d:\n%s", kill, diff)
		}
		if kept = now; kill%3 == 0 { // otherwise the next daemon meets the old controller
			d.expectNothingRunning()
		}
		d.restart()
	}
	await(t, "the study goes on", time.Minute, func() bool { return d.study(long).Progress.Ended > len(kept) })
	d.start("cancel", long).expect(0)
	for _, id := range ids[1:] {
		d.awaitStudy(id, "finished", "")
	}
	if trials := ended(d.trialsOf(long)); len(kept) < 5 || diffTrials(kept, trials[:len(kept)]) != "" {
		t.Errorf("%d trials were kept of %d", len(trials), len(kept))
	}
	for i, launch := range d.launches() {
		if len(launch.Leftovers) > 0 {
			t.Errorf("server %d met %v", i+1, launch.Leftovers)
		}
	}
}

func (d *daemon) expectNoServer() {
	d.Helper()
	if left := processesIn(d.dir); !slices.Equal(left, []int{d.process.cmd.Process.Pid}) {
		d.Errorf("besides the daemon, these run: %v", left)
	}
}

func TestDaemonPausesResumesAndCancels(t *testing.T) {
	t.Parallel()
	d := newUser(t).serve()
	d.write("space.yaml", seqsSpace)
	d.script(rule{Launch: 2, HangAfter: -1}, rule{Launch: 5, HangAfter: -1})
	id := d.submit(9)
	d.awaitRequestIn(2)
	for range 2 {
		expectContains(t, d.start("pause", id).expect(0).stdout.String(), "is paused")
		d.expectNoServer()
	}
	d.kill()
	d.restart()
	d.awaitStudy(d.submit(1), "finished", "")
	if study := d.study(id); study.State != "paused" || study.Progress.Ended != 1 {
		t.Fatalf("%+v", study)
	}

	d.start("resume", id).expect(0)
	d.awaitRequestIn(5)
	d.start("cancel", id).expect(0)
	d.expectNoServer()
	var states []string
	for _, trial := range d.trialsOf(id) {
		states = append(states, trial.State)
	}
	if got := strings.Join(states, " "); got != "ok interrupted ok interrupted" {
		t.Errorf("the trials are %s", got)
	}
	d.start("best", "--study", d.study(id).Folder).expect(0)
	d.start("resume", id).expect(2, "it is cancelled")
	d.start("pause", "99").expect(2, `no study "99"`)
	d.start("pause").expect(2, "give a study's ID")
}

func TestDaemonKeepsDeadlines(t *testing.T) {
	t.Parallel()
	d := newUser(t).serve()
	d.write("space.yaml", gatedSpace)
	first, timed := d.submit(1), d.submit(1, "--time", "1h")
	until := time.Now().Add(4 * time.Second)
	late := d.awaitStudy(d.submit(1, "--until", until.Format(time.RFC3339Nano)), "expired", "its deadline passed while it was queued")
	if !late.Deadline.Equal(until) || late.Ended.Before(until) || !late.Started.IsZero() || !d.study(timed).Deadline.IsZero() {
		t.Errorf("%+v", late)
	}

	d.start("cancel", first).expect(0)
	begun := d.awaitStudy(timed, "running", "")
	if begun.Deadline.Sub(begun.Started) != time.Hour {
		t.Errorf("%+v", begun)
	}
	d.start("pause", timed).expect(0)
	d.kill()
	d.restart()
	d.start("resume", timed).expect(0)
	d.awaitTrial(timed)
	var status struct {
		End time.Time `json:"expected_end"`
	}
	if d.start("status", "--study", begun.Folder, "--json").expect(0).decode(&status); !status.End.Equal(begun.Deadline) {
		t.Errorf("the deadline has moved from %v to %v", begun.Deadline, status.End)
	}
}

func TestDaemonRetriesACrashButNotAVerdict(t *testing.T) {
	t.Parallel()
	d := newUser(t).serve()
	d.write("space.yaml", seqsSpace)
	d.awaitStudy(d.submit(1, "--slo", "p99-ttft<0.001ms"), "failed", "no trial met p99-ttft")
	d.script(rule{Exit: 1, Say: "the weights are upside down"})
	d.awaitStudy(d.submit(1), "failed", "trial 1 failed with crashed")

	d.write("space.yaml", gatedSpace)
	crashing := d.submit(1)
	d.write("space.yaml", seqsSpace)
	d.write("prompts.txt", "hello\n")
	missingFile := d.submit(1, "--workload", "prompts.txt")
	check(t, os.Remove(filepath.Join(d.dir, "prompts.txt")))
	for crash := 1; crash <= 4; crash++ {
		await(t, fmt.Sprint("trial ", crash, " runs"), time.Minute, func() bool { return d.study(crashing).Activity.Trial == crash })
		d.signalProcess(childOf(d.process.cmd.Process.Pid), syscall.SIGKILL)
	}
	d.awaitStudy(crashing, "failed", "killed (4 times in a row)")
	if study := d.awaitStudy(missingFile, "failed", "prompts.txt"); strings.Contains(study.Reason, "in a row") {
		t.Errorf("bad input was retried: %s", study.Reason)
	}
}

func TestDaemonResumesAFailedStudyOnceItIsFixed(t *testing.T) {
	t.Parallel()
	const secret = "exported-key-456"
	d := newUser(t).serve()
	d.env = append(d.env, "HF_TOKEN="+secret)
	d.write("space.yaml", seqsSpace)
	verdict := d.awaitStudy(d.submit(1, "--slo", "p99-ttft<0.001ms"), "failed", "no trial met").ID
	d.start("resume", verdict).expect(2, "it is failed")

	d.script(rule{Exit: 1, Say: "the weights are upside down"})
	fixed, abandoned := d.submit(2, "--on-end", "echo $AUTOTUNE_STUDY_STATE >> told"), d.submit(1)
	d.awaitStudy(abandoned, "failed", "upside down")
	await(t, "its hook is done", time.Minute, func() bool { return d.study(fixed).OnEnd == "done" })
	d.kill()
	d.restart()
	expectContains(t, d.start("status", fixed).expect(0).stdout.String(), "autotune resume "+fixed)
	expectContains(t, d.ask("GET", "/", "").body, "/studies/"+fixed+"/resume")
	d.script()
	d.start("resume", fixed).expect(0)
	if study := d.awaitStudy(fixed, "finished", ""); study.Progress.Ended != 2 || study.Resumable {
		t.Errorf("%+v", study)
	}
	await(t, "its hook is done again", time.Minute, func() bool { return d.study(fixed).OnEnd == "done" })
	if told := d.read("told"); told != "failed\nfinished\n" {
		t.Errorf("the hook was told %q", told)
	}
	expectContains(t, d.report(d.study(fixed).Folder), "No launch failed", "from a failed first attempt")

	d.start("cancel", abandoned).expect(0)
	d.start("resume", abandoned).expect(2, "it is cancelled")
	if left := d.filesContaining(secret); left != nil {
		t.Errorf("the secret is still in %v", left)
	}
}

func TestDaemonFollowsTrialsThatOverlapToTheirEnd(t *testing.T) {
	t.Parallel()
	d := newUser(t).serve()
	d.write("space.yaml", `params: {x: {min: 1, max: 1000}}
objective: min:cost
measure: |
  mkdir first || mkdir second || until [ -e open ]; do sleep 0.02; done; echo '{"cost": 1}'
`)
	id := d.submit(4, "--jobs", "3")
	await(t, "two trials outlast a third", time.Minute, func() bool {
		return d.study(id).Progress.Ended == 2 && strings.Contains(d.ask("GET", "/", "").body, "2 trials are running")
	})
	stream, err := http.DefaultTransport.RoundTrip(d.request("GET", "/api/v1/studies/"+id+"/events", ""))
	check(t, err)
	defer stream.Body.Close()
	d.start("cancel", id).expect(0)
	events := strings.Split(string(must(io.ReadAll(stream.Body))), "data: ")
	expectContains(t, events[len(events)-1], `"state":"cancelled"`, `"trials":{"interrupted":2,"ok":2}`)
}
