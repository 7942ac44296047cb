package e2e

import (
	"bufio"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers"
	"github.com/tmaxmax/go-sse"
)

// describedRoutes reads the served description, which a unit test holds to the daemon's own table.
func (d *daemon) describedRoutes() (routes []*routers.Route) {
	description := must(openapi3.NewLoader().LoadFromData([]byte(d.ask("GET", "/api/v1/openapi.yaml", "").body)))
	for path, item := range description.Paths.Map() {
		for method, operation := range item.Operations() {
			routes = append(routes, &routers.Route{Spec: description, Path: path, PathItem: item, Method: method, Operation: operation})
		}
	}
	return routes
}

var pathParameter = regexp.MustCompile(`\{\w+\}`)

func TestDaemonAnswersNothingWithoutTheToken(t *testing.T) {
	t.Parallel()
	d := newUser(t).serve()
	d.write("space.yaml", gatedSpace)
	id := d.submit(1)
	paths := []string{"/", "/none", "/debug/pprof/", "/healthz/", "/healthz/../metrics", "//metrics", "/api/v1/studies/"}
	for _, route := range d.describedRoutes() {
		paths = append(paths, pathParameter.ReplaceAllString(route.Path, id))
	}
	for _, path := range slices.DeleteFunc(paths, func(path string) bool { return path == "/healthz" }) {
		for _, method := range []string{"GET", "HEAD", "POST", "DELETE", "OPTIONS"} {
			for _, credentials := range []string{"", "Bearer", "Bearer " + d.token[1:], "Bearer " + d.token + "x", "Basic " + d.token, d.token} {
				if got := d.ask(method, path+"?token="+d.token, "", "Authorization", credentials); got.status != 401 {
					t.Errorf("%s %s with %q: %+v", method, path, credentials, got)
				}
			}
		}
	}
	if got := d.ask("GET", "/healthz", "", "Authorization", ""); got.status != 200 {
		t.Errorf("%+v", got)
	}
	d.awaitStudy(id, "running", "")

	for _, c := range []struct {
		status  int
		headers []string
	}{
		{200, []string{"Host", "localhost:9000", "Origin", "http://localhost:9000"}}, // an ssh port forward
		{403, []string{"Host", "other.example"}},
		{403, []string{"Origin", "http://other.example"}},
		{403, []string{"Origin", "http://127.0.0.1:1"}},
		{403, []string{"Sec-Fetch-Site", "same-site"}},
	} {
		for method, action := range map[string]string{"GET": "", "POST": "/resume"} {
			if got := d.ask(method, "/api/v1/studies/"+id+action, "", c.headers...); got.status != c.status {
				t.Errorf("%s with %v: %+v", method, c.headers, got)
			}
		}
	}
	for _, path := range []string{"..%2F..%2Ftoken", "..%2Fstudies%2F1/trials", "1/trials/..%2F..%2F/log", "1/trials/1/log?name=../../../../token"} {
		if got := d.ask("GET", "/api/v1/studies/"+path, ""); got.status != 404 && got.status != 400 {
			t.Errorf("%s: %+v", path, got)
		}
	}
	for path, status := range map[string]int{"/api/v1/none": 404, "/api/v1/studies/" + id + "/cancel": 405} {
		if got := d.ask("GET", path, ""); got.status != status || !json.Valid([]byte(got.body)) {
			t.Errorf("%s: %+v", path, got)
		}
	}
	d.env = append(d.env, "AUTOTUNE_TOKEN=wrong")
	d.start("cancel", id).expect(1, "refused the token")
}

