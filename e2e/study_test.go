package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// costSpace has a measure command that looks its readings up, so that results are exact.
const costSpace = `
params:
  size: {values: [1, 2, 3, 4], default: 1}
  cache: {values: [exact, rough], lossy: [rough], default: exact}
measure:
  command: |
    echo "$AUTOTUNE_PARAMS" >> params.log
    size=$(echo "$AUTOTUNE_PARAMS" | tr -dc 0-9)
    case $AUTOTUNE_PARAMS in *rough*) bonus=5 ;; *) bonus=0 ;; esac
    echo "warming up"
    echo "{\"speed\": $((size * 10 + bonus)), \"cost\": $size, \"note\": \"text\", \"spread\": NaN}"
objective: max:speed
`

func TestMeasureCommandWithSLOsAndLossySettings(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.write("space.yaml", costSpace)
	var best bestJSON
	u.tune(20, "--slo", "cost <= 3", "--json").expect(0, "lossy").decode(&best)
	if best.Metrics["speed"] != 35 || best.Gain.Estimate != 3.5 || best.Lossless.Metrics["speed"] != 30 || len(best.Lossy) != 1 {
		t.Errorf("best is %+v", best)
	}
	if first, _, _ := strings.Cut(u.read("params.log"), "\n"); first != `{"cache":"exact","size":1}` {
		t.Errorf("the baseline's parameters were %s", first)
	}

	lossless := newUser(t)
	lossless.write("space.yaml", costSpace)
	if got := lossless.tune(20, "--lossless").expect(0).stdout.String(); got != `{"cache":"exact","size":4}`+"\n" || strings.Contains(lossless.read("params.log"), "rough") {
		t.Errorf("--lossless gave %s after %s", got, lossless.read("params.log"))
	}
}

func TestNothingMeetsTheSLO(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.write("space.yaml", costSpace+"slo: speed >= 100")
	if out := u.tune(20).expect(3, "infeasible", "nearest miss").stdout.String(); out != "" {
		t.Errorf("a nearest miss was printed as the result: %s", out)
	}
	var best bestJSON
	u.start("best", "--study", "study", "--json").expect(3).decode(&best)
	if best.Verdict != "infeasible" || best.Metrics["speed"] != 45 {
		t.Errorf("best is %+v", best)
	}
}

func TestMeasureCommandFailures(t *testing.T) {
	t.Parallel()
	for command, want := range map[string]string{
		`echo '{"cost": 1}'; exit 4`: "crashed: the measure command ended with exit status 4",
		`echo done`:                  "bad-output: the measure command's last line must be a JSON object",
		`echo '{"price": 1}'`:        "bad-output: cost was not measured; the metrics were: price",
		`no-such-program`:            "not found",
		`sleep 1000 & sleep 1000`:    "hung: the measure command was still running after 2s",
	} {
		u := newUser(t)
		u.write("space.yaml", "params: {a: [1, 2]}\nobjective: min:cost\ntimeouts: {measure: 2s}\nmeasure:\n  command: |\n    "+command)
		u.tune(1).expect(3, want)
	}
}

func TestMeasureCommandGetsTheServersAddress(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.write("space.yaml", `
command: vllm serve model
params: {max-num-seqs: [1, 2]}
objective: max:throughput
measure:
  command: autotune bench --url $AUTOTUNE_URL --requests 3 --output-tokens 4 --json | tr -d '\n' | sed 's/.*"metrics":\([^}]*}\).*/\1/'`)
	u.tune(2).expect(0)
	if best := u.best(); best.Metrics["throughput"] <= 0 || !strings.Contains(u.read("requests.log"), "launch 2") {
		t.Errorf("best is %+v", best)
	}
}

func TestGuardRailsRejectAWinnerThatFailsRequests(t *testing.T) {
	t.Parallel()
	for flag, winner := range map[string]float64{"--verbose": 1, "--no-guard-rails": 2} {
		u := newUser(t)
		u.write("space.yaml", strings.Replace("command: vllm serve model --max-num-seqs 1\nparams: {max-num-seqs: [1, 2]}"+quickLoad, "guard-rails: false", "", 1))
		u.script(rule{When: "seqs 2", FailEvery: 4}, rule{FirstTokenMS: 500})
		u.tune(2, flag).expect(0)
		if got := u.best().Params["max-num-seqs"]; got != winner {
			t.Errorf("with %s the winner is %v, want %v", flag, got, winner)
		}
	}
}

