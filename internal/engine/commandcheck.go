package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"autotune/spaces"
)

// WarningPrefix begins a note that changed nothing, and that the user should act on.
const WarningPrefix = "WARNING: "

// InspectIfInstalled is [Engine.Inspect], but an engine that is absent or silent is only a note.
func (e *Engine) InspectIfInstalled(ctx context.Context, space *spaces.Space, machine Machine) (*Installed, []string, error) {
	const unchecked = ", so no flag's name or value is checked"
	if _, _, err := e.find(ctx, space, machine); err == nil {
		installed, notes, err := e.Inspect(ctx, space, machine)
		if err == nil && installed.help == nil && e.helpStyle != nil {
			notes = append(notes, WarningPrefix+e.Name+" is not installed, or printed no help"+unchecked)
		}
		return installed, notes, err
	}
	absent := fmt.Sprintf("%s%q is not installed, or not on PATH%s", WarningPrefix, space.Command.Args[0], unchecked)
	installed, notes, err := e.Suppose(space, machine)
	return installed, append([]string{absent}, notes...), err
}

// Suppose fits a space to the engine as far as it is known without asking it.
func (e *Engine) Suppose(space *spaces.Space, machine Machine) (*Installed, []string, error) {
	a := adaptation{installed: e.Uninspected(machine.Environ), space: space, host: machine.Host}
	a.ask = func(string) (string, error) { return "", errors.New("not installed") }
	err := a.run()
	return a.installed, a.notes, err
}

// writtenFlag is a flag of the command, with the one word after it unless that is a flag.
type writtenFlag struct {
	spaces.Argument
	dashes, suffix string // what stands before and after the name in its word
}

// checkCommand holds the command's own flags against the help, and brings those of other versions up to date.
func (a *adaptation) checkCommand() error {
	if a.installed.help == nil {
		return nil
	}
	args := a.space.Command.Args
	_, isEngine := a.installed.locate(args)
	kept := slices.Clone(args[:a.installed.FlagsStart(args)])
	var errs []error
	// Even a switch takes a word here, so that "--switch true" is seen.
	for _, given := range a.space.Command.Arguments(withArity{a.installed, func(spaces.Flag) spaces.Arity { return spaces.OneValue }}) {
		w, words := writtenFlag{Argument: given}, args[given.Start:given.End]
		if w.Name == "" {
			kept = append(kept, words...)
			continue
		}
		w.dashes, w.suffix, _ = strings.Cut(words[0], w.Name)
		if modern, withValue, changed := a.modernise(w); changed {
			if kept = append(kept, modern...); !withValue {
				kept = append(kept, words[1:]...)
			}
			continue
		}
		kept = append(kept, words...)
		switch fault, sure := a.faultOf(w); {
		case fault == "":
		case sure && isEngine: // a script may take flags of its own
			errs = append(errs, a.space.Errorf(a.space.CommandLine, "%s", fault))
		default:
			a.notef("%s%s", WarningPrefix, fault)
		}
	}
	a.space.Command.Args = kept
	return errors.Join(errs...)
}

// modernise returns the words that stand for a flag of another version, and whether its value goes with it.
func (a *adaptation) modernise(w writtenFlag) (words []string, withValue, changed bool) {
	in, name := a.installed, dashed(w.Name)
	if !in.lacks(name) {
		return nil, false, false
	}
	if other := in.otherName(name); other != "" {
		words = []string{"--" + other + w.suffix}
		if also := in.splitOff[name]; also != "" && !in.lacks(also) {
			words = append(words, "--"+also)
		}
		a.notef("wrote --%s as %s in the command, as %s calls it", w.Name, strings.Join(words, " "), a.engine())
		return words, false, true
	}
	if other, _ := in.counterpart(name); other != "" {
		a.notef("took --%s out of the command: %s has no such flag, and the nearest, --%s, takes other values", w.Name, a.engine(), other)
		return nil, true, true
	}
	if slices.Contains(in.obsolete, name) {
		a.notef("took --%s out of the command: %s no longer has or needs it", w.Name, a.engine())
		return nil, false, true
	}
	return nil, false, false
}

