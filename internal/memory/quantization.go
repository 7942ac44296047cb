package memory

import (
	"cmp"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
)

// module is the weights of one part of one layer.
type module struct {
	*part
	layer int
	count float64
}

// part is a matrix, or a few, that a checkpoint quantizes alike.
type part struct {
	class int      // which of attention, dense and experts it counts as
	names []string // that checkpoints give it within a layer
}

const (
	attentionClass = iota
	denseClass
	expertsClass
)

func newPart(class int, owners, matrices string) *part {
	p := &part{class: class}
	for owner := range strings.FieldsSeq(owners) {
		for matrix := range strings.FieldsSeq(matrices) {
			p.names = append(p.names, owner+"."+matrix)
		}
	}
	return p
}

const (
	attentionNames = "self_attn attn mixer"
	stateNames     = "linear_attn mamba mixer"
	denseNames     = "mlp feed_forward mixer"
	sharedNames    = "mlp.shared_expert mlp.shared_experts feed_forward.shared_expert block_sparse_moe.shared_experts mixer.shared_experts shared_mlp share_expert"
	expertNames    = "mlp.experts.0 feed_forward.experts.0 block_sparse_moe.experts.0 mixer.experts.0 moe.experts.0"
	upNames        = "up_proj gate_up_proj w1"
	downNames      = "down_proj w2"
)

var (
	attentionQuery         = newPart(attentionClass, attentionNames, "q_proj q_b_proj qkv_proj")
	attentionKeys          = newPart(attentionClass, attentionNames, "k_proj kv_b_proj qkv_proj")
	attentionOutput        = newPart(attentionClass, attentionNames, "o_proj")
	stateInput             = newPart(attentionClass, stateNames, "in_proj in_proj_qkv in_proj_qkvz")
	stateOutput            = newPart(attentionClass, stateNames, "out_proj")
	denseUp, denseDown     = newPart(denseClass, denseNames, upNames), newPart(denseClass, denseNames, downNames)
	sharedUp, sharedDown   = newPart(denseClass, sharedNames, upNames), newPart(denseClass, sharedNames, downNames)
	expertsUp, expertsDown = newPart(expertsClass, expertNames, upNames), newPart(expertsClass, expertNames, downNames)
	// Where experts run beside the dense block, they are not under its name.
	besideUp, besideDown = newPart(expertsClass, "moe.experts.0", upNames), newPart(expertsClass, "moe.experts.0", downNames)
	router               = &part{class: denseClass} // never quantized
)

// findQuantization also looks in the file that ModelOpt writes beside config.json.
func findQuantization(folder string, top, text gjson.Result) gjson.Result {
	beside, _ := readSmall(filepath.Join(folder, "hf_quant_config.json"))
	for _, q := range []gjson.Result{top.Get("quantization_config"), text.Get("quantization_config"), top.Get("compression_config"), gjson.ParseBytes(beside)} {
		if nested := q.Get("quantization"); nested.IsObject() {
			return nested
		} else if q.IsObject() {
			return q
		}
	}
	return gjson.Result{}
}

// schemeBytes is the size of a weight under a quantization scheme, with its share of the scales. It is 0 if not known.
func schemeBytes(scheme gjson.Result) float64 {
	c := newConfig(scheme, "")
	name := strings.ToLower(c.get("quant_method").Str + c.get("quant_algo").Str + c.get("dtype").Str)
	bits, group, scaleBits := c.number("bits", "w_bit", "num_bits"), c.number("group_size"), 16.0
	switch {
	case bits > 0:
	case strings.Contains(name, "nvfp4"):
		bits, group = 4, 16
	case strings.Contains(name, "fp4"), strings.Contains(name, "int4"), strings.Contains(name, "w4"), c.get("load_in_4bit").Bool():
		bits = 4
	case strings.Contains(name, "fp8"), strings.Contains(name, "int8"), c.get("load_in_8bit").Bool():
		bits = 8
	default:
		return 0
	}
	if strings.Contains(name, "fp4") || c.get("type").Str == "float" {
		scaleBits = 8
	}
	if bits < 8 {
		bits += max(scaleBits/cmp.Or(group, 128), 0.25)
	}
	return bits / 8
}

