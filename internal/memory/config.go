package memory

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"autotune/internal/textfile"
)

const maxLayers = 1000

// pythonNumber is what Python writes in JSON, and no other parser reads.
var pythonNumber = regexp.MustCompile(`\b(Infinity|NaN)\b`)

// parseConfig reads a config.json. It fails on a key that may change the cache and is not understood.
func parseConfig(path string, content []byte) (*Model, error) {
	decoded, _ := textfile.Decode(content)
	content = []byte(pythonNumber.ReplaceAllString(decoded, "0"))
	if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(content, new(json.RawMessage))); ok {
		return nil, fmt.Errorf("%s:%d: %w", path, 1+bytes.Count(content[:syntax.Offset], []byte("\n")), syntax)
	}
	top := gjson.ParseBytes(content)
	text := top
	for _, key := range []string{"text_config", "language_config", "llm_config"} {
		if nested := top.Get(key); nested.IsObject() {
			text = nested
		}
	}
	c := newConfig(text, cmp.Or(text.Get("model_type").Str, top.Get("model_type").Str+"_text"))
	m := &Model{
		Layers:     cmp.Or(int(c.number("num_hidden_layers", "num_layers", "n_layer")), len(c.get("layers_block_type").Array())),
		Heads:      int(c.number("num_attention_heads", "n_head")),
		Context:    int(c.number("max_position_embeddings", "seq_length", "n_positions")),
		hidden:     c.number("hidden_size", "n_embd"),
		vocabulary: c.number("vocab_size", "padded_vocab_size"),
	}
	if m.Layers == 0 || m.Layers > maxLayers || m.Heads == 0 || m.hidden == 0 || m.vocabulary == 0 {
		return nil, fmt.Errorf("%s: num_hidden_layers, num_attention_heads, hidden_size or vocab_size is missing or out of range", path)
	}
	modules, err := m.readLayers(c)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	m.readEmbeddings(top, c)
	m.mtp = hasMTP(top) || hasMTP(text)
	m.stored.plain = dtypeBytes(cmp.Or(c.get("dtype", "torch_dtype").Str, top.Get("dtype").Str, top.Get("torch_dtype").Str))
	m.unread = slices.Concat(m.unread, c.unread(), m.readQuantization(findQuantization(filepath.Dir(path), top, text), modules))
	slices.Sort(m.unread)
	m.unread = slices.Compact(m.unread)
	if slices.ContainsFunc(m.unread, func(key string) bool { return !weightKey.MatchString(key) }) {
		return nil, fmt.Errorf("%s: autotune does not know how these keys change the KV cache or the weights: %s", path, strings.Join(m.unread, ", "))
	}
	if m.fullLayers+m.windowLayers == 0 {
		return nil, fmt.Errorf("%s: no layer has a KV cache", path)
	}
	return m, nil
}

// readEmbeddings counts what is outside the layers: the tables of tokens, and the towers that embed images and sound.
func (m *Model) readEmbeddings(top gjson.Result, c config) {
	p := &m.parameters
	p.table, p.tables = m.vocabulary*m.hidden, 1
	outer, inner := top.Get("tie_word_embeddings"), c.get("tie_word_embeddings")
	if outer.Type == gjson.False || inner.Type == gjson.False && (!outer.Bool() || c.own["tie_word_embeddings"].Exists()) { // tied is the default
		p.tables = 2
	}
	p.layerTables = float64(m.Layers) * c.number("hidden_size_per_layer_input") * (c.number("vocab_size_per_layer_input") + 3*m.hidden)
	for _, key := range []string{"vision_config", "audio_config"} {
		tower := newConfig(top.Get(key), "")
		width := tower.number("embed_dim", "d_model", "hidden_size", "vt_hidden_size")
		inner := cmp.Or(tower.number("intermediate_size", "encoder_ffn_dim", "vt_intermediate_size"), 4*width)
		size := tower.number("depth", "num_hidden_layers", "encoder_layers", "vt_num_hidden_layers") * width * (4*width + 2*inner)
		if p.vision += size; size == 0 && tower.number("num_blocks") > 0 { // a conformer, whose blocks are not counted
			m.unread = append(m.unread, key)
		}
		merged := tower.number("spatial_merge_size") // a token is made of a square of patches
		m.imageActivations += merged * merged * (4*width + 2*inner)
	}
	switch top.Get("model_type").Str {
	case "gemma3":
		m.WholeImageTokens = int(top.Get("mm_tokens_per_image").Int())
	case "paligemma":
		m.WholeImageTokens = int(c.number("num_image_tokens"))
	}
	if c.get("use_bidirectional_attention").Str == "vision" {
		m.WholeImageTokens = 32 * 78 // Gemma 4's video: so many frames of so many tokens
	}
}

func dtypeBytes(dtype string) float64 {
	if dtype == "float32" {
		return 4
	}
	return halfBytes
}
