package perfmodel

import (
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"autotune/internal/memory"
	"autotune/objectives"
)

const tokenBytes = 128 << 10

// dense is a model of 8 billion weights on an H100, with no limit that a small load reaches.
func dense() Server {
	gpu, _ := FindGPU("H100")
	return Server{
		GPU: gpu, Scheduler: Scheduler{StepTokens: 8192, Sequences: 1024, GraphTokens: 512},
		Work: memory.Work{
			Layers: 32, ActivationBytes: 8192, DenseBytes: 15e9, DenseFLOPs: 14e9, OutputFLOPs: 1e9, WeightBytes: 2,
			FullBytes: tokenBytes, CacheElementBytes: 2, FullFLOPs: 32 * 4 * 4096,
		},
	}
}

func with(change func(*Server)) Server {
	s := dense()
	change(&s)
	return s
}

func poisson(seed uint64, count int, rate float64, prompt, output int) Load {
	rng, at := rand.New(rand.NewPCG(seed, 0)), 0.0
	var load Load
	for range count {
		load.Requests = append(load.Requests, Request{At: at, Prompt: prompt/2 + rng.IntN(prompt), Output: 1 + output/2 + rng.IntN(output)})
		at += rng.ExpFloat64() / rate
	}
	return load
}

func closed(users, count, prompt, output int) Load {
	return Load{Users: users, Requests: slices.Repeat([]Request{{Prompt: prompt, Output: output}}, count)}
}

func predict(s Server, load Load) objectives.Metrics { return Model{}.Predict(s, load) }

func near(t *testing.T, what string, got, want, tolerance float64) {
	t.Helper()
	if !(math.Abs(got/want-1) <= tolerance) {
		t.Errorf("%s is %.5g, want %.5g within %g%%", what, got, want, 100*tolerance)
	}
}

func TestOneRequestTakesItsSteps(t *testing.T) {
	s := with(func(s *Server) { s.StepTokens = 600 })
	c, past, want := s.costs(coefficients{}), 0.0, 0.0
	step := func(tokens, sampled float64) float64 {
		b := batch{sampled: sampled}
		b.add(&s.Work, past, tokens)
		past += tokens
		return 1000 * c.seconds(&b)
	}
	got := predict(s, closed(1, 1, 1000, 301))
	near(t, "TTFT", got["mean-ttft"], 1000*(c.frontEnd+1000*c.tokenizer)+step(600, 0)+step(400, 1), 1e-9)
	for range 300 {
		want += step(1, 1) / 300
	}
	near(t, "TPOT, whose steps are timed in stretches,", got["mean-tpot"], want, 1e-6)
	near(t, "throughput", got["throughput"], 301/(got["mean-latency"]/1000), 1e-9)
}

func TestEachRuleMovesItsMetric(t *testing.T) {
	mixed := poisson(1, 200, 4, 400, 200)
	for i := 0; i < len(mixed.Requests); i += 8 {
		mixed.Requests[i].Prompt = 16000
	}
	shared, ownTurns := closed(8, 64, 4000, 20), closed(2, 2, 100, 10)
	for i := range shared.Requests {
		shared.Requests[i].Prefix = []Segment{{ID: i % 2, Tokens: 3800}}
	}
	ownTurns.Requests[1].Follows, ownTurns.Requests[1].At = true, 5
	experts := func(s *Server) { s.Work.ExpertBytes, s.Work.ExpertShare = 60e9, 1.0/32 }
	for name, c := range map[string]struct {
		load      Load
		change    func(*Server)
		metric    string
		low, high float64 // of its ratio to that without the change
	}{
		"a small budget shortens the gaps":      {closed(16, 64, 8000, 50), func(s *Server) { s.StepTokens = 512 }, "p99-itl", 0, 0.3},
		"and lengthens long prompts":            {mixed, func(s *Server) { s.StepTokens = 256 }, "p99-ttft", 1.2, 9},
		"a limit that is not reached is idle":   {mixed, func(s *Server) { s.Sequences, s.CacheBytes = 256, 1e6*tokenBytes }, "p99-ttft", 1, 1},
		"too few sequences build a queue":       {mixed, func(s *Server) { s.Sequences = 4 }, "mean-ttft", 10, 1e4},
		"a small cache halves the batch":        {closed(64, 256, 500, 500), func(s *Server) { s.CacheBytes = 24000 * tokenBytes }, "throughput", 0.35, 0.65},
		"prefix hits save the prefill":          {shared, func(s *Server) { s.PrefixCaching = true }, "p50-ttft", 0, 0.3},
		"replicas share the users":              {closed(512, 1024, 1000, 100), func(s *Server) { s.Replicas = 2 }, "throughput", 1.7, 2.1},
		"8-bit weights speed up the prefill":    {closed(1, 2, 8000, 2), func(s *Server) { s.Work.WeightBytes = 1 }, "mean-ttft", 0.6, 0.8},
		"but not on a GPU without FP8":          {closed(1, 2, 8000, 2), func(s *Server) { s.Work.WeightBytes, s.GPU.TFLOPS8 = 1, 0 }, "mean-ttft", 1, 1},
		"steps outside a graph are slower":      {closed(1, 2, 10, 50), func(s *Server) { s.GraphTokens = 0 }, "mean-tpot", 1.3, 2},
		"one token reads few experts":           {closed(1, 2, 10, 50), experts, "mean-tpot", 1.05, 1.15},
		"a large batch reads them all":          {closed(128, 128, 2, 50), experts, "p50-itl", 2.5, 4},
		"a window bounds what a decode reads":   {closed(32, 32, 30000, 400), func(s *Server) { s.Work.WindowBytes, s.Work.FullBytes, s.Work.Window = tokenBytes, 0, 1024 }, "p50-itl", 0, 0.4},
		"each micro-batch reads the weights":    {closed(1, 2, 2048, 2), func(s *Server) { s.MicroBatch = 32 }, "mean-ttft", 6, 12},
		"overlap makes a newcomer wait a step":  {poisson(1, 200, 10, 50, 300), func(s *Server) { s.Overlap = true }, "p50-ttft", 1.2, 1.6},
		"a turn waits for the one before, only": {ownTurns, func(s *Server) { s.Sequences = 1 }, "p99-latency", 1, 1},
	} {
		if ratio := predict(with(c.change), c.load)[c.metric] / predict(dense(), c.load)[c.metric]; !(c.low <= ratio && ratio <= c.high) {
			t.Errorf("%s: %s changes by %.3gx, want %g to %g", name, c.metric, ratio, c.low, c.high)
		}
	}
}

