package e2e

import (
	"io/fs"
	"os"
	"strings"
	"testing"
)

func TestAHeaderReachesOnlyTheServer(t *testing.T) {
	t.Parallel()
	const first, rotated = `4f1c-"first"-9a7e`, "4f1c-rotated-9a7e"
	u := newUser(t)
	u.write("space.yaml", `
command: vllm serve model --max-num-seqs 1
params: {max-num-seqs: [1, 4, 8]}
objective: p50-ttft
guard-rails: false
workload: {concurrency: 2, requests: 4, output-tokens: 2, header: {X-Tenant: blue}}`)
	u.script(rule{When: "seqs 1", FirstTokenMS: 50, SayUnderLoad: "got " + first}, rule{})
	said := ""
	for i, secret := range []string{first, rotated} { // the second run resumes the first
		said += u.tune(2+i, "--verbose", "--confirm", "0", "--header", "X-Gateway: "+secret).expect(0).stderr.String()
		if sent := strings.Count(u.read("bodies.log"), "\n"); sent == 0 || u.read("headers.log") != strings.Repeat(secret+"\n", sent) {
			t.Errorf("of %d requests, these had the header:\n%s", sent, u.read("headers.log"))
		}
		u.write("bodies.log", "")
		u.write("headers.log", "")
	}
	expectContains(t, u.read("study/trials/0001/server.log"), "got ${HEADER_X_GATEWAY}")
	u.tune(4, "--header=X-Gateway: "+rotated, "--header=X-Tenant: red").expect(2, "cannot resume", "red")
	u.start("compare", "--study", "study").expect(2, "HEADER_X_GATEWAY", "export it")
	said += u.report("study")
	if strings.Contains(said, "4f1c") {
		t.Errorf("the secret is in:\n%s", said)
	}
	check(t, fs.WalkDir(os.DirFS(u.dir), "study", func(path string, _ fs.DirEntry, err error) error {
		if strings.Contains(u.read(path), "4f1c") {
			t.Errorf("%s holds the secret", path)
		}
		return err
	}))
}
