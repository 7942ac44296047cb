package engine

import (
	"cmp"
	"encoding/json"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"autotune/spaces"
)

// Advice is how a space for one command differs from its engine's shipped space.
type Advice struct {
	Shipped     string // empty if the engine has none
	Drop        []string
	Add         []Knob // one that the shipped space has replaces it
	Constraints []string

	Preset, PresetWhy string   // empty for the shipped workload
	Models            []string // names to send requests to
	Objective         string
}

// Knob is a parameter worth tuning. The command's own value is still to be added to its values.
type Knob struct {
	Name      string
	Values    []any
	When, Why string
}

// adviser reads one command.
type adviser struct {
	*Installed
	Advice
	command spaces.Command
}

// Uninspected returns the engine as far as it is known without asking it.
func (e *Engine) Uninspected(environ []string) *Installed {
	return &Installed{Engine: e, environ: environ}
}

// Advise says what to tune for a command, and under what load.
func (in *Installed) Advise(command spaces.Command) Advice {
	a := &adviser{Installed: in, command: command, Advice: Advice{Shipped: in.Name + ".yaml", Objective: "p99-ttft"}}
	a.chooseWorkload()
	// Whoever takes so little of a GPU has left the rest to something else.
	if share, ok := a.number(in.memoryShare); ok && share <= 0.6 {
		a.Drop = append(a.Drop, in.memoryShare)
	}
	switch in.Engine {
	case &vllm:
		a.adviseVLLM()
	case &sglang:
		a.adviseSGLang()
	case &llamacpp:
		a.adviseLlamaCpp()
	default:
		a.adviseUnknown()
	}
	return a.Advice
}

func (a *adviser) text(flags ...string) string {
	for _, flag := range flags {
		if value, isSet := a.setting(a.command, flag); isSet && flag != "" {
			return value.String()
		}
	}
	return ""
}

// SpelledAs returns the name under which a command sets a flag that was renamed, or else the name given.
func (in *Installed) SpelledAs(command spaces.Command, flag string) string {
	for old, renamed := range in.renamed {
		other := map[string]string{old: renamed, renamed: old}[flag]
		if _, isSet := command.Flag(in, other); other != "" && isSet {
			return other
		}
	}
	return flag
}

func (a *adviser) isOn(flag string) bool { return a.text(flag) == "true" }

func (a *adviser) number(flag string) (float64, bool) {
	number, _, err := humanize.ParseSI(strings.Replace(a.text(flag), "K", "k", 1))
	return number, err == nil
}

func (a *adviser) add(name, why string, values ...any) {
	a.Add = append(a.Add, Knob{Name: name, Values: values, Why: why})
}

// ModelOf returns the model as the command names it, or "".
func (in *Installed) ModelOf(command spaces.Command) string {
	a := adviser{Installed: in, command: command}
	if in.Engine == &llamacpp {
		return a.text("model", "hf-repo", "hf", "hfr")
	}
	if in.helpStyle == argparseHelp {
		return cmp.Or(a.text("model", "model-path"), in.positional(command))
	}
	return a.text("model", "model-path")
}

var visionModel = regexp.MustCompile(`(?i)[-_.]vl\b|vision|llava|internvl|smolvlm|pixtral`)

func (a *adviser) chooseWorkload() {
	const shortestAgentContext = 16384
	context, _ := a.number(a.contextFlag)
	switch {
	case a.text("tool-call-parser", "enable-auto-tool-choice") != "" && (context <= 0 || context >= shortestAgentContext):
		a.Preset, a.PresetWhy = "agent", "The command parses tool calls. Add api: messages if your agents use /v1/messages."
		a.Objective = "p99-itl" // where a stall behind another agent's prefill shows
	case a.text("mmproj") != "" || visionModel.MatchString(path.Base(a.ModelOf(a.command))):
		a.Preset, a.PresetWhy = "vision", "The model seems to take images. Use chat if you send none."
	}
}

// adapters returns the names in a flag that lists LoRA adapters as NAME=PATH, PATH or JSON.
func (a *adviser) adapters(flag string) (names []string) {
	for _, given := range a.flagsOf(a.command) {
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

// speculate makes one flag the switch of speculation, with off among its values. The knobs, and whatever else in the
// command belongs to it, go when it is off.
func (a *adviser) speculate(switchName string, belongs *regexp.Regexp, knobs ...Knob) {
	a.add(switchName, "Speculation. null is off, which wins where drafts miss or the load is high.", nil)
	for _, given := range a.flagsOf(a.command) {
		name := withKey(given.Flag.ID, given.Key)
		known := func(knob Knob) bool { return knob.Name == name || a.Flag(knob.Name).ID == name }
		if belongs.MatchString(name) && !known(Knob{Name: switchName}) && !slices.ContainsFunc(knobs, known) {
			knobs = append(knobs, Knob{Name: name})
		}
	}
	for _, knob := range knobs {
		knob.When = strings.NewReplacer("-", "_", ".", "_").Replace(switchName) + " != nil"
		a.Add = append(a.Add, knob)
	}
	if a.Preset != "agent" {
		a.Objective = "mean-tpot" // drafts speed up tokens, not the first one, and lengthen the gaps between chunks
	}
}

var quantizedCache = regexp.MustCompile(`^(i?q\d|(nv|mx)?fp[48]|int[48])`)

// IsLossy reports whether a value of a flag that has lossy values is one too.
func IsLossy(value spaces.Value) bool { return quantizedCache.MatchString(value.String()) }

// Offers reports whether the engine has a flag, under this name or an earlier or later one. With no help to go by, it may.
func (in *Installed) Offers(flag string) bool {
	for old, renamed := range in.renamed {
		if flag == old && !in.lacks(renamed) || flag == renamed && !in.lacks(old) {
			return true
		}
	}
	return !in.lacks(flag)
}
