package deploy

import (
	"encoding/csv"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"autotune/internal/record"
	"autotune/objectives"
	"autotune/spaces"
)

// tester is what the testing and rapid packages share.
type tester interface {
	Helper()
	Errorf(format string, args ...any)
	Fatalf(format string, args ...any)
}

// studyOf is an ended study whose last command is the best, each having halved the time of the one before.
func studyOf(engine string, commands ...string) *record.Snapshot {
	s := &record.Snapshot{Dir: "study", Study: record.Study{
		Engine: engine, Objective: objectives.Objective{Metric: "p50-ttft"}, FirstTrial: 1,
		Outcome: record.Outcome{Baseline: 1, Best: len(commands), Feasible: true, Ended: "done"},
	}}
	for i, command := range commands {
		t := record.Trial{Number: i + 1, Phase: record.PhaseSearch, State: record.OK, Command: command, Started: time.Unix(86400, 0)}
		t.Metrics = objectives.Metrics{"p50-ttft": float64(int(80) >> i)}
		s.Trials = append(s.Trials, t)
	}
	return s
}

func written(t tester, s *record.Snapshot, format Format, options Options) File {
	t.Helper()
	launch, err := Choose(s, Choice{})
	if err != nil {
		t.Fatalf("%v", err)
	}
	file, err := launch.Write(format, options)
	if err != nil {
		t.Fatalf("%v", err)
	}
	for _, note := range file.Notes {
		if !strings.Contains(note, "\n") {
			expectHolds(t, string(file.Text), comment("Note: "+note+"."))
		}
	}
	return file
}

func expectHolds(t tester, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if absent, ok := strings.CutPrefix(part, "not "); ok && strings.Contains(text, absent) {
			t.Errorf("%q is in:\n%s", absent, text)
		} else if !ok && !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}

func TestEachFileSaysWhatItIs(t *testing.T) {
	proved := func(verdict record.Verdict) func(*record.Snapshot) {
		return func(s *record.Snapshot) {
			s.Study.Outcome.Confirmation = &record.Confirmation{
				Verdict: verdict, Baseline: s.Trials[0].Configuration(), Finalist: s.Trials[2].Configuration(), Trial: 3, Lossy: s.Trials[2].Lossy,
				Gains: []objectives.Comparison{{Estimate: 1.5, Low: 1.25, High: 1.75, Pairs: 5}},
			}
		}
	}
	infeasible := func(s *record.Snapshot) {
		s.Study.Outcome.Feasible, s.Study.Outcome.Limits = false, []objectives.SLO{{Metric: "p50-ttft", Op: "<", Limit: 1}}
	}
	for name, c := range map[string]struct {
		change func(*record.Snapshot)
		choice Choice
		want   []string
		err    error
	}{
		"improved":           {change: proved(record.Improved), want: []string{"third", "improved", "1.500x", "1.250 to 1.750", "lossy", "kv=fp8"}},
		"keep-baseline":      {change: proved(record.KeepBaseline), want: []string{"first", "keep-baseline", "not 1.500x", "not lossy"}},
		"regressed":          {change: proved(record.Regressed), want: []string{"third", "regressed", "the first is trial 1"}},
		"unconfirmed":        {want: []string{"third", "unconfirmed", "4.000x"}},
		"lossless":           {change: proved(record.Improved), choice: Choice{Lossless: true}, want: []string{"second", "unconfirmed", "2.000x", "not kv=fp8"}},
		"lossless baseline":  {change: proved(record.KeepBaseline), choice: Choice{Lossless: true}, want: []string{"first", "keep-baseline"}},
		"no lossless":        {change: func(s *record.Snapshot) { s.Study.Outcome.Lossless = 0 }, choice: Choice{Lossless: true}, err: ErrInfeasible},
		"infeasible":         {change: infeasible, err: ErrInfeasible},
		"a trial that fails": {change: infeasible, choice: Choice{Trial: 2}, want: []string{"second", "this trial fails p50-ttft"}},
		"running":            {change: func(s *record.Snapshot) { s.Study.Outcome.Ended = "" }, want: []string{"third", "the best so far"}},
		"no result":          {change: func(s *record.Snapshot) { s.Study.Outcome = record.Outcome{} }, err: ErrNoResult},
	} {
		t.Run(name, func(t *testing.T) {
			s := studyOf("vllm 0.32.0", "vllm serve x/first", "vllm serve x/second", "vllm serve x/third")
			s.Trials[2].Lossy, s.Study.Outcome.Lossless = []string{"kv=fp8"}, 2
			if c.change != nil {
				c.change(s)
			}
			launch, err := Choose(s, c.choice)
			if !errors.Is(err, c.err) {
				t.Fatalf("got %v, want %v", err, c.err)
			} else if err != nil {
				return
			}
			for _, format := range []Format{Shell, Config, Systemd, Compose, Kubernetes} {
				file, err := launch.Write(format, Options{})
				if err != nil || !IsExport(file.Text) {
					t.Fatalf("%s: %v\n%s", format, err, file.Text)
				}
				expectHolds(t, string(file.Text), append([]string{"x/" + c.want[0]}, c.want[1:]...)...)
			}
		})
	}
}

