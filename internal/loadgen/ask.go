package loadgen

import (
	"cmp"
	"context"
	"encoding/json"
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
	fields := map[string]any{}
	_ = json.Unmarshal([]byte(spec.ExtraBody), &fields) // it is an object, or empty
	fields["temperature"], fields["ignore_eos"], fields["skip_special_tokens"] = 0, nil, nil
	extra, err := json.Marshal(fields)
	if err != nil {
		return "", err
	}
	spec = spec.WithDefaults()
	spec.ExtraBody = string(extra)
	if len(spec.Models) > 0 {
		request.Model = cmp.Or(request.Model, spec.Models[0])
	}
	body, err := spec.Body(request, target.Model)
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
