package engine

import (
	"regexp"
	"slices"

	"autotune/spaces"
)

// withArity is an engine's dialect, but for how many words each flag takes.
type withArity struct {
	*Installed
	arity func(spaces.Flag) spaces.Arity
}

func (d withArity) Flag(name string) spaces.Flag {
	flag := d.Installed.Flag(name)
	flag.Arity = d.arity(flag)
	return flag
}

// soundsLikeSwitch stands in for the help where there is none.
var soundsLikeSwitch = regexp.MustCompile(`^(enable|disable|no)-`)

func (e *Engine) likelyArity(flag spaces.Flag) spaces.Arity {
	if flag.Arity == spaces.UnknownArity && (flag.Negated || soundsLikeSwitch.MatchString(flag.ID) || slices.Contains(e.CLI.Switches, flag.ID)) {
		return spaces.NoValue
	}
	return flag.Arity
}

// PositionalAt finds the first of the engine's arguments that is neither a flag nor a flag's value.
func (in *Installed) PositionalAt(command spaces.Command) (int, bool) {
	for _, a := range command.Arguments(withArity{in, in.likelyArity}) {
		if a.Name == "" {
			return a.Start, true
		}
	}
	return 0, false
}

func (in *Installed) positional(command spaces.Command) string {
	if i, found := in.PositionalAt(command); found {
		return command.Args[i]
	}
	return ""
}

// GreedyArguments gives each flag all the words up to the next, as no help may be there to say which flags take lists.
func (in *Installed) GreedyArguments(command spaces.Command) []spaces.Argument {
	return command.Arguments(withArity{in, func(spaces.Flag) spaces.Arity { return spaces.ManyValues }})
}