func TestDaemonSignsABrowserInAndOut(t *testing.T) {
	t.Parallel()
	d := newUser(t).serve()
	browse := func(method, path string, form url.Values, headers ...string) answer {
		return d.ask(method, path, form.Encode(), append([]string{"Authorization", "", "Accept", "text/html", "Content-Type", "application/x-www-form-urlencoded"}, headers...)...)
	}
	if page := browse("GET", `/metrics?"><b>`, nil); page.status != 401 || !strings.Contains(page.body, `name="token"`) || strings.Contains(page.body, "<b>") {
		t.Errorf("%+v", page)
	}
	if page := browse("POST", "/signin", url.Values{"token": {"wrong"}}); page.status != 401 || page.header.Get("Set-Cookie") != "" {
		t.Errorf("%+v", page)
	}
	var signedIn answer
	for next, want := range map[string]string{"/metrics": "/metrics", "//other.example": "/", `/\other.example`: "/", "http://other.example": "/"} {
		if signedIn = browse("POST", "/signin", url.Values{"token": {d.token + "\n"}, "next": {next}}); signedIn.header.Get("Location") != want {
			t.Errorf("%s: %+v", next, signedIn)
		}
	}
	cookie := must(http.ParseSetCookie(signedIn.header.Get("Set-Cookie")))
	if !cookie.HttpOnly || cookie.SameSite != http.SameSiteStrictMode || strings.Contains(cookie.String(), d.token) {
		t.Errorf("%v", cookie)
	}
	session := cookie.Name + "=" + cookie.Value
	statuses := []int{
		browse("GET", "/api/v1/studies", nil, "Cookie", session).status,
		browse("GET", "/api/v1/studies", nil, "Cookie", session+"x").status,
		browse("POST", "/signout", nil, "Cookie", session, "Origin", "http://other.example").status,
		browse("POST", "/signout", nil, "Cookie", session, "Origin", d.url).status,
		browse("GET", "/api/v1/studies", nil, "Cookie", session).status,
	}
	if !slices.Equal(statuses, []int{200, 401, 403, 303, 401}) {
		t.Error(statuses)
	}
}

func TestDaemonMatchesItsOpenAPIDescription(t *testing.T) {
	t.Parallel()
	d := newUser(t).serve()
	routes := d.describedRoutes()
	expect := func(method, pattern, id, body string, status int) answer {
		t.Helper()
		path := strings.NewReplacer("{id}", id, "{number}", "2").Replace(pattern) // the pause may cut trial 1 short
		pattern, _, _ = strings.Cut(pattern, "?")
		route := routes[slices.IndexFunc(routes, func(r *routers.Route) bool { return r.Method == method && r.Path == pattern })]
		got := d.ask(method, path, body)
		err := openapi3filter.ValidateResponse(t.Context(), &openapi3filter.ResponseValidationInput{
			RequestValidationInput: &openapi3filter.RequestValidationInput{Request: d.request(method, path, body), Route: route},
			Status:                 got.status, Header: got.header, Body: io.NopCloser(strings.NewReader(got.body)),
		})
		if err != nil || got.status != status {
			t.Fatalf("%s %s: %v\n%+v", method, path, err, got)
		}
		return got
	}
	// As with curl: no file, and the daemon's own folder and environment.
	space := strings.Replace(gatedSpace, "until", "echo '<b>hello</b>' >&2; until", 1)
	body := must(json.Marshal(map[string]any{"args": []string{"--space", "inline.yaml", "--trials", "2", "--confirm", "0"}, "space_text": space, "on_end": "true"}))
	id := filepath.Base(expect("POST", "/api/v1/studies", "", string(body), 201).header.Get("Location"))
	expect("POST", "/api/v1/studies", "", "{}", 400)
	expect("POST", "/api/v1/studies/{id}/pause", id, "", 200)
	expect("GET", "/api/v1/studies/{id}/trials", id, "", 200)

	stream, err := http.DefaultClient.Do(d.request("GET", "/api/v1/studies/"+id+"/events", ""))
	check(t, err)
	defer stream.Body.Close()
	var states []string
	for event, err := range sse.Read(stream.Body, nil) {
		var study studyJSON
		var plain any
		check(t, err)
		check(t, json.Unmarshal([]byte(event.Data), &study))
		check(t, json.Unmarshal([]byte(event.Data), &plain))
		check(t, routes[0].Spec.Components.Schemas["Study"].Value.VisitJSON(plain))
		if states = append(states, study.State); study.State == "paused" {
			expect("POST", "/api/v1/studies/{id}/resume", id, "", 200)
		} else if study.Activity.Trial > 0 {
			d.write("open", "")
		}
	}
	if states[0] != "paused" || !slices.Contains(states, "running") || states[len(states)-1] != "finished" {
		t.Errorf("the stream told of %v", states)
	}

	for _, path := range []string{"/healthz", "/metrics", "/api/v1/openapi.yaml", "/api/v1/gpus", "/api/v1/studies", "/api/v1/studies/{id}", "/api/v1/studies/{id}/trials"} {
		expect("GET", path, id, "", 200)
	}
	expect("POST", "/api/v1/studies/{id}/cancel", id, "", 409)
	expect("GET", "/api/v1/studies/{id}/events", "none", "", 404)
	const log = "/api/v1/studies/{id}/trials/{number}/log"
	whole := expect("GET", log, id, "", 200)
	expectContains(t, whole.body+fmt.Sprint(whole.header), "<b>hello</b>", "text/plain", "nosniff")
	if tail := expect("GET", log+"?bytes=5", id, "", 200).body; len(tail) != 5 || !strings.HasSuffix(whole.body, tail) {
		t.Errorf("the tail is %q", tail)
	}
	expect("GET", log+"?bytes=9999999", id, "", 400)
}

