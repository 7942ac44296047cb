package process

import (
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"autotune/internal/trial"
)

// A cable that is pulled closes nothing: both ends only fall silent.
func TestSilenceTimesOutOnlyAfterTheHello(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const queued, beats = 9 * time.Hour, 100
		unread, in := io.Pipe()
		out, theirs := io.Pipe()
		defer unread.Close()
		defer theirs.Close()
		go func() {
			time.Sleep(queued)
			_, _ = io.WriteString(theirs, strings.Repeat("Welcome ", 2000)+"\n{not ours}\nno line break")
			_ = trial.Write(theirs, trial.Message{Hello: &trial.Hello{Node: "n1"}})
			for range beats {
				time.Sleep(trial.HeartbeatInterval)
				_ = trial.Write(theirs, trial.Message{})
			}
		}()
		c, begun := newConn(in, out, trial.HeartbeatTimeout), time.Now()
		defer c.close()
		if hello, err := c.readHello(t.Context(), 0); err != nil || hello.Node != "n1" {
			t.Fatalf("%+v, %v", hello, err)
		}
		_, err := c.run(t.Context(), trial.Spec{}, nil, nil)
		if took := time.Since(begun); err == nil || took != queued+beats*trial.HeartbeatInterval+trial.HeartbeatTimeout {
			t.Errorf("after %v: %v", took, err)
		}
	})
}
