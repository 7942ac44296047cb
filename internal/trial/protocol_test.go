package trial

import (
	"context"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestTrialStopsWhenItsControllerIsGone(t *testing.T) {
	const beats = 100
	for name, c := range map[string]struct {
		act  func(in *io.PipeWriter, out *io.PipeReader)
		took time.Duration
	}{
		"stop":            {func(in *io.PipeWriter, _ *io.PipeReader) { _ = Write(in, Message{Stop: true}) }, 0},
		"input closes":    {func(in *io.PipeWriter, _ *io.PipeReader) { in.Close() }, 0},
		"output breaks":   {func(_ *io.PipeWriter, out *io.PipeReader) { out.Close() }, 0},
		"heartbeats stop": {func(*io.PipeWriter, *io.PipeReader) {}, HeartbeatTimeout},
	} {
		synctest.Test(t, func(t *testing.T) {
			trialIn, in := io.Pipe()
			out, trialOut := io.Pipe()
			defer in.Close()
			defer out.Close()
			stopped := make(chan time.Time)
			go func() {
				_ = serve(t.Context(), Hello{}, trialIn, trialOut, func(ctx context.Context, _ Spec, queue *sendQueue) Result {
					for range 1000 { // nobody reads these
						queue.report(Progress{})
					}
					<-ctx.Done()
					stopped <- time.Now()
					return Result{}
				})
			}()
			start := time.Now()
			_ = Write(in, Message{Spec: &Spec{}})
			for range beats {
				time.Sleep(HeartbeatInterval)
				_ = Write(in, Message{})
			}
			c.act(in, out)
			if took := (<-stopped).Sub(start) - beats*HeartbeatInterval; took != c.took {
				t.Errorf("%s: stopped after %v, want %v", name, took, c.took)
			}
		})
	}
}

func TestAnotherProtocolIsRefused(t *testing.T) {
	if err := Serve(t.Context(), "", strings.NewReader(`{"v": 99, "spec": {}}`), io.Discard); err == nil || !strings.Contains(err.Error(), "protocol 99") {
		t.Errorf("got %v", err)
	}
}
