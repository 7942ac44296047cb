package watcher

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"

	"autotune/internal/daemon/queue"
	"autotune/internal/record"
	"autotune/internal/report"
	"autotune/internal/traffic"
	"autotune/internal/watch"
	"autotune/internal/workload"
	"autotune/objectives"
	"autotune/probe"
)

// scriptedQueue gives one forecast, and keeps what it is sent.
type scriptedQueue struct {
	studies
	forecast    queue.Forecast
	refusal     error
	queued      []queue.Study
	submissions []queue.Submission
	rankings    int
}

func (q *scriptedQueue) Studies() []queue.Study { return slices.Clone(q.queued) }

func (q *scriptedQueue) Forecast(_ context.Context, _ queue.Submission, question queue.Question) (queue.Forecast, error) {
	if question.Rank {
		q.rankings++
	}
	return q.forecast, nil
}

func (q *scriptedQueue) SubmitFor(_ context.Context, origin queue.Origin, s queue.Submission, _ []string, deadline time.Time) (queue.Study, error) {
	if q.refusal != nil {
		return queue.Study{}, q.refusal
	}
	id := fmt.Sprint(len(q.queued) + 1)
	q.queued, q.submissions = append(q.queued, queue.Study{ID: id, State: queue.Queued, Folder: "studies/" + id, Watch: &origin, Deadline: deadline}), append(q.submissions, s)
	return q.queued[len(q.queued)-1], nil
}

// rig is a watch in virtual time, which starts at noon.
type rig struct {
	testing.TB
	*watcher
	q      *scriptedQueue
	now    time.Time
	engine string
}

func newRig(t testing.TB, hours watch.Hours, forecast queue.Forecast) *rig {
	dir, q := t.TempDir(), &scriptedQueue{forecast: forecast}
	err := os.Mkdir(filepath.Join(dir, "secrets"), 0o700)
	ws, openErr := Open(dir, q, hclog.NewNullLogger())
	if err = errors.Join(err, openErr); err != nil {
		t.Fatal(err)
	}
	r := &rig{TB: t, q: q, engine: "engine 1", now: time.Date(2030, 1, 7, 12, 0, 0, 0, time.UTC)}
	slos := []objectives.SLO{{Metric: "p99-ttft", Op: "<", Limit: 60_000}}
	if _, err := ws.add(stored{Format: format, Detector: &watch.Detector{SLOs: slos}, Watch: Watch{State: Learning, Hours: hours, Sustain: 1800, Created: r.now}}, Request{}); err != nil {
		t.Fatal(err)
	}
	r.watcher = ws.watchers[0]
	return r
}

func (r *rig) restart() { r.watcher = restore(r.folder, r.q, r.log, r.now) }

// serve has every histogram as full as an engine's can be, as that is what fills the disk.
func (r *rig) serve(length time.Duration, prompt float64) {
	spread := func(mean float64, buckets int) traffic.Histogram {
		h := traffic.Histogram{Count: 1234 * float64(buckets), Sum: 1234.0123456789 * float64(buckets) * mean}
		for i := range buckets {
			h.Buckets = append(h.Buckets, traffic.Bucket{float64(2*i) * mean / float64(buckets), float64(2*i+2) * mean / float64(buckets), 1234})
		}
		return h
	}
	for end := r.now.Add(length); r.now.Before(end); {
		r.now = r.now.Add(5 * time.Minute)
		r.observe(watch.Sample{End: r.now, Engine: r.engine, Interval: traffic.Interval{
			Seconds: 300.0123456789, Requests: 1234 * 16, Prompt: spread(prompt, 16), Output: spread(160, 16), PromptTokens: 1234 * 16 * prompt, OutputTokens: 1234 * 16 * 160,
			TTFT: spread(2.5, 20), TPOT: spread(0.625, 20), ITL: spread(0.625, 20), Latency: spread(20, 20), Arrivals: slices.Repeat([]traffic.Slot{{Seconds: 15.001, Requests: 1234}}, 100), PrefixHits: 1e6, PrefixQueries: 1e7,
		}})
		r.step(r.Context(), r.now)
	}
}

func (r *rig) expect(studies int, summary string) {
	r.Helper()
	if got := r.view().Summary(); len(r.q.queued) != studies || !strings.Contains(got, summary) {
		r.Fatalf("%d studies, and %q; want %d and %q", len(r.q.queued), got, studies, summary)
	}
}

