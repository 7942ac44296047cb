package e2e

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"autotune/internal/trial"
)

const shortFreeze = 6 * time.Second

// freeze stops all of the user's processes for a time, as pausing the machine would.
func (u *user) freeze(duration time.Duration) {
	signalAll := func(signal syscall.Signal) {
		for _, pid := range processesIn(u.dir) {
			_ = u.owner.Signal(pid, signal) // it may have ended
		}
	}
	signalAll(syscall.SIGSTOP)
	time.Sleep(duration)
	signalAll(syscall.SIGCONT)
}

func (u *user) expectStates(want string) []trialJSON {
	u.Helper()
	trials := u.trials()
	var states []string
	for _, t := range trials {
		states = append(states, t.State)
	}
	if got := strings.Join(states, " "); got != want {
		u.Fatalf("the trials are %s, want %s: %+v", got, want, trials)
	}
	return trials
}

func TestFrozenTrialRunsAgain(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		second   rule
		duration time.Duration
	}{
		"starting":                   {rule{Launch: 2, NeverReady: true}, shortFreeze},
		"measuring":                  {rule{Launch: 2, FirstTokenMS: 3000}, shortFreeze},
		"past the heartbeat timeout": {rule{Launch: 2, FirstTokenMS: 3000}, trial.HeartbeatTimeout + time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			u := newUser(t)
			u.write("space.yaml", twoSeqsSpace+steadyLoad+"timeouts: {start: 5s}")
			u.script(c.second)
			tuner := u.tune(2)
			if await(t, "the second launch", time.Minute, func() bool { return len(u.launches()) == 2 }); !c.second.NeverReady {
				u.awaitRequestIn(2)
			}
			u.freeze(c.duration)
			tuner.expect(0, "the trial was frozen for", "so it will run again")
			if trials := u.expectStates("ok interrupted ok"); trials[1].Command != trials[2].Command || len(trials[1].Metrics) > 0 {
				t.Errorf("trials %+v", trials)
			}
		})
	}
}

func TestMachineThatAlwaysFreezesStillFinishesAStudy(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.write("space.yaml", `
params: {a: {values: [1, 2, 3, 4], default: 1}}
objective: min:x
measure: |
  echo >> begun; n=$(grep -c '' begun)
  until [ -e go-$n ]; do sleep 0.1; done
  echo '{"x": 1}'
`)
	tuner := u.tune(4)
	for i, frozen := range []bool{true, true, true, true, false, true, false} {
		await(t, "the measure command begins", time.Minute, func() bool { return len(u.read("begun")) == i+1 })
		if frozen {
			u.freeze(shortFreeze)
		}
		u.write(fmt.Sprint("go-", i+1), "")
	}
	tuner.expect(0, "its result is kept")
	u.expectStates("interrupted interrupted ok ok ok interrupted ok")
}

func TestServerThatFreezesAloneIsToBlame(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.write("space.yaml", twoSeqsSpace+steadyLoad+"timeouts: {start: 8s}")
	u.script(rule{Launch: 2, NeverReady: true})
	tuner := u.tune(2)
	await(t, "the second launch", time.Minute, func() bool { return len(u.launches()) == 2 })
	u.signalProcess(u.launches()[1].PID, syscall.SIGSTOP)
	tuner.expect(0)
	u.expectStates("ok failed")
}
