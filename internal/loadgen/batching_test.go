package loadgen

import (
	"math"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"autotune/objectives"
)

// batching is a continuous-batching server with about the speed and cache of a 14B model on an H100. Past saturation
// its batch grows until the cache is full, so for a long while only the time per token shows that it is overloaded.
type batching struct {
	mu               sync.Mutex
	waiting, running []*sequence
	stepping         bool
}

type sequence struct {
	prompt, computed, left int
	tokens                 chan struct{}
}

func (b *batching) serve(c *call) {
	s := &sequence{prompt: c.words(), left: c.maxTokens, tokens: make(chan struct{}, c.maxTokens)}
	b.mu.Lock()
	if b.waiting = append(b.waiting, s); !b.stepping {
		b.stepping = true
		go b.run()
	}
	b.mu.Unlock()
	for range c.maxTokens {
		<-s.tokens
		c.delta(`"content":" word"`)
	}
	c.finish("length", s.prompt, c.maxTokens)
}

func (b *batching) run() {
	const tokenBudget, cacheTokens = 8192, 270_000
	for {
		b.mu.Lock()
		held, tokens := 0, 0
		for _, s := range b.running {
			held += max(s.prompt, s.computed)
		}
		for len(b.waiting) > 0 && held+b.waiting[0].prompt < cacheTokens {
			held, b.running, b.waiting = held+b.waiting[0].prompt, append(b.running, b.waiting[0]), b.waiting[1:]
		}
		b.stepping = len(b.running) > 0
		batch := slices.Clone(b.running)
		b.mu.Unlock()
		if len(batch) == 0 {
			return
		}
		read := 0
		for _, s := range batch {
			added := min(max(s.prompt-s.computed, 1), tokenBudget-tokens)
			s.computed, tokens = s.computed+added, tokens+added
			read += s.computed
		}
		time.Sleep(time.Duration(math.Hypot(11e6, 46e3*float64(tokens)) + 60*float64(read)))
		for _, s := range batch {
			if s.computed >= s.prompt {
				s.left--
				s.tokens <- struct{}{}
			}
		}
		b.running = slices.DeleteFunc(batch, func(s *sequence) bool { return s.left == 0 })
	}
}

// A run of 120 requests still meets the SLO at 5.4 requests/s, although this server never catches up above 4.7.
func TestCapacityOfABatchingServerHoldsInALongerRun(t *testing.T) {
	slos := []objectives.SLO{{Metric: "p99-ttft", Op: "<", Limit: 2000}}
	synctest.Test(t, func(t *testing.T) {
		defer time.Sleep(time.Hour) // for the server's last step
		target, _ := serve(t, new(batching).serve)
		target.ContextTokens = 40_000
		spec, sweep := specOf(t, "preset=rag rate=3 requests=120"), Sweep{SLOs: slos, Sizing: true}
		measured := mustRun(t, target, spec, Options{})
		sweep.Time = sweep.Usual(measured.pace())
		curve, err := Curve(t.Context(), target, spec, measured, sweep, Options{})
		if err != nil {
			t.Fatal(err)
		}
		rate, _ := curve.MaxRate(slos)
		for share, holds := range map[float64]bool{0.9: true, 1.1: false} {
			spec.Rate, spec.Requests = share*rate, 500
			if r := mustRun(t, target, spec, Options{Seed: 9}); slos[0].Met(r.Metrics) != holds {
				t.Errorf("at %v of %.2f requests/s, the p99 TTFT is %.0f ms", share, rate, r.Metrics["p99-ttft"])
			}
		}
	})
}
