package e2e

import (
	"html"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
)

// report returns a study's report as Markdown, once it has checked that the other forms come out too.
func (u *user) report(dir string) string {
	u.Helper()
	markdown := u.start("report", "--study", dir, "--format", "markdown", "-o", "-").expect(0).stdout.String()
	var data struct{ Status struct{ Study string } }
	if u.start("report", "--study", dir, "--json", "-o", "report.html").expect(0).decode(&data); data.Status.Study != dir {
		u.Errorf("the JSON is of the study %q", data.Status.Study)
	}
	for _, text := range []string{markdown, html.UnescapeString(u.read("report.html"))} {
		for _, fault := range []string{"NaN", "Inf", "%!", "<nil>", "ZgotmplZ"} {
			if before, _, found := strings.Cut(text, fault); found && !strings.Contains(before[strings.LastIndex(before, "\n")+1:], "sha256-") {
				u.Errorf("the report holds %s:\n%s", fault, text)
			}
		}
	}
	return markdown
}

// shareSpace measures with no server. Its cost is 100 over a, give or take a little.
const shareSpace = `
params:
  a: {values: [1, 2, 4], default: 1, lossy: [4]}
measure: |
  a=$(echo "$AUTOTUNE_PARAMS" | tr -dc 0-9); echo x >> count
  echo "{\"cost\": $((100 / a)).$(wc -l < count), \"size\": $a, \"flat\": 5, \"loss\": -$a}"
`

func TestReportGivesTheEvidenceForEachVerdict(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		flags       string
		status      int
		holds, lack []string
	}{
		"improved and lossy": {"min:cost --confirm 3", 0, []string{
			"Verdict: improved", "95% interval 3.", "from 3 pairs", `{"a":4}`, "This is lossy", `{"a":2}`, "| size | 1 | 4 |", "Measured on the winner", "Seen in the search",
		}, []string{"Latency distributions"}},
		"unconfirmed":    {"min:cost", 0, []string{"Verdict: unconfirmed", "not confirmed", "change, unconfirmed"}, []string{"Switch", "(better)", "Measured on the winner"}},
		"no difference":  {"min:flat --confirm 2", 0, []string{"Verdict: keep-baseline", "Keep your current configuration", `{"a":1}`, "finalist"}, []string{"Switch"}},
		"unfit baseline": {"min:flat --slo size>3 --confirm 2", 0, []string{"Verdict: improved", "no gain is confirmed", "| broken | kept |"}, []string{"confirm it"}},
		"no challenger":  {"min:size --confirm 2", 0, []string{"Verdict: keep-baseline", "## The baseline"}, []string{"gain on"}},
		"infeasible":     {"min:cost --slo size>9", 3, []string{"Verdict: infeasible", "nearest miss", "| broken | broken |"}, []string{"Its parameters"}},
		"not positive":   {"min:loss --confirm 2", 0, []string{"Verdict: improved", "no ratio", "| -1 | -4 | (better) |"}, nil},
		"two objectives": {"min:cost,min:size --confirm 2", 0, []string{"gain on size", "97.5% interval", "Pareto front"}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			u := newUser(t)
			u.write("space.yaml", shareSpace)
			u.tune(3, strings.Fields("--sampler grid --objective "+c.flags)...).expect(c.status)
			report := u.report("study")
			expectContains(t, report, c.holds...)
			for _, part := range c.lack {
				if strings.Contains(report, part) {
					t.Errorf("%q is in:\n%s", part, report)
				}
			}
		})
	}
}

func TestReportOfAStudyWithNoResult(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.write("space.yaml", twoSeqsSpace+steadyLoad)
	u.script(rule{Launch: 1, HangAfter: -1}, rule{Exit: 1, Say: "CUDA out of memory"})
	tuner := u.tune(2)
	u.awaitRequestIn(1)
	expectContains(t, u.report("study"), "No trial has ended yet", "still running", "vllm serve model --max-num-seqs 1")
	u.signalProcess(tuner.cmd.Process.Pid, syscall.SIGINT)
	tuner.expect(130)
	u.tune(2).expect(3)
	expectContains(t, u.report("study"), "No configuration could be measured", "out-of-memory, 2 launches", "CUDA out of memory")
}

func TestReportOfAComparison(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.script(slowBaseline, rule{Exit: 1, Say: "CUDA out of memory", When: "seqs 3"}, rule{FirstTokenMS: 30})
	for second, want := range map[string][]string{"2": {"The second command is better", "from 3 pairs"}, "3": {"The second command is worse", "The second fails"}} {
		u.start("compare", "vllm serve model --max-num-seqs 1", "vllm serve model --max-num-seqs "+second, "--objective", "p50-latency", "--confirm", "3",
			"--concurrency", "2", "--requests", "2", "--warmup", "0", "--prompt-tokens", "32", "--output-tokens", "4", "--no-output-check", "--no-guard-rails").expect(0)
		dir := must(filepath.Glob(filepath.Join(u.dir, "autotune-studies", "*")))[0]
		expectContains(t, u.report(dir), append(want, "First vs. second", "only 2 samples", "--max-num-seqs 1\n", "--max-num-seqs "+second+"\n")...)
		check(t, os.RemoveAll(dir))
	}
}

