package loadgen

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"net/http"

	"autotune/internal/workload"
)

// greedyBody encodes a request whose answer is the model's likeliest, and ends where the model ends it.
func greedyBody(spec workload.Spec, request workload.Request, model string, more map[string]any) (_ []byte, err error) {
	fields := map[string]any{}
	_ = json.Unmarshal([]byte(spec.ExtraBody), &fields) // it is an object, or empty
	fields["temperature"], fields["ignore_eos"], fields["skip_special_tokens"] = 0, nil, nil
	maps.Copy(fields, more)
	extra, err := json.Marshal(fields)
	if err != nil {
		return nil, err
	}
	if spec.ExtraBody = string(extra); len(spec.Models) > 0 {
		request.Model = cmp.Or(request.Model, spec.Models[0])
	}
	return spec.Body(request, model)
}

// AskWhole sends one greedy request with further fields, and returns the server's response in one piece.
func AskWhole(ctx context.Context, target Target, spec workload.Spec, request workload.Request, fields map[string]any) ([]byte, error) {
	c, err := newClient(target)
	if err != nil {
		return nil, err
	}
	defer c.close()
	whole := map[string]any{"stream": false, "n": nil}
	maps.Copy(whole, fields)
	body, err := greedyBody(spec, request, target.Model, whole)
	if err != nil {
		return nil, err
	}
	response, err := c.do(ctx, http.MethodPost, spec.Path(), body)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, errors.New(c.redact(httpFailure(response).message))
	}
	return io.ReadAll(io.LimitReader(response.Body, maxBodyBytes))
}
