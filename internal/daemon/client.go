package daemon

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"autotune/internal/daemon/queue"
	"autotune/internal/daemon/watcher"
)

const (
	getTimeout = 30 * time.Second
	// A submission waits for the engine's help, and a pause for its server to stop.
	postTimeout = 15 * time.Minute
)

// Target says how to reach a daemon: at Server, else wherever the one that serves Dir listens.
type Target struct{ Server, Dir, CA string }

// Found reports whether the target names a daemon, or one serves its folder.
func (t Target) Found() bool { return t.Server != "" || folder(t.Dir).address() != "" }

// Client talks to a daemon.
type Client struct {
	server, token string
	http          *http.Client
}

// Connect finds a daemon's address and token. It sends nothing yet.
func Connect(target Target) (*Client, error) {
	stateDir := folder(target.Dir)
	own := stateDir.address()
	server := strings.TrimRight(cmp.Or(target.Server, own), "/")
	if server == "" {
		return nil, fmt.Errorf("no daemon serves %s: start one with autotune serve, or choose another with --server or --dir", target.Dir)
	}
	if !strings.Contains(server, "://") {
		server = "http://" + server
	}
	address, err := url.Parse(server)
	if err != nil || address.Hostname() == "" || address.User != nil || address.Scheme != "http" && address.Scheme != "https" {
		return nil, badInput("--server is not a valid URL; write it as http://%s", DefaultListen)
	}
	c := &Client{server: server}
	c.token, err = tokenFromEnvironment()
	// The folder's token is not for another machine's daemon to see.
	if local := address.Hostname() == "localhost" || net.ParseIP(address.Hostname()).IsLoopback(); c.token == "" && err == nil && (local || server == own) {
		c.token, err = stateDir.token()
	}
	if err != nil {
		return nil, err
	}
	if c.token == "" {
		return nil, badInput("the daemon needs its token: set %s, or on its machine give its folder with --dir", queue.TokenVariable)
	}
	transport := http.DefaultTransport.(*http.Transport).Clone()
	if target.CA != "" {
		pem, err := os.ReadFile(target.CA)
		if err != nil {
			return nil, badInput("--ca: %w", err)
		}
		transport.TLSClientConfig = &tls.Config{RootCAs: x509.NewCertPool()}
		if !transport.TLSClientConfig.RootCAs.AppendCertsFromPEM(pem) {
			return nil, badInput("--ca: %s holds no PEM certificate", target.CA)
		}
	}
	c.http = &http.Client{Transport: transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	return c, nil
}

// Studies lists the queue.
func (c *Client) Studies(ctx context.Context) (studies []queue.Study, err error) {
	err = c.call(ctx, http.MethodGet, studiesPath, nil, &studies)
	return studies, err
}

// Study returns one study.
func (c *Client) Study(ctx context.Context, id string) (queue.Study, error) {
	return c.callStudy(ctx, http.MethodGet, id, "")
}

// ChangeState asks a study to pause, resume or cancel.
func (c *Client) ChangeState(ctx context.Context, id, action string) (queue.Study, error) {
	return c.callStudy(ctx, http.MethodPost, id, "/"+action)
}

// Submit queues a study.
func (c *Client) Submit(ctx context.Context, submission queue.Submission) (study queue.Study, err error) {
	body, err := json.Marshal(submission)
	if err == nil {
		err = c.call(ctx, http.MethodPost, studiesPath, body, &study)
	}
	return study, err
}

func (c *Client) callStudy(ctx context.Context, method, id, suffix string) (study queue.Study, err error) {
	if strings.Trim(id, "./") == "" {
		return study, badInput("there is no study %q", id)
	}
	err = c.call(ctx, method, studiesPath+"/"+url.PathEscape(id)+suffix, nil, &study)
	return study, err
}

func (c *Client) call(ctx context.Context, method, path string, body []byte, into any) error {
	timeout := getTimeout
	if method == http.MethodPost {
		timeout = postTimeout
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, c.server+path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Authorization", "Bearer "+c.token)
	request.Header.Set("Content-Type", "application/json")
	response, err := c.http.Do(request)
	if errors.As(err, new(x509.UnknownAuthorityError)) {
		return fmt.Errorf("%s: %w; give its CA certificate with --ca", c.server, errors.Unwrap(err))
	} else if err != nil {
		return fmt.Errorf("no answer from the daemon at %s: %w", c.server, errors.Unwrap(err))
	}
	defer response.Body.Close()
	if response.StatusCode < http.StatusMultipleChoices {
		if err := json.NewDecoder(response.Body).Decode(into); err != nil {
			return fmt.Errorf("%s does not answer as an autotune daemon: %w", c.server, err)
		}
		return nil
	}
	var refused errorBody
	if json.NewDecoder(io.LimitReader(response.Body, maxBodyBytes)).Decode(&refused) != nil || refused.Error == "" {
		return fmt.Errorf("%s does not answer as an autotune daemon: %s", c.server, response.Status)
	}
	switch response.StatusCode {
	case http.StatusUnauthorized:
		return fmt.Errorf("the daemon at %s refused the token; set %s to the daemon's token", c.server, queue.TokenVariable)
	case http.StatusBadRequest, http.StatusNotFound, http.StatusConflict, http.StatusRequestEntityTooLarge:
		return badInput("%s", refused.Error)
	}
	return errors.New(refused.Error)
}

// Watches lists the watches.
func (c *Client) Watches(ctx context.Context) (watches []watcher.Watch, err error) {
	err = c.call(ctx, http.MethodGet, watchesPath, nil, &watches)
	return watches, err
}

// AddWatch starts a watch.
func (c *Client) AddWatch(ctx context.Context, request watcher.Request) (watch watcher.Watch, err error) {
	body, err := json.Marshal(request)
	if err == nil {
		err = c.call(ctx, http.MethodPost, watchesPath, body, &watch)
	}
	return watch, err
}

// Watch returns one watch, which it first stops if asked to.
func (c *Client) Watch(ctx context.Context, id string, stop bool) (watch watcher.Watch, err error) {
	if strings.Trim(id, "./") == "" {
		return watch, badInput("there is no watch %q", id)
	}
	method, path := http.MethodGet, watchesPath+"/"+url.PathEscape(id)
	if stop {
		method, path = http.MethodPost, path+"/stop"
	}
	err = c.call(ctx, method, path, nil, &watch)
	return watch, err
}

// PageOf is the address of a watch's page.
func (c *Client) PageOf(watch watcher.Watch) string { return c.server + "/watches/" + watch.ID }