func TestConfigHoldsEachFlagAsItWasWritten(t *testing.T) {
	own := filepath.Join(t.TempDir(), "own.yaml")
	if err := os.WriteFile(own, []byte("\ufeffmodel: m\r\nmax_num_seqs: 4\r\napi-key: hunter22\r\nenforce-eager: on\r\nx: {password: hunter22}\r\nenable-prefix-caching: true\r\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	for command, want := range map[string]struct{ run, body string }{
		"vllm serve -tp 2 --enforce-eager org/m --no-enable-prefix-caching --max_model_len=8k --seed 010 --a 1e3 --b on --c 0.90 --d 0.9 --e -1": {
			"vllm serve --config config.yaml",
			`model: org/m|tensor-parallel-size: 2|enforce-eager: true|no-enable-prefix-caching: true|max-model-len: "8k"|seed: "010"|a: "1e3"|b: "on"|c: "0.90"|d: 0.9|e: -1`,
		},
		`A=1 vllm serve m --served-model-name a no --x '{"k": 1}' --y.z true -O3 --m 1 --m 2 --n=-x --api-key "${API_KEY}"`: {
			`A=1 vllm serve --config config.yaml -O3 --m 1 --m 2 --n=-x --api-key "${API_KEY}"`,
			`model: m|served-model-name:|  - a|  - "no"|x: '{"k": 1}'|y.z: "true"`,
		},
		"vllm serve --config " + own + " --max-num-seqs 8 --no-enable-prefix-caching --served-model-name a b": {
			`vllm serve --config config.yaml --api-key "${API_KEY}"`,
			"max-num-seqs: 8|no-enable-prefix-caching: true|served-model-name:|  - a|  - b|model: m|enforce-eager: on",
		},
		"docker run -p 1:1 vllm/vllm-openai m --port 1": {
			"docker run -p 1:1 -v ./config.yaml:/etc/autotune/config.yaml:ro vllm/vllm-openai --config /etc/autotune/config.yaml", "model: m|port: 1",
		},
	} {
		file := written(t, studyOf("vllm", command), Config, Options{})
		if got := strings.ReplaceAll(strings.TrimSpace(withoutComments(file)), "\n", "|"); got != want.body || file.Run != want.run {
			t.Errorf("%s:\n got %s\n     %s\nwant %s\n     %s", command, file.Run, got, want.run, want.body)
		}
	}
	absent := written(t, studyOf("vllm", "vllm serve m --config absent.yaml"), Config, Options{})
	expectHolds(t, string(absent.Text), "--config absent.yaml, which cannot be read")
}

func withoutComments(file File) (body string) {
	for line := range strings.Lines(string(file.Text)) {
		if !strings.HasPrefix(line, "#") {
			body += line
		}
	}
	return body
}

func TestCSVKeepsFormulasAsTextAndNumbersAsNumbers(t *testing.T) {
	s := studyOf("", "", "")
	value := func(encoded string) (v spaces.Value) {
		if err := v.UnmarshalJSON([]byte(encoded)); err != nil {
			t.Fatal(err)
		}
		return v
	}
	s.Trials[0].Params = spaces.Config{"=a": value(`"-1+1"`), "b": value("-1"), "seconds": value(`"@x"`), "c": value("null")}
	s.Trials[1].Params = spaces.Config{"=a": value(`"\t=1"`), "b": value(`"+1"`), "seconds": value(`"\rx"`), "c": value(`" =1,\"2\""`)}
	s.Trials[0].Metrics, s.Trials[0].Seconds = objectives.Metrics{"-m": -2.5e-7, "b": 0}, 1.5
	s.Trials[1].Metrics, s.Trials[1].State, s.Trials[1].Failure = nil, record.Failed, &record.Failure{Code: "crashed", Message: "=cmd|' /C calc'!A0\nmore"}
	s.Trials[0].Where = &record.Where{Host: "node7", GPUs: []record.GPU{{Index: 2}, {Index: 3}}}
	file, err := Trials(s)
	if err != nil {
		t.Fatal(err)
	}
	rows, err := csv.NewReader(strings.NewReader(string(file.Text))).ReadAll()
	if err != nil || len(rows) != 3 {
		t.Fatalf("%v\n%s", err, file.Text)
	}
	got := map[string][2]string{}
	for i, name := range rows[0] {
		if cells := [2]string{rows[1][i], rows[2][i]}; cells != [2]string{} || name == "p50-ttft" {
			got[name] = cells
		}
	}
	want := map[string][2]string{
		"number": {"1", "2"}, "phase": {"search", "search"}, "state": {"ok", "failed"},
		"'=a": {"'-1+1", "'\t=1"}, "b": {"-1", "'+1"}, "c": {"", `' =1,"2"`}, "param.seconds": {"'@x", "'\rx"},
		"'-m": {"-0.00000025", ""}, "metric.b": {"0", ""}, "p50-ttft": {},
		"failure_code": {"", "crashed"}, "failure_message": {"", "'=cmd|' /C calc'!A0\nmore"},
		"started": {"1970-01-02T00:00:00Z", "1970-01-02T00:00:00Z"}, "seconds": {"1.5", ""}, "where": {"node7 GPU 2,3", ""},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}
