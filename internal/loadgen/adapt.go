package loadgen

import (
	"context"
	"errors"
	"slices"
	"strings"

	"autotune/internal/workload"
)

// adapt scales a workload to the server and learns how it counts tokens. A server that fails the probes leaves the
// lengths uncorrected, and its failure for the measurement to report.
func (d *driver) adapt(ctx context.Context, spec workload.Workload) (workload.Workload, []string, error) {
	if spec.Adaptation != nil {
		return spec, nil, nil
	}
	count := func(s workload.Spec, r workload.Request) (int, error) { return d.countPrompt(ctx, s, r) }
	// Who asks for no warm-up wants an untouched server, unless they also ask for exact lengths.
	if spec.Warmup != nil && *spec.Warmup == 0 && spec.PromptTokens == 0 {
		count = nil
	}
	adapted, notes, err := spec.Adapt(d.target.ContextTokens, d.options.Seed, count)
	notes = slices.Concat(spec.Notes, notes)
	if _, failed := errors.AsType[*failure](err); failed || errors.Is(err, workload.ErrTooLong) {
		return adapted, append(notes, "prompt lengths are estimates, as a probe failed: "+err.Error()), nil
	}
	return adapted, notes, err
}

func (d *driver) countPrompt(ctx context.Context, spec workload.Spec, r workload.Request) (int, error) {
	p := &phase{driver: d, spec: workload.Workload{Spec: spec.WithDefaults()}}
	var a *answer
	if err := p.supervise(ctx, func(ctx context.Context) { a = p.send(ctx, "", p.prepare(r), 0) }); err != nil {
		return 0, err
	}
	switch {
	case a.failure == nil, a.failure.cause == causeEmpty: // a single token may well be one that has no text
		return a.usage.prompt, nil
	case a.failure.cause == causeTooLong:
		return 0, workload.ErrTooLong
	case strings.HasPrefix(a.failure.cause, "http-"):
		return 0, workload.Refusal{Err: a.failure}
	}
	return 0, a.failure
}