// expectPrompts checks the workload of a study.
func (r *rig) expectPrompts(study int, mean float64) {
	r.Helper()
	var spec workload.Spec
	if err := spec.Choose(strings.TrimPrefix(r.q.submissions[study].Args[0], "--workload=")); err != nil || math.Abs(spec.Recording.Prompt.Mean()/mean-1) > 0.01 || spec.Recording.Rate != 65.8 {
		r.Errorf("the workload is %+v: %v", spec.Recording, err)
	}
}

func TestAnUpgradeIsStudiedOnTheTrafficOfTodayNotOnABusierOneThatIsGone(t *testing.T) {
	t.Parallel()
	r := newRig(t, "", queue.Forecast{Gain: 1.02})
	r.serve(2*time.Hour, 4000)
	r.serve(time.Hour, 400)
	r.expect(0, "from 4000 to 400 tokens")
	r.engine, r.q.forecast.Gain = "engine 2", 1.5
	r.serve(time.Hour, 400)
	r.expect(1, "from engine 1 to engine 2")
	r.expectPrompts(0, 400)
	r.engine = "engine 3"
	r.serve(time.Hour, 400)
	r.expect(1, "Not judged yet: the engine changed from engine 2 to engine 3")
}

func TestAStudyWaitsForItsHoursAndRunsOnTheNewTraffic(t *testing.T) {
	t.Parallel()
	r := newRig(t, "16:00-18:00", queue.Forecast{Gain: 1.5, MaxRate: 100})
	r.serve(2*time.Hour, 400)
	r.serve(time.Hour, 4000)
	r.expect(0, "from 400 to 4000 tokens. Other flags are predicted to do 1.50 times as well. The study waits for its hours")
	r.restart()
	r.q.refusal = errors.New("a bad space")
	r.serve(time.Hour, 4000)
	r.expect(0, "could not be queued, and is tried again: a bad space")

	// The daemon is killed between queueing the study and noting that.
	state, _ := os.ReadFile(r.folder.path("watch.json"))
	r.q.refusal = nil
	r.serve(30*time.Minute, 4000)
	if err := os.WriteFile(r.folder.path("watch.json"), state, 0o600); err != nil {
		t.Fatal(err)
	}
	r.restart()
	r.serve(10*time.Minute, 4000)
	r.expect(1, "Study 1 is queued")
	r.expectPrompts(0, 4000)
	if got := r.q.queued[0].Deadline.Format("02 15:04"); got != "07 18:00" || r.view().Headroom.MaxRate != 100 {
		t.Errorf("the deadline is %s, and the headroom %+v", got, r.view().Headroom)
	}

	// It began, but then waited until its hours were over, so it gets the next day's.
	r.now, r.q.queued[0].State, r.q.queued[0].Started = r.now.Add(23*time.Hour), queue.Expired, r.now
	r.serve(30*time.Minute, 4000)
	r.expect(2, "Study 2 is queued")
	r.q.queued[1].State, r.q.queued[1].Progress = queue.Finished, &report.Status{Trials: map[record.State]int{record.OK: 3}}
	r.now = r.now.Add(21 * time.Hour)
	r.serve(2*time.Hour, 4000)
	r.serve(time.Hour, 16000)
	if r.expect(3, "Study 3 is queued"); !slices.Contains(r.q.submissions[2].Args, "--warm-start=studies/2") || r.q.rankings != 2 {
		t.Errorf("after %d rankings, the next study has %v", r.q.rankings, r.q.submissions[2].Args)
	}
}

func TestOnlyAClearGainOrNoPredictionStartsAStudy(t *testing.T) {
	t.Parallel()
	for forecast, want := range map[queue.Forecast]bool{{Gain: 1.09}: false, {Gain: 1.1}: true, {Gain: 2, Overloaded: true}: false, {Gain: 0.9, MeetsSLOs: true}: true, {Unknown: "no model"}: true, {Unranked: "energy"}: true} {
		if tune, decision := judge(forecast); tune != want {
			t.Errorf("%+v: %s", forecast, decision)
		}
	}
	r := newRig(t, "", queue.Forecast{Gain: 1.02})
	r.serve(2*time.Hour, 400)
	r.serve(2*time.Hour, 4000)
	r.expect(0, "no study is queued. It is asked once more after a day.")
	for range 2 {
		r.now = r.now.Add(24 * time.Hour)
		r.serve(10*time.Minute, 4000)
	}
	if r.expect(0, "no study is queued"); r.q.rankings != 2 {
		t.Errorf("the model ranked the space %d times", r.q.rankings)
	}
}

