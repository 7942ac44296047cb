package e2e

import (
	"encoding/csv"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

func (u *user) export(flags ...string) *job {
	u.Helper()
	return u.start(append([]string{"export", "--study", "study"}, flags...)...)
}

type exportJSON struct {
	Argv, Secrets []string
	Env           map[string]string
	Command       string
}

func TestAnExportedScriptLaunchesTheBestAndReadsBack(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.write("space.yaml", `
command: MODE='a b' vllm serve org/model --host 0.0.0.0 --port 0 --api-key not-a-real-key --chat-template '{{ "$x" }} 100%'
objective: p50-ttft
workload: {concurrency: 2, requests: 4, warmup: 0, output-tokens: 4}
params: {max-num-seqs: [1, 8]}`)
	u.tune(2).expect(0)
	var want exportJSON
	u.export("--json").expect(0).decode(&want)
	if want.Command != u.best().Command || !slices.Contains(want.Argv, `{{ "$x" }} 100%`) || want.Env["MODE"] != "a b" || !slices.Equal(want.Secrets, []string{"API_KEY"}) {
		t.Fatalf("%+v", want)
	}

	u.export("-o", "serve.sh").expect(0)
	script := filepath.Join(u.dir, "serve.sh")
	if refused := u.spawn(script).wait(); refused.cmd.ProcessState.Success() || !strings.Contains(refused.stderr.String(), "API_KEY") {
		t.Errorf("without its secret, the script said %q", refused.stderr.String())
	}
	u.env = append(u.env, "API_KEY=another key")
	before := len(u.launches())
	server := u.spawn(script)
	await(t, "the server starts", time.Minute, func() bool { return len(u.launches()) > before })
	server.signal(syscall.SIGKILL)
	got, revealed := u.launches()[before], slices.Clone(want.Argv[1:])
	revealed[slices.Index(revealed, "${API_KEY}")] = "another key"
	if !slices.Equal(got.Args[len(got.Args)-len(revealed):], revealed) || !slices.Contains(got.Env, "MODE=a b") {
		t.Errorf("launched %q, want %q", got.Args, revealed)
	}
	server.wait()

	for _, format := range []string{"shell", "kubernetes"} {
		u.export("--format", format, "-o", "exported").expect(0)
		u.spawn("sh", "-c", "autotune init --force -o again.yaml - < exported").expect(0)
		var again exportJSON
		u.start("check", "--space", "again.yaml", "--json").expect(0).decode(&again)
		if diff := cmp.Diff(want.Argv, again.Argv); diff != "" || again.Env["MODE"] != "a b" {
			t.Errorf("%s, with %v: %s", format, again.Env, diff)
		}
	}
}

func TestReleasedStudiesExportWithNoEngineInstalled(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.restore("testdata/released/format-1/basic")
	u.env = append(u.env, "PATH=/nowhere")
	for _, format := range []string{"shell", "vllm", "systemd", "compose", "K8s"} {
		expectContains(t, u.export("--format", format).expect(0, "lossy").stdout.String(), "# Verdict: improved; gain on p50-ttft", "fp8", "API_KEY")
	}
	expectContains(t, u.export("--lossless").expect(0).stdout.String(), "--max-num-seqs 1 ")
	u.export("-o", "trials.csv").expect(0)
	if rows := must(csv.NewReader(strings.NewReader(u.read("trials.csv"))).ReadAll()); len(rows) != len(u.trials())+1 {
		t.Errorf("rows: %v", rows)
	}

	u.write("compose.yaml", "services: {mine: {}}\n")
	for flags, said := range map[string]string{
		"--format compse": `did you mean "compose"`, "--trial 99": "no trial 99", "--trial 0": "from 1", "--trial 1 --lossless": "not both",
		"--json --format csv": "not both", "--image x": "--image is for", "-o x.yaml": "choose a YAML format", "--format vllm -o x.txt": "*.yaml",
		"-o no/such/folder": "no such file", "-o compose.yaml": "--force",
	} {
		u.export(strings.Fields(flags)...).expect(2, said)
	}
	expectContains(t, u.read("compose.yaml"), "mine")
	u.export("-o", "compose.yaml", "--force").expect(0)
	u.export("-o", "compose.yaml", "--image", "other:1").expect(0)
	expectContains(t, u.read("compose.yaml"), "image: other:1")
}

func TestAStudyWithNoLaunchExportsItsTrialsAlone(t *testing.T) {
	t.Parallel()
	for space, want := range map[string]struct {
		tuned, exported int
		said            string
	}{
		"measure: {command: 'echo {\\\"cost\\\": -1.5}'}\nobjective: min:cost":                                                             {0, 2, "launches no server"},
		"command: vllm serve m\nobjective: p50-ttft\nslo: [p50-ttft < 0.001ms]\nworkload: {concurrency: 1, requests: 2, output-tokens: 2}": {3, 3, "no launch to export"},
	} {
		u := newUser(t)
		u.write("space.yaml", space+"\nparams: {max-num-seqs: [1, 2]}")
		u.tune(2).expect(want.tuned)
		refused := []string{"--format", "shell"}
		if want.tuned != 0 {
			refused = []string{"--json"}
		} else {
			expectContains(t, u.start("export", "--study", "study").expect(0).stdout.String(), "number,phase,state")
			expectContains(t, u.start("export", "--study", "study", "--json").expect(0).stdout.String(), `"argv": []`, `"cost": -1.5`)
		}
		for _, flags := range [][]string{refused, {"-o", "serve.sh"}} {
			if out := u.export(flags...).expect(want.exported, want.said).stdout.String(); out != "" {
				t.Errorf("printed %s", out)
			}
		}
		if _, err := os.Stat(filepath.Join(u.dir, "serve.sh")); err == nil {
			t.Error("a script was written")
		}
		expectContains(t, u.export("--format", "csv").expect(0).stdout.String(), "max-num-seqs", "\n1,baseline,ok,", "\n2,search,")
	}
}

func TestAComparisonExportsEitherCommand(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.start("compare", "vllm serve m --max-num-seqs 1", "vllm serve m --max-num-seqs 2", "--objective", "p50-ttft", "--confirm", "2",
		"--concurrency", "1", "--requests", "2", "--output-tokens", "2").expect(0)
	dir := must(filepath.Glob(filepath.Join(u.dir, "autotune-studies", "*")))[0]
	expectContains(t, u.start("export", "--study", dir, "--format", "vllm").expect(0).stdout.String(), "max-num-seqs: 2\n")
	expectContains(t, u.start("export", "--study", dir, "--format", "vllm", "--trial", "1").expect(0).stdout.String(), "max-num-seqs: 1\n")
}
