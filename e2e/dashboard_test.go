package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/chromedp/chromedp"
)

// steppedSpace launches no server. Trial N logs markup, waits for the file step-N, and costs more than the one
// before it, so the best stays the same. The third fails.
const steppedSpace = `
model: "` + markup + `"
params:
  x: {min: 1, max: 1000}
  note: ["` + markup + `", "` + markup + `too"]
objective: min:cost
measure: |
  echo x >> launched; n=$(wc -l < launched); echo 'Error: ` + markup + `' >&2; seq 200 >&2
  until [ -e step-$n ]; do sleep 0.02; done; echo "step $n is done" >&2
  if [ $n = 3 ]; then echo 'Error: ` + markup + `' >&2; exit 1; fi
  echo "{\"cost\": $n}"
`

// signIn opens a page by way of the form.
func (b *browser) signIn(origin, path, token string) {
	b.Helper()
	b.do(chromedp.Navigate(origin+path), chromedp.SendKeys(chromedp.CSS("#token"), token+"\r"))
	b.await(`document.querySelector("#live") && document.readyState === "complete"`)
	b.expectNoStrayTraffic(origin, origin+path+": Failed to load resource: the server responded with a status of 401")
}

func TestDashboardFollowsAndControlsAStudy(t *testing.T) {
	t.Parallel()
	b, d := newBrowser(t), newUser(t).serve()
	d.write("space.yaml", steppedSpace)
	step := func(n int) { d.write(fmt.Sprint("step-", n), "") }
	b.signIn(d.url, "/", d.token)
	b.awaitText("#active", "The queue is empty")

	first, second := d.submit(10, "--sampler", "random"), d.submit(10)
	b.awaitText("#study-"+first+" .state", "running")
	b.awaitText("#study-"+second+" .outcome", "study "+first)
	expectContains(t, b.text("#study-"+first+" h3"), markup)
	b.expectEscapedAndResponsive()

	b.click("#cancel-" + second)
	b.click("#confirm [value=no]")
	b.await(`!document.querySelector("#confirm").open`)
	step(1)
	b.awaitText("#study-"+first+" .ended", "1 of 10")
	d.awaitStudy(second, "queued", "")
	b.click("#cancel-" + second)
	b.click("#confirm [value=yes]")
	b.awaitText("#ended #study-"+second+" .state", "cancelled")

	b.click("#study-" + first + " h3 a")
	b.awaitText("#trial-2", "measure log")
	b.await(`document.readyState === "complete"`)
	b.click("#trial-2 a")
	b.awaitText("#log pre", "\n200\n")
	expectContains(t, b.text("#log pre"), markup)
	if end := b.eval(`(view => view.scrollTop > 0 && view.scrollHeight - view.scrollTop - view.clientHeight < 2)(document.querySelector("#log pre"))`); end != "true" {
		t.Error("the log does not open at its end")
	}
	b.eval(`document.querySelector("#log pre").scrollTop = 100`)
	step(2)
	b.awaitText("#log pre", "step 2 is done")
	b.awaitText("#trial-3", "measure log")
	if got := b.eval(`[document.querySelector("#log").open, document.querySelector("#log pre").scrollTop]`); got != "true,100" {
		t.Errorf("after an update, the log's openness and scroll are %s", got)
	}
	b.expectEscapedAndResponsive()
	b.click("#log button")

	b.eval(`[
		document.querySelector("#progress details").open = true, document.querySelector("#trial-1 a").focus(),
		getSelection().selectAllChildren(document.querySelector("#verdict pre")), scrollTo(0, 150)]`)
	const readersPlace = `[document.querySelector("#progress details").open, document.activeElement.title, getSelection(), document.querySelector("#verdict").getBoundingClientRect().top]`
	before := b.eval(readersPlace)
	expectContains(t, before, "true,Trial 1", `"x":`)
	step(3)
	step(4)
	b.awaitText("#study .ended", "4 of 10")
	b.awaitText("#trial-5", "running")
	if after := b.eval(readersPlace); after != before {
		t.Errorf("updates moved the reader from\n%s to\n%s", before, after)
	}
	if got := b.eval(`[document.querySelectorAll("#progress .plot circle").length, ...[...document.querySelectorAll("#trials tbody tr")].map((row) => row.id.slice(6))]`); got != "3,5,4,3,2,1" {
		t.Errorf("the chart's points, and then the rows: %s", got)
	}
	expectContains(t, b.text("#trial-1"), "note="+markup)
	expectContains(t, b.text("#trial-3 small:last-child:not(td:first-child *, td:nth-child(2) *)"), markup)

	b.eval(`delete Navigator.prototype.clipboard`) // as on plain HTTP
	b.click("#verdict [data-copy]")
	b.awaitText("#verdict [data-copy]", "Copied")
	if pasted, want := b.pasted(), b.text("#verdict pre"); pasted != want {
		t.Errorf("copied %s\nwant   %s", pasted, want)
	}

	b.click("#pause-resume-" + first)
	b.awaitText("#pause-resume-"+first, "Resume")
	d.awaitStudy(first, "paused", "")
	b.awaitText("#trial-5", "interrupted")
	b.expectEscapedAndResponsive()
	b.click("#pause-resume-" + first)
	b.awaitText("#trial-6", "running")

	b.click("#report-" + first)
	b.awaitText("footer", "Written by autotune")
	expectContains(t, b.text("#failures"), markup)
	b.expectEscapedAndResponsive()
	b.do(chromedp.Navigate(d.url + "/"))
	b.expectNoStrayTraffic(d.url)
	b.click("#sign-out")
	b.await(`document.querySelector("#token")`)
	b.expectEscapedAndResponsive()
}

