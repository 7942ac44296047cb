package evidence

import (
	"math"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"autotune/internal/record"
	"autotune/internal/report"
	"autotune/objectives"
	"autotune/spaces"
)

var (
	epoch = time.Date(2026, 1, 2, 3, 0, 0, 0, time.UTC)
	ttft  = objectives.Objective{Metric: "p50-ttft"}
)

type study struct{ record.Snapshot }

func newStudy() *study {
	return &study{record.Snapshot{Study: record.Study{Objective: ttft, FirstTrial: 1, Outcome: record.Outcome{Baseline: 1, Best: 2, Feasible: true}}}}
}

// add appends a trial of ten seconds, which starts when the one before it ends.
func (s *study) add(seqs, ttft, throughput float64) *record.Trial {
	config := spaces.Config{"seqs": spaces.Number(seqs)}
	s.Trials = append(s.Trials, record.Trial{
		Number: len(s.Trials) + 1, Phase: record.PhaseSearch, State: record.OK, Params: config, Command: "serve " + config.String(),
		Started: epoch.Add(time.Duration(len(s.Trials)) * 10 * time.Second), Seconds: 10,
		Reading: record.Reading{Metrics: objectives.Metrics{"p50-ttft": ttft, "throughput": throughput}},
	})
	return &s.Trials[len(s.Trials)-1]
}

func as(t *record.Trial, finalist, side string, pair int) *record.Trial {
	t.Phase, t.Role = record.PhaseConfirm, &record.Role{Finalist: finalist, Side: record.Side(side), Pair: pair}
	return t
}

func TestIntervalsComeFromTheConfirmationPairs(t *testing.T) {
	s := newStudy()
	s.add(1, 900, 10)
	s.add(8, 1, 10)
	as(s.add(1, 7000, 10), "set aside", "baseline", 1)
	as(s.add(9, 7000, 10), "set aside", "finalist", 1)
	before, after := []float64{400, 420, 390}, []float64{100, 120, 90}
	for i := range before {
		as(s.add(1, before[i], 10), "winner", "baseline", i+1)
		as(s.add(8, after[i], 5+float64(i)/10), "winner", "finalist", i+1).Curves = map[string]record.Curve{
			"ttft": {Samples: 20, Points: [][2]float64{{0, math.Pow10(i)}, {50, after[i]}}},
		}
	}
	as(s.add(1, 5000, 10), "winner", "without seqs", 1)
	as(s.add(1, 5000, 10), "winner", "baseline, unpaired", 2) // their workers went before the other side ran
	as(s.add(8, 1, 10), "winner", "finalist, unpaired", 3)
	as(s.add(1, 1, 10), "winner", "baseline", 4) // of a resumed study that has not weighed them yet
	as(s.add(8, 1, 10), "winner", "finalist", 4)
	gain := ttft.Compare(before, after, 0.95)
	s.Study.Outcome.Confirmation = &record.Confirmation{
		Verdict: record.Improved, Trial: 2, Baseline: s.Trial(5).Configuration(), Finalist: s.Trial(6).Configuration(), Gains: []objectives.Comparison{gain},
	}

	r := Of(&s.Snapshot, epoch)
	if diff := cmp.Diff([][]int{{5, 7, 9}, {6, 8, 10}}, [][]int{r.Sides[0].Launches, r.Sides[1].Launches}); diff != "" {
		t.Fatal(diff)
	}
	near := func(a, b float64) bool { return math.Abs(a/b-1) < 1e-9 }
	if c := r.Change("p50-ttft"); !c.Better || !near(1/c.Ratio, gain.Estimate) || !near(1/c.High, gain.Low) || !near(1/c.Low, gain.High) {
		t.Errorf("the objective changed by %+v, but the verdict's gain is %+v", c, gain)
	}
	if c := r.Change("throughput"); !c.Worse || c.Better || c.High > 0.55 {
		t.Errorf("half the throughput reads as %+v", c)
	}
	if mean := r.Sides[1].Distributions["ttft"].Mean; mean.Samples != 60 || !near(mean.Points[0][1], 10) {
		t.Errorf("the mean curve is %+v", mean)
	}
}

func TestSearchAloneGivesNoInterval(t *testing.T) {
	s := newStudy()
	s.add(1, 400, 10)
	s.add(8, 100, 10)
	r := Of(&s.Snapshot, epoch)
	if diff := cmp.Diff(report.Change{Metric: "p50-ttft", Ratio: 0.25, Maximize: new(false)}, r.Changes[0]); diff != "" || r.Pairs != 0 {
		t.Errorf("%d pairs\n%s", r.Pairs, diff)
	}
	if diff := cmp.Diff([][2]float64{{50, 100}}, r.Sides[1].Distributions["ttft"].Mean.Points); diff != "" {
		t.Errorf("without a stored curve:\n%s", diff)
	}
}

