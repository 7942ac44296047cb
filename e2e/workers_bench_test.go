package e2e

import (
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"
)

// runSleepingStudy runs a search of six parameters whose trials do nothing but take time: the mean given, and up to a fifth
// more or less. It returns the search's trials, and how long they took from the end of the baseline on.
func runSleepingStudy(b *testing.B, jobs, trials int, mean time.Duration) ([]trialJSON, time.Duration) {
	u := newUser(b)
	u.write("space.yaml", fmt.Sprintf(`params: {a: {min: 1, max: 1000}, b: {min: 16, max: 4096, log: true}, c: [1, 2, 4, 8], d: [x, y, z], e: [true, false], f: {min: 0.5, max: 0.95}}
objective: min:cost
measure: |
  set -- $(echo "$AUTOTUNE_PARAMS" | tr -cs 0-9. ' ')
  chance=$(od -An -N2 -tu2 /dev/urandom)
  ms=$((%d * (800 + chance %% 400) / 1000))
  sleep ${ms}e-3
  awk "BEGIN { print \"{\\\"ms\\\": $ms, \\\"cost\\\": \" (1 + ($1 / 600 - 1) ^ 2) * (1 + log($2 / 512) ^ 2 / 10) / $4 * (1 + $chance / 1e6) + 1 / $3 \"}\" }"
`, mean.Milliseconds()))
	u.tune(trials+1, "--jobs", strconv.Itoa(jobs)).expect(0)
	all := u.trials()
	if len(all) != trials+1 || slices.ContainsFunc(all, func(t trialJSON) bool { return t.State != "ok" }) {
		b.Fatalf("%+v", all)
	}
	return all[1:], slices.MaxFunc(all, func(a, b trialJSON) int { return a.end().Compare(b.end()) }).end().Sub(all[0].end())
}

// BenchmarkFourWorkers times the search phase of 40 trials with one worker and with four.
func BenchmarkFourWorkers(b *testing.B) {
	for b.Loop() {
		_, one := runSleepingStudy(b, 1, 40, 3*time.Second)
		_, four := runSleepingStudy(b, 4, 40, 3*time.Second)
		b.ReportMetric(one.Seconds()/four.Seconds(), "speed-up")
	}
}

// BenchmarkSixtyFourWorkers measures the share of the workers' time that went on trials, from the end of the baseline
// until the last trial was handed out. After that there is nothing left to give them.
func BenchmarkSixtyFourWorkers(b *testing.B) {
	const workers, rounds = 64, 6
	for _, mean := range []time.Duration{5 * time.Second, 30 * time.Second} {
		b.Run(fmt.Sprint("trials-of-", mean), func(b *testing.B) {
			for b.Loop() {
				trials, took := runSleepingStudy(b, workers, workers*rounds, mean)
				lastStart := trials[len(trials)-1].Started
				var busy, tail time.Duration
				for _, trial := range trials {
					// Only the sleep counts: starting and ending the trial's process is the tuner's overhead.
					slept, after := time.Duration(trial.Metrics["ms"])*time.Millisecond, max(trial.end().Sub(lastStart), 0)
					busy, tail = busy+max(slept-after, 0), max(tail, after)
				}
				b.ReportMetric(100*busy.Seconds()/(workers*(took-tail).Seconds()), "%-busy")
			}
		})
	}
}
