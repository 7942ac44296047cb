//go:build linux && cgo

package e2e

import (
	"fmt"
	"testing"

	"github.com/chromedp/chromedp"

	"autotune/internal/nvmlstub"
)

func TestDashboardShowsTheGPUsAndWhyAStudyWaits(t *testing.T) {
	t.Parallel()
	b, u := newBrowser(t), newUser(t)
	state := u.withGPUs()
	check(t, nvmlstub.Write(state, twoGPUs(20<<30, 35)))
	d := u.serve()
	d.write("space.yaml", "env: {CUDA_VISIBLE_DEVICES: 1}\n"+seqsSpace)
	id := d.submit(1)
	b.signIn(d.url, "/", d.token)
	b.awaitText("#study-"+id+" .outcome", "other processes use 20 GiB of GPU 1")
	expectContains(t, b.text(".gpu:nth-child(2)"), "20 GiB of 80 GiB", "35%")
	if bars := b.eval(`[...document.querySelectorAll(".gpu progress")].map((bar) => bar.value)`); bars != "87.5,99,25,35" {
		t.Errorf("the bars show %s", bars)
	}
	b.expectEscapedAndResponsive()

	check(t, nvmlstub.Write(state, twoGPUs(0, 0)))
	b.awaitText(".gpu:nth-child(2)", "0 B of 80 GiB")
	b.awaitText("#ended .state", "finished")
	b.click("#report-" + id)
	b.awaitText("#timelines", "GPU memory in use")
	b.expectNoStrayTraffic(d.url)
}

const longFlag = "speculative-config-disable-by-batch-size-of-the-draft-model"

func TestDashboardsVerdictSaysWhatChangedGainedAndGotWorse(t *testing.T) {
	t.Parallel()
	b, u := newBrowser(t), newUser(t)
	check(t, nvmlstub.Write(u.withStubDriver(), gpusNamed("H100", "H100", "H100", "H100")))
	d := u.serve()
	d.write("space.yaml", `
command: vllm serve model --tensor-parallel-size 4 --max-num-seqs 1
params: {max-num-seqs: [8], `+longFlag+`: [FULL_AND_PIECEWISE_GRAPHS]}`+steadyLoad)
	d.write("help.txt", scriptedHelp+"  --"+longFlag+" MODE\n")
	// The tuned server answers sooner, but drops requests.
	d.script(slowBaseline, rule{FirstTokenMS: 30, FailEvery: 4})
	id := d.submit(2, "--sampler", "grid", "--confirm", "3", "--keep-flags", "--no-output-check", "--requests", "8")
	b.signIn(d.url, "/studies/"+id, d.token)
	b.awaitText("#trial-2", "ok")
	b.expectEscapedAndResponsive()
	b.awaitText("#study .state", "finished")
	b.awaitText("#verdict h2", "Switch")
	b.expectEscapedAndResponsive()
	b.open(d, "/studies/"+id+"/report")
	expectContains(t, b.text(".masthead"), "4 x H100")
	b.expectNoText(".masthead", "GPU-0")
	for topic, want := range []string{"max-num-seqs 1 → 8", "p50-latency", "error-rate 0% → 25%"} {
		expectContains(t, b.text(fmt.Sprintf("#verdict h2 + .account dd:nth-of-type(%d)", topic+1)), want)
	}

	if tiny := b.eval(`[...document.querySelectorAll("#latency .axes text")].map((label) => label.textContent).filter((label) => label.startsWith("0.0"))`); tiny != "" {
		t.Errorf("a latency axis runs down to %s", tiny)
	}

	b.do(chromedp.EmulateViewport(390, 800))
	if hidden := b.eval(`[...document.querySelectorAll(".account b, #comparison td.numeric")].filter((value) => value.getBoundingClientRect().right > 390).map((value) => value.textContent)`); hidden != "" {
		t.Errorf("on a phone, these are off the screen: %s", hidden)
	}
	if unreadable := b.eval(`[...document.querySelectorAll(".plot .axes")].map((axis) => [...axis.querySelectorAll("text")].filter((label) => label.getBoundingClientRect().width))
		.filter((labels) => labels.length < 3 || !["0%", "100%"].every((end) => labels.some((label) => label.getAttribute(label.getAttribute("x") < 0 ? "y" : "x") === end)))
		.map((labels) => labels.map((label) => label.textContent))`); unreadable != "" {
		t.Errorf("these axes have too few labels, or none at an end: %s", unreadable)
	}
}

func TestDashboardNamesTheStudyThatHoldsTheMachine(t *testing.T) {
	t.Parallel()
	b, u := newBrowser(t), newGatedUser(t)
	u.withGPUCount(2)
	d := u.serve()
	d.write("free", "0")
	holder := d.submit(1, "--gpus", "1")
	d.awaitMeasuring(1)
	d.write("free", "100")
	id := d.submit(2, "--gpus", "0", "--confirm", "2")
	b.signIn(d.url, "/", d.token)
	b.awaitText("#study-"+id+" .outcome", "waiting for study "+holder+" to finish measuring")
	b.expectEscapedAndResponsive()
}