func TestReportOfAnEarlierReleasesStudyGoesWhereItIsTold(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.restore("testdata/released/format-1/basic")
	expectContains(t, u.report("study"), "Verdict: improved", "Latency distributions", "| ttft | baseline", "vllm 0.32.0", "1 to 64 by 1, log scale", `API\_KEY`)
	for flags, want := range map[string][2]string{
		"":                        {"study/report.html", "<!doctype html>"},
		"--format markdown":       {"study/report.md", "# study"},
		"-o Morning.MD":           {"Morning.MD", "# study"},
		"-o a.txt --format HTML ": {"a.txt", "<!doctype html>"},
	} {
		said := u.start(strings.Fields("report --study study " + flags)...).expect(0).stdout.String()
		if said != want[0]+"\n" || !strings.HasPrefix(u.read(want[0]), want[1]) {
			t.Errorf("with %q it said %q, and wrote %.40q", flags, said, u.read(want[0]))
		}
	}
	u.start("report", "--study", "study", "-o", "report.pdf").expect(2, "cannot tell the format")
	u.start("report", "--study", "study", "--format", "pdf").expect(2, "html or markdown")
	u.start("report", "--study", "study", "--json", "-o", "-").expect(2, "standard output")
	u.start("report", "--study", "study", "-o", "no/such/folder.html").expect(1, "no/such/folder.html")
	u.start("report", "--study", "nothing").expect(2, "no study")
}

// markupSpace has markup in a model's name and in a flag's values.
const markupSpace = `
model: "` + markup + `"
command: vllm serve {model} --max-num-seqs 1
params:
  max-num-seqs: [1, 2, 3]
  chat-template: ["` + markup + `|[a](b)", "` + markup + `averyveryveryveryveryveryveryveryveryveryveryveryveryveryveryverylongword"]
` + steadyLoad

func TestReportOpensFromDiskAndKeepsMarkupAsText(t *testing.T) {
	t.Parallel()
	b, u := newBrowser(t), newUser(t)
	u.write("space.yaml", markupSpace)
	u.script(slowBaseline, rule{When: "seqs 3", Exit: 1, Say: "RuntimeError: " + markup}, rule{FirstTokenMS: 30})
	u.tune(7, "--sampler", "grid", "--confirm", "3", "--keep-flags", "--no-output-check").expect(0, "Verdict: improved")
	expectContains(t, u.report("study"), `RuntimeError: \<i class=taken\>x`)

	url := "file://" + filepath.Join(u.dir, "report.html")
	b.do(chromedp.Navigate(url))
	b.eval(`document.querySelectorAll("details").forEach((fold) => fold.open = true)`)
	const order = "verdict,comparison,load,latency,progress,trade-off,flags,timelines,failures,findings,setup,trials"
	if got := b.eval(`[...document.querySelectorAll("section")].map((section) => section.id)`); got != order {
		t.Errorf("the sections are %s", got)
	}
	for _, part := range []string{"h1", "#verdict pre", "#comparison", "#progress .plot", "#flags", "#failures", "#setup", "#trials"} {
		expectContains(t, b.text(part), markup)
	}
	if lines := b.eval(`[...document.querySelectorAll("#latency .plot .line path")].filter((path) => path.getBoundingClientRect().width > 300).length`); lines != "8" {
		t.Errorf("%s latency curves span their chart, want four timings of two sides", lines)
	}
	if lines := b.eval(`document.querySelectorAll("#load .plot .line path").length`); lines != "8" {
		t.Errorf("there are %s curves against load, want four metrics of two sides", lines)
	}
	b.click("#verdict [data-copy]")
	b.awaitText("#verdict [data-copy]", "Copied")
	if pasted, want := b.pasted(), u.best().Command; pasted != want {
		t.Errorf("copied %s\nwant   %s", pasted, want)
	}
	b.expectEscapedAndResponsive()
	b.expectNoStrayTraffic(url)
}

func TestReportOfARunningComparisonHasNoVerdictAndNoSecret(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.script(rule{Launch: 3, HangAfter: -1})
	comparing := u.start("compare", "vllm serve model --api-key first-key-123", "vllm serve model --api-key 2ndkey --max-num-seqs 2", "--objective", "p50-latency",
		"--concurrency", "2", "--requests", "2", "--warmup", "0", "--prompt-tokens", "32", "--output-tokens", "4", "--no-output-check")
	u.awaitRequestIn(3)
	dir := must(filepath.Glob(filepath.Join(u.dir, "autotune-studies", "*")))[0]
	expectContains(t, u.report(dir), "The comparison has no verdict", "autotune compare 'vllm serve model --api-key", "--max-num-seqs 2")
	u.start("export", "--study", dir).expect(1, "no result yet")
	u.start("best", "--study", dir).expect(1, "no result yet")
	expectContains(t, u.start("status", "--study", dir).expect(0).stdout.String(), "none yet")
	u.signalProcess(comparing.cmd.Process.Pid, syscall.SIGINT)
	comparing.expect(130)
	if stored := string(must(os.ReadFile(filepath.Join(dir, "study.db")))); strings.Contains(stored, "first-key") || strings.Contains(stored, "2ndkey") {
		t.Error("a key is in the store")
	}
}

func TestReportsCommandRepeatsADaemonsStudy(t *testing.T) {
	t.Parallel()
	d := newUser(t).serve()
	d.write("space.yaml", shareSpace)
	folder := d.awaitStudy(d.submit(2, "--objective", "min:cost", "--until", time.Now().Add(time.Hour).Format(time.RFC3339)), "finished", "").Folder
	var data struct{ Setup struct{ Repeat string } }
	d.start("report", "--study", folder, "--json").expect(0).decode(&data)
	expectContains(t, d.report(folder), data.Setup.Repeat, "--time=")
	d.spawn("sh", "-c", data.Setup.Repeat).expect(0)
	if launches := strings.Count(d.read("count"), "x"); launches != 4 {
		t.Errorf("%d launches in all, after %s", launches, data.Setup.Repeat)
	}
}
