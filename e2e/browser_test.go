package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"
)

// markup is harmless text that would show as elements, or set a variable, if a page took it for HTML.
const markup = `<i class=taken>x</i><script>taken=1</script>`

// browser is a tab of headless Chromium, which notes every request and all that reaches its console.
type browser struct {
	*testing.T
	ctx context.Context

	mu                 sync.Mutex
	console, requested []string
}

func newBrowser(t *testing.T) *browser {
	names := []string{"chromium", "chromium-browser", "google-chrome"}
	found := slices.IndexFunc(names, func(name string) bool { _, err := exec.LookPath(name); return err == nil })
	if found < 0 && os.Getenv("CI") == "true" {
		t.Fatal("chromium is not on PATH")
	} else if found < 0 {
		fmt.Fprintf(os.Stderr, "%s is skipped: chromium is not on PATH\n", t.Name())
		t.SkipNow()
	}
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(names[found]), chromedp.DisableGPU, chromedp.WSURLReadTimeout(2*time.Minute),
		chromedp.Flag("disable-component-update", true), chromedp.Flag("disable-quic", true), chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0), chromedp.WindowSize(1100, 800))
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewExecAllocator(ctx, options...)
	t.Cleanup(cancel)
	b := &browser{T: t}
	b.ctx, cancel = chromedp.NewContext(ctx)
	t.Cleanup(cancel)
	check(t, chromedp.Listen(b.ctx, b.note))
	return b
}

func (b *browser) note(event any) {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch e := event.(type) {
	case *network.EventRequestWillBeSent:
		b.requested = append(b.requested, e.Request.URL)
	case *log.EventEntryAdded:
		if e.Entry.Level != "verbose" {
			b.console = append(b.console, e.Entry.URL+": "+e.Entry.Text)
		}
	case *runtime.EventConsoleAPICalled, *runtime.EventExceptionThrown:
		text, _ := json.Marshal(e)
		b.console = append(b.console, string(text))
	}
}

func (b *browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.Helper()
	check(b, chromedp.Do(b.ctx, steps...))
}

func (b *browser) click(selector string) {
	b.Helper()
	b.do(chromedp.Click(chromedp.CSS(selector)))
}

func (b *browser) eval(expression string) string {
	b.Helper()
	result, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("(async () => String(await ("+expression+")))()", chromedp.EvalAwaitPromise))
	check(b, err)
	return result
}

func (b *browser) text(selector string) string {
	b.Helper()
	return b.eval(fmt.Sprintf("document.querySelector(%q)?.textContent", selector))
}

// await waits until a condition holds in the page, whichever that is by then.
func (b *browser) await(condition string) {
	b.Helper()
	await(b, condition, time.Minute, func() bool {
		holds, err := chromedp.Run(b.ctx, chromedp.Evaluate[bool]("Boolean("+condition+")"))
		return err == nil && holds
	})
}

func (b *browser) awaitText(selector, part string) {
	b.Helper()
	b.await(fmt.Sprintf("document.querySelector(%q)?.textContent.includes(%q)", selector, part))
}

// pasted is what the clipboard holds, as a paste shows it.
func (b *browser) pasted() string {
	b.Helper()
	b.eval(`document.body.appendChild(Object.assign(document.createElement("textarea"), {id: "pad"})).focus()`)
	b.do(chromedp.Func(func(ctx context.Context, _ *chromedp.Target) error {
		_, err := chromedp.Call(ctx, input.DispatchKeyEvent, input.DispatchKeyEventParams{Type: "keyDown", Commands: []string{"paste"}})
		return err
	}))
	return b.eval(`[pad.value, pad.remove()][0]`)
}

// expectEscapedAndResponsive checks that no markup was taken for HTML, and that the page fits a phone.
func (b *browser) expectEscapedAndResponsive() {
	b.Helper()
	if got := b.eval(`[document.querySelector(".taken"), window.taken]`); got != "," {
		b.Errorf("markup was taken for HTML: %s", got)
	}
	b.do(chromedp.EmulateViewport(390, 800))
	if width := b.eval(`document.documentElement.scrollWidth - document.documentElement.clientWidth`); width != "0" {
		b.Errorf("on a phone, %s overflows by %s pixels", b.eval("location"), width)
	}
	b.do(chromedp.EmulateViewport(1100, 800))
}

// expectNoStrayTraffic checks that every request went below origin, and that the console got nothing but the allowed lines.
// It then forgets both.
func (b *browser) expectNoStrayTraffic(origin string, allowed ...string) {
	b.Helper()
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.requested) == 0 {
		b.Error("not even the page's own request was seen")
	}
	for _, url := range b.requested {
		if !strings.HasPrefix(url, origin) && !strings.HasPrefix(url, "data:") {
			b.Errorf("the page asked for %s", url)
		}
	}
	for _, line := range b.console {
		if !slices.ContainsFunc(allowed, func(part string) bool { return strings.Contains(line, part) }) {
			b.Errorf("the console says %s", line)
		}
	}
	b.console, b.requested = nil, nil
}
