package engine

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"autotune/internal/memory"
	"autotune/spaces"
)

// Tuning is what decides whether the settings that gain most are worth offering.
type Tuning struct {
	TensorFlag, ReplicaFlag, ExpertFlag string
	ExpertsSpanReplicas                 bool // expert parallelism divides the experts among the replicas too
	SpeculationFlags                    *regexp.Regexp
	// RuledOut says why a value of one of the engine's flags cannot start or gain anything, or returns "".
	RuledOut func(flag string, value spaces.Value, on Target) string
}

// Target is what a value is judged against.
type Target struct {
	Model      *memory.Model // nil if it is not known
	Capability float64       // the GPUs' compute capability, or 0
	// Cautious rules out what depends on something that is not known. That suits values of ours, and not the user's.
	Cautious bool

	// [Installed.RuledOut] fills in the rest.
	Flags            // of the command
	Context     int  // the longest request, or 0
	HasDefaults bool // the parameter may also leave the choice to the engine
}

// Needs says why a value that needs something of the model is ruled out, or returns "".
func (t Target) Needs(what string, has func(*memory.Model) bool) string {
	switch {
	case t.Model == nil && t.Cautious:
		return "the model has not been read, so it may have no " + what
	case t.Model != nil && !has(t.Model):
		return "the model has no " + what
	}
	return ""
}

// Requantizes says why weights cannot be quantized as they load, or returns "".
func (t Target) Requantizes() string {
	if t.HasDefaults && t.Model != nil && t.Model.IsQuantized() {
		return "the checkpoint is already quantized"
	}
	return ""
}

// Backend says why a kernel is ruled out, given whether it runs on these GPUs and is the engine's own choice there.
func (t Target) Backend(runs, isDefault bool) string {
	switch {
	case t.Capability == 0 && t.Cautious:
		return "the GPU's compute capability is not known"
	case t.Capability == 0:
	case !runs:
		return fmt.Sprintf("it does not run on a GPU of compute capability %.1f", t.Capability)
	case isDefault && t.HasDefaults:
		return "it is the engine's own choice on this GPU"
	}
	return ""
}

// RuledOut says, for each of a parameter's values, why it is not worth a launch, or "". What the command has stays.
func (in *Installed) RuledOut(p *spaces.Param, command spaces.Command, on Target) []string {
	reasons := make([]string, len(p.Values))
	own, _ := in.Setting(command, p.Name)
	on.Flags, on.HasDefaults = in.Read(command), slices.ContainsFunc(p.Values, spaces.Value.IsNull)
	if on.Context = on.Count(in.Memory.ContextFlag); on.Model != nil {
		on.Context = cmp.Or(on.Context, on.Model.Context)
	}
	for i, value := range p.Values {
		isOn, isSwitch := value.Bool()
		switch {
		case p.Flag() != p.Name, value.IsNull(), value.Equal(own):
		case in.sets(p, in.Tuning.ExpertFlag):
			if count, _ := value.Float(); isSwitch && isOn || count > 1 {
				reasons[i] = on.Needs("experts", (*memory.Model).HasExperts)
			}
		case in.Tuning.RuledOut != nil:
			reasons[i] = in.Tuning.RuledOut(in.Flag(p.Name).ID, value, on)
		}
	}
	return reasons
}

func (in *Installed) sets(p *spaces.Param, flag string) bool {
	return flag != "" && p.Flag() != "" && in.Flag(p.Name).ID == in.Flag(flag).ID
}

// ParamFor returns the space's parameter that sets a flag under any of its spellings, or nil.
func (in *Installed) ParamFor(space *spaces.Space, flag string) *spaces.Param {
	if i := slices.IndexFunc(space.Params, func(p *spaces.Param) bool { return in.sets(p, flag) }); i >= 0 {
		return space.Params[i]
	}
	return nil
}

// SetsLayout reports whether a parameter is a kind of parallelism.
func (in *Installed) SetsLayout(p *spaces.Param) bool {
	return in.sets(p, in.Tuning.TensorFlag) || in.sets(p, in.Tuning.ReplicaFlag) || in.sets(p, in.Tuning.ExpertFlag)
}

// Speculates reports whether a parameter bears on speculative decoding.
func (in *Installed) Speculates(p *spaces.Param) bool {
	return in.Tuning.SpeculationFlags != nil && p.Flag() != "" && in.Tuning.SpeculationFlags.MatchString(Dashed(p.Flag()))
}

// CachesPrefixes reports whether a parameter turns prefix caching on or off.
func (in *Installed) CachesPrefixes(p *spaces.Param) bool {
	return in.sets(p, in.Memory.PrefixCacheFlag)
}

// TunesDrafts reports whether the space tunes speculation in detail, and does not merely switch it.
func (a *Adapter) TunesDrafts() bool {
	return len(slices.DeleteFunc(slices.Clone(a.Space.Params), func(p *spaces.Param) bool { return !a.Speculates(p) })) > 1
}

