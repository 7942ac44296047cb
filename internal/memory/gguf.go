package memory

import (
	"cmp"
	"fmt"

	gguf "github.com/gpustack/gguf-parser-go"
)

func readGGUF(path string) (m *Model, err error) {
	defer func() { // the parser panics on a key of the wrong type
		if fault := recover(); fault != nil {
			m, err = nil, fmt.Errorf("%s: bad GGUF metadata: %v", path, fault)
		}
	}()
	file, err := gguf.ParseGGUFFile(path, gguf.SkipLargeMetadata())
	if err != nil {
		return nil, fmt.Errorf("%s: not a readable GGUF file: %w", path, err)
	}
	a := file.Architecture()
	if a.BlockCount == 0 || a.BlockCount > maxLayers || a.AttentionHeadCount == 0 || a.EmbeddingLength == 0 {
		return nil, fmt.Errorf("%s: its metadata describes no attention layers", path)
	}
	headSize := float64(a.EmbeddingLength) / float64(a.AttentionHeadCount)
	m = &Model{
		Context: int(a.MaximumContextLength), Heads: int(a.AttentionHeadCount), Layers: int(a.BlockCount),
		hidden: float64(a.EmbeddingLength), vocabulary: float64(a.VocabularyLength), window: float64(a.AttentionSlidingWindow),
		kvHeads: float64(cmp.Or(a.AttentionHeadCountKV, a.AttentionHeadCount)),
		keySize: cmp.Or(float64(a.AttentionKeyLength), headSize), valueSize: cmp.Or(float64(a.AttentionValueLength), headSize),
	}
	if a.AttentionKeyLengthMLA > 0 {
		m.latentSize = m.keySize
	}
	fullHeads := 0.0
	for layer := range m.Layers {
		isLastOf := func(period uint32) bool { return period > 0 && (layer+1)%int(period) == 0 }
		slides := !isLastOf(a.AttentionSlidingWindowPattern)
		if layer < len(a.AttentionSlidingWindowLayers) {
			slides = a.AttentionSlidingWindowLayers[layer]
		}
		kvHeads := m.kvHeads
		if layer < len(a.AttentionHeadCountKVs) {
			kvHeads = float64(a.AttentionHeadCountKVs[layer])
		}
		switch {
		case a.AttentionKVFromStartLayerCount > 0 && layer >= int(a.AttentionKVFromStartLayerCount): // it uses an earlier layer's cache
		case kvHeads == 0, a.FullAttentionInterval > 0 && !isLastOf(a.FullAttentionInterval):
			const stateElementBytes = 4
			m.stateBytes += float64(a.SSMInnerSize) * float64(a.SSMStateSize+a.SSMConvolutionKernel) * stateElementBytes
		case slides && m.window > 0:
			m.windowLayers++
			m.sliding = headShape{kvHeads, cmp.Or(float64(a.AttentionKeyLengthSWA), m.keySize), cmp.Or(float64(a.AttentionValueLengthSWA), m.valueSize)}
		default:
			m.fullLayers++
			fullHeads += kvHeads
		}
	}
	if m.fullLayers > 0 {
		m.kvHeads = fullHeads / m.fullLayers
	}
	if m.fullLayers+m.windowLayers == 0 {
		return nil, fmt.Errorf("%s: no layer has a KV cache", path)
	}
	// Its tensors load as they are stored, so they count as so many weights of one byte.
	m.fileBytes, m.weightCount = float64(file.ModelSize), float64(file.ModelParameters)
	m.parameters, m.stored = parameters{tables: 1, dense: max(m.fileBytes, 1)}, precision{plain: halfBytes, attention: 1, dense: 1, experts: 1}
	return m, nil
}
