package engine

import (
	"context"
	"net/http"
	"os"
	"strconv"
	"strings"
	"time"

	"autotune/spaces"
)

// The placeholders of a space's command.
const (
	ModelPlaceholder = "{model}"
	PortPlaceholder  = "{port}"
)

// ForTrial moves a command's server to loopback, on a port still to be filled in.
func (in *Installed) ForTrial(command spaces.Command) spaces.Command {
	if _, hasHost := command.Flag(in, "host"); hasHost || in.Engine != &openai {
		command = command.WithFlag(in, "host", "127.0.0.1")
	}
	if in.Engine == &openai && command.Holds(PortPlaceholder) {
		return command
	}
	for _, flag := range in.listenFlags {
		command = command.WithoutFlag(in, flag)
	}
	return command.WithFlag(in, "port", PortPlaceholder)
}

// ForUser makes a command ready to run, giving {port} the engine's usual one.
func (in *Installed) ForUser(command spaces.Command) spaces.Command {
	return command.Fill(PortPlaceholder, strconv.Itoa(in.defaultPort))
}

// RequestModel is the name to put in requests, or empty where the server's own list knows better.
func (e *Engine) RequestModel(space *spaces.Space) string {
	if e != &openai || space.Command.Holds(space.Model) {
		return ""
	}
	return space.Model
}

// APIKey returns a key that the command's server accepts, or "" if it asks for none.
func (in *Installed) APIKey(command spaces.Command, secrets spaces.Secrets) string {
	keys := in.getenv(command, in.keyVariable)
	if value, ok := in.setting(command, "api-key"); ok {
		keys = value.String()
	} else if path, ok := command.Flag(in, "api-key-file"); ok {
		content, _ := os.ReadFile(path.String()) // the server will say what is wrong with it
		keys, _, _ = strings.Cut(strings.TrimSpace(string(content)), "\n")
	}
	keys = strings.TrimSpace(secrets.Expand(keys))
	if in.Engine == &llamacpp {
		keys, _, _ = strings.Cut(keys, ",")
	}
	return keys
}

// GPUCount is how many of the visible GPUs the command's server takes, from the first on.
func (in *Installed) GPUCount(command spaces.Command, visible int) int {
	if in.gpuFactors == nil {
		return visible
	}
	count := 1
	for _, flag := range in.gpuFactors {
		value, _ := in.setting(command, flag)
		if factor, ok := value.Float(); ok && factor >= 1 {
			count = min(count*int(factor), visible)
		}
	}
	return min(count, visible)
}

// readyClient has no proxy, and leaves no connection open for a server to wait on.
var readyClient = &http.Client{Timeout: 30 * time.Second, Transport: &http.Transport{DisableKeepAlives: true}}

// Ready reports whether the server at url takes requests. One that answers but has none of the engine's routes
// for this is as ready as can be known.
func (e *Engine) Ready(ctx context.Context, url, apiKey string) bool {
	for _, path := range e.readyPaths {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, url+path, nil)
		if err != nil {
			return false
		}
		if apiKey != "" {
			request.Header.Set("Authorization", "Bearer "+apiKey)
		}
		response, err := readyClient.Do(request)
		if err != nil {
			return false
		}
		response.Body.Close()
		switch response.StatusCode {
		case http.StatusNotFound, http.StatusMethodNotAllowed, http.StatusNotImplemented, http.StatusUnauthorized:
		default:
			return response.StatusCode/100 == 2
		}
	}
	return true
}
