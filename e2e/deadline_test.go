package e2e

import (
	"regexp"
	"strconv"
	"strings"
	"testing"
)

const slowLoad = `
workload: {concurrency: 1, prompt-tokens: 32, output-tokens: 4}
objective: p50-latency
guard-rails: false
`

func TestStudyThatCannotFitStopsAtOnceAndNamesTheTime(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.write("space.yaml", twoSeqsSpace+strings.Replace(slowLoad, "concurrency: 1", "concurrency: 1, requests: 1000", 1))
	u.script(rule{FirstTokenMS: 100})
	tuner := u.start("--space", "space.yaml", "--study", "study", "--time", "5m").expect(3, "needs 8 launches", "too little time for a confirmed answer")
	minutes := regexp.MustCompile(`--time (\d+)m`).FindStringSubmatch(tuner.stderr.String())
	if trials := u.trials(); len(trials) != 1 || trials[0].State != "interrupted" || minutes == nil || must(strconv.Atoi(minutes[1])) < 8*100/60 {
		t.Errorf("%+v, and advised %v", trials, minutes)
	}
	if log := u.read("study/autotune.log"); strings.Contains(log, "stage=measure") {
		t.Errorf("a measurement began:\n%s", log)
	}
}

func TestLoadIsShownBeforeItIsMeasuredAndEveryStepIsLogged(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.write("space.yaml", twoSeqsSpace+steadyLoad)
	said := u.tune(2).expect(0, "Time by stage: ", "measure").stderr.String()
	if load := strings.Index(said, "load for every trial"); load < 0 || load > strings.Index(said, "baseline: measure") {
		t.Error(said)
	}
	expectContains(t, u.read("study/autotune.log"), "item=Baseline", "number=2 stage=start", "number=2 stage=measure", "state=ok", "the run ended")
}