func TestShippedSpaceIsAdaptedAndItsLoadCalibratedOnce(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.env = append(u.env, "SCRIPTED_VERSION=0.32.0+cpu")
	u.script(rule{FirstTokenMS: 20})
	args := []string{"--space", "vllm.yaml", "--objective", "p99-ttft", "--model", "org/model", "--trials", "3", "--confirm", "0", "--requests", "10", "--output-tokens", "4", "--time", "2m"}
	tuner := u.start(args...).expect(0, "dropped max-seq-len-to-capture", "dropped gpu-memory-utilization", "dropped enable-chunked-prefill", "dropped enable-prefix-caching", "load for every trial", "autotune-studies/vllm-model-p99-ttft-")
	if emitted := tuner.stdout.String(); !regexp.MustCompile(`^VLLM_CPU_KVCACHE_SPACE=\d+ vllm serve org/model.*\n$`).MatchString(emitted) {
		t.Errorf("emitted %q", emitted)
	}
	if count := strings.Count(tuner.stderr.String(), "baseline: calibrate"); count != 1 || strings.Contains(tuner.stderr.String(), "\x1b") {
		t.Errorf("want plain lines, and one calibration, not %d:\n%s", count, tuner.stderr.String())
	}
	if again := u.start("best").expect(0).stdout.String(); again != tuner.stdout.String() {
		t.Errorf("best printed %q", again)
	}
}

func TestBadInputIsRefusedBeforeAnyLaunch(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	for params, want := range map[string]string{
		"max-num-seq: [1, 2]":         `space.yaml:3: vllm 0.32.0 has no flag --max-num-seq; did you mean "max-num-seqs"?`,
		"kv-cache-dtype: [auto, FP8]": `did you mean "fp8"?`,
		"port: [1, 2]":                "cannot be tuned",
		"max-num-seqs: [1, 2]\nconstraints: [max_num_seqs > 2]": "allow no configuration",
		"max-num-seqs: [1, 2]\nslo: [p99-tftt < 1s]":            `space.yaml:4: unknown metric "p99-tftt"; did you mean "p99-ttft"?`,
	} {
		u.write("space.yaml", "command: vllm serve model\nparams:\n  "+params+quickLoad)
		u.tune(3).expect(2, want)
	}
	u.write("space.yaml", strings.Replace(seqsSpace, "vllm serve", "no-such-engine --port {port}", 1))
	u.tune(3).expect(2, `cannot run "no-such-engine"`)
	u.write("space.yaml", seqsSpace)
	for flags, want := range map[string]string{
		"--trails 3": `did you mean "--trials"?`, "--sampler tep": "tpe", "--rate 1 --concurrency 2": "rate", "--until noon": "07:00",
		"--objective speed": "unknown metric", "--model other": "{model}", "--trials 0": "at least 1", "stauts": `did you mean "status"?`,
	} {
		u.tune(3, strings.Fields(flags)...).expect(2, want)
	}
	u.start("--space", "vllm.yaml", "--objective", "p99-ttft").expect(2, "--model")
	u.start("--space", "vlm.yaml").expect(2, `did you mean "vllm.yaml"?`)
	u.start("best", "--study", "study").expect(2, "no study")
	if _, err := os.Stat(filepath.Join(u.dir, "study")); err == nil || len(u.launches()) > 0 {
		t.Errorf("bad input made a study, or %d launches", len(u.launches()))
	}
}

func TestBenchAgainstARunningServer(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.script(rule{FailEvery: 5, FirstTokenMS: 10})
	_, address := u.startServer("server", "--api-key", "right-key")
	flags := []string{"bench", "--url", address, "--requests", "10", "--concurrency", "1", "--warmup", "0", "--output-tokens", "8"}

	var result struct {
		Requests struct{ Sent, OK, Failed int }
		Metrics  map[string]float64
		Errors   map[string]int
	}
	u.start(append(flags, "--api-key", "right-key", "--json")...).expect(0).decode(&result)
	if r := result.Requests; r.Sent != 10 || r.OK != 8 || r.Failed != 2 || result.Metrics["error-rate"] != 0.2 || result.Metrics["p50-ttft"] < 10 || len(result.Errors) != 1 {
		t.Errorf("bench gave %+v", result)
	}
	expectContains(t, u.start(append(flags, "--api-key", "right-key")...).expect(0).stdout.String(), "10 sent, 8 ok", "ttft", "tok/s")
	for _, more := range [][]string{nil, {"--model", "scripted"}} {
		refused := u.start(append(append(flags, "--api-key", "wrong-key-42"), more...)...).expect(1)
		if said := refused.stdout.String() + refused.stderr.String(); strings.Contains(said, "wrong-key-42") {
			t.Errorf("the key was printed: %s", said)
		}
	}
}

func TestTrialsJSONHasEveryPromisedKey(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.write("space.yaml", seqsSpace)
	u.script(rule{Launch: 2, Exit: 1})
	u.tune(2).expect(0, "measured nothing but the baseline")
	var trials []map[string]json.RawMessage
	u.start("trials", "--study", "study", "--json").expect(0).decode(&trials)
	for _, key := range []string{"number", "phase", "state", "params", "command", "metrics", "gpus", "failure"} {
		if value := string(trials[1][key]); value == "" || value == "null" {
			t.Errorf("a failed trial's %s is %q", key, value)
		}
	}
	expectContains(t, u.start("trials", "--study", "study").expect(0).stdout.String(), "baseline", "ok, best", "crashed: ")
	expectContains(t, u.start("--version").expect(0).stdout.String(), "autotune ")
}
