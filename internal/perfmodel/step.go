package perfmodel

import (
	"math"

	"autotune/internal/memory"
)

// The coefficients that a calibration fits.
const (
	overall = iota
	bandwidth
	compute
	knee // how far reading the weights and multiplying by them fail to overlap
	cacheRead
	attention
	layerLatency
	promptLatency
	perSequence
	eagerLaunch
	linkLatency
	linkBandwidth
	experts
	expertCompute
	smallWeights
	smallCache
	frontEnd
	tokenizer
	cacheRoom
	coefficientCount
)

// coefficients are in standard deviations from the prior, so the zero value is the data sheet's prediction.
type coefficients [coefficientCount]float64

// The priors' standard deviations, as log ratios: for a GPU with a data sheet, and for any other device.
var (
	usualSpread = coefficients{
		overall: 0.15, bandwidth: 0.15, compute: 0.2, cacheRead: 0.25, attention: 0.35, layerLatency: 0.4, promptLatency: 1, perSequence: 0.7,
		eagerLaunch: 0.5, linkLatency: 0.7, linkBandwidth: 0.4, experts: 0.3, expertCompute: 0.7, smallWeights: 0.2, smallCache: 0.2, frontEnd: 0.5, tokenizer: 0.8,
	}
	wideSpread = coefficients{
		overall: 1.5, bandwidth: 1, compute: 1.2, cacheRead: 1, attention: 1, layerLatency: 1.2, promptLatency: 1.5, perSequence: 1.5,
		eagerLaunch: 1, linkLatency: 1, linkBandwidth: 1, experts: 0.6, expertCompute: 0.7, smallWeights: 0.5, smallCache: 0.5, frontEnd: 1.2, tokenizer: 1.5,
	}
)

// Shares of the data sheet's figures that an engine's kernels reach, and times in seconds that no data sheet gives.
// docs/prediction.md says where they are from.
const (
	bandwidthShare = 0.9
	computeShare   = 0.65
	attentionShare = 0.5
	expertShare    = 0.5 // of a dense layer's speed: each expert's matrix is small, and is padded to whole tiles
	linkShare      = 0.45
	eightBitShare  = 0.8 // of the rise in compute: scaling and the layers' other work stay as they were

	layerSeconds     = 55e-6 // the small kernels of a layer, in a graph
	promptSeconds    = 20e-6 // more, in a step with a prompt, whose attention is outside the graph
	eagerSeconds     = 3e-4  // launching them one by one
	linkSeconds      = 6e-6  // a layer's exchanges, for each doubling of the GPUs
	sequenceSeconds  = 20e-6 // scheduling, sampling and streaming
	overlappedShare  = 0.5   // of that, what overlap does not hide
	frontEndSeconds  = 6e-3
	tokenizerSeconds = 1.5e-6
)

// A batch is the sums that a step's time depends on.
type batch struct {
	tokens, sequences      float64
	sampled                float64
	cacheBytes, cacheFLOPs float64 // that decodes read and compute
	promptFLOPs            float64 // the attention of prompts
	prompts                bool
}

// costs is a server's seconds for each unit of work.
type costs struct {
	Scheduler
	fixed, prompt, eager          float64
	dense, experts, logUnchosen   float64
	token, sample, exchange       float64
	overlapLoss                   float64
	cacheByte, attentionFLOP      float64
	sequence, frontEnd, tokenizer float64
}

func (s Server) spread() *coefficients {
	if s.GPU.Guessed || s.OwnKernels {
		return &wideSpread
	}
	return &usualSpread
}

// CalibratesLike reports whether one set of coefficients can describe both servers.
func (s Server) CalibratesLike(other Server) bool {
	return s.OwnKernels == other.OwnKernels && (s.GPU == other.GPU || !s.GPU.Guessed && !other.GPU.Guessed)
}

