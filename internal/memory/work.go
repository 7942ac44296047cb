package memory

import "cmp"

// Work is what one step asks of each GPU of a tensor-parallel group, over all of the model's layers.
type Work struct {
	Layers float64
	// ActivationBytes is one token's hidden state, which the GPUs exchange twice in a layer.
	ActivationBytes float64

	// Every step reads the dense weights, and those experts that its tokens choose.
	DenseBytes, ExpertBytes float64
	ExpertShare             float64 // of the experts, those that one token chooses
	RoutedBytes             float64 // a token's copies of its hidden state, one for each chosen expert
	DenseFLOPs, ExpertFLOPs float64 // for each token
	OutputFLOPs             float64 // for each token that is sampled
	WeightBytes             float64 // of one weight

	// A token's cache in the layers of full and of sliding attention, and a request's in those of linear attention.
	FullBytes, WindowBytes, StateBytes float64
	CacheElementBytes                  float64
	Window                             float64
	// For each pair of a token and one before it.
	FullFLOPs, WindowFLOPs float64
}

// Work is that of a launch.
func (m *Model) Work(l Launch) Work {
	plain, p := cmp.Or(l.ElementBytes, halfBytes), m.parameters
	whole, _ := m.weights(l)
	matrices := max(p.attention+p.dense+p.experts, 1)
	weightBytes := (whole - (p.table*p.tables+p.vision+p.layerTables)*plain) / matrices
	weightBytes = min(max(weightBytes, 0.25), plain)
	perByte := 1.0
	if m.weightCount > 0 { // the parameters count a file's bytes
		perByte = m.weightCount / matrices
	}
	tensor := l.tensor()
	pair := 2 * float64(m.Heads) * (m.keySize + m.valueSize) / tensor
	w := Work{
		Layers: float64(m.Layers), ActivationBytes: m.hidden * plain, WeightBytes: weightBytes / perByte,
		DenseBytes: ((p.attention+p.dense)*weightBytes + p.table*plain) / tensor, DenseFLOPs: 2 * perByte * (p.attention + p.dense) / tensor,
		OutputFLOPs: 2 * p.table / tensor,
		FullBytes:   m.fullLayers * m.layerBytesPerToken(l), WindowBytes: m.windowLayers * m.windowBytesPerToken(l), StateBytes: m.stateBytes / tensor,
		CacheElementBytes: cmp.Or(l.KeyBytes, m.kvBytes, plain), Window: m.window,
		FullFLOPs: m.fullLayers * pair, WindowFLOPs: m.windowLayers * pair,
	}
	if p.experts > 0 {
		w.ExpertShare = min(max(m.activeExperts, 1)/m.expertCount, 1)
		w.RoutedBytes = w.Layers * w.ActivationBytes * max(m.activeExperts, 1)
		w.ExpertBytes, w.ExpertFLOPs = p.experts*weightBytes/tensor, 2*p.experts*w.ExpertShare/tensor
	}
	return w
}
