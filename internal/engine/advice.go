package engine

import (
	"cmp"
	"encoding/json"
	"path"
	"regexp"
	"slices"
	"strings"

	"autotune/spaces"
)

// Advice is how a space for one command differs from its engine's shipped space.
type Advice struct {
	Shipped     []byte // the text of that space, or nil if the engine has none
	Dropped     []string
	Params      []Param // one that the shipped space has replaces it
	Constraints []string

	Preset, PresetWhy string   // empty for the shipped workload
	Models            []string // names to send requests to
	Objective         string
}

// Param is a parameter worth tuning. The command's own value is still to be added to its values.
type Param struct {
	Name      string
	Values    []any
	When, Why string
}

// Adviser builds the advice for one command.
type Adviser struct {
	Flags
	Advice
}

// Advise says what to tune for a command, and under what load.
func (in *Installed) Advise(command spaces.Command) Advice {
	a := &Adviser{Flags: in.Read(command), Advice: Advice{Objective: "p99-ttft"}}
	a.chooseWorkload()
	// Whoever takes so little of a GPU has left the rest to something else.
	if share := a.Number(in.Memory.ShareFlag); share > 0 && share <= 0.6 {
		a.Drop(in.Memory.ShareFlag)
	}
	if own := a.Text("quantization"); own != "" && own != "fp8" { // its checkpoint may need it
		a.Drop("quantization")
	}
	if in.Init.Advise != nil {
		in.Init.Advise(a)
	}
	if a.Shipped, _ = spaces.ShippedText(in.Name + ".yaml"); a.Shipped == nil {
		a.guessParams()
	}
	return a.Advice
}

// Tune adds a parameter.
func (a *Adviser) Tune(name, why string, values ...any) {
	a.Params = append(a.Params, Param{Name: name, Values: values, Why: why})
}

// Drop leaves parameters of the shipped space out.
func (a *Adviser) Drop(names ...string) { a.Dropped = append(a.Dropped, names...) }

var visionModel = regexp.MustCompile(`(?i)[-_.]vl\b|vision|llava|internvl|smolvlm|pixtral`)

func (a *Adviser) chooseWorkload() {
	const shortestAgentContext = 16384
	tools, vision := false, visionModel.MatchString(path.Base(a.Model()))
	for _, c := range a.candidates() {
		tools, vision = tools || a.Text(c.Init.ToolFlags...) != "", vision || a.Text(c.Init.VisionFlags...) != ""
	}
	switch context := a.Number(a.Memory.ContextFlag); {
	case tools && (context == 0 || context >= shortestAgentContext):
		a.Preset, a.PresetWhy = "agent", "The command parses tool calls. Add api: messages if your agents use /v1/messages."
		a.Objective = "p99-itl" // where a stall behind another agent's prefill shows
	case vision:
		a.Preset, a.PresetWhy = "vision", "The model seems to take images. Use chat if you send none."
	}
}

// LoRANames returns the names in a flag that lists LoRA adapters as NAME=PATH, PATH or JSON.
func (a *Adviser) LoRANames(flag string) (names []string) {
	for _, given := range a.GreedyArguments(a.withImplied(a.Command, a.Implied(a.Command))) {
		if given.Flag.ID != flag {
			continue
		}
		for _, value := range given.Values {
			var described []struct {
				Name     string
				LoraName string `json:"lora_name"`
			}
			if json.Unmarshal([]byte("["+strings.Trim(value, "[]")+"]"), &described) != nil {
				name, _, _ := strings.Cut(value, "=")
				names = append(names, name)
			}
			for _, adapter := range described {
				names = append(names, cmp.Or(adapter.Name, adapter.LoraName))
			}
		}
	}
	return names
}

// TuneSpeculation makes one flag the switch of speculative decoding, with off among its values. The parameters, and
// the command's other flags that match draftFlags, go when it is off.
func (a *Adviser) TuneSpeculation(switchName string, draftFlags *regexp.Regexp, params ...Param) {
	a.Tune(switchName, "Speculation. null is off, which wins when drafts are often rejected or the load is high.", nil)
	for _, given := range a.GreedyArguments(a.Command) {
		name := WithKey(given.Flag.ID, given.Key)
		known := func(p Param) bool { return p.Name == name || a.Flag(p.Name).ID == name }
		if draftFlags.MatchString(name) && !known(Param{Name: switchName}) && !slices.ContainsFunc(params, known) {
			params = append(params, Param{Name: name})
		}
	}
	for _, p := range params {
		p.When = strings.NewReplacer("-", "_", ".", "_").Replace(switchName) + " != nil"
		a.Params = append(a.Params, p)
	}
	if a.Preset != "agent" {
		a.Objective = "mean-tpot" // drafts speed up tokens, not the first one, and lengthen the gaps between chunks
	}
}
