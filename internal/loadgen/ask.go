package loadgen

import (
	"context"
	"strings"
	"time"

	"autotune/internal/workload"
)

// Ask sends one request for its text, greedily and letting the model end it. Reasoning is part of the text, and an
// answer with no token is empty, not an error.
func Ask(ctx context.Context, target Target, spec workload.Spec, request workload.Request) (string, error) {
	c, err := newClient(target)
	if err != nil {
		return "", err
	}
	defer c.close()
	spec = spec.WithDefaults()
	body, err := greedyBody(spec, request, target.Model, nil)
	if err != nil {
		return "", err
	}
	begun := time.Now()
	a := &answer{text: &strings.Builder{}, clock: func() time.Duration { return time.Since(begun) }, onToken: func(time.Duration) {}}
	c.complete(ctx, spec.Path(), body, spec.Timeout, a)
	if a.failure != nil && a.failure.cause != causeEmpty {
		return "", a.failure
	}
	return a.text.String(), nil
}
