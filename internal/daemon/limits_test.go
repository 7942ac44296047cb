package daemon

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"
	"pgregory.net/rapid"

	"autotune/internal/daemon/queue"
	"autotune/internal/daemon/watcher"
	_ "autotune/internal/seeded"
)

// pipes is a listener in memory, so that a test's clock can be synctest's.
type pipes struct {
	conns chan net.Conn
	close func()
}

func (p pipes) Addr() net.Addr { return &net.TCPAddr{} }
func (p pipes) Close() error   { p.close(); return nil }
func (p pipes) Accept() (net.Conn, error) {
	if conn, open := <-p.conns; open {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// servePausedStudy returns a function that connects, and sends a request's beginning.
func servePausedStudy(t *testing.T) (s *server, send func(line, rest string) net.Conn) {
	dir := t.TempDir()
	check(t, os.Mkdir(filepath.Join(dir, "queue"), 0o700))
	check(t, os.WriteFile(filepath.Join(dir, "queue", "1.json"), []byte(`{"id": "1", "state": "paused"}`), 0o600))
	s = &server{log: hclog.NewNullLogger(), token: "token", hosts: hosts{names: []string{"localhost"}}}
	var err error
	s.queue, err = queue.Open(queue.Options{Dir: dir, Log: s.log})
	check(t, err)
	s.watches, err = watcher.Open(dir, s.queue, s.log)
	check(t, err)
	listener := pipes{conns: make(chan net.Conn)}
	listener.close = sync.OnceFunc(func() { close(listener.conns) })
	ctx, stop := context.WithCancel(t.Context())
	ended := make(chan error)
	go func() { ended <- s.run(ctx, listener, nil) }()
	t.Cleanup(func() {
		stop()
		check(t, <-ended)
		s.queue.Close()
	})
	return s, func(line, rest string) net.Conn {
		ours, theirs := net.Pipe()
		listener.conns <- theirs
		t.Cleanup(func() { ours.Close() })
		_, err := fmt.Fprintf(ours, "%s HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer token\r\n%s", line, rest)
		check(t, err)
		return ours
	}
}

func TestSlowClientsAreDropped(t *testing.T) {
	for name, c := range map[string]struct {
		line, rest string
		after      time.Duration
	}{
		"headers that never end": {"GET /metrics", "", headerTimeout},
		"a body that never ends": {"POST /api/v1/studies", "Content-Length: 9\r\n\r\n{", readTimeout},
		"an idle connection":     {"GET /healthz", "\r\n", idleTimeout},
	} {
		synctest.Test(t, func(t *testing.T) {
			_, send := servePausedStudy(t)
			conn, begun := send(c.line, c.rest), time.Now()
			check(t, conn.SetReadDeadline(begun.Add(time.Hour)))
			if _, err := io.Copy(io.Discard, conn); err != nil || time.Since(begun).Truncate(time.Second) != c.after {
				t.Errorf("%s: closed after %v, with %v", name, time.Since(begun), err)
			}
		})
	}
}

func TestClientThatDoesNotReadIsDropped(t *testing.T) {
	for _, path := range []string{"/api/v1/openapi.yaml", "/api/v1/studies/1", "/api/v1/studies/1/events"} {
		synctest.Test(t, func(t *testing.T) {
			_, send := servePausedStudy(t)
			conn := send("GET "+path, "\r\n")
			time.Sleep(writeTimeout + time.Second)
			if n, err := conn.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
				t.Errorf("%s: read %d bytes, with %v", path, n, err)
			}
		})
	}
}

func TestEventStreamOutlastsEveryLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, send := servePausedStudy(t)
		response, err := http.ReadResponse(bufio.NewReader(send("GET /api/v1/studies/1/events", "\r\n")), nil)
		check(t, err)
		defer response.Body.Close()
		time.AfterFunc(time.Hour, func() { _, _ = s.queue.Cancel(t.Context(), "1") })
		stream, err := io.ReadAll(response.Body)
		if text := string(stream); err != nil || strings.Count(text, "event: study\n") != 2 || !strings.Contains(text, `"state":"cancelled"`) {
			t.Errorf("%v\n%s", err, text)
		}
	})
}

func TestSessionEnds(t *testing.T) {
	var all sessions
	now := time.Now()
	key := all.open(now)
	if !all.isOpen(key, now.Add(sessionLife-time.Second)) || all.isOpen(key, now.Add(sessionLife)) || all.isOpen("", now) {
		t.Error("a session does not last for its life exactly")
	}
}

func TestHostsOfALoopbackDaemon(t *testing.T) {
	known := hostsFor(Options{Listen: DefaultListen, AllowedHosts: []string{"Tuner.example:443"}}, net.IPv4(127, 0, 0, 1), nil)
	for host, want := range map[string]bool{
		"localhost:9000": true, "LOCALHOST.": true, "127.0.0.1": true, "[::1]:80": true, "tuner.example": true,
		"": false, "192.0.2.1": false, "localhost.example": false, "127.0.0.1.example:7470": false,
	} {
		if known.allow(host) != want {
			t.Errorf("%q: want %v", host, want)
		}
	}
	rapid.Check(t, func(t *rapid.T) {
		if host := rapid.StringMatching(`(localhost|127\.0\.0\.1|[.@-]|[a-z]){0,4}\.test(:\d{1,5})?`).Draw(t, "host"); known.allow(host) {
			t.Errorf("%q is allowed", host)
		}
	})
}
