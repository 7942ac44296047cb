package e2e

import (
	"encoding/json"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

// filesContaining lists the files in the daemon's folder that hold a text, with their permissions.
func (d *daemon) filesContaining(text string) (found []string) {
	root := os.DirFS(filepath.Join(d.dir, "autotune"))
	_ = fs.WalkDir(root, ".", func(path string, _ fs.DirEntry, _ error) error { // files come and go
		content, _ := fs.ReadFile(root, path)
		if info, err := fs.Stat(root, path); err == nil && strings.Contains(string(content), text) {
			found = append(found, info.Mode().String()+" "+path)
		}
		return nil
	})
	return found
}

func TestDaemonKeepsSecretsOnlyWhileItNeedsThem(t *testing.T) {
	t.Parallel()
	const inFile, inEnv, inURL, inFlag = "literal-key-123", "exported-key-456", "webhook-path-789", "gateway-key-012"
	hook := httptest.NewServer(http.NotFoundHandler())
	defer hook.Close()
	d := newUser(t).serve()
	daemonEnv := slices.Concat(d.env, []string{"AUTOTUNE_TOKEN=" + d.token})
	d.env = slices.Concat(daemonEnv, []string{"HF_TOKEN=" + inEnv, "ALIAS=" + d.token, "AUTOTUNE_WEBHOOK=" + hook.URL + "/" + inURL})
	d.write("space.yaml", strings.Replace(seqsSpace, "model", "model --api-key "+inFile, 1))
	d.script(rule{Launch: 1, HangAfter: -1}, rule{Say: "$HF_TOKEN $ARGS"})
	id := d.submit(2, "--header", "X-Route: "+inFlag)
	d.awaitRequestIn(1)
	for _, secret := range []string{inFile, inEnv, inURL, inFlag} {
		if got := d.filesContaining(secret); !slices.Equal(got, []string{"-rw------- secrets/" + id}) {
			t.Errorf("%s is in %v", secret, got)
		}
	}

	d.kill()
	shown := d.process.stderr.String()
	check(t, os.Remove(filepath.Join(d.dir, "space.yaml")))
	d.env = daemonEnv
	d.restart()
	d.awaitStudy(id, "finished", "")
	await(t, "the webhook is given up", time.Minute, func() bool { return d.study(id).Webhook == "failed: the webhook answered 404" })
	for _, launch := range d.launches() {
		if env := strings.Join(launch.Env, "\n"); !strings.Contains(env, "HF_TOKEN="+inEnv) || flagOf(launch.Args, "--api-key") != inFile || strings.Contains(env, d.token) || strings.Contains(env, inURL) {
			t.Errorf("a server got %+v", launch)
		}
	}
	shown += d.process.stderr.String() + d.process.stdout.String()
	for _, path := range []string{"", "/" + id + "/trials", "/" + id + "/trials/2/log", "/" + id + "/events"} {
		shown += d.ask("GET", "/api/v1/studies"+path, "").body
	}
	expectContains(t, shown, "${HF_TOKEN}", "${API_KEY}")
	for secret, want := range map[string][]string{inFile: nil, inEnv: nil, inURL: nil, inFlag: nil, d.token: {"-rw------- token"}} {
		if got := d.filesContaining(secret); !slices.Equal(got, want) || strings.Contains(shown, secret) {
			t.Errorf("%s is in %v, or in:\n%s", secret, got, shown)
		}
	}
}

func TestDaemonCallsHooksAtLeastOnce(t *testing.T) {
	t.Parallel()
	type announcement struct {
		Event, Text string
		Study       studyJSON
	}
	var calls atomic.Int32
	delivered := make(chan announcement, 1)
	hook := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var a announcement
		_ = json.NewDecoder(r.Body).Decode(&a) // what is missing fails below
		switch calls.Add(1) {
		case 1: // until the daemon is killed
			<-r.Context().Done()
		case 2:
			w.WriteHeader(http.StatusServiceUnavailable)
		default:
			delivered <- a
		}
	}))
	t.Cleanup(hook.Close)
	d := newUser(t).serve("--webhook", hook.URL)
	d.write("space.yaml", seqsSpace)
	d.script(rule{Exit: 1, Say: "Error: `touch spliced` \"; touch spliced"})
	id := d.submit(1, "--on-end", `cat > told.json; echo "$AUTOTUNE_STUDY_ID $AUTOTUNE_STUDY_STATE $AUTOTUNE_STUDY_TEXT" >> told.txt`)
	await(t, "both hooks are called", time.Minute, func() bool { return calls.Load() == 1 && d.study(id).OnEnd == "done" })
	d.kill()
	d.restart()
	await(t, "the webhook is done", time.Minute, func() bool { return d.study(id).Webhook == "done" })

	var piped announcement
	check(t, json.Unmarshal([]byte(d.read("told.json")), &piped))
	for _, a := range []announcement{piped, <-delivered} {
		if a.Event != "study.ended" || a.Study.ID != id || a.Study.State != "failed" || !strings.Contains(a.Text, "`touch spliced`") {
			t.Errorf("%+v", a)
		}
	}
	if _, err := os.Stat(filepath.Join(d.dir, "spliced")); err == nil || d.read("told.txt") != id+" failed "+piped.Text+"\n" {
		t.Errorf("the command was told %q", d.read("told.txt"))
	}
}
