package traffic

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"autotune/internal/engine"
)

// Some engines answer only between batches, which on a CPU can be long.
var client = &http.Client{Timeout: 15 * time.Second, CheckRedirect: stayOnHost}

// stayOnHost keeps the headers, which may be credentials, from any other host.
func stayOnHost(next *http.Request, earlier []*http.Request) error {
	const most = 5
	if first := earlier[0].URL; next.URL.Host != first.Host || next.URL.Scheme != first.Scheme || len(earlier) > most {
		return http.ErrUseLastResponse
	}
	return nil
}

// Access is what a server, or a gateway before it, wants with each request.
type Access struct {
	APIKey  string            `json:"api_key,omitempty"`
	Headers map[string]string `json:"headers,omitempty"`
}

// Server is a running server whose metrics are read. It is only ever sent GET requests.
type Server struct {
	metrics url.URL
	access  Access
}

// NewServers takes the address of each replica, of its API or of its metrics. Its errors quote no password.
func NewServers(addresses []string, access Access) (servers []Server, err error) {
	for _, address := range addresses {
		server, err := newServer(address, access)
		if err != nil {
			return nil, err
		} else if slices.ContainsFunc(servers, func(other Server) bool { return other.metrics.String() == server.metrics.String() }) {
			return nil, fmt.Errorf("%s is given twice", server)
		}
		servers = append(servers, server)
	}
	return servers, nil
}

func newServer(address string, access Access) (Server, error) {
	if address = strings.TrimSpace(address); !strings.Contains(address, "://") {
		address = "http://" + address
	}
	u, err := url.Parse(address)
	if err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https" {
		return Server{}, errors.New("the server's URL must be an address such as http://localhost:8000")
	}
	path := strings.TrimRight(u.Path, "/")
	for _, suffix := range []string{"/chat/completions", "/completions", "/messages", "/v1", "/metrics"} {
		path = strings.TrimSuffix(path, suffix)
	}
	if !strings.HasSuffix(path, "/federate") { // Prometheus's own page of what it has gathered
		path += "/metrics"
	}
	u.Path, u.RawPath = path, ""
	return Server{*u, access}, nil
}

// String leaves out the user, the password and the query.
func (s Server) String() string {
	return s.metrics.Scheme + "://" + s.metrics.Host + strings.TrimSuffix(s.metrics.Path, "/metrics")
}

// Host is the server's name or IP address.
func (s Server) Host() string { return s.metrics.Hostname() }

// Refusal is an answer that will not change by asking again.
type Refusal struct{ error }

func (s Server) get(ctx context.Context, address url.URL) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address.String(), nil)
	if err != nil {
		return nil, err
	}
	if s.access.APIKey != "" && address.User == nil {
		request.Header.Set("Authorization", "Bearer "+s.access.APIKey)
	}
	for name, value := range s.access.Headers {
		request.Header.Set(name, value)
	}
	request.Host = cmp.Or(request.Header.Get("Host"), request.Host)
	response, err := client.Do(request)
	if err != nil {
		return nil, fmt.Errorf("no answer from %s: %w", s, errors.Unwrap(err)) // without the URL's secrets
	}
	return response, nil
}

// Read scrapes the server.
func (s Server) Read(ctx context.Context) ([]*Reading, error) {
	response, err := s.get(ctx, s.metrics)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	now := time.Now()
	switch response.StatusCode {
	case http.StatusOK:
	case http.StatusUnauthorized, http.StatusForbidden:
		return nil, Refusal{fmt.Errorf("%s answered %s; give its key with --api-key or $AUTOTUNE_API_KEY, or a gateway's with --header", s, response.Status)}
	case http.StatusNotFound, http.StatusNotImplemented:
		return nil, Refusal{fmt.Errorf("%s has no /metrics (%s); %s", s, response.Status, metricsAdvice())}
	default:
		if to, err := response.Location(); err == nil {
			return nil, Refusal{fmt.Errorf("%s redirects to %s://%s; give the address that serves the metrics, or a gateway's key with --header", s, to.Scheme, to.Host)}
		}
		return nil, fmt.Errorf("%s answered %s", s, response.Status)
	}
	readings, err := parsePage(response.Body)
	if errors.Is(err, errNoEngineMetrics) {
		return nil, Refusal{fmt.Errorf("%s/metrics: %w; give the URL of the engine itself, not of a proxy", s, err)}
	} else if err != nil {
		return nil, fmt.Errorf("%s/metrics: %w", s, err)
	}
	for _, r := range readings {
		if r.at.IsZero() {
			r.at = now
		}
		if r.started == 0 {
			r.started, _ = strconv.ParseFloat(response.Header.Get("Process-Start-Time-Unix"), 64)
		}
	}
	return readings, nil
}

func metricsAdvice() string {
	var flags []string
	for _, e := range engine.All() {
		if e.Server.MetricsSwitch != "" {
			flags = append(flags, fmt.Sprintf("%s needs --%s", e.Title, e.Server.MetricsSwitch))
		} else if e.Server.MetricsVariable != "" {
			flags = append(flags, fmt.Sprintf("%s needs %s=1", e.Title, e.Server.MetricsVariable))
		}
	}
	return strings.Join(flags, ", and ")
}

// Version asks the server, which runs this engine, for its version. It is "" if the server does not say.
func (s Server) Version(ctx context.Context, e *engine.Engine) string {
	const maxBytes, longest = 4 << 20, 64
	for _, route := range e.Metrics.Traffic.VersionRoutes {
		address := s.metrics
		address.Path = strings.TrimSuffix(address.Path, "/metrics") + route
		response, err := s.get(ctx, address)
		if err != nil {
			return ""
		}
		body, _ := io.ReadAll(io.LimitReader(response.Body, maxBytes))
		response.Body.Close()
		if version := gjson.GetBytes(body, e.Metrics.Traffic.VersionField).Str; response.StatusCode == http.StatusOK && version != "" && len(version) <= longest {
			return strings.Join(strings.Fields(version), " ")
		}
	}
	return ""
}