func TestPromptsThatGoFirstStallEveryDecode(t *testing.T) {
	load := Load{Requests: []Request{{Prompt: 10, Output: 50}, {At: 0.1, Prompt: 8192, Output: 1}}}
	longest := func(s Server) float64 { s.StepTokens = 512; return predict(s, load)["p99-itl"] }
	mixed, first := longest(dense()), longest(with(func(s *Server) { s.PrefillFirst = true }))
	between := longest(with(func(s *Server) { s.PrefillFirst, s.DecodeRounds = true, 1 }))
	if first < 10*mixed || between > 2*mixed {
		t.Errorf("the longest gap is %.0f ms in mixed steps, %.0f with 16 chunks in a row, and %.0f with a decode between them", mixed, first, between)
	}
}

func TestAPrefixIsEvictedWhenItsRoomIsNeeded(t *testing.T) {
	prefix := []Segment{{Tokens: 4000}}
	load := Load{Users: 1, Requests: []Request{{Prompt: 4010, Output: 1, Prefix: prefix}, {Prompt: 9000, Output: 1}, {Prompt: 4010, Output: 1, Prefix: prefix}}}
	ttft := func(tokens float64) float64 {
		return predict(with(func(s *Server) { s.PrefixCaching, s.CacheBytes = true, tokens*tokenBytes }), load)["mean-ttft"]
	}
	near(t, "TTFT with an evicted prefix", ttft(10_000), predict(dense(), load)["mean-ttft"], 1e-9)
	if ttft(14_000) > 0.85*ttft(10_000) {
		t.Errorf("a cache that holds both prompts gives %.0f ms, and one that does not %.0f", ttft(14_000), ttft(10_000))
	}
}

