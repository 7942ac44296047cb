package e2e

import (
	"io"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/creack/pty"
)

func TestTerminalKeepsOneStatusLine(t *testing.T) {
	t.Parallel()
	const width, erase = 60, "\r\x1b[K"
	keyboard, terminal, err := pty.Open()
	check(t, err)
	defer keyboard.Close()
	check(t, pty.Setsize(terminal, &pty.Winsize{Rows: 24, Cols: width}))
	var screen syncBuffer
	closed := make(chan struct{})
	go func() {
		_, _ = io.Copy(&screen, keyboard) // Linux tells of the end with an error
		close(closed)
	}()

	u := newGatedUser(t)
	tuner := u.spawn("sh", "-c", "TERM=xterm exec autotune --space space.yaml --study study --trials 3 --confirm 0 --jobs 2 2>"+terminal.Name())
	await(t, "two trials share the line", time.Minute, func() bool { return strings.Contains(screen.String(), "1 ended · 2 running") })
	u.openGate()
	tuner.expect(0)
	terminal.Close()
	<-closed

	expectContains(t, screen.String(), "[1/3] trial #1 baseline: ", "1 ended · waiting for the next to begin")
	for line := range strings.SplitSeq(screen.String(), "\r\n") {
		drawn := strings.Split(line, erase)
		for _, status := range drawn[:len(drawn)-1] {
			if utf8.RuneCountInString(status) >= width {
				t.Errorf("this would wrap, and so not be erased: %q", status)
			}
		}
		if left := drawn[len(drawn)-1]; strings.Contains(left, " · ") {
			t.Errorf("a status line was left on the screen: %q", left)
		}
	}
}
