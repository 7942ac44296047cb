package engine

import (
	"cmp"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"autotune/internal/container"
	"autotune/spaces"
)

// Flags reads the values of one command's flags.
type Flags struct {
	*Installed
	Command spaces.Command
	value   func(flag string) spaces.Value // null if the flag is not set
}

// Read returns the flags that a command sets, itself or through its config file.
func (in *Installed) Read(command spaces.Command) Flags {
	return Flags{in, command, func(flag string) spaces.Value {
		value, _ := in.Setting(command, flag)
		return value
	}}
}

// Setting returns the value that a command gives a flag, itself or as [Installed.Implied] says.
func (in *Installed) Setting(command spaces.Command, flag string) (spaces.Value, bool) {
	if value, isSet := command.Flag(in, flag); isSet {
		return value, true
	}
	return in.withImplied(command, in.Implied(command)).Flag(in, flag)
}

// Text returns the value of the first of the flags that is set, or "".
func (f Flags) Text(flags ...string) string {
	for _, flag := range flags {
		if flag == "" {
			continue
		}
		if value := f.value(flag); !value.IsNull() {
			return value.String()
		}
	}
	return ""
}

// IsOn reports whether a switch is on.
func (f Flags) IsOn(flag string) bool {
	on, _ := f.value(flag).Bool()
	return on
}

// Number is 0 for a flag that is not set to a positive number or size.
func (f Flags) Number(flag string) float64 {
	number, _ := f.ParseSize(f.Text(flag))
	return max(number, 0)
}

// Count is [Flags.Number] as an int.
func (f Flags) Count(flag string) int { return int(min(f.Number(flag), math.MaxInt32)) }

// Getenv returns a variable as the server would see it.
func (f Flags) Getenv(name string) string {
	value, _ := spaces.Command{Env: container.ServerEnviron(f.Command, f.environ)}.Getenv(name)
	return value
}

// Model returns the model as the command names it, or "".
func (f Flags) Model() string {
	start := f.FlagsStart(f.Command.Args)
	at, found := f.PositionalAt(f.Command)
	// A model that comes first overrides the config file's.
	if model := f.Text(f.CLI.ModelFlags...); !f.CLI.PositionalModel || model != "" && (!found || at != start) {
		return model
	}
	return f.positional(f.Command)
}

// OnCPU reports whether the server is sure to use no GPU.
func (f Flags) OnCPU() bool { return f.Placement.OnCPU != nil && f.Placement.OnCPU(f) }

var size = regexp.MustCompile(`^(-?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)(?:([kmgtKMGT])(i?))?$`)

// ParseSize reads a flag's number, which may have a suffix: 16k is 16,000, and 16K and 16Ki are 16,384.
// With [CLI.SISizes], only a suffix with an i is a power of two.
func (e *Engine) ParseSize(word string) (float64, bool) {
	match := size.FindStringSubmatch(word)
	if match == nil {
		return 0, false
	}
	number, err := strconv.ParseFloat(match[1], 64)
	prefix, base := strings.ToUpper(match[2]), 1000.0
	if match[3] == "i" || prefix == match[2] && !e.CLI.SISizes {
		base = 1024
	}
	return number * math.Pow(base, float64(strings.Index(" KMGT", cmp.Or(prefix, " ")))), err == nil
}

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
