package memory

import (
	"cmp"
	"fmt"
	"math"
	"regexp"

	"github.com/tidwall/gjson"
)

// The kinds of layer, as Transformers names them. The last two are layers that have a feed-forward block and no more.
const (
	fullAttention    = "full_attention"
	slidingAttention = "sliding_attention"
	linearAttention  = "linear_attention"
	denseOnly        = "mlp"
	expertsOnly      = "moe"
)

var kindAliases = map[string]string{
	"attention": fullAttention, "*": fullAttention, "deepseek_sparse_attention": fullAttention, "indexed_attention": fullAttention,
	"chunked_attention": slidingAttention,
	"mamba":             linearAttention, "M": linearAttention, "-": denseOnly, "E": expertsOnly,
}

// layerReader adds up a model's layers.
type layerReader struct {
	config
	m       *Model
	modules []module
}

func (m *Model) readLayers(c config) ([]module, error) {
	r := &layerReader{config: c, m: m}
	if windowed := c.get("use_sliding_window").Type != gjson.False; c.number("sliding_window", "attention_chunk_size") > 0 && windowed {
		m.window = c.number("sliding_window", "attention_chunk_size")
	}
	oneBlockEach := c.get("hybrid_override_pattern").Str != "" || c.get("model_type").Str == "nemotron_h"
	for r.layer = range m.Layers {
		kind := r.kind()
		switch kind = cmp.Or(kindAliases[kind], kind); kind {
		case fullAttention, slidingAttention:
			if err := r.readAttention(kind == slidingAttention && m.window > 0); err != nil {
				return nil, err
			}
			if r.number("mamba_d_ssm") > 0 { // Falcon-H1 has both in each layer
				r.readState()
			}
		case linearAttention:
			if !r.readState() {
				return nil, fmt.Errorf("autotune does not know the state that layer %d keeps in place of a KV cache", r.layer)
			}
		case denseOnly, expertsOnly:
		default:
			return nil, fmt.Errorf("autotune does not know the type of layer %d, %q", r.layer, kind)
		}
		if sparse := r.hasExperts(); !oneBlockEach {
			r.readFeedForward(sparse)
		} else if kind == denseOnly || kind == expertsOnly {
			r.readFeedForward(kind == expertsOnly)
		}
	}
	return r.modules, nil
}

// kind reads the layer's type from whichever way the file has of saying it.
func (r *layerReader) kind() string {
	listed, letters := r.ofLayer("layer_types", "layers_block_type"), r.get("hybrid_override_pattern").Str
	fullAt := r.get("attn_layer_indices")
	fullFromOne := r.get("linear_attn_config").Get("full_attn_layers")
	interval, period, offset := int(r.number("full_attention_interval")), int(r.number("attn_layer_period")), int(r.number("attn_layer_offset"))
	pattern, slides := r.get("sliding_window_pattern", "_sliding_window_pattern", "global_attn_every_n_layers"), r.ofLayer("hybrid_layer_pattern")
	alternates, firstSliding := r.get("cache_implementation").Str == "hybrid", int(r.number("max_window_layers"))
	softmax := r.ofLayer("attn_type_list")
	fullOr := func(isFull bool, other string) string {
		if isFull {
			return fullAttention
		}
		return other
	}
	switch {
	case listed.Exists() && listed.Type != gjson.Null:
		return listed.String()
	case r.layer < len(letters):
		return letters[r.layer : r.layer+1]
	case isSet(fullAt):
		return fullOr(lists(fullAt, r.layer), linearAttention)
	case isSet(fullFromOne):
		return fullOr(lists(fullFromOne, r.layer+1), linearAttention)
	case softmax.Type == gjson.Number:
		return fullOr(softmax.Num == 1, linearAttention)
	case interval > 0:
		return fullOr((r.layer+1)%interval == 0, linearAttention)
	case period > 0:
		return fullOr(r.layer%period == offset, linearAttention)
	case slides.Type == gjson.Number:
		return fullOr(slides.Num == 0, slidingAttention)
	case pattern.Int() > 0:
		return fullOr(int64(r.layer+1)%pattern.Int() == 0, slidingAttention)
	case pattern.Str != "": // such as LLLG
		return fullOr(pattern.Str[r.layer%len(pattern.Str)] == 'G', slidingAttention)
	case alternates:
		return fullOr(r.layer%2 == 1, slidingAttention)
	}
	if window := r.m.window; window > 0 && window < float64(cmp.Or(r.m.Context, math.MaxInt)) && firstSliding == 0 && !slidesThroughout.MatchString(r.get("model_type").Str) {
		r.m.unread = append(r.m.unread, "sliding_window") // only the model's code says which layers have it
	}
	return fullOr(r.layer < firstSliding, slidingAttention)
}

