package trial

import (
	"context"
	"errors"
	"fmt"

	"autotune/internal/engine"
	"autotune/internal/loadgen"
	"autotune/internal/record"
	"autotune/internal/workload"
	"autotune/probe"
)

const (
	stressOutputTokens          = 16
	smallestBurst, largestBurst = 32, 512
	burstOverPeak               = 4
)

// stress sends what production will and a measurement does not: a request of full length, and a burst.
// The server may refuse them or be slow, but it must not die or run out of memory.
func (r *runner) stress(ctx context.Context, target loadgen.Target, load workload.Spec) error {
	r.endMeasurement(ctx)
	r.serverLog.ignoreLoad()
	r.report(Progress{Stage: StageStress})
	users := min(max(burstOverPeak*r.reading.Client.PeakInFlight, smallestBurst), largestBurst)
	burst := load.Override(workload.Spec{Concurrency: users, Requests: users, Warmup: new(0)})
	tests := []stressTest{{fmt.Sprintf("a burst of %d requests", users), burst}}
	if target.ContextTokens > 0 {
		full := workload.Spec{
			API: load.API, Models: load.Models, ExtraBody: load.ExtraBody, Timeout: load.Timeout,
			PromptTokens: max(target.ContextTokens-2*stressOutputTokens, 1), OutputTokens: stressOutputTokens, Concurrency: 1, Requests: 1, Warmup: new(0),
		}
		tests = append([]stressTest{{"a full-length request", full}}, tests...)
	}
	guarded := ctx
	if r.sharesHostMemory {
		var stop func()
		guarded, stop = whileHostHasMemory(ctx, probe.ReadHost)
		defer stop()
	}
	for i, test := range tests {
		r.stressTest = test.name
		limited, cancel := context.WithTimeout(guarded, r.spec.Stress)
		result, err := loadgen.Run(limited, target, test.load, loadgen.Options{Seed: r.spec.Seed + uint64(i) + 1})
		cancel()
		switch {
		case ctx.Err() != nil:
			r.measured = false
			return ctx.Err()
		case err != nil && guarded.Err() != nil:
			r.reading.Warnings = append(r.reading.Warnings, fmt.Sprintf("The test with %s was stopped: the host, whose memory the GPU uses, had under 5%% of it left. "+
				"Lower the memory fraction or the context length before you serve such requests.", test.name))
			return nil
		case result.Failed > 0 && (r.ranOutOfMemory(result.FirstError) || err == nil && !r.engine.Ready(ctx, r.url, r.spec.APIKey)):
			r.failRequests("the server did not survive "+test.name, result.FirstError)
			return nil
		case errors.Is(err, context.DeadlineExceeded):
			r.report(Progress{Stage: StageStress, Notes: []string{fmt.Sprintf("the server survived %s for the %v that the test may take", test.name, r.spec.Stress)}})
		case err != nil:
			r.reading.Warnings = append(r.reading.Warnings, fmt.Sprintf("%s could not be sent: %v", test.name, err))
		}
	}
	return nil
}

type stressTest struct {
	name string
	load workload.Spec
}

func (r *runner) ranOutOfMemory(firstError string) bool {
	cause, _ := r.serverLog.cause()
	return cause.Symptom == record.MemoryFull || engine.NewLogParser().Symptom(firstError) == record.MemoryFull
}
