package loadgen

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"autotune/internal/record"
)

func mustCalibrate(t *testing.T, target Target, settings string, goal Goal) record.Calibration {
	t.Helper()
	c, err := Calibrate(t.Context(), target, specOf(t, settings), goal, Options{Stall: 10 * time.Minute})
	if err != nil {
		t.Fatal(err)
	}
	if err := c.Spec.Validate(); err != nil {
		t.Fatal(err)
	}
	return c
}

func TestCalibrationFindsSaturationAtAnySpeed(t *testing.T) {
	for _, tc := range []struct {
		slots        int
		each, within time.Duration
		enough       bool // for a p99
	}{
		{1, 20 * time.Second, 220 * time.Second, false},
		{1, 2500 * ms, time.Minute, false},
		{8, time.Second, time.Minute, true},
		{48, 2 * time.Second, 2 * time.Minute, true},
		{8, 4 * ms, 2 * time.Second, true},
	} {
		t.Run(fmt.Sprint(tc.slots, " of ", tc.each), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				target, _ := serve(t, slots(tc.slots, tc.each))
				start, capacity := time.Now(), float64(tc.slots)/tc.each.Seconds()
				c := mustCalibrate(t, target, "output-tokens=2 prompt-tokens=20", Goal{Percentile: 99})
				wantNear(t, "saturation", c.Saturation, capacity, 0.1)
				wantNear(t, "rate", c.Spec.Rate, 0.8*capacity, 0.1)
				if took := time.Since(start); took > tc.within {
					t.Errorf("took %s", took)
				}
				if (c.Spec.Requests >= 500) != tc.enough || mentions(c.Notes, "Set --requests to measure more. A p99 needs 368 samples.") == tc.enough {
					t.Errorf("%d requests, notes %q", c.Spec.Requests, c.Notes)
				}
				if c.Spec.Requests > minRequests && float64(c.Spec.Requests)/c.Spec.Rate > defaultBudget.Seconds() {
					t.Errorf("%s overruns the budget", c.Spec)
				}
			})
		})
	}
}

func TestSaturatingLoadLeavesRoomForABetterServer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		baseline, _ := serve(t, slots(8, 100*ms))
		better, _ := serve(t, slots(32, 100*ms))
		c := mustCalibrate(t, baseline, "output-tokens=2", Goal{Saturate: true})
		wantNear(t, "the baseline's rate", mustRun(t, baseline, c.Spec, Options{}).Metrics["request-rate"], 80, 0.05)
		wantNear(t, "the better one's", mustRun(t, better, c.Spec, Options{}).Metrics["request-rate"], 320, 0.05)
	})
}

func TestANamedLoadIsKeptAndCheap(t *testing.T) {
	for settings, most := range map[string]int{"rate=3": 2, "concurrency=4 requests=9": 2, "concurrency=4": 6} {
		synctest.Test(t, func(t *testing.T) {
			target, s := serve(t, slots(8, 100*ms))
			c, named := mustCalibrate(t, target, settings, Goal{}), specOf(t, settings)
			if calls := len(s.take(nil)); calls > most || c.Spec.Rate != named.Rate || c.Spec.Concurrency != named.Concurrency || c.Spec.Requests == 0 {
				t.Errorf("%s: %d requests gave %s", settings, calls, c.Spec)
			}
		})
	}
}

func TestACalibratedSpecIgnoresLaterServers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		script, _ := counting(1024)
		first, firstServer := serve(t, script)
		first.ContextTokens = 1024
		second, secondServer := serve(t, func(c *call) { c.answer(ms, 0) })
		calibrated := mustCalibrate(t, first, "concurrency=1 requests=5", Goal{})
		firstServer.take(nil)

		var stored record.Calibration
		data, _ := json.Marshal(calibrated)
		if err := json.Unmarshal(data, &stored); err != nil {
			t.Fatal(err)
		}
		mustRun(t, first, calibrated.Spec, Options{})
		mustRun(t, second, stored.Spec, Options{})
		same := func(a, b *call) bool { return a.prompt == b.prompt && a.maxTokens == b.maxTokens }
		if !slices.EqualFunc(firstServer.take(nil), secondServer.take(nil), same) {
			t.Error("the two servers got different requests")
		}
	})
}