func TestDaemonLimitsItsClients(t *testing.T) {
	t.Parallel()
	d := newUser(t).serve()
	send := func(request string) *bufio.Reader {
		conn := must(net.Dial("tcp", strings.TrimPrefix(d.url, "http://")))
		t.Cleanup(func() { conn.Close() })
		check(t, conn.SetDeadline(time.Now().Add(time.Minute)))
		go func() { _, _ = io.WriteString(conn, request) }() // the daemon may answer before its end
		return bufio.NewReader(conn)
	}
	head := "POST /api/v1/studies HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer " + d.token + "\r\n"
	slow := send(head)
	for rest, want := range map[string]string{
		"Content-Length: 9000000000\r\n\r\n":                                        "413",
		"Transfer-Encoding: chunked\r\n\r\n500000\r\n" + strings.Repeat(" ", 5<<20): "413",
		"X: " + strings.Repeat("x", 64<<10) + "\r\n\r\n":                            "431",
	} {
		status, _ := send(head + rest).ReadString('\n')
		expectContains(t, status, want)
	}
	if _, err := io.ReadAll(slow); err != nil {
		t.Errorf("a client that never ends its headers was not dropped: %v", err)
	}
}

func TestDaemonServesTLS(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	donor := httptest.NewTLSServer(nil) // for its certificate, which names 127.0.0.1
	donor.Close()
	writeCertificate(u, donor.TLS.Certificates[0])
	u.start("serve", "--dir", "d", "--tls-cert", "cert.pem").expect(2, "give both")
	u.start("serve", "--dir", "d", "--tls-cert", "key.pem", "--tls-key", "key.pem").expect(2, "key.pem")
	u.start("serve", "--dir", "d", "--listen", "7470").expect(2, "is not a valid address")
	d := u.serve("--tls-cert", "cert.pem", "--tls-key", "key.pem")
	d.start("status").expect(1, "--ca")
	d.start("status", "--server", strings.Replace(d.url, "https", "http", 1)).expect(1, "400")
	d.write("space.yaml", gatedSpace)
	id := d.submit(1, "--ca", "cert.pem")
	expectContains(t, d.start("cancel", id, "--server", d.url, "--ca", "cert.pem").expect(0).stdout.String(), "is cancelled")

	d.kill()
	check(t, os.Chmod(filepath.Join(d.dir, "autotune/token"), 0o644))
	d.start("serve", "--listen", "127.0.0.1:0").expect(2, "other users can read")
}

func writeCertificate(u *user, certificate tls.Certificate) {
	u.write("cert.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Certificate[0]})))
	u.write("key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(certificate.PrivateKey))})))
}
