//go:build linux && cgo

package e2e

import (
	"testing"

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