func TestCalibrationDistinguishesLoadSheddingFromACrash(t *testing.T) {
	for _, fate := range []string{"sheds", "dies", "hangs"} {
		synctest.Test(t, func(t *testing.T) {
			var inFlight atomic.Int32
			var broken atomic.Bool
			target, _ := serve(t, func(c *call) {
				over := inFlight.Add(1) > 8
				if over && fate != "sheds" {
					broken.Store(true)
				}
				if !over && !broken.Load() {
					c.tokens(2, 50*ms, 50*ms)
					inFlight.Add(-1)
					c.finish("length", c.words(), 2)
					return
				}
				inFlight.Add(-1)
				switch fate {
				case "sheds":
					c.refuse(429, "slow down")
				case "dies":
					panic(http.ErrAbortHandler)
				default:
					c.hang()
				}
			})
			c, err := Calibrate(t.Context(), target, specOf(t, "output-tokens=2"), Goal{Saturate: true}, Options{Stall: time.Minute})
			if (err == nil) != (fate == "sheds") || c.Hung != (fate == "hangs") || c.Spec.Concurrency != 4 || c.Saturation != 40 {
				t.Errorf("a server that %s: %+v, error %v", fate, c, err)
			}
		})
	}
}

func TestCalibrationReportsTheServersError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		target, _ := serve(t, func(c *call) { c.refuse(404, "no such model") })
		c, err := Calibrate(t.Context(), target, specOf(t, ""), Goal{}, Options{})
		if err == nil || !strings.Contains(err.Error(), "no such model") || !c.Spec.HasLoad() || !c.Spec.HasSize() {
			t.Errorf("%+v, error %v", c, err)
		}
	})
}

func TestGivenConcurrencyIsSizedFromShortAnswers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		target, _ := serve(t, func(c *call) { c.answer(time.Second, 100*ms) })
		start := time.Now()
		c := mustCalibrate(t, target, "concurrency=4 prompt-tokens=20 output-tokens=300", Goal{})
		if took := time.Since(start); took > 8*time.Second { // one whole answer takes 31 s
			t.Errorf("took %s", took)
		}
		wantNear(t, "seconds", c.Seconds, float64(c.Spec.Requests)/4*31, 0.05)
	})
}

func TestDeadlineShortensOnlyARunThatTheUserDidNotSize(t *testing.T) {
	for _, tc := range []struct {
		settings string
		limit    time.Duration
		requests int
		fits     bool
	}{
		{"concurrency=1", 95 * time.Second, 5, true},
		{"concurrency=1", 20 * time.Second, fewestRequests, false},
		{"", 115 * time.Second, 5, true},
		{"", -time.Minute, fewestRequests, false},
		{"concurrency=1 requests=9", 65 * time.Second, 9, false},
		{"rate=0.1 requests=9", 65 * time.Second, 9, false},
	} {
		synctest.Test(t, func(t *testing.T) {
			target, _ := serve(t, slots(1, 10*time.Second))
			c := mustCalibrate(t, target, tc.settings+" output-tokens=2 prompt-tokens=20", Goal{Limit: func() time.Duration { return tc.limit }})
			if c.Spec.Requests != tc.requests || (c.Seconds <= tc.limit.Seconds()) != tc.fits || mentions(c.Notes, "To fit the deadline") != (tc.requests < minRequests) {
				t.Errorf("%+v: %d requests in %.0f s, %q", tc, c.Spec.Requests, c.Seconds, c.Notes)
			}
		})
	}
}

func TestTooFewSamplesAreReportedWithTheTimeThatTheyTake(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		target, _ := serve(t, slots(1, 10*time.Second))
		c := mustCalibrate(t, target, "concurrency=1 output-tokens=2 prompt-tokens=20", Goal{Percentile: 99, Budget: 24 * time.Second})
		if c.Seconds < 70 || !mentions(c.Notes, fmt.Sprintf("only 8 requests, in about %.0f s", c.Seconds)) {
			t.Errorf("%.0f s: %q", c.Seconds, c.Notes)
		}
	})
}