func TestBestSoFarFollowsTheClockWithoutPausesOrOverlaps(t *testing.T) {
	s := newStudy()
	s.Study.Outcome.Limits = []objectives.SLO{{Metric: "throughput", Op: ">", Limit: 5}}
	s.add(1, 400, 10)
	s.add(2, 100, 10).Seconds = 30 // ends after the next two
	s.add(3, 200, 30)
	s.add(4, 50, 1).Seconds = 5
	s.add(5, 150, 8).Started = epoch.Add(8 * time.Hour)
	r := Of(&s.Snapshot, epoch)
	var ends []float64
	var leaders []int
	for _, trial := range r.Trials {
		if ends = append(ends, trial.EndedAt); trial.BestSoFar {
			leaders = append(leaders, trial.Number)
		}
	}
	if diff := cmp.Diff([]any{[]float64{10, 40, 30, 35, 50}, []int{1, 2, 3}, []int{3, 2}}, []any{ends, leaders, r.TradeOff.Front}); diff != "" {
		t.Errorf("the ends, the leaders and the front:\n%s", diff)
	}
}

func TestManyValuesOfAFlagAreShownInRanges(t *testing.T) {
	s := newStudy()
	for seqs := range 12 {
		s.add(float64(seqs+1), float64(100*(seqs+1)), 10)
	}
	last := s.Trial(12)
	last.State, last.Metrics, last.Failure = record.Failed, nil, &record.Failure{Code: record.OutOfMemory}
	groups := Of(&s.Snapshot, epoch).Flags[0].Groups
	want := []Group{{Value: "1 to 2", Measured: 2, Readings: &Readings{100, 150, 200}}, {Value: "11 to 12", Measured: 1, Failed: 1, Readings: &Readings{1100, 1100, 1100}}}
	if diff := cmp.Diff(want, []Group{groups[0], groups[len(groups)-1]}); diff != "" {
		t.Error(diff)
	}
}

func TestGuardRailsMatchTheConfirmation(t *testing.T) {
	s := newStudy()
	s.Study.Outcome.Limits = objectives.GuardRails(ttft, nil, s.add(1, 400, 100).Metrics)
	s.add(8, 100, 100)
	as(s.add(1, 400, 50), "winner", "baseline", 1) // the machine has slowed down
	as(s.add(8, 100, 50), "winner", "finalist", 1)
	s.Study.Outcome.Confirmation = &record.Confirmation{
		Verdict: record.Unconfirmed, Trial: 2, Baseline: s.Trial(3).Configuration(), Finalist: s.Trial(4).Configuration(), Gains: []objectives.Comparison{{Pairs: 1}},
	}
	if diff := cmp.Diff([]LimitResult{{Limit: "throughput >= 45 tok/s", Met: []bool{true, true}}}, Of(&s.Snapshot, epoch).LimitResults); diff != "" {
		t.Error(diff)
	}
}

func TestAFlagIsNotRankedByTheBaselineThatLeavesItUnset(t *testing.T) {
	s := newStudy()
	s.add(1, 900, 10)
	s.add(1, 800, 10).Params["idle"] = spaces.Number(1)
	s.add(8, 100, 10).Params["idle"] = spaces.Number(1)
	s.add(8, 110, 10).Params["idle"] = spaces.Number(2)
	if first := Of(&s.Snapshot, epoch).Flags[0].Param; first != "seqs" {
		t.Errorf("%s comes first", first)
	}
}

func TestWhatOnlySomeLaunchesShowedIsKept(t *testing.T) {
	s := newStudy()
	on := func(gpu int) *record.Where { return &record.Where{Host: "box", GPUs: []record.GPU{{Index: gpu}}} }
	s.Study.Outcome.Slow = []record.SlowWorker{{Where: *on(1)}}
	for gpu, codes := range [][]string{{"kv-pressure"}, nil, {"kv-pressure", "throttled"}} {
		added := s.add(float64(gpu), 100, 10)
		added.Where = on(gpu)
		for _, code := range codes {
			added.Findings = append(added.Findings, record.Finding{Code: record.Code(code)})
		}
	}
	r := Of(&s.Snapshot, epoch)
	if diff := cmp.Diff([]any{[]Cause{{Code: "throttled", Trials: []int{3}}}, false, true}, []any{r.OtherFindings, r.Trials[0].Slow, r.Trials[1].Slow}); diff != "" {
		t.Error(diff)
	}
}

func TestRepeatCommandStartsANewStudy(t *testing.T) {
	const added = " --sampler gp --seed 7 --study 'my run-again'"
	for invocation, want := range map[string]string{
		`autotune '--study=/d/my run' --space=s.yaml --until=2026-01-02T11:00:00Z`: `autotune --space=s.yaml --time=8h0m0s` + added,
		`autotune --study 'my run' --until 07:00 --seed 7 --slo 'a < 1'"${KEY}"`:   `autotune --until 07:00 --slo 'a < 1'"${KEY}"` + added,
		`autotune compare --study old`:                                             `autotune compare --study old`,
		``:                                                                         ``,
	} {
		s := newStudy()
		s.add(1, 400, 10)
		s.Dir, s.Study.Invocation, s.Study.Sampler, s.Study.Seed, s.Study.Deadline = "/d/my run", invocation, "gp", 7, epoch.Add(8*time.Hour)
		if got := setupOf(&s.Snapshot).Repeat; got != want {
			t.Errorf("%s\nbecame %s\nwant   %s", invocation, got, want)
		}
	}
}