func TestDashboardSaysWhenItIsOutOfDateAndRecovers(t *testing.T) {
	t.Parallel()
	b, d := newBrowser(t), newUser(t).serve()
	d.write("space.yaml", steppedSpace)
	id := d.submit(10)
	// The browser comes through a forward, as over ssh, which can be cut and which outlives the daemon.
	var target atomic.Pointer[url.URL]
	target.Store(must(url.Parse(d.url)))
	forward := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if target := target.Load(); target != nil {
			httputil.NewSingleHostReverseProxy(target).ServeHTTP(w, r)
			return
		}
		panic(http.ErrAbortHandler)
	}))
	defer forward.Close()
	awaitBanners := func(ids string) {
		t.Helper()
		b.await(`String([...document.querySelectorAll(".banner:not([hidden])")].map((banner) => banner.id)) === ` + strconv.Quote(ids))
	}
	b.signIn(forward.URL, "/studies/"+id, d.token)
	b.awaitText("#trial-1", "running")

	target.Store(nil)
	awaitBanners("unreachable")
	b.click("#pause-resume-" + id)
	b.awaitText("#refused", "Pause failed")
	b.click("h1")
	d.write("step-1", "")
	target.Store(must(url.Parse(d.url)))
	awaitBanners("")
	b.awaitText("#study .ended", "1 of 10")

	target.Store(nil)
	d.kill()
	d.restart()
	target.Store(must(url.Parse(d.url)))
	awaitBanners("signed-out")
	b.click("#signed-out a")
	b.do(chromedp.SendKeys(chromedp.CSS("#token"), d.token+"\r"))
	b.awaitText("#study .ended", "1 of 10")
	b.expectNoStrayTraffic(forward.URL, "Failed to load resource")
}

func TestDashboardSendsResultsOnlyWhenTheyHaveChanged(t *testing.T) {
	t.Parallel()
	d := newUser(t).serve()
	d.write("space.yaml", gatedSpace)
	ended := d.submit(2)
	waiting := d.submit(2)
	if got := d.ask("GET", "/studies/"+waiting+"/report", ""); got.status != http.StatusNotFound {
		t.Errorf("the report of a study that has not started: %+v", got)
	}
	expectContains(t, d.ask("GET", "/studies/"+waiting, "").body, "queued")
	d.write("open", "")
	d.awaitStudy(ended, "finished", "")
	whole := d.ask("GET", "/studies/"+ended+"?have=old", "").body
	_, version, _ := strings.Cut(whole, `data-version="`)
	version, _, _ = strings.Cut(version, `"`)
	if again := d.ask("GET", "/studies/"+ended+"?have="+version, "").body; !strings.Contains(whole, `id="trial-2"`) || strings.Contains(again, `id="trial-2"`) {
		t.Errorf("the page is\n%s\nand for a browser that has it\n%s", whole, again)
	}
}
