package e2e

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
)

// open shows a page of a daemon to which the browser has signed in.
func (b *browser) open(d *daemon, path string) {
	b.Helper()
	b.do(chromedp.Navigate(d.url + path))
	b.expectEscapedAndResponsive()
}

func (b *browser) expectNoText(selector string, parts ...string) {
	b.Helper()
	text := b.text(selector)
	for _, part := range parts {
		if strings.Contains(text, part) {
			b.Errorf("%q is in:\n%s", part, text)
		}
	}
}

func TestDashboardExplainsAFailureAndResumesWithTheCorrection(t *testing.T) {
	t.Parallel()
	b, d := newBrowser(t), newUser(t).serve()
	d.write("space.yaml", "model: org/model"+shareSpace)
	unmet := d.awaitStudy(d.submit(3, "--objective", "min:cost", "--sampler", "grid", "--slo", "size>9"), "failed", "the nearest miss read 4").ID
	b.signIn(d.url, "/studies/"+unmet, d.token)
	b.expectEscapedAndResponsive()
	expectContains(t, b.text("#verdict h2 + .account"), "size 4 (the limit is 9)")
	expectContains(t, b.text("#verdict"), "Loosen the limit")
	b.expectNoText("#study", "no trial met")

	const silentlyFailing = "params: {x: [1, 2]}\nobjective: min:cost\nmeasure: exit 1\n"
	d.write("space.yaml", silentlyFailing)
	id := d.awaitStudy(d.submit(1), "failed", "nothing was measured").ID
	b.open(d, "/studies/"+id)
	expectContains(t, b.text("#verdict .account"), "Cause", "crashed", "Remedy", "corrected space.yaml")
	b.click("#trial-1 a")
	b.await(`!document.querySelector("#log-empty").hidden`)
	b.click("#log button")

	b.open(d, "/")
	expectContains(t, b.text("#study-"+unmet+" .goal"), "space.yaml", "size > 9")
	expectContains(t, b.text("#study-"+id+" .advice"), "autotune resume "+id)
	d.write("space.yaml", silentlyFailing+"mesure: x\n")
	b.click("#pause-resume-" + id)
	b.awaitText("#refused", "mesure")
	d.awaitStudy(id, "failed", "")
	d.write("space.yaml", strings.Replace(silentlyFailing, "exit 1", `cat cost.json`, 1))
	d.write("cost.json", `{"cost": 1}`)
	b.await(`!document.querySelector("[data-busy]")`)
	b.click("#pause-resume-" + id)
	b.awaitText("#study-"+id+" .state", "finished")
	expectContains(t, b.text("#study-"+id+" .note"), "corrected space.yaml")
}

func TestDashboardPausesOnADoubleClickAndEndsWithFinalWords(t *testing.T) {
	t.Parallel()
	b, d := newBrowser(t), newUser(t).serve()
	d.write("space.yaml", steppedSpace)
	d.write("step-1", "")
	id, waiting := d.submit(10), d.submit(10)
	b.signIn(d.url, "/", d.token)
	b.awaitText("#study-"+id+" .ended", "1 of 10")

	// A queued study pauses at once, so the second click comes when the button could already read Resume.
	b.eval(fmt.Sprintf(`(async (button) => {
		button.click();
		await new Promise((resolve) => setTimeout(resolve, 250));
		button.dispatchEvent(new MouseEvent("click", {bubbles: true, detail: 2}));
	})(document.querySelector("#pause-resume-%s"))`, waiting))
	b.awaitText("#pause-resume-"+waiting, "Resume")
	if strings.Count(d.process.stderr.String(), "study "+waiting+" is queued") != 1 || d.study(waiting).State != "paused" {
		t.Errorf("it did not stay paused:\n%s", d.process.stderr.String())
	}
	d.write("space.yaml", gatedSpace)
	d.start("resume", waiting).expect(0, "keeps the copy that was submitted")
	d.start("cancel", waiting).expect(0)

	d.start("cancel", id).expect(0)
	expired := d.submit(10, "--time", "1h")
	d.awaitTrial(expired)
	d.start("pause", expired).expect(0)
	d.kill()
	record := filepath.Join("autotune/queue", expired+".json")
	d.write(record, strings.Replace(d.read(record), `"deadline":"20`, `"deadline":"19`, 1))
	d.restart()
	d.awaitStudy(expired, "expired", "")
	b = newBrowser(t)
	b.signIn(d.url, "/", d.token)
	for path, words := range map[string]string{id: "was cancelled", id + "/report": "was cancelled", expired: "reached its deadline"} {
		b.open(d, "/studies/"+path)
		expectContains(t, b.text("#verdict"), words+" before it finished, so this is final")
		b.expectNoText("#verdict", "resumed", "So far", "yet")
	}

	for path, words := range map[string]string{"/studies/99": "no study", "/studies/" + waiting + "/report": "has not started", "/nowhere": "Not Found"} {
		b.open(d, path)
		expectContains(t, b.text("#problem"), words)
		b.click("#problem a")
		b.await(`document.querySelector("#active")`)
	}
	b.open(d, "/signin")
	b.await(`document.querySelector("#active")`)
}

func TestReportOfAnotherGoalOrSpaceSaysSo(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.write("space.yaml", shareSpace)
	u.tune(3, "--sampler", "grid", "--objective", "min:cost", "--confirm", "3").expect(0, "Changed       a: 1 -> 4")
	reranked := u.start("report", "--study", "study", "--slo", "size<3", "--format", "markdown", "-o", "-").expect(0).stdout.String()
	if expectContains(t, reranked, "Re-ranked under another goal", "unconfirmed", "a: 1 → 2", "this re-ranking's"); strings.Contains(reranked, "study-again") {
		t.Errorf("it offers to repeat the study under its old goal:\n%s", reranked)
	}

	u.write("space.yaml", strings.NewReplacer("1, 2, 4", "1, 2, 3", ", lossy: [4]", "").Replace(shareSpace))
	u.tune(3, "--sampler", "grid", "--objective", "min:cost").expect(0)
	expectContains(t, u.start("trials", "--study", "study").expect(0).stdout.String(), "ok, excluded", "outside the changed space")
	expectContains(t, u.start("trials", "--study", "study", "--json").expect(0).stdout.String(), `"excluded": "outside-space"`)
	expectContains(t, u.report("study"), "outside the changed space")
}