func (s Server) costs(z coefficients) costs {
	var x coefficients
	for i, deviation := range s.spread() {
		x[i] = math.Exp(deviation * z[i])
	}
	w, gpu, tensor, replicas := s.Work, s.GPU, float64(max(s.Tensor, 1)), float64(max(s.Replicas, 1))
	byteSeconds := x[overall] * x[bandwidth] / (bandwidthShare * gpu.Bandwidth * 1e9)
	halfFLOP := x[overall] * x[compute] / (gpu.TFLOPS16 * 1e12)
	flop := halfFLOP / computeShare
	if w.WeightBytes < 1.5 {
		flop *= x[smallWeights]
	}
	if w.WeightBytes > 0.9 && w.WeightBytes < 1.5 && gpu.TFLOPS8 > 0 && !s.OwnKernels { // smaller weights are unpacked to 16 bits
		flop *= gpu.TFLOPS16 / (eightBitShare * gpu.TFLOPS8)
	}
	c := costs{
		Scheduler: s.Scheduler,
		fixed:     x[overall] * w.Layers * (layerSeconds*x[layerLatency] + linkSeconds*x[linkLatency]*math.Log2(tensor)),
		prompt:    x[overall] * w.Layers * promptSeconds * x[promptLatency],
		eager:     w.Layers * eagerSeconds * x[eagerLaunch],
		dense:     w.DenseBytes * byteSeconds,
		// Replicas divide the experts among them, and each serves the tokens of all.
		experts: w.ExpertBytes / replicas * byteSeconds * x[experts], logUnchosen: replicas * math.Log1p(-min(w.ExpertShare, 0.999)),
		token: (w.DenseFLOPs + w.ExpertFLOPs*x[expertCompute]/expertShare) * flop, sample: w.OutputFLOPs * halfFLOP / computeShare,
		overlapLoss: min(max(0.6*z[knee], -0.8), 2),
		cacheByte:   byteSeconds * x[cacheRead], attentionFLOP: halfFLOP / attentionShare * x[attention],
		sequence: x[overall] * sequenceSeconds * x[perSequence], frontEnd: frontEndSeconds * x[frontEnd], tokenizer: tokenizerSeconds * x[tokenizer],
	}
	exchanged := 2 * 2 * (tensor - 1) / tensor // two ring all-reduces in a layer
	if w.ExpertBytes > 0 {
		exchanged += 2 * (replicas - 1)
	}
	c.exchange = x[overall] * x[linkBandwidth] * w.Layers * exchanged * w.ActivationBytes / (linkShare * gpu.Link * 1e9)
	c.exchange += 4 * w.RoutedBytes * byteSeconds * x[expertCompute] // written and read, on the way to the experts and back
	if w.CacheElementBytes < 1.5 {
		c.cacheByte, c.attentionFLOP = c.cacheByte*x[smallCache], c.attentionFLOP*x[smallCache]
	}
	if s.Overlap {
		c.sequence *= overlappedShare
	}
	return c
}

// seconds is the time of one step.
func (c *costs) seconds(b *batch) float64 {
	passes := 1.0
	if c.MicroBatch > 0 {
		passes = math.Ceil(b.tokens / float64(c.MicroBatch))
	}
	read := c.dense
	if c.experts > 0 {
		read -= c.experts * math.Expm1(b.tokens/passes*c.logUnchosen)
	}
	read, multiply := passes*read, b.tokens*c.token+b.sampled*c.sample
	cacheRead, cacheMultiply := b.cacheBytes*c.cacheByte, b.cacheFLOPs*c.attentionFLOP
	t := passes*c.fixed + math.Sqrt(read*read+multiply*multiply+c.overlapLoss*read*multiply) +
		max(cacheRead, cacheMultiply) + b.promptFLOPs*c.attentionFLOP + b.tokens*c.exchange
	if b.prompts {
		t += c.prompt
	}
	if b.tokens > float64(c.GraphTokens) || c.PrefillFirst && b.prompts {
		// Kernels run while the next are launched, so the slower of the two nearly sets the time.
		t = math.Sqrt(math.Sqrt(t*t*t*t + c.eager*c.eager*c.eager*c.eager))
	}
	return t + b.sequences*c.sequence
}

// heldBytes is the cache of a sequence of so many tokens.
func heldBytes(w *memory.Work, tokens float64) float64 {
	return w.FullBytes*tokens + w.WindowBytes*windowed(w, tokens) + w.StateBytes
}

// windowed is min without its care for NaN, which is slow.
func windowed(w *memory.Work, tokens float64) float64 {
	if tokens < w.Window {
		return tokens
	}
	return w.Window
}

// add puts count tokens of a sequence into the batch, after the past ones that are cached.
func (b *batch) add(w *memory.Work, past, count float64) {
	attended := past + count/2
	flops := count * (w.FullFLOPs*attended + w.WindowFLOPs*windowed(w, attended))
	b.tokens += count
	b.sequences++
	b.cacheBytes += heldBytes(w, past) + w.StateBytes // a state is written back whole
	if count == 1 {
		b.cacheFLOPs += flops
	} else {
		b.promptFLOPs, b.prompts = b.promptFLOPs+flops, true
	}
}
