package workload

import (
	"reflect"
	"testing"
	"time"
)

func TestScaledLoad(t *testing.T) {
	trace := &Contents{Timed: true}
	for _, c := range []struct {
		share    float64
		from, to Spec
	}{
		{4, Spec{Rate: 2, Requests: 100, Warmup: new(4)}, Spec{Rate: 8, Requests: 400, Warmup: new(16)}},
		{0.5, Spec{Concurrency: 8, Requests: 100, Warmup: new(0)}, Spec{Concurrency: 4, Requests: 100, Warmup: new(0)}},
		{0.25, Spec{Concurrency: 1, Duration: time.Minute}, Spec{Concurrency: 1, Duration: time.Minute}},
		{2, Spec{Contents: trace, Duration: time.Minute}, Spec{Contents: trace, Speedup: 2, Duration: 30 * time.Second}},
		{2, Spec{Contents: trace, Arrival: Trace, Rate: 3, Requests: 50}, Spec{Contents: trace, Arrival: Trace, Rate: 6, Requests: 50}},
	} {
		if got := c.from.Scaled(c.share); !reflect.DeepEqual(got, c.to) || got.Validate() != nil {
			t.Errorf("%+v times %v is %+v", c.from, c.share, got)
		}
	}
}
