package memory

import (
	_ "embed"
	"regexp"
	"strconv"

	"github.com/tidwall/gjson"
)

// config is an object in a Hugging Face config.json, where one thing goes by several names. It notes which keys were
// asked for, so that a key which no formula used can be told from one that was understood.
type config struct {
	own, defaults map[string]gjson.Result
	asked         map[string]bool

	layer    int // the layer that is being read
	perLayer map[int]map[string]gjson.Result
}

func newConfig(object gjson.Result, modelType string) config {
	c := config{own: object.Map(), defaults: gjson.Parse(typeDefaults).Map()[modelType].Map(), asked: map[string]bool{}, perLayer: map[int]map[string]gjson.Result{}}
	for index, overrides := range c.get("per_layer_config").Map() {
		layer, _ := strconv.Atoi(index)
		c.perLayer[layer] = overrides.Map()
	}
	return c
}

// get returns the first of the keys that the file has, or else the model type's default.
func (c config) get(keys ...string) gjson.Result {
	for _, key := range keys {
		c.asked[key] = true
	}
	for _, object := range []map[string]gjson.Result{c.perLayer[c.layer], c.own, c.defaults} {
		var found gjson.Result
		for _, key := range keys {
			if value := object[key]; value.Exists() && !isSet(found) {
				found = value
			}
		}
		if found.Exists() {
			return found
		}
	}
	return gjson.Result{}
}

// ofLayer is get for a key that may hold a list with a value for each layer.
func (c config) ofLayer(keys ...string) gjson.Result {
	value := c.get(keys...)
	if value.IsArray() {
		return value.Get(strconv.Itoa(c.layer))
	}
	return value
}

// number returns a positive number, or 0.
func (c config) number(keys ...string) float64 {
	const largest = 1 << 32
	if value := c.ofLayer(keys...); value.Type == gjson.Number && value.Num > 0 && value.Num <= largest {
		return value.Num
	}
	return 0
}

func isSet(value gjson.Result) bool {
	return value.Type == gjson.True || value.Num != 0 || value.Str != "" || value.Get("*").Exists() || value.Get("0").Exists()
}

// lists reports whether a list of layers' numbers has this one.
func lists(list gjson.Result, layer int) bool {
	return list.Get("#(==" + strconv.Itoa(layer) + ")").Exists()
}

var (
	// shapeKey matches the name of a key that may change the cache or the weights.
	shapeKey = regexp.MustCompile(`head|layer|expert|moe|mlp|ffn|(^|_)kv|att(n|ention)|window|swa|mamba|ssm|conv|state|(^|_)dim|size|width|rank|` +
		`block|index|compress|sparse|share|cache|recurren|loop|steps|quant|hybrid|encoder|ngram|^(n|num|d)_|_num$|_config$`)
	// harmlessKey matches those of them that change neither: numerics, routing, training, generation, and the layers for
	// speculation, which a server loads only when asked.
	harmlessKey = regexp.MustCompile(`eps|drop|rope|rotary|bias|scal(e|ar|ing)|norm|_ln|multipliers?$|softcap|clip|clamp|temperature|sink|init|loss|router|routing|` +
		`mtp|nextn|token_(id|index)|_act(ivation)?(_fn|_func)?$|implementation|kernels|fp32|flash|logn|upcast|^_|^output_|^use_cache$|overlap|renormalize|` +
		`^(n|num_expert|topk)_groups?$|beam|num_return|logits_to_keep|ngram_size$|^(mamba_)?chunk_size|^(ep|tp|moe_topk)_size$|^index_(topk|skip_topk_offset|topk_freq)$|` +
		`^(vision|audio|quantization|generation)_config$|^(mm|vision|image|video|spatial)_|^parallel_attn$|^n_ctx$|^qk_head_dim$|^sliding_window_size$|^time_step_|` +
		`^transformers|^is_\w+_config$|llm_compressor|labels|^dim_model_base$|^word_embed_proj_dim$`)
	// weightKey matches those that leave the cache alone, so that the size of the model's files makes up for them.
	weightKey = regexp.MustCompile(`expert|moe|mlp|ffn|intermediate|quant|^(vision|audio)_config$`)
)

// unread names the keys that are set, may change the model's shape, and were never asked for.
func (c config) unread() (keys []string) {
	note := func(object map[string]gjson.Result) {
		for key, value := range object {
			if !c.asked[key] && isSet(value) && shapeKey.MatchString(key) && !harmlessKey.MatchString(key) {
				keys = append(keys, key)
			}
		}
	}
	note(c.own)
	for _, overrides := range c.perLayer {
		note(overrides)
	}
	return keys
}

// typeDefaults is what Transformers assumes for each model type. Files leave these out, above all in a text_config.
//
//go:embed defaults.json
var typeDefaults string