// faultOf says what is wrong with a flag, and whether the engine is sure to refuse it.
func (a *adaptation) faultOf(w writtenFlag) (fault string, sure bool) {
	in := a.installed
	entry, described := in.describe(w.Name)
	if flag, isShort := in.abbreviated(w.Name); !described && isShort {
		entry, described = in.help[flag.ID], true
	}
	if !described {
		return a.faultOfName(w)
	}
	_, asWritten := in.help[w.Name]
	proper, value := strings.ToLower(dashed(w.Name)), strings.Join(w.Values, "")
	_, isTruth := map[string]bool{"true": true, "false": false}[strings.ToLower(value)]
	switch {
	case !asWritten && (strings.ToLower(w.Name) != w.Name || in.dashesOnly && proper != w.Name):
		return fmt.Sprintf("%s has no flag %s%s; did you mean %q?", a.engine(), w.dashes, w.Name, proper), true
	case w.Joined && in.helpStyle == llamaHelp:
		return fmt.Sprintf("%s does not take %s%s=VALUE; write a space for the =", a.engine(), w.dashes, w.Name), true
	case entry.flag.Arity == spaces.NoValue && w.Key == "" && (w.Joined || isTruth):
		off := cmp.Or(strings.Join(entry.flag.Off, " "), "leave it out")
		return fmt.Sprintf("in %s, --%s takes no value (on: %s; off: %s)", a.engine(), w.Name, cmp.Or(strings.Join(entry.flag.On, " "), "leave it out"), off), true
	case w.Key != "" || value == "" || strings.Contains(value, "{") || len(entry.choices) == 0 || slices.Contains(entry.choices, value):
		return "", false
	case in.helpStyle == llamaHelp && slices.Contains(entry.choices, "off") && slices.Contains(llamaSwitchWords, value):
		return "", false
	}
	return a.refusedValue(entry, w.Name, value), true
}

var llamaSwitchWords = []string{"1", "0", "-1", "true", "false", "enabled", "disabled"}

func (a *adaptation) refusedValue(entry helpEntry, flag, value string) string {
	hint := spaces.DidYouMean(value, entry.choices)
	if i := slices.IndexFunc(entry.choices, func(choice string) bool { return strings.Contains(choice, strings.ToLower(value)) }); i >= 0 {
		hint = cmp.Or(hint, fmt.Sprintf("; did you mean %q?", entry.choices[i]))
	}
	return fmt.Sprintf("%s does not take %q for --%s (it takes %s)%s", a.engine(), value, flag, strings.Join(entry.choices, ", "), hint)
}

var optimisationLevel = regexp.MustCompile(`^O\d?$`) // vLLM's -O3

// faultOfName is sure only of a slip of the hand, as engines take flags that their help hides.
func (a *adaptation) faultOfName(w writtenFlag) (fault string, sure bool) {
	in, name := a.installed, dashed(w.Name)
	if optimisationLevel.MatchString(name) {
		return "", false
	}
	if advice := in.removed[name]; advice != "" {
		return fmt.Sprintf("%s has no flag --%s: %s", a.engine(), w.Name, advice), false
	}
	known := slices.Sorted(maps.Keys(in.help))
	longer := slices.DeleteFunc(slices.Clone(known), func(other string) bool { return !strings.HasPrefix(other, name) })
	if len(longer) > 1 && in.helpStyle == argparseHelp {
		return fmt.Sprintf("%s%s is ambiguous in %s: it begins --%s", w.dashes, w.Name, a.engine(), strings.Join(longer, ", --")), false
	}
	hint := spaces.DidYouMean(name, known)
	if !in.isFamiliar(name) && slices.ContainsFunc(known, func(other string) bool { return isSlip(name, other) }) {
		return fmt.Sprintf("%s has no flag %s%s%s", a.engine(), w.dashes, w.Name, hint), true
	}
	return fmt.Sprintf("the help of %s does not list %s%s, so it may be refused%s", a.engine(), w.dashes, w.Name, hint), false
}

// isSlip allows for fewer slips in a short name, and for none at its start: tp-size and dp-size are both flags.
func isSlip(name, other string) bool {
	const shortest, long = 4, 10
	if len(name) < shortest || !strings.HasPrefix(other, name[:1]) {
		return false
	}
	distance := levenshtein.ComputeDistance(name, other)
	return distance == 1 || distance == 2 && len(name) >= long
}

// isFamiliar reports whether some version of the engine is known to have the flag.
func (e *Engine) isFamiliar(name string) bool {
	return e.aliases[name] != "" || e.sizing != nil && slices.Contains(e.sizing.flags, name)
}

// Doubts lists what a study would change or refuse in a space's command, and leaves the space as it is.
func (in *Installed) Doubts(space *spaces.Space) []string {
	a := adaptation{installed: in, space: new(*space)}
	if err := a.checkCommand(); err != nil {
		a.notes = append(a.notes, strings.Split(err.Error(), "\n")...)
	}
	for i, note := range a.notes {
		a.notes[i] = strings.TrimPrefix(note, WarningPrefix)
	}
	return a.notes
}