// slidesThroughout matches the model types whose window, where the file names no layers, is in all of them.
var slidesThroughout = regexp.MustCompile(`^($|mi[sx]tral|ministral|phi|starcoder2|qwen)`)

// sharesCache reports whether the layer uses an earlier one's keys and values.
func (r *layerReader) sharesCache() bool {
	return r.layer >= r.m.Layers-int(r.number("num_kv_shared_layers"))
}

func (r *layerReader) readAttention(slides bool) error {
	m := r.m
	heads := r.number("num_attention_heads", "n_head")
	shape := headShape{kvHeads: cmp.Or(r.number("num_key_value_heads", "multi_query_group_num", "num_kv_heads"), heads)}
	if separate := r.get("new_decoder_architecture").Bool(); r.get("multi_query").Bool() && !separate {
		shape.kvHeads = 1
	}
	r.get("multi_query_attention") // says that multi_query_group_num is set
	shape.keySize = cmp.Or(r.number("head_dim", "kv_channels", "attention_head_dim"), m.hidden/heads)
	valueSize := r.number("v_head_dim")
	if slides {
		heads = cmp.Or(r.number("swa_num_attention_heads"), heads)
		shape.kvHeads, shape.keySize = cmp.Or(r.number("swa_num_key_value_heads"), shape.kvHeads), cmp.Or(r.number("swa_head_dim"), shape.keySize)
		valueSize = cmp.Or(r.number("swa_v_head_dim"), valueSize)
	} else {
		// Where keys serve as values too, the engines still keep both.
		if fewer := r.number("num_global_key_value_heads"); r.get("attention_k_eq_v").Bool() && fewer > 0 {
			shape.kvHeads = fewer
		}
		shape.keySize = cmp.Or(r.number("global_head_dim"), shape.keySize)
	}
	shape.valueSize = cmp.Or(valueSize, shape.keySize)

	output := heads * shape.valueSize * m.hidden
	query, keys := m.hidden*heads*shape.keySize, m.hidden*shape.kvHeads*(shape.keySize+shape.valueSize)
	if rank := r.number("kv_lora_rank"); rank > 0 {
		rotary, plain, queryRank := r.number("qk_rope_head_dim"), r.number("qk_nope_head_dim"), r.number("q_lora_rank")
		m.latentSize = rank + rotary
		query, keys = m.hidden*heads*(plain+rotary), m.hidden*m.latentSize+rank*heads*(plain+shape.valueSize)
		if queryRank > 0 {
			query = queryRank * (m.hidden + heads*(plain+rotary))
		}
		// Sparse attention picks tokens by an index, which holds a key of 8-bit floats and a scale for each 128 of them.
		if size, indexHeads := r.number("index_head_dim"), r.number("index_n_heads"); r.ofLayer("indexer_types").Str != "shared" {
			m.indexBytes += size + size/128*4
			query += size * (queryRank*indexHeads + m.hidden)
		}
	}
	if r.get("attn_output_gate", "attention_output_gate").Bool() {
		query += output
	}
	if r.get("model_type").Str == "jetmoe" { // its queries and outputs are experts too, and no key says so
		m.unread = append(m.unread, "num_local_experts")
	}
	r.add(attentionQuery, query)
	r.add(attentionKeys, keys)
	r.add(attentionOutput, output)

	count, before := &m.fullLayers, headShape{m.kvHeads, m.keySize, m.valueSize}
	if slides {
		count, before = &m.windowLayers, m.sliding
	}
	if *count > 0 && shape != before {
		return fmt.Errorf("the attention heads of layer %d differ from those before it, which autotune cannot size", r.layer)
	}
	if slides {
		m.sliding = shape
	}
	if !slides || m.fullLayers == 0 {
		m.kvHeads, m.keySize, m.valueSize = shape.kvHeads, shape.keySize, shape.valueSize
	}
	if !r.sharesCache() {
		*count++
	}
	return nil
}

