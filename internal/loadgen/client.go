package loadgen

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strings"
	"sync/atomic"
	"time"
)

const (
	// Engines close an idle connection after 5 s. One reused at that moment would fail through no fault of theirs.
	idleTimeout = 2 * time.Second
	// How long to wait, after the end marker, for the end of the body: closing sooner looks like an abort to the server.
	drainTimeout = 50 * time.Millisecond
)

type dialFunc func(ctx context.Context, network, address string) (net.Conn, error)

type client struct {
	root     *url.URL
	apiKey   string
	headers  map[string]string
	mask     *strings.Replacer
	http     *http.Client
	inFlight atomic.Int64
}

func newClient(t Target) (*client, error) {
	root, err := t.APIRoot()
	if err != nil {
		return nil, err
	}
	shared := &http.Transport{
		DialContext:         t.dial,
		MaxIdleConnsPerHost: 1 << 16,
		IdleConnTimeout:     idleTimeout,
		DisableCompression:  true, // a compressor would hold tokens back
	}
	// The standard rule already spares localhost and loopback addresses, but not 0.0.0.0.
	var proxy *url.URL
	if !net.ParseIP(root.Hostname()).IsUnspecified() {
		if proxy, err = http.ProxyFromEnvironment(&http.Request{URL: root}); err != nil {
			return nil, err
		}
	}
	shared.Proxy = http.ProxyURL(proxy)
	var transport http.RoundTripper = shared
	if root.Scheme == "http" && proxy == nil {
		if transport = (direct{t.dial}); t.dial == nil {
			transport = direct{(&collector{}).dial}
		}
	}
	noRedirect := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	headers := map[string]string{}
	for name, value := range t.Headers {
		headers[name] = t.Secrets.Expand(value)
	}
	return &client{root: root, apiKey: t.APIKey, headers: headers, mask: t.Secrets.Masker(nil), http: &http.Client{Transport: transport, CheckRedirect: noRedirect}}, nil
}

func (c *client) close() { c.http.CloseIdleConnections() }

func (c *client) do(ctx context.Context, method, path string, body []byte) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, c.root.JoinPath(path).String(), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	if body != nil {
		request.Header.Set("Content-Type", "application/json")
	}
	if c.apiKey != "" {
		request.Header.Set("Authorization", "Bearer "+c.apiKey)
	}
	if path == "/messages" {
		request.Header.Set("Anthropic-Version", "2023-06-01")
		if c.apiKey != "" {
			request.Header.Set("X-Api-Key", c.apiKey)
		}
	}
	for name, value := range c.headers {
		if request.Header.Set(name, value); name == "Host" {
			request.Host = value
		}
	}
	response, err := c.http.Do(request)
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err
	}
	return response, err
}

// redact hides the API key and the headers' secrets, which some servers quote when they refuse them.
func (c *client) redact(text string) string {
	if c.apiKey != "" {
		text = strings.ReplaceAll(text, c.apiKey, "***")
	}
	return c.mask.Replace(text)
}

// complete sends one request and reads its answer into a.
func (c *client) complete(ctx context.Context, path string, body []byte, timeout time.Duration, a *answer) {
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, errTimeout)
	defer cancel()
	now := a.clock
	var conn *streamConn
	trace := &httptrace.ClientTrace{GotConn: func(info httptrace.GotConnInfo) { conn, _ = info.Conn.(*streamConn) }}
	a.onFirstToken = func() {
		if conn != nil && !a.whole && c.inFlight.Load() >= collectorThreshold && conn.handOff(now) {
			a.clock = func() time.Duration { return conn.arrived }
		}
	}
	c.inFlight.Add(1)
	defer c.inFlight.Add(-1)

	response, err := c.do(httptrace.WithClientTrace(ctx, trace), http.MethodPost, path, body)
	if err == nil {
		err = a.read(response)
		if err == nil {
			timer := time.AfterFunc(drainTimeout, cancel)
			_, _ = io.Copy(io.Discard, response.Body)
			timer.Stop()
		}
		_ = response.Body.Close()
		if conn != nil && conn.handedOff.Load() {
			conn.recycle()
		}
	}
	if err != nil {
		a.end = now()
		a.failure = classify(ctx, err)
		a.failure.message = c.redact(a.failure.message)
	}
}

// read takes an answer in whichever form the server chose. Content types are often wrong, so the first byte decides.
func (a *answer) read(response *http.Response) error {
	if response.StatusCode != http.StatusOK {
		return httpFailure(response)
	}
	body := bufio.NewReaderSize(response.Body, 16) // the smallest buffer: larger reads go straight through it
	for {
		first, err := body.Peek(1)
		switch {
		case err == io.EOF:
			return &failure{causeEmpty, "the server answered 200 with an empty body"}
		case err != nil:
			return err
		case first[0] == '{':
			return a.readWhole(body)
		case first[0] == '<':
			return &failure{causeBadResponse, "the server answered with a web page, not a completion"}
		case first[0] > ' ':
			return a.readStream(body)
		}
		_, _ = body.Discard(1)
	}
}
