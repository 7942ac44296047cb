package daemon

import (
	"crypto/rand"
	"crypto/sha256"
	_ "embed"
	"fmt"
	"html/template"
	"maps"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"time"

	"autotune/internal/report/page"
)

const (
	signInPath  = "/signin"
	sessionLife = 7 * 24 * time.Hour
)

//go:embed signin.html
var signInText string

var signInForm = template.Must(template.New("").Funcs(template.FuncMap{"style": reportStyle}).Parse(signInText))

// reportStyle goes into the page itself, as no style sheet is served before the token is known.
func reportStyle() template.CSS { return template.CSS(page.Style) }

type signInPage struct {
	Next  string
	Wrong bool
}

// challenge refuses a request that lacks the token. A browser gets a form to enter it.
func challenge(w http.ResponseWriter, r *http.Request, form signInPage) {
	w.Header().Set("WWW-Authenticate", `Bearer realm="autotune"`)
	if !strings.Contains(r.Header.Get("Accept"), "text/html") {
		writeError(w, http.StatusUnauthorized, "the token is missing or wrong")
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(http.StatusUnauthorized)
	_ = signInForm.Execute(w, form) // only the connection can fail
}

// localPath is one that no browser takes for another site's address.
var localPath = regexp.MustCompile(`^/([\w-][\w./?=&%-]*)?$`)

func (s *server) signIn(w http.ResponseWriter, r *http.Request) error {
	const maxFormBytes = 16 << 10 // it is read before the token is known
	r.Body = http.MaxBytesReader(w, r.Body, maxFormBytes)
	_ = r.ParseForm() // a broken form has no token
	next := r.PostForm.Get("next")
	if !localPath.MatchString(next) || strings.HasPrefix(next, "/sign") {
		next = "/"
	}
	if !s.isToken(r.PostForm.Get("token")) {
		challenge(w, r, signInPage{Next: next, Wrong: true})
		return nil
	}
	setCookie(w, r, s.sessions.open(time.Now()), int(sessionLife.Seconds()))
	http.Redirect(w, r, next, http.StatusSeeOther)
	return nil
}

func (s *server) signOut(w http.ResponseWriter, r *http.Request) error {
	if cookie, err := r.Cookie(cookieName(r)); err == nil {
		s.sessions.close(cookie.Value)
	}
	setCookie(w, r, "", -1)
	return toQueue(w, r)
}

func (s *server) hasSession(r *http.Request) bool {
	cookie, err := r.Cookie(cookieName(r))
	return err == nil && s.sessions.isOpen(cookie.Value, time.Now())
}

// cookieName differs by port, as a browser keeps one jar for all the daemons that are forwarded to localhost.
func cookieName(r *http.Request) string {
	digest := sha256.Sum256([]byte(r.Host))
	return fmt.Sprintf("autotune-%x", digest[:4])
}

func setCookie(w http.ResponseWriter, r *http.Request, value string, seconds int) {
	secure := r.TLS != nil || strings.HasPrefix(r.Header.Get("Origin"), "https:") // as behind a proxy
	http.SetCookie(w, &http.Cookie{Name: cookieName(r), Value: value, Path: "/", MaxAge: seconds, HttpOnly: true, Secure: secure, SameSite: http.SameSiteStrictMode})
}

// sessions are the browsers that have signed in. They end with the daemon.
type sessions struct {
	mu   sync.Mutex
	ends map[[sha256.Size]byte]time.Time // by digest, so that a look-up's time reveals nothing about a key
}

func (s *sessions) open(now time.Time) (key string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ends == nil {
		s.ends = map[[sha256.Size]byte]time.Time{}
	}
	maps.DeleteFunc(s.ends, func(_ [sha256.Size]byte, end time.Time) bool { return end.Before(now) })
	key = rand.Text()
	s.ends[sha256.Sum256([]byte(key))] = now.Add(sessionLife)
	return key
}

func (s *sessions) isOpen(key string, now time.Time) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return now.Before(s.ends[sha256.Sum256([]byte(key))])
}

func (s *sessions) close(key string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.ends, sha256.Sum256([]byte(key)))
}
