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

// ForTrial moves a command's server to loopback, on a port still to be filled in, and turns its metrics on.
func (in *Installed) ForTrial(command spaces.Command) spaces.Command {
	c, inContainer := ContainerOf(command.Args)
	if !inContainer {
		return in.listeningOn(command, "127.0.0.1", false)
	}
	// Behind a published port, the container's own loopback is out of reach.
	host, port := "0.0.0.0", PortPlaceholder
	if _, hasPort := command.Flag(in, "port"); c.sharesNetwork() {
		host = "127.0.0.1"
	} else if in.Engine == &openai && !hasPort && c.publishedPort() != "" {
		port = c.publishedPort()
	}
	command = passEnv(in.listeningOn(command, host, port != PortPlaceholder))
	c, _ = ContainerOf(command.Args)
	if c = c.attached().withEnv("PYTHONUNBUFFERED=1"); !c.sharesNetwork() {
		c = c.with("-p", "127.0.0.1:"+PortPlaceholder+":"+port)
	}
	command.Args = c.Args()
	return command
}

func (in *Installed) listeningOn(command spaces.Command, host string, keepPort bool) spaces.Command {
	if _, hasHost := command.Flag(in, "host"); hasHost || in.Engine != &openai {
		command = command.WithFlag(in, "host", host)
	}
	_, inContainer := ContainerOf(command.Args)
	_, hasPort := command.Flag(in, "port")
	if keepPort || in.Engine == &openai && command.Holds(PortPlaceholder) && (!inContainer || !hasPort) {
		return command
	}
	for _, flag := range in.listenFlags {
		command = command.WithoutFlag(in, flag)
	}
	if in.metricsVariable != "" {
		command = command.WithEnv(in.metricsVariable, "1")
	}
	if entry, described := in.describe(in.metricsSwitch); described {
		command = command.WithoutFlag(in, in.metricsSwitch)
		command.Args = append(command.Args, entry.flag.On...)
	}
	return command.WithFlag(in, "port", PortPlaceholder)
}

// SharesCache reports whether the command's llama.cpp slots draw on one KV cache, as they do unless their number is named.
func (in *Installed) SharesCache(command spaces.Command) bool {
	if unified, isSet := command.Flag(in, "kv-unified"); isSet {
		on, _ := unified.Bool()
		return on
	}
	slots, _ := command.Flag(in, "parallel")
	count, _ := slots.Float()
	return count <= 0
}

// ForUser makes a command ready to run, giving {port} the engine's usual one.
func (in *Installed) ForUser(command spaces.Command) spaces.Command {
	return passEnv(command).Fill(PortPlaceholder, strconv.Itoa(in.defaultPort))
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
		content, _ := os.ReadFile(HostPath(command, path.String())) // the server will say what is wrong with it
		keys, _, _ = strings.Cut(strings.TrimSpace(string(content)), "\n")
	}
	keys = strings.TrimSpace(secrets.Expand(keys))
	if in.Engine == &llamacpp {
		keys, _, _ = strings.Cut(keys, ",")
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
	for _, path := range e.readyPaths {
		response, err := get(ctx, url+path, apiKey)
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
