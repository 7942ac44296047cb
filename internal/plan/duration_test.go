package plan

import (
	"slices"
	"strings"
	"testing"
	"time"

	"autotune/internal/engine"
	"autotune/internal/record"
	"autotune/objectives"
	"autotune/spaces"
)

func TestDurationCountsAblationLaunches(t *testing.T) {
	p := &Plan{
		Space: &spaces.Space{Params: slices.Repeat([]*spaces.Param{{Values: make([]spaces.Value, 2)}}, 2)}, Engine: &engine.Installed{Engine: &engine.Engine{}},
		Goal: Goal{Objectives: []objectives.Objective{{Metric: "p99-ttft"}}}, workers: workers{jobs: 1},
	}
	for _, c := range []struct {
		options Options
		ending  string
	}{
		{Options{Confirm: 3}, "may take 10 more"},
		{Options{Confirm: DefaultPairs, Sequential: true}, "may take 24 more"},
		{Options{}, "each"},
		{Options{Confirm: 3, KeepFlags: true}, "each"},
		{Options{Confirm: 3, Deadline: time.Now().Add(time.Minute)}, "how long each can be"},
	} {
		p.Options = c.options
		if got := p.describeDuration(record.Study{SpaceSize: 4, Confirm: c.options.Confirm, Deadline: c.options.Deadline}); !strings.HasSuffix(got, c.ending) {
			t.Errorf("%+v: %s", c.options, got)
		}
	}
}