func TestHistoryIsBoundedAndSurvivesATornLine(t *testing.T) {
	t.Parallel()
	r := newRig(t, "", queue.Forecast{})
	for range 40 {
		r.serve(5*time.Minute, 400)
		r.now = r.now.Add(24*time.Hour - 5*time.Minute)
	}
	r.now = r.now.Add(-24*time.Hour + 5*time.Minute)
	if err := os.Truncate(r.history.path(r.history.segment(r.now)), 100); err != nil {
		t.Fatal(err)
	}
	r.serve(5*time.Minute, 800)
	files, _ := os.ReadDir(r.history.dir)
	points, _, err := r.points(r.now, 100*24*time.Hour)
	if len(files) != keptSegments+1 || len(points) != keptSegments+1 || int(points[keptSegments].PromptTokens) != 800 || err != nil {
		t.Errorf("%d files and %d points: %v", len(files), len(points), err)
	}
}

func TestAWatchThatCannotBeReadIsListedAndLeftAlone(t *testing.T) {
	for content, want := range map[string]string{`{"format": 1, "id"`: "is damaged", `{"format": 2}`: "upgrade autotune"} {
		r := newRig(t, "", queue.Forecast{})
		if err := os.WriteFile(r.folder.path("watch.json"), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		ws, err := Open(r.folder.daemon, r.q, r.log)
		if err != nil {
			t.Fatal(err)
		}
		_, stopErr := ws.Stop(t.Context(), "1")
		after, _ := os.ReadFile(r.folder.path("watch.json"))
		if _, err := r.folder.request(); err != nil || stopErr == nil || string(after) != content || !strings.Contains(ws.List()[0].Problem, want) {
			t.Errorf("%s: %+v, %v", content, ws.List(), err)
		}
	}
}

func TestStudiesAreKeptOffTheServersGPUs(t *testing.T) {
	gpus := []queue.GPU{
		{GPU: probe.GPU{UUID: "GPU-0", MemoryUsedBytes: new(uint64(70 << 30))}}, {GPU: probe.GPU{UUID: "GPU-1"}},
		{GPU: probe.GPU{UUID: "GPU-2", Processes: []probe.Process{{}}}}, {GPU: probe.GPU{UUID: "GPU-3", Processes: []probe.Process{{}}}, Study: "4"},
	}
	addresses := map[string][]string{"here.example": {"127.0.1.1"}, "prod.example": {"192.0.2.7"}, "prod": {"192.0.2.7"}, "spare": {"192.0.2.8"}}
	const refused, warned, allowed = "refused", "warned", "allowed"
	for _, c := range []struct {
		url, resource string
		named         bool
		want          string
	}{
		{"localhost:8000", "GPU-0", true, refused}, {"127.0.0.1:8000", "GPU-2", true, refused}, {"here.example", "GPU-0", true, refused},
		{"localhost:8000", "GPU-1", false, allowed}, {"localhost:8000", "GPU-3", false, allowed},
		{"prod.example:8000", "GPU-0", false, refused}, {"prod.example:8000", "GPU-0", true, allowed},
		{"localhost:8000", "host", false, warned}, {"prod.example:8000", "host", false, allowed},
		{"prod.example:8000", "ssh:me@prod", false, refused}, {"192.0.2.7", "ssh:prod", false, refused}, {"[::1]:8000", "ssh:localhost", false, refused},
		{"alias:8000", "ssh:Alias", true, warned}, {"prod.example:8000", "ssh:spare", false, allowed},
	} {
		servers, _ := traffic.NewServers([]string{c.url}, traffic.Access{})
		serves := machinesOf(servers, func(host string) []string { return addresses[host] })
		warning, err := checkResources(serves, queue.Validation{Resources: []string{c.resource}, NamesGPUs: c.named}, gpus)
		if (err != nil) != (c.want == refused) || (warning != "") != (c.want == warned) {
			t.Errorf("%+v: %q, %v", c, warning, err)
		}
	}
}

// BenchmarkMonths watches for three months in virtual time, and reports the disk and the heap after the first and the last.
func BenchmarkMonths(b *testing.B) {
	for b.Loop() {
		r := newRig(b, "", queue.Forecast{})
		for month := 1; month <= 3; month++ {
			r.serve(31*24*time.Hour, 400)
			var disk int64
			_ = filepath.Walk(r.folder.daemon, func(_ string, info fs.FileInfo, _ error) error { disk += info.Size(); return nil })
			var memory runtime.MemStats
			runtime.GC()
			runtime.GC()
			if runtime.ReadMemStats(&memory); month != 2 {
				b.ReportMetric(float64(disk)/1e6, fmt.Sprint("disk-MB/month", month))
				b.ReportMetric(float64(memory.HeapAlloc)/1e6, fmt.Sprint("heap-MB/month", month))
			}
		}
		runtime.KeepAlive(r)
	}
}