// lacksOwn returns the value that the command gives a parameter, if that can take the flag away but not keep it.
func (a *Adapter) lacksOwn(name string) (own spaces.Value, lacks bool) {
	p := a.Space.Param(name)
	own, isSet := a.Setting(a.Space.Command, name)
	return own, isSet && p != nil && slices.ContainsFunc(p.Values, spaces.Value.IsNull) && !slices.ContainsFunc(p.Values, own.Equal)
}

// KeepOwn lets the search choose the value that the command gives a parameter.
func (a *Adapter) KeepOwn(names ...string) {
	for _, name := range names {
		if own, lacks := a.lacksOwn(name); lacks {
			p := a.Space.Param(name)
			p.Values = append(p.Values, own)
			a.Notef("added the command's own value to %s", name)
		}
	}
}

// KeepOwnQuantization drops a parameter that would take the command's own quantization away, which its checkpoint may need.
func (a *Adapter) KeepOwnQuantization(name string) {
	if own, lacks := a.lacksOwn(name); lacks {
		a.Drop("the command sets it to "+own.String(), name)
	}
}

// FitLayouts narrows the parallelism of a space to so many GPUs. A layout with less tensor parallelism than the
// command's gets replicas on the GPUs that this frees, so that the winner can take the command's place. More replicas
// than that would measure the same server again, unless they share the experts.
// A fixed load cannot grow with the GPUs, so no layout then takes more than the command does.
func (ad *Adapted) FitLayouts(gpus int, fixedLoad bool) error {
	a := &Adapter{Adapted: *ad}
	defer func() { *ad = a.Adapted }()
	tensor, replicas, experts := a.ParamFor(a.Space, a.Tuning.TensorFlag), a.ParamFor(a.Space, a.Tuning.ReplicaFlag), a.ParamFor(a.Space, a.Tuning.ExpertFlag)
	if !a.Space.Adapt || !a.Space.LoadPerGPU || tensor == nil || tensor.Numbers() == nil {
		return nil
	}
	f := a.Read(a.Space.Command)
	layout := f.Parallelism()
	own := degree(layout.Tensor) * degree(layout.Data)
	most, why := gpus/max(layout.GPUs()/own, 1), fmt.Sprintf("a trial can have %d GPUs", gpus)
	switch {
	case f.OnCPU(), gpus == 0:
		most, why = 1, "no GPU is visible"
	case layout.SharedReplicas:
		most, why = 1, "the command's replicas share their GPUs"
	case most < own:
		most, why = 1, fmt.Sprintf("the command takes %d GPUs, and %d can be used here", layout.GPUs(), gpus)
	case gpus == 1:
		why = "a trial can have one GPU"
	case fixedLoad:
		most, why = own, "the load of a measure command cannot grow with the GPUs"
	}
	for _, p := range []*spaces.Param{tensor, replicas, experts} {
		if p == nil {
			continue
		} else if most < 2 {
			a.Drop(why, p.Name)
			continue
		}
		if p != experts && p.Numbers() != nil {
			addDivisors(p, own)
		}
		a.KeepValues(p.Name, why, func(v spaces.Value) bool { count, _ := v.Float(); return count <= float64(most) })
	}
	return a.constrainReplicas(own, fixedLoad)
}

// addDivisors offers the layouts of a command whose GPUs the listed counts do not divide, such as 6 or 16.
func addDivisors(p *spaces.Param, gpus int) {
	for n := 1; n <= gpus; n++ {
		if value := spaces.Number(float64(n)); gpus%n == 0 && (n == gpus || n&(n-1) != 0) && !slices.ContainsFunc(p.Values, value.Equal) {
			p.Values = append(p.Values, value)
		}
	}
}

func (a *Adapter) constrainReplicas(own int, fixedLoad bool) error {
	tensor, replicas, experts := a.ParamFor(a.Space, a.Tuning.TensorFlag), a.ParamFor(a.Space, a.Tuning.ReplicaFlag), a.ParamFor(a.Space, a.Tuning.ExpertFlag)
	if tensor == nil || replicas == nil {
		return nil
	}
	name := strings.NewReplacer("-", "_", ".", "_").Replace
	gpus := name(tensor.Name) + " * " + name(replicas.Name)
	fills := fmt.Sprintf("%s == (%s > %d ? %[2]s : %[3]d)", gpus, name(tensor.Name), own)
	switch sharesExperts := experts != nil && a.Tuning.ExpertsSpanReplicas && !fixedLoad; {
	case own == 1 && sharesExperts:
		return a.Space.SetCondition(replicas, name(experts.Name)+" == true")
	case own == 1:
		a.Drop("replicas of a server on one GPU would measure it again", replicas.Name)
		return nil
	case sharesExperts:
		return a.Space.Constrain(fmt.Sprintf("%s || %s == true && %s > %d", fills, name(experts.Name), gpus, own))
	}
	return a.Space.Constrain(fills)
}
