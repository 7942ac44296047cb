package e2e

import (
	"encoding/json"
	"io"
	"net/http"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// daemon is a user's `autotune serve`.
type daemon struct {
	*user
	process    *job
	url, token string
}

type studyJSON struct {
	ID, State, Reason, Folder, Webhook  string
	OnEnd                               string `json:"on_end"`
	Claims                              []string
	Resumable                           bool
	Submitted, Started, Deadline, Ended time.Time
	Activity                            struct{ Trial int }
	Progress                            struct {
		Ended int
		Best  bestJSON
	}
}

// serve starts a daemon in the user's default folder, so that clients need no flags.
func (u *user) serve(flags ...string) *daemon {
	u.Helper()
	u.env = slices.DeleteFunc(u.env, func(assignment string) bool { return strings.HasPrefix(assignment, "AUTOTUNE_") })
	u.env = append(u.env, "XDG_STATE_HOME="+u.dir)
	d := &daemon{user: u}
	d.restart(flags...)
	d.token = strings.TrimSpace(u.read("autotune/token"))
	return d
}

func (d *daemon) restart(flags ...string) {
	d.Helper()
	d.process = d.start(append([]string{"serve", "--listen", "127.0.0.1:0"}, flags...)...)
	await(d, "the daemon prints its URL", time.Minute, func() bool {
		if strings.Contains(d.process.stderr.String(), "\nautotune: ") {
			d.Fatal(d.process.stderr.String())
		}
		return strings.HasSuffix(d.process.stdout.String(), "\n")
	})
	d.url = strings.TrimSpace(d.process.stdout.String())
}

func (d *daemon) kill() {
	d.process.signal(syscall.SIGKILL)
	d.process.wait()
}

// submit queues a study of space.yaml, and returns its ID.
func (d *daemon) submit(trials int, flags ...string) string {
	d.Helper()
	args := append([]string{"submit", "--space", "space.yaml", "--confirm", "0", "--trials", strconv.Itoa(trials)}, flags...)
	return strings.TrimSpace(d.start(args...).expect(0).stdout.String())
}

// answer is a response, read to its end.
type answer struct {
	status int
	header http.Header
	body   string
}

// request has the token, unless headers (names and values in turn) replace it.
func (d *daemon) request(method, path, body string, headers ...string) *http.Request {
	request := must(http.NewRequest(method, d.url+path, strings.NewReader(body)))
	request.Header.Set("Authorization", "Bearer "+d.token)
	for pair := range slices.Chunk(headers, 2) {
		request.Header.Set(pair[0], pair[1])
	}
	request.Host = request.Header.Get("Host")
	return request
}

func (d *daemon) ask(method, path, body string, headers ...string) answer {
	d.Helper()
	response, err := http.DefaultTransport.RoundTrip(d.request(method, path, body, headers...))
	check(d, err)
	defer response.Body.Close()
	return answer{response.StatusCode, response.Header, string(must(io.ReadAll(response.Body)))}
}

func (d *daemon) get(path string, into any) {
	d.Helper()
	if got := d.ask("GET", path, ""); got.status != http.StatusOK || json.Unmarshal([]byte(got.body), into) != nil {
		d.Fatalf("GET %s: %+v", path, got)
	}
}

func (d *daemon) study(id string) (study studyJSON) {
	d.Helper()
	d.get("/api/v1/studies/"+id, &study)
	return study
}

func (d *daemon) trialsOf(id string) (trials []trialJSON) {
	d.Helper()
	d.get("/api/v1/studies/"+id+"/trials", &trials)
	return trials
}

// awaitStudy waits until a study is in a state, for a reason that holds the text. It gives up if the study ends otherwise.
func (d *daemon) awaitStudy(id, state, reason string) (study studyJSON) {
	d.Helper()
	await(d, "study "+id+" is "+state+" "+reason, 5*time.Minute, func() bool {
		study = d.study(id)
		arrived := study.State == state && strings.Contains(study.Reason, reason)
		if !arrived && !study.Ended.IsZero() {
			d.Fatalf("study %s is %s (%s), and not %s (%s)\n%s", id, study.State, study.Reason, state, reason, d.read(filepath.Join("autotune/studies", id, "controller.log")))
		}
		time.Sleep(10 * time.Millisecond)
		return arrived
	})
	return study
}

// awaitTrial waits until a study has begun a trial. It is "running" earlier, while it has no folder yet.
func (d *daemon) awaitTrial(id string) {
	d.Helper()
	await(d, "study "+id+" runs a trial", time.Minute, func() bool { return d.study(id).Activity.Trial > 0 })
}

// gatedSpace launches no server. Each trial ends once the file "open" is there.
const gatedSpace = `params: {x: {min: 1, max: 1000}}
objective: min:cost
measure: |
  until [ -e open ]; do sleep 0.02; done; echo '{"cost": 1}'
`