// readQuantization gives each module the precision of the last rule that names it. It returns the keys that it cannot read.
func (m *Model) readQuantization(q gjson.Result, modules []module) (unread []string) {
	if !q.IsObject() {
		return nil
	}
	if q.Get("kv_cache_scheme.num_bits").Num == 8 || q.Get("kv_cache_quant_algo").Str == "FP8" {
		m.kvBytes = 1
	}
	sizes, known := make([]float64, len(modules)), true
	selector := newSelector(modules)
	set := func(pattern string, size float64) {
		selected, ok := selector.find(pattern)
		known = known && ok && size > 0
		for _, i := range selected {
			sizes[i] = size
		}
		if strings.Contains(pattern, "lm_head") && m.parameters.tables == 2 && size != halfBytes {
			m.stored.head = size
		}
	}
	groups, layers := q.Get("config_groups"), q.Get("quantized_layers")
	switch whole := q.Get("global_quant_config.weight"); {
	case whole.IsObject():
		set("Linear", schemeBytes(whole))
	case !isSet(groups) && !isSet(layers):
		set("Linear", schemeBytes(q))
	}
	for _, isGeneral := range []bool{true, false} { // a module's name comes before its class
		for _, group := range groups.Get("@values").Array() {
			targets := group.Get("targets").Array()
			if len(targets) == 0 {
				targets = []gjson.Result{{Str: "Linear"}}
			}
			for _, target := range targets {
				if (target.Str == "Linear") == isGeneral {
					set(target.Str, schemeBytes(group.Get("weights")))
				}
			}
		}
	}
	for _, key := range []string{"quantized_layers", "extra_config", "dynamic", "layer_quant_config"} {
		q.Get(key).ForEach(func(name, scheme gjson.Result) bool {
			if weight := scheme.Get("weight"); weight.IsObject() {
				scheme = weight
			}
			if expression, skipped := strings.CutPrefix(name.Str, "-:"); skipped {
				set("re:"+expression, halfBytes)
			} else if size := schemeBytes(scheme); key == "dynamic" && size > 0 {
				set("re:"+strings.TrimPrefix(name.Str, "+:"), size)
			} else if key != "dynamic" && scheme.IsObject() {
				set(name.Str, size)
			}
			return true
		})
	}
	for _, key := range []string{"ignore", "modules_to_not_convert", "exclude_modules", "exclude", "ignored_layers", "llm_int8_skip_modules"} {
		for _, name := range q.Get(key).Array() {
			set(name.Str, halfBytes)
		}
	}
	if !known {
		return []string{"quantization_config"}
	}
	var bytes, counts [3]float64
	for i, module := range modules {
		bytes[module.class] += module.count * cmp.Or(sizes[i], halfBytes)
		counts[module.class] += module.count
	}
	mean := func(class int) float64 { return cmp.Or(bytes[class]/max(counts[class], 1), halfBytes) }
	m.stored.attention, m.stored.dense, m.stored.experts = mean(attentionClass), mean(denseClass), mean(expertsClass)
	return nil
}

// selector finds the modules that a checkpoint's pattern names: a class, a path with wildcards, or "re:" and an expression.
type selector struct {
	modules     []module
	found       map[string][]int // a file may name each matrix of each expert
	expressions int
}

func newSelector(modules []module) *selector {
	return &selector{modules: modules, found: map[string][]int{}}
}

var (
	layerPath    = regexp.MustCompile(`layers\.(\d+|\*)(.*)`)
	expertNumber = regexp.MustCompile(`experts\.(\d+|\*)`)
	otherTower   = regexp.MustCompile(`^[^\d]*(vis(ion|ual)|audio|mtp)`)
)

func (s *selector) find(pattern string) (selected []int, ok bool) {
	const maxExpressions = 200
	pattern = expertNumber.ReplaceAllString(pattern, "experts.0")
	if selected, ok = s.found[pattern]; ok {
		return selected, true
	}
	var matches func(layer int, name string) bool
	if text, isExpression := strings.CutPrefix(pattern, "re:"); isExpression {
		expression, err := regexp.Compile(text)
		if s.expressions++; err != nil || s.expressions > maxExpressions {
			return nil, false
		}
		matches = func(layer int, name string) bool {
			return expression.MatchString("model.language_model.model.layers." + strconv.Itoa(layer) + "." + name)
		}
	} else if !otherTower.MatchString(pattern) {
		only, path := -1, pattern
		if parts := layerPath.FindStringSubmatch(pattern); parts != nil {
			if number, err := strconv.Atoi(parts[1]); err == nil {
				only = number
			}
			path = parts[2]
		}
		path = "." + strings.Trim(path, ".*") + "."
		matches = func(layer int, name string) bool {
			return (only < 0 || layer == only) && (path == ".." || path == ".Linear." || strings.Contains("."+name+".", path))
		}
	}
	for i, module := range s.modules {
		if matches != nil && slices.ContainsFunc(module.names, func(name string) bool { return matches(module.layer, name) }) {
			selected = append(selected, i)
		}
	}
	s.found[pattern] = selected
	return selected, true
}