func TestEveryRequestEndsAndTheCacheEmpties(t *testing.T) {
	for seed := range uint64(400) {
		rng := rand.New(rand.NewPCG(seed, 1))
		size, chance := func(most float64) int { return int(math.Pow(most, rng.Float64())) }, func() bool { return rng.IntN(2) == 0 }
		s := with(func(s *Server) {
			s.Scheduler = Scheduler{
				StepTokens: size(4096), Sequences: size(64), LongPrefill: rng.IntN(2) * size(512), Unchunked: chance(), PrefillFirst: chance(),
				DecodeRounds: rng.IntN(3), Reserve: float64(rng.IntN(2)) * 0.7, PrefixCaching: chance(), Overlap: chance(),
			}
			s.CacheBytes, s.Work.StateBytes = float64(size(5000))*tokenBytes, float64(rng.IntN(2)*20*tokenBytes)
		})
		load, want := Load{Users: rng.IntN(2) * size(30)}, 0
		var sessions []int
		for i := range 30 {
			r := Request{At: float64(i) / 100, Follows: i > 0 && rng.IntN(4) == 0, Prompt: size(400), Output: size(150)}
			if r.Prompt >= 50 {
				r.Prefix = []Segment{{0, 20}, {1 + rng.IntN(2), 30}}
			}
			if load.Requests, want = append(load.Requests, r), want+r.Output; !r.Follows {
				sessions = append(sessions, i)
			}
		}
		r := replica{
			scheduler: scheduler{Scheduler: s.Scheduler, cache: newCache(&s, coefficients{}, load)},
			costs:     s.costs(coefficients{}), load: load, sessions: sessions, pool: make([]sequence, 30), timings: newTimings(load),
		}
		free, gaps := r.cache.free, 0.0
		r.run(load.Users)
		for _, bin := range r.timings.gaps {
			gaps += bin.count
		}
		if r.timings.tokens != float64(want) || gaps != float64(want-30) || math.Abs(r.cache.free-free) > 1 {
			t.Fatalf("seed %d, %+v: %v tokens of %d, with %v gaps; %v bytes of %v are free", seed, s.Scheduler, r.timings.tokens, want, gaps, r.cache.free, free)
		}
	}
}

// measure stands for a server whose true coefficients are z, read with 3% noise.
func measure(s Server, z coefficients, load Load, rng *rand.Rand) Run {
	run, all := Run{Server: s, Load: load, Metrics: objectives.Metrics{}}, simulate(s, z, load)
	for _, metric := range []string{"mean-ttft", "mean-tpot", "throughput"} {
		run.Metrics[metric] = all[metric] * math.Exp(0.03*rng.NormFloat64())
	}
	return run
}

func TestCalibrationPredictsOtherLoadsWithinItsIntervals(t *testing.T) {
	const seeds = 20
	other, covered := closed(32, 96, 1500, 100), 0
	var before, after []float64
	for seed := range uint64(seeds) {
		rng := rand.New(rand.NewPCG(seed, 2))
		truth := Model{}.sample(rng)
		var runs []Run
		for _, load := range []Load{closed(1, 4, 2000, 100), closed(16, 48, 500, 200), closed(128, 256, 1000, 100)} {
			runs = append(runs, measure(dense(), truth, load, rng))
		}
		m, want := Calibrate(runs), simulate(dense(), truth, other)["mean-tpot"]
		if !reflect.DeepEqual(m.best, Calibrate(runs).best) {
			t.Fatal("the same runs give another calibration")
		}
		got := m.Predict(dense(), other)
		before, after = append(before, predict(dense(), other)["mean-tpot"]/want-1), append(after, got["mean-tpot"]/want-1)
		if in := m.Intervals(dense(), []Load{other}, got)["mean-tpot"]; in.Low < want && want < in.High && in.High < 1.4*in.Low {
			covered++
		}
	}
	if medianSize(after) > 0.03 || medianSize(before) < 0.08 || covered < 0.85*seeds {
		t.Errorf("median error %.3f before and %.3f after; %d of %d intervals are narrow and hold the truth", medianSize(before), medianSize(after), covered, seeds)
	}
}

func TestAnUnknownDeviceIsLearntFromOneLaunch(t *testing.T) {
	for _, slower := range []float64{0.05, 20} {
		real, rng := with(func(s *Server) { s.GPU = UnknownGPU }), rand.New(rand.NewPCG(1, 3))
		guess := real
		real.GPU.Bandwidth, real.GPU.TFLOPS16, real.Work.Layers = real.GPU.Bandwidth/slower, real.GPU.TFLOPS16/slower/3, real.Work.Layers*slower
		var runs []Run
		for _, users := range []int{1, 4, 16} {
			runs = append(runs, measure(real, coefficients{}, closed(users, 3*users, 600, 100), rng))
			runs[len(runs)-1].Server = guess
		}
		other := closed(8, 24, 900, 150)
		near(t, "TPOT", Calibrate(runs).Predict(guess, other)["mean-tpot"], predict(real, other)["mean-tpot"], 0.1)
	}
}

func TestOneOddReadingDoesNotBendTheFit(t *testing.T) {
	rng, load := rand.New(rand.NewPCG(1, 4)), closed(16, 48, 500, 200)
	var runs []Run
	for range 4 {
		runs = append(runs, measure(dense(), coefficients{}, load, rng))
	}
	runs[0].Metrics["mean-tpot"] *= 5
	near(t, "TPOT", Calibrate(runs).Predict(dense(), load)["mean-tpot"], predict(dense(), load)["mean-tpot"], 0.04)
}

