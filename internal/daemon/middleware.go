package daemon

import (
	"crypto/sha256"
	"crypto/subtle"
	"crypto/tls"
	"crypto/x509"
	"net"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"
)

// defaultPolicy lets a page load from the daemon alone, and run no inline script. A handler may set its own.
const defaultPolicy = "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"

// protect wraps all routes, known or not, so that a new one cannot be left open.
func (s *server) protect(routes http.Handler) http.Handler {
	routes = http.MaxBytesHandler(routes, maxBodyBytes)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("Content-Security-Policy", defaultPolicy)
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Referrer-Policy", "same-origin")
		header.Set("Cache-Control", "no-store")
		w = deadlineWriter{w}
		switch {
		case r.URL.EscapedPath() == healthPath:
			routes.ServeHTTP(w, r)
		case !s.hosts.allow(r.Host):
			writeError(w, http.StatusForbidden, "the daemon does not accept this host name; start it with --allow-host")
		case isCrossOrigin(r):
			writeError(w, http.StatusForbidden, "requests from other origins are refused")
		case !s.hasToken(r) && !s.hasSession(r) && (r.Method != http.MethodPost || r.URL.EscapedPath() != signInPath):
			challenge(w, r, signInPage{Next: r.URL.RequestURI()})
		case r.ContentLength > maxBodyBytes:
			writeError(w, http.StatusRequestEntityTooLarge, tooLarge)
		default:
			defer s.memory.schedule()
			routes.ServeHTTP(w, r)
		}
	})
}

func (s *server) hasToken(r *http.Request) bool {
	scheme, given, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	return strings.EqualFold(scheme, "Bearer") && s.isToken(given)
}

// isToken compares digests, so that the time taken does not reveal the token's length either.
func (s *server) isToken(given string) bool {
	a, b := sha256.Sum256([]byte(strings.TrimSpace(given))), sha256.Sum256([]byte(s.token))
	return subtle.ConstantTimeCompare(a[:], b[:]) == 1
}

var origins = http.NewCrossOriginProtection()

// isCrossOrigin applies the rule for writes to reads too, except that a link from elsewhere may lead to a page.
func isCrossOrigin(r *http.Request) bool {
	checked := *r
	if r.Header.Get("Sec-Fetch-Mode") != "navigate" {
		checked.Method = http.MethodPost
	}
	return origins.Check(&checked) != nil
}

// hosts are the Host headers that the daemon accepts. Any other may be an outside site's, pointed at us by its DNS.
// The port is not looked at, since a forward changes it.
type hosts struct {
	names       []string
	anyAddress  bool
	certificate *x509.Certificate
}

func hostsFor(options Options, bound net.IP, secure *tls.Config) hosts {
	h := hosts{anyAddress: !bound.IsLoopback()}
	names := append([]string{"localhost", options.Listen}, options.AllowedHosts...)
	if own, err := os.Hostname(); err == nil && h.anyAddress {
		names = append(names, own)
	}
	for _, name := range names {
		h.names = append(h.names, hostName(name))
	}
	if secure != nil {
		h.certificate = secure.Certificates[0].Leaf
	}
	return h
}

func hostName(host string) string {
	return strings.TrimSuffix(strings.ToLower((&url.URL{Host: host}).Hostname()), ".")
}

func (h hosts) allow(host string) bool {
	name := hostName(host)
	if ip := net.ParseIP(name); ip != nil && (h.anyAddress || ip.IsLoopback()) {
		return true
	}
	return name != "" && slices.Contains(h.names, name) || h.certificate != nil && h.certificate.VerifyHostname(name) == nil
}

// deadlineWriter drops a client that stops reading, however long the answer as a whole may take.
type deadlineWriter struct{ http.ResponseWriter }

func (w deadlineWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w deadlineWriter) extend() {
	_ = http.NewResponseController(w.ResponseWriter).SetWriteDeadline(time.Now().Add(writeTimeout)) // a closed connection fails the write
}

func (w deadlineWriter) WriteHeader(status int) {
	w.extend()
	w.ResponseWriter.WriteHeader(status)
}

func (w deadlineWriter) FlushError() error {
	w.extend()
	return http.NewResponseController(w.ResponseWriter).Flush()
}

func (w deadlineWriter) Write(p []byte) (written int, err error) {
	for chunk := range slices.Chunk(p, 64<<10) {
		w.extend()
		n, err := w.ResponseWriter.Write(chunk)
		if written += n; err != nil {
			return written, err
		}
	}
	return written, nil
}