// readState reads a layer that keeps a matrix for each head, and the last inputs of a short convolution.
func (r *layerReader) readState() (known bool) {
	var inner, keys, stateSize, kernel, inputs float64
	dtype := r.get("mamba_ssm_dtype", "mamba_ssm_cache_dtype").Str
	switch delta := newConfig(r.get("linear_attn_config"), ""); {
	case r.number("linear_num_value_heads") > 0: // a gated delta net
		stateSize, kernel = r.number("linear_key_head_dim"), r.number("linear_conv_kernel_dim")
		inner, keys = r.number("linear_num_value_heads")*r.number("linear_value_head_dim"), r.number("linear_num_key_heads")*stateSize
		inputs = 2*inner + 2*keys
	case delta.number("num_heads") > 0: // Kimi's delta attention, whose gates are of low rank
		stateSize, kernel, dtype = delta.number("head_dim"), delta.number("short_conv_kernel_size"), "float32"
		inner = delta.number("num_heads") * stateSize
		keys, inputs = inner, 3*inner
	default: // Mamba
		stateSize, kernel = r.number("ssm_state_size", "mamba_d_state"), r.number("conv_kernel", "mamba_d_conv")
		inner = cmp.Or(r.number("mamba_d_ssm"), r.number("mamba_num_heads", "mamba_n_heads")*r.number("mamba_head_dim", "mamba_d_head"),
			r.number("expand", "mamba_expand")*r.m.hidden)
		keys = r.number("n_groups", "mamba_n_groups") * stateSize
		inputs = 2*inner + 2*keys + 2*r.number("mamba_dt_rank")*inner/r.m.hidden
	}
	r.m.stateBytes += inner*stateSize*dtypeBytes(dtype) + (inner+2*keys)*max(kernel-1, 0)*halfBytes
	r.add(stateInput, r.m.hidden*inputs)
	r.add(stateOutput, r.m.hidden*inner)
	return inner*stateSize > 0
}

func (r *layerReader) experts() float64 {
	return r.number("n_routed_experts", "num_local_experts", "num_experts", "moe_num_experts")
}

func (r *layerReader) hasExperts() bool {
	listed, sparseAt, denseAt := r.ofLayer("mlp_layer_types"), r.get("moe_layers"), r.get("mlp_only_layers")
	first, last := int(r.number("first_k_dense_replace", "num_dense_layers", "moe_layer_start_index")), int(r.number("moe_layer_end_index"))
	frequency := r.ofLayer("moe_layer_freq") // a period, or a list of 0 and 1
	step := max(int(r.number("decoder_sparse_step", "interleave_moe_layer_step", "moe_layer_interval")), 1)
	period, offset := max(int(r.number("expert_layer_period", "moe_layer_freq")), 1), int(r.number("expert_layer_offset"))
	switch {
	case r.experts() <= 1:
		return false
	case listed.Str != "":
		return listed.Str != "dense"
	case isSet(sparseAt):
		return lists(sparseAt, r.layer)
	case r.layer < first, last > 0 && r.layer > last, lists(denseAt, r.layer), frequency.Raw == "0":
		return false
	}
	return (r.layer+1)%step == 0 && r.layer%period == offset
}

var (
	ungatedActivation = regexp.MustCompile(`^(quick_)?(gelu|relu|xielu)`)
	alwaysGated       = regexp.MustCompile(`gemma|bitnet`) // model types
)

func (r *layerReader) readFeedForward(sparse bool) {
	m, inputs := r.m, 2.0 // gate and up
	activation := r.get("mlp_hidden_act", "hidden_act", "activation_function", "activation", "afn").Str
	if ungatedActivation.MatchString(activation) && !alwaysGated.MatchString(r.get("model_type").Str) {
		inputs = 1
	}
	add := func(up, down *part, size float64) {
		r.add(up, inputs*size)
		r.add(down, size)
	}
	width := cmp.Or(r.number("intermediate_size", "ffn_hidden_size", "ffn_dim", "n_inner"), 4*m.hidden)
	denseWidth, expertWidth := cmp.Or(r.number("intermediate_size_mlp", "dense_intermediate_size"), width), cmp.Or(r.number("moe_intermediate_size"), width)
	active := r.number("num_experts_per_tok", "num_experts_per_token", "experts_per_token", "top_k_experts", "moe_k", "moe_topk", "moe_top_k")
	shared := cmp.Or(r.number("shared_expert_intermediate_size", "moe_shared_expert_intermediate_size", "shared_intermediate_size", "share_expert_dim"),
		r.number("n_shared_experts", "num_shared_experts", "num_shared_expert", "moe_num_shared_experts")*expertWidth)
	latent := r.number("moe_latent_size") // the experts work on a narrower copy of their input
	if r.get("use_double_wide_mlp").Bool() && r.sharesCache() {
		denseWidth *= 2
	}
	up, down, beside := expertsUp, expertsDown, r.get("enable_moe_block").Bool()
	if beside {
		up, down = besideUp, besideDown
	}
	if !sparse || beside {
		m.denseWidth = max(m.denseWidth, denseWidth)
		add(denseUp, denseDown, m.hidden*denseWidth)
	}
	if sparse {
		m.expertWidth, m.expertCount, m.activeExperts = expertWidth, r.experts(), active
		add(up, down, cmp.Or(latent, m.hidden)*r.experts()*expertWidth)
		add(sharedUp, sharedDown, m.hidden*shared)
		r.add(router, m.hidden*(r.experts()+2*latent))
	}
}

func (r *layerReader) add(p *part, count float64) {
	r.modules = append(r.modules, module{p, r.layer, count})
	*[]*float64{&r.m.parameters.attention, &r.m.parameters.dense, &r.m.parameters.experts}[p.class] += count
}
