package memory

import (
	"cmp"
	"math"
)

// Policy is how a server sizes its KV cache.
type Policy int

const (
	// ShareOfTotal gives the server a share of the whole GPU. The cache is what weights and a profiled step leave of it.
	ShareOfTotal Policy = iota
	// ShareOfFree gives weights and cache a share of what was free at the start. Steps use the rest.
	ShareOfFree
	// WholeContext allocates the context's tokens, whatever the GPU has.
	WholeContext
)

// Launch is the settings of a server that bear on memory. Zero leaves a setting to the model.
type Launch struct {
	Policy     Policy
	Share      float64
	CacheBytes float64 // for each GPU, in place of the share
	MaxTokens  int     // a cap on the cache
	// StateRatio, where the state of linear attention has a pool of its own, is that pool's size over the cache's.
	StateRatio float64

	Tensor, Pipeline int
	ExpertReplicas   int     // data-parallel replicas that divide the experts among them
	OffloadBytes     float64 // of each GPU's weights, kept in host memory
	GPULayers        int     // under WholeContext, the layers that must be on the GPU

	Context        int
	ContextMustFit bool // the server refuses to start unless the cache holds one request of full length
	StepTokens     int
	Sequences      int
	TextOnly       bool // the server takes no images, or only smaller ones than the model allows

	ElementBytes         float64 // of activations, and of weights that are not quantized
	WeightBytes          float64 // of weights that are quantized as they load
	KeyBytes, ValueBytes float64
}

func (l Launch) tensor() float64   { return float64(max(l.Tensor, 1)) }
func (l Launch) pipeline() float64 { return float64(max(l.Pipeline, 1)) }

// GPU is a device's memory, and how much of it other processes use. A zero Total means that there is none, or none known.
type GPU struct{ Total, Used float64 }

// Free is the memory that a server may have.
func (g GPU) Free() float64 { return max(g.Total-g.Used, 0) }

// Estimate is what a launch is expected to take. All but Weights are for one GPU.
type Estimate struct {
	Weights, WeightsPerGPU float64
	Overhead               float64 // activations and the runtime, where they come out of the cache's room
	BytesPerToken          float64 // averaged over a request of full length
	// AvailableCacheBytes is the memory left for the cache, which is negative where the weights do not fit.
	AvailableCacheBytes float64
	// Sized is false where nothing says how much room there is. AvailableCacheBytes and Tokens then mean nothing.
	Sized bool

	needed      float64 // the least room with which the server starts
	uncertainty float64 // the most by which AvailableCacheBytes may be too low
	tokenCap    float64
	allocated   bool // the cache has tokenCap tokens, whatever the room
	uniform     bool
}

// Estimate works out a launch on one of its GPUs.
func (m *Model) Estimate(l Launch, gpu GPU) Estimate {
	const (
		runtime     = 256 * MiB  // what CUDA's libraries allocate outside PyTorch
		collectives = 1900 * MiB // NCCL's buffers
		anyContext  = 8192
	)
	e := Estimate{Sized: gpu.Total > 0, tokenCap: float64(l.MaxTokens), uniform: m.isUniform()}
	e.Weights, e.WeightsPerGPU = m.weights(l)
	e.WeightsPerGPU = max(e.WeightsPerGPU-l.OffloadBytes, 0)
	context := float64(cmp.Or(l.Context, m.Context, anyContext))
	request := m.requestBytes(l, context)
	e.BytesPerToken = request / context
	switch {
	case l.CacheBytes > 0:
		e.AvailableCacheBytes, e.Sized = l.CacheBytes, true
	case l.Policy == ShareOfTotal:
		if e.Overhead = m.activations(l) + runtime; l.tensor() > 1 {
			e.Overhead += collectives
		}
		e.AvailableCacheBytes = min(l.Share*gpu.Total, gpu.Free()) - e.WeightsPerGPU - e.Overhead
	case l.Policy == ShareOfFree:
		e.AvailableCacheBytes = l.Share*gpu.Free() - e.WeightsPerGPU
		if m.stateBytes > 0 {
			e.BytesPerToken *= 1 + l.StateRatio
		}
	case l.Policy == WholeContext:
		onGPU := min(float64(l.GPULayers)/float64(m.Layers), 1)
		request *= onGPU
		e.WeightsPerGPU *= onGPU
		e.AvailableCacheBytes, e.Sized, e.allocated, e.tokenCap = gpu.Free()-e.WeightsPerGPU, true, true, context
	}
	if l.ContextMustFit && cmp.Or(l.Context, m.Context) > 0 {
		e.needed = request
	}
	e.uncertainty = e.Overhead + e.WeightsPerGPU*m.weightUncertainty()
	return e
}

// weightUncertainty is the share of the weights that may not be loaded: files hold parts that a server skips.
func (m *Model) weightUncertainty() float64 {
	if m.fileBytes > 0 {
		return 0.05
	}
	return 0.1
}

// Tokens is the capacity of the cache.
func (e Estimate) Tokens() int {
	tokens := max(e.AvailableCacheBytes, 0) / e.BytesPerToken
	if e.allocated || e.tokenCap > 0 && tokens > e.tokenCap {
		tokens = e.tokenCap
	}
	return int(tokens)
}

// MissingBytes is the memory that the launch is expected to lack. It is not positive if the launch should start.
func (e Estimate) MissingBytes() float64 { return e.needed - e.AvailableCacheBytes }

// SurelyFails reports whether the launch lacks more memory than the estimate could be wrong by.
func (e Estimate) SurelyFails() bool { return e.Sized && e.MissingBytes() > e.uncertainty }

// Corrected moves the estimate by the error that another one showed, whose server reported so many tokens.
// Similar says that the two launches differ only in what the formulas cover. If they do not, or if the report may mean
// something else, the room can only grow: no configuration is ruled out on such evidence.
func (e Estimate) Corrected(other Estimate, reported int, similar bool) Estimate {
	const graphs = GiB // some versions take CUDA graphs from the cache's room
	if !other.Sized || other.allocated || other.tokenCap > 0 || reported <= 0 {
		return e
	}
	surplus := float64(reported)*other.BytesPerToken - other.AvailableCacheBytes
	if !similar || !e.uniform {
		e.AvailableCacheBytes += max(surplus, 0)
		return e
	}
	e.AvailableCacheBytes += surplus
	e.uncertainty = graphs + math.Abs(e.Overhead-other.Overhead)
	return e
}