func TestMaxRateIsTheEdgeOfTheLimit(t *testing.T) {
	load := poisson(1, 400, 1, 1000, 200)
	within := func(limit float64) func(objectives.Metrics) bool {
		return func(m objectives.Metrics) bool { return m["mean-tpot"] <= limit }
	}
	rate, _ := Model{}.MaxRate(dense(), load, within(15))
	if !within(15)(predict(dense(), load.AtRate(rate))) || within(15)(predict(dense(), load.AtRate(1.04*rate))) {
		t.Errorf("%.3g requests/s is not the highest within the limit", rate)
	}
	saturation, _ := Model{}.Saturation(dense(), load)
	unlimited, _ := Model{}.MaxRate(dense(), load, within(1e9))
	near(t, "the rate with no limit", unlimited, 0.95*saturation, 0.02)
	if none, idle := (Model{}).MaxRate(dense(), load, within(1)); none != 0 || idle["mean-tpot"] < 1 {
		t.Errorf("a limit that nothing meets gives %g, %v", none, idle)
	}
}

func TestFindGPU(t *testing.T) {
	for name, want := range map[string]string{
		"h100": "H100", "NVIDIA H100 80GB HBM3": "H100", "NVIDIA H100 PCIe": "H100 PCIe", "NVIDIA H100 NVL": "H100 NVL", "NVIDIA H20": "H20",
		"NVIDIA A100-SXM4-80GB": "A100", "NVIDIA A100-SXM4-40GB": "A100 40GB", "NVIDIA A100-PCIE-40GB": "A100 PCIe 40GB", "NVIDIA A10G": "A10G",
		"RTX4090": "RTX 4090", "NVIDIA GeForce RTX 4090": "RTX 4090", "RTXPRO6000": "RTX PRO 6000", "NVIDIA GH200 480GB": "GH200", "Tesla T4": "T4",
		"NVIDIA RTX PRO 6000 Blackwell Server Edition": "RTX PRO 6000 Server", "NVIDIA RTX 6000 Ada Generation": "RTX 6000 Ada", "NVIDIA L40S": "L40S",
		"NVIDIA GeForce RTX 4090 Laptop GPU": "", "NVIDIA H100 80GB HBM3 MIG 3g.40gb": "", "H1000": "", "": "",
	} {
		if gpu, known := FindGPU(name); known != (want != "") || known && gpu.Name != want || gpu.Guessed == known {
			t.Errorf("%q is %q (%t), want %q", name, gpu.Name, known, want)
		}
	}
}

func BenchmarkPredict500(b *testing.B) {
	for name, c := range map[string]struct {
		server Server
		load   Load
	}{
		"idle":      {dense(), poisson(1, 500, 1, 1000, 300)},
		"busy":      {dense(), poisson(1, 500, 20, 1000, 300)},
		"chunked":   {with(func(s *Server) { s.StepTokens = 512 }), poisson(1, 500, 3, 8000, 300)},
		"preempted": {with(func(s *Server) { s.CacheBytes = 100_000 * tokenBytes }), closed(256, 500, 500, 1000)},
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				predict(c.server, c.load)
			}
		})
	}
}

func TestAShortPromptBehindALongOne(t *testing.T) {
	load := Load{Requests: []Request{{Prompt: 16000, Output: 1}, {At: 0.001, Prompt: 100, Output: 1}}}
	shorter := func(change func(*Server)) float64 { // of the two TTFTs
		m := predict(with(func(s *Server) { s.StepTokens = 2048; change(s) }), load)
		return 2*m["mean-ttft"] - (m["p99-ttft"]-0.02*m["mean-ttft"])/0.98
	}
	waits, passes := shorter(func(*Server) {}), shorter(func(s *Server) { s.LongPrefill = 1024 })
	if passes > waits/4 {
		t.Errorf("it waits %.0f ms, and %.0f with a threshold for long prompts", waits, passes)
	}
	near(t, "the wait behind a prompt that is not chunked", shorter(func(s *Server) { s.LongPrefill, s.Unchunked = 1024, true }), waits, 0.1)
}

func TestIntervalsOfAMetricThatFewDrawsHave(t *testing.T) {
	loads := append(slices.Repeat([]Load{closed(1, 1, 10, 1)}, samples-1), closed(1, 1, 10, 5))
	for i, want := range map[int]bool{0: false, samples - 1: true} {
		if _, has := (Model{}).Intervals(dense(), loads, predict(dense(), loads[i]))["mean-tpot"]; has != want {
			t.Errorf("about draw %d, TPOT has an interval: %t", i, has)
		}
	}
}

func TestAMeasureCommandsOwnMetricsAreNoReadings(t *testing.T) {
	if LearnsFrom(objectives.Metrics{"max-latency": 5, "p75-ttft": 3}) {
		t.Error("what is never predicted counts as fitted")
	}
}
