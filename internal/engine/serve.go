package engine

import (
	"cmp"
	"context"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"autotune/internal/container"
	"autotune/spaces"
)

// The placeholders of a space's command.
const (
	ModelPlaceholder = "{model}"
	PortPlaceholder  = "{port}"
)

// ForTrial moves a command's server to loopback, on a port still to be filled in, and turns its metrics on.
func (in *Installed) ForTrial(command spaces.Command) spaces.Command {
	run, inContainer := container.Parse(command.Args)
	if !inContainer {
		return in.listeningOn(command, "127.0.0.1", false)
	}
	// Behind a published port, the container's own loopback is out of reach.
	host, port := "0.0.0.0", PortPlaceholder
	if _, hasPort := command.Flag(in, "port"); run.SharesNetwork() {
		host = "127.0.0.1"
	} else if !in.IsKnown() && !hasPort && run.PublishedPort() != "" {
		port = run.PublishedPort()
	}
	command = container.PassEnv(in.listeningOn(command, host, port != PortPlaceholder))
	run, _ = container.Parse(command.Args)
	if run = run.Attached().WithEnv("PYTHONUNBUFFERED=1"); !run.SharesNetwork() {
		run = run.With("-p", "127.0.0.1:"+PortPlaceholder+":"+port)
	}
	command.Args = run.Argv()
	return command
}

func (in *Installed) listeningOn(command spaces.Command, host string, keepPort bool) spaces.Command {
	if _, hasHost := command.Flag(in, "host"); hasHost || in.IsKnown() {
		command = command.WithFlag(in, "host", host)
	}
	_, inContainer := container.Parse(command.Args)
	_, hasPort := command.Flag(in, "port")
	if keepPort || !in.IsKnown() && command.Holds(PortPlaceholder) && (!inContainer || !hasPort) {
		return command
	}
	for _, flag := range in.Server.ListenFlags {
		command = command.WithoutFlag(in, flag)
	}
	if in.Server.MetricsVariable != "" {
		command = command.WithEnv(in.Server.MetricsVariable, "1")
	}
	if entry, described := in.describe(in.Server.MetricsSwitch); described {
		command = command.WithoutFlag(in, in.Server.MetricsSwitch)
		command.Args = append(command.Args, entry.flag.On...)
	}
	return command.WithFlag(in, "port", PortPlaceholder)
}

// SharesCache reports whether the server's slots, if it has any, draw on one KV cache.
func (in *Installed) SharesCache(command spaces.Command) bool {
	return !slices.ContainsFunc(in.candidates(), func(c *Installed) bool {
		return c.Memory.SplitsCache != nil && c.Memory.SplitsCache(c.Read(command))
	})
}

// ForUser makes a command ready to run, giving {port} the engine's usual one.
func (in *Installed) ForUser(command spaces.Command) spaces.Command {
	return container.PassEnv(command).Fill(PortPlaceholder, strconv.Itoa(in.Server.Port))
}

// RequestModel is the name to put in requests, or empty where the server's own list knows better.
func (e *Engine) RequestModel(space *spaces.Space) string {
	if e.IsKnown() || space.Command.Holds(space.Model) {
		return ""
	}
	return space.Model
}

// APIKey returns a key that the command's server accepts, or "" if it asks for none.
func (in *Installed) APIKey(command spaces.Command, secrets spaces.Secrets) string {
	f := in.Read(command)
	keys := f.Getenv(in.Server.KeyVariable)
	for _, c := range in.candidates() {
		if path := f.Text(c.Server.KeyFileFlag); path != "" {
			content, _ := os.ReadFile(container.HostPath(command, path)) // the server will say what is wrong with it
			keys, _, _ = strings.Cut(strings.TrimSpace(string(content)), "\n")
		}
	}
	keys = strings.TrimSpace(secrets.Expand(cmp.Or(f.Text("api-key"), keys)))
	if in.Server.KeySeparator != "" {
		keys, _, _ = strings.Cut(keys, in.Server.KeySeparator)
	}
	return keys
}

// client has no proxy, and leaves no connection open for a server to wait on.
var client = &http.Client{Timeout: 30 * time.Second, Transport: &http.Transport{DisableKeepAlives: true}}

func get(ctx context.Context, url, apiKey string) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	if apiKey != "" {
		request.Header.Set("Authorization", "Bearer "+apiKey)
	}
	return client.Do(request)
}

// Ready reports whether the server at url takes requests. One that answers but has none of the engine's routes
// for this is as ready as can be known.
func (e *Engine) Ready(ctx context.Context, url, apiKey string) bool {
	for _, path := range e.Server.ReadyPaths {
		response, err := get(ctx, url+path, apiKey)
		if err != nil {
			return false
		}
		response.Body.Close()
		switch response.StatusCode {
		case http.StatusNotFound, http.StatusMethodNotAllowed, http.StatusNotImplemented, http.StatusUnauthorized:
		default:
			return response.StatusCode/100 == 2 && !isLoading(ctx, url, apiKey)
		}
	}
	return true
}

// isLoading catches a front end that is healthy before its model is.
func isLoading(ctx context.Context, url, apiKey string) bool {
	response, err := get(ctx, url+"/v1/models", apiKey)
	if err != nil {
		return false
	}
	response.Body.Close()
	return response.StatusCode == http.StatusServiceUnavailable
}
