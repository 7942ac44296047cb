package e2e

import (
	"database/sql"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestSecretsInExtraBodyReachOnlyTheServer(t *testing.T) {
	t.Parallel()
	const secret = "key-of-the-tenant"
	u := newUser(t)
	u.write("space.yaml", `
command: vllm serve model --max-num-seqs 1
params: {max-num-seqs: [1, 8]}
objective: p50-ttft
guard-rails: false
workload: {concurrency: 2, requests: 4, output-tokens: 2, extra-body: {metadata: {api_key: `+secret+`}}}`)
	u.script(rule{When: "seqs 1", FirstTokenMS: 50, SayUnderLoad: "got " + secret}, rule{})
	expectSent := func() {
		t.Helper()
		bodies := u.read("bodies.log")
		if bodies == "" || strings.Count(bodies, `"api_key":"`+secret+`"`) != strings.Count(bodies, "\n") {
			t.Errorf("not every request had the secret:\n%s", bodies)
		}
		u.write("bodies.log", "")
	}
	said := u.tune(2, "--verbose").expect(0).stderr.String()
	expectSent()
	expectContains(t, u.read("study/trials/0001/server.log"), "got ${EXTRA_BODY_SECRET_1}")

	recheck := []string{"compare", "--study", "study", "--confirm", "2"}
	u.start(recheck...).expect(2, "EXTRA_BODY_SECRET_1", "export it")
	u.env = append(u.env, "EXTRA_BODY_SECRET_1="+secret)
	said += u.start(recheck...).expect(0).stderr.String()
	expectSent()
	said += u.start("bench", "--url", "127.0.0.1:1", "--extra-body", `{"api_key": "`+secret+`"`).expect(2, "not a JSON object").stderr.String()
	if strings.Contains(said, secret) {
		t.Errorf("the secret is in:\n%s", said)
	}
	for _, folder := range []string{"study", "autotune-studies"} {
		check(t, fs.WalkDir(os.DirFS(u.dir), folder, func(path string, _ fs.DirEntry, err error) error {
			if strings.Contains(u.read(path), secret) {
				t.Errorf("%s holds the secret", path)
			}
			return err
		}))
	}

	// An earlier release stored the value itself.
	db := must(sql.Open("sqlite", filepath.Join(u.dir, "study", "study.db")))
	must(db.Exec(`UPDATE study SET record = replace(record, '${EXTRA_BODY_SECRET_1}', 'an-older-key')`))
	check(t, db.Close())
	u.tune(2).expect(0, "resuming")
}
