// Package memory estimates what a model takes on a GPU: its weights, its KV cache, and the room left for that cache.
//
// The formulas are pure, and hold no constant of any one model. Sizes are bytes, as floats. A model is read from this
// machine's disk, never from the network.
package memory

import "cmp"

const (
	// MiB and GiB are the units of the constants here.
	MiB = 1 << 20
	GiB = 1 << 30

	halfBytes = 2 // an element of float16 or bfloat16
)

// Model is the shape of a model, as far as memory depends on it.
type Model struct {
	Context int // the longest that it was made for, or 0
	Heads   int
	Layers  int
	// WholeImageTokens is the size of the largest image or video, where its tokens attend to each other both ways, so
	// that one step must hold them all. It is 0 for other models, and where it is not known.
	WholeImageTokens int

	hidden, vocabulary float64

	// What one token leaves in one layer's cache: a key and a value for each KV head, or one latent vector.
	kvHeads, keySize, valueSize, latentSize float64
	kvBytes                                 float64 // of an element, where the checkpoint chooses it
	fullLayers, windowLayers, window        float64
	stateBytes                              float64 // of one request, over all layers of linear attention
	// sliding is the heads of the sliding layers, where they are known apart from those above.
	sliding    headShape
	indexBytes float64 // of one token in the index of sparse attention, over all layers

	denseWidth, expertWidth    float64
	expertCount, activeExperts float64
	// imageActivations is the elements that the vision tower holds for one token of an image, where it takes any resolution.
	imageActivations float64

	parameters parameters
	stored     precision
	fileBytes  float64 // 0 if the weights are not on this machine
	// weightCount is the number of weights, where the parameters count a file's bytes instead.
	weightCount float64
	// unread is the keys that change the weights in a way that is not known. Only the files can then give their size.
	unread []string
	mtp    bool
}

type headShape struct{ kvHeads, keySize, valueSize float64 }

// parameters counts weights by how they are quantized and divided among GPUs.
type parameters struct {
	table, tables             float64 // the embedding's size, and 2 if the output layer has one of its own
	attention, dense, experts float64
	vision                    float64 // the towers for images and sound
	layerTables               float64 // embeddings that each layer has of its own
}

// precision is the bytes of one weight. Zero means not quantized, and so plain.
type precision struct{ plain, attention, dense, experts, head float64 }

func (p parameters) bytes(at precision) (tables, experts, rest float64) {
	rest = p.attention*cmp.Or(at.attention, at.plain) + p.dense*cmp.Or(at.dense, at.plain) + (p.vision+p.layerTables)*at.plain
	return p.table * (at.plain + (p.tables-1)*cmp.Or(at.head, at.plain)), p.experts * cmp.Or(at.experts, at.plain), rest
}

// weights returns the bytes of the loaded model, and of the part on its fullest GPU.
func (m *Model) weights(l Launch) (whole, perGPU float64) {
	loaded := m.stored
	loaded.plain = cmp.Or(l.ElementBytes, halfBytes) // engines serve a float32 checkpoint in half precision
	if l.WeightBytes > 0 && m.stored.experts == 0 {
		loaded.attention, loaded.dense, loaded.experts = l.WeightBytes, l.WeightBytes, l.WeightBytes
	}
	tables, experts, rest := m.parameters.bytes(loaded)
	if m.fileBytes > 0 { // the files give the size, and the architecture its proportions
		a, b, c := m.parameters.bytes(m.stored)
		scale := m.fileBytes / (a + b + c)
		tables, experts, rest = tables*scale, experts*scale, rest*scale
	}
	whole = tables + experts + rest
	if l.pipeline() > 1 { // the first and the last stage each hold one table
		tables /= m.parameters.tables
	}
	layers := rest + experts/float64(max(l.ExpertReplicas, 1))
	return whole, (tables + layers/l.pipeline()) / l.tensor()
}

// layerBytesPerToken is one token in one layer of full attention, on one GPU.
func (m *Model) layerBytesPerToken(l Launch) float64 {
	return m.bytesPerToken(l, headShape{m.kvHeads, m.keySize, m.valueSize}) + m.indexBytes/max(m.fullLayers, 1)
}

// windowBytesPerToken is one token in one sliding layer, on one GPU.
func (m *Model) windowBytesPerToken(l Launch) float64 {
	return m.bytesPerToken(l, cmp.Or(m.sliding, headShape{m.kvHeads, m.keySize, m.valueSize}))
}

// bytesPerToken divides neither a latent vector nor a head among GPUs.
func (m *Model) bytesPerToken(l Launch, heads headShape) float64 {
	usual := cmp.Or(m.kvBytes, l.ElementBytes, halfBytes)
	key, value := cmp.Or(l.KeyBytes, usual), cmp.Or(l.ValueBytes, usual)
	if m.latentSize > 0 {
		return m.latentSize * key
	}
	return max(1, heads.kvHeads/l.tensor()) * (heads.keySize*key + heads.valueSize*value)
}

// requestBytes is the cache that one request of so many tokens takes on one GPU.
// A sliding layer holds its window, and the tokens of the step in flight.
func (m *Model) requestBytes(l Launch, tokens float64) float64 {
	held := m.fullLayers*tokens*m.layerBytesPerToken(l) + m.windowLayers*min(tokens, m.window+float64(l.StepTokens))*m.windowBytesPerToken(l)
	return (held + m.stateBytes/l.tensor()) / l.pipeline()
}

// isUniform reports whether a request's cache is simply its tokens times a constant. Only then do all versions of
// the engines mean the same by the capacity that they report.
func (m *Model) isUniform() bool { return m.windowLayers == 0 && m.stateBytes == 0 }

// activations is the peak of a step at full size: the feed-forward block or the sampler, whichever is larger.
func (m *Model) activations(l Launch) float64 {
	// The sampler sorts each sequence's logits, which takes several copies of them and their indices.
	const samplerBytesPerLogit, buffers = 14, 128 * MiB
	step := float64(l.StepTokens) * cmp.Or(l.ElementBytes, halfBytes)
	forward := step * (3*m.denseWidth/l.tensor() + 4*m.hidden)
	sampler := float64(min(l.Sequences, l.StepTokens))*m.vocabulary*samplerBytesPerLogit + step*m.hidden
	width := m.expertWidth / l.tensor()
	expertWorkspace := step * m.activeExperts * (max(2*width, m.hidden) + max(width, m.hidden))
	images := 0.0
	if !l.TextOnly { // the server encodes its largest image, or a step's worth, before the step
		const largestImageTokens = 16384 // as Qwen-VL's preprocessors allow
		images = float64(max(l.StepTokens, largestImageTokens)) * m.imageActivations * halfBytes / l.tensor()
	}
	return max(max(forward, sampler)+expertWorkspace, images) + buffers
}
