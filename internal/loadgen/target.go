package loadgen

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"autotune/spaces"
)

// Target is a running server.
type Target struct {
	URL           string // with or without /v1
	Model         string
	APIKey        string
	ContextTokens int // 0 if unknown
	// Headers go with every request. Their values may refer to Secrets.
	Headers map[string]string
	Secrets spaces.Secrets

	dial    dialFunc             // nil for the network
	cpuTime func() time.Duration // nil for this process's own
}

const discoverTimeout = 30 * time.Second

// APIRoot is the target's URL up to and including /v1.
func (t Target) APIRoot() (*url.URL, error) {
	text := strings.TrimSpace(t.URL)
	if !strings.Contains(text, "://") {
		text = "http://" + text
	}
	u, err := url.Parse(text)
	if err != nil || u.Hostname() == "" || (u.Scheme != "http" && u.Scheme != "https") {
		return nil, fmt.Errorf("%q is not a server's URL, such as http://127.0.0.1:8000", t.URL)
	}
	path := strings.TrimRight(u.Path, "/")
	for _, suffix := range []string{"/chat/completions", "/completions", "/messages", "/v1"} {
		path = strings.TrimSuffix(path, suffix)
	}
	u.Path, u.RawPath = path+"/v1", ""
	return u, nil
}

// Discover fills an empty Model and ContextTokens from the server's list of models.
// A server without that list is an error only if no model was named.
func Discover(ctx context.Context, t Target) (Target, error) {
	c, err := newClient(t)
	if err != nil {
		return t, err
	}
	defer c.close()
	if t.Model != "" && t.ContextTokens > 0 {
		return t, nil
	}
	models, err := c.models(ctx)
	if err != nil {
		if t.Model == "" {
			return t, fmt.Errorf("cannot learn the model's name from %s (%w); check the URL, or give --model",
				c.root.JoinPath("models").Redacted(), err)
		}
		return t, nil
	}
	if t.Model == "" {
		t.Model = models[0].Get("id").Str
	}
	if t.ContextTokens == 0 {
		t.ContextTokens = contextOf(models, t.Model)
	}
	return t, nil
}

// contextOf prefers the named model's entry. An adapter's entry states no context; its base model's comes first.
func contextOf(models []gjson.Result, name string) int {
	candidates := models[:1:1]
	for _, m := range models {
		if m.Get("id").Str == name {
			candidates = []gjson.Result{m, models[0]}
		}
	}
	for _, m := range candidates {
		for _, field := range []string{"max_model_len", "meta.n_ctx", "context_length", "context_window", "max_context_length"} {
			if n := m.Get(field).Int(); n > 0 {
				return int(n)
			}
		}
	}
	return 0
}

func (c *client) models(ctx context.Context) ([]gjson.Result, error) {
	ctx, cancel := context.WithTimeout(ctx, discoverTimeout)
	defer cancel()
	response, err := c.do(ctx, http.MethodGet, "/models", nil)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return nil, errors.New(c.redact(httpFailure(response).message))
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, maxBodyBytes))
	if err != nil {
		return nil, err
	}
	models := gjson.GetBytes(body, "data").Array()
	if len(models) == 0 || models[0].Get("id").Str == "" {
		return nil, errors.New("it lists no model")
	}
	return models, nil
}
