package e2e

import (
	"strings"
	"syscall"
	"testing"
)

func TestCompareAsAGate(t *testing.T) {
	t.Parallel()
	const slow, fast, broken = "vllm serve model --max-num-seqs 1", "vllm serve model --max-num-seqs 2", "vllm serve model --max-num-seqs 0"
	const slowest = "vllm serve model --max-num-seqs 3" // for what must be proven, however noisy the machine
	const load = " --objective p50-latency --concurrency 2 --requests 2 --warmup 0 --output-tokens 4 --no-guard-rails --no-output-check"
	for name, c := range map[string]struct {
		first, second, flags string
		status               int
		said                 string
	}{
		"passes":             {slow, fast, "--fail-on regressed,slo --slo p50-latency<1m", 0, ""},
		"regressed":          {fast, slowest, "--fail-on regressed --fail-on slo --slo p50-latency<1m", 4, "--fail-on regressed: the second command is worse"},
		"worse, within SLO":  {fast, slow, "--fail-on slo --slo p50-latency<1m --confirm 2", 0, ""},
		"both miss":          {slow, fast, "--fail-on slo --slo p50-latency<1ms --confirm 2", 4, "the second command missed p50-latency < 1"},
		"both miss, no gate": {slow, fast, "--slo p50-latency<1ms --confirm 2", 3, ""},
		"goodput's SLO":      {fast, slowest, "--fail-on slo --slo ttft<480ms --confirm 2 --objective goodput", 4, "(p99-ttft was "},
		"second fails":       {fast, broken, "--fail-on slo --slo p50-latency<1m", 4, "the second command failed its launch"},
		"first fails":        {broken, fast, "--fail-on regressed", 4, "the first command failed"},
		"first fails, SLO":   {broken, fast, "--fail-on slo --slo p50-latency<1m", 4, "the first command failed"},
		"no SLO":             {slow, fast, "--fail-on slo", 2, "needs a limit"},
		"unknown":            {slow, fast, "--fail-on worse", 2, "regressed or slo"},
		"empty":              {slow, fast, "--fail-on=", 2, "needs a value"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			u := newUser(t)
			u.script(slowBaseline, rule{When: "seqs 0", Exit: 1}, rule{When: "seqs 3", FirstTokenMS: 1000}, rule{FirstTokenMS: 30})
			u.start(append([]string{"compare", c.first, c.second, "--json"}, strings.Fields(load+" "+c.flags)...)...).expectGate(c.status, c.said)
		})
	}
}

// expectGate checks that a gate's reason is the last line, and that the usual result came before it.
func (j *job) expectGate(status int, reason string) {
	j.Helper()
	lines := strings.Split(strings.TrimSpace(j.expect(status).stderr.String()), "\n")
	if expectContains(j, lines[len(lines)-1], reason); status != 2 {
		j.decode(new(any))
	}
}

func TestGateTakesTheStudysSLOs(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.write("space.yaml", strings.Replace(twoSeqsSpace, "vllm serve model", "server --port {port}", 1)+steadyLoad)
	u.script(rule{When: "seqs 1", FirstTokenMS: 700}, rule{FirstTokenMS: 30})
	u.tune(2, "--slo", "p50-latency<600ms").expect(0)
	u.script(rule{FirstTokenMS: 700})
	u.start("compare", "--study", "study", "--fail-on", "slo", "--confirm", "2", "--json").expectGate(4, "missed p50-latency < 600")
}

func TestBenchAsAGate(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.script(rule{Launch: 2, FailEvery: 1}, rule{FirstTokenMS: 20})
	server, healthy := u.startServer("server")
	_, failing := u.startServer("server")
	bench := func(address, flags string) *job {
		return u.start(strings.Fields("bench --json --rate 20 --requests 4 --warmup 0 --output-tokens 2 --url " + address + " " + flags)...)
	}
	bench(healthy, "--slo ttft<1m --fail-on slo").expectGate(0, "")
	bench(healthy, "--slo ttft<1ms").expectGate(0, "")
	bench(healthy, "--slo ttft<1ms --fail-on slo").expectGate(4, "(p99-ttft was ")
	bench(healthy, "--slo p99-ttft<1ms --max-rate --fail-on slo").expectGate(4, "no rate met the limits")
	bench(failing, "--slo ttft<1m --fail-on slo").expectGate(4, "4 of 4 requests failed")
	bench(healthy, "--fail-on slo").expectGate(2, "needs a limit")
	bench(healthy, "--fail-on regressed").expectGate(2, "nothing to compare with")
	server.signal(syscall.SIGKILL)
	server.wait()
	bench(healthy, "--slo ttft<1m --fail-on slo").expect(4, "the server could not be measured")

	for typed, want := range map[string]string{"bench --fail-on ": "slo\n:4\n", "compare --fail-on slo,": "slo,regressed\n"} {
		expectContains(t, u.start(strings.Split("__completeNoDesc "+typed, " ")...).expect(0).stdout.String(), want)
	}
}
