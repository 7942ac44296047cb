package engine

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"autotune/spaces"
)

// writtenFlag is a flag of the command, with the one word after it unless that is a flag.
type writtenFlag struct {
	spaces.Argument
	dashes, suffix string // what stands before and after the name in its word
}

// checkCommand checks the command's own flags against the help, and brings those of other versions up to date.
func (a *Adapter) checkCommand() error {
	if a.help == nil {
		return nil
	}
	args := a.Space.Command.Args
	_, isEngine := a.locate(args)
	kept := slices.Clone(args[:a.FlagsStart(args)])
	var errs []error
	// Even a switch takes a word here, so that "--switch true" is seen.
	for _, given := range a.Space.Command.Arguments(withArity{a.Installed, func(spaces.Flag) spaces.Arity { return spaces.OneValue }}) {
		w, words := writtenFlag{Argument: given}, args[given.Start:given.End]
		if w.Name == "" {
			kept = append(kept, words...)
			continue
		}
		w.dashes, w.suffix, _ = strings.Cut(words[0], w.Name)
		if translated, withValue, changed := a.translate(w); changed {
			if kept = append(kept, translated...); !withValue {
				kept = append(kept, words[1:]...)
			}
			continue
		}
		kept = append(kept, words...)
		switch problem, sure := a.flagProblem(w); {
		case problem == "":
		case sure && isEngine: // a script may take flags of its own
			errs = append(errs, a.Space.Errorf(a.Space.CommandLine, "%s", problem))
		default:
			a.warnf("%s", problem)
		}
	}
	a.Space.Command.Args = kept
	return errors.Join(errs...)
}

// translate returns the words that stand for a flag of another version, and whether its value goes with it.
func (a *Adapter) translate(w writtenFlag) (words []string, withValue, changed bool) {
	in, name := a.Installed, Dashed(w.Name)
	if !in.Lacks(name) {
		return nil, false, false
	}
	if other := in.otherName(name); other != "" {
		words = []string{"--" + other + w.suffix}
		if also := in.CLI.SplitOff[name]; also != "" && !in.Lacks(also) {
			words = append(words, "--"+also)
		}
		a.Notef("wrote --%s as %s in the command, as %s calls it", w.Name, strings.Join(words, " "), a.Label())
		return words, false, true
	}
	if other, _ := in.counterpart(name); other != "" {
		a.Notef("removed --%s from the command: %s has no such flag, and the nearest, --%s, takes other values", w.Name, a.Label(), other)
		return nil, true, true
	}
	if slices.Contains(in.CLI.Obsolete, name) {
		a.Notef("removed --%s from the command: %s no longer has or needs it", w.Name, a.Label())
		return nil, false, true
	}
	return nil, false, false
}

// flagProblem says what is wrong with a flag, and whether the engine is sure to refuse it.
func (a *Adapter) flagProblem(w writtenFlag) (problem string, sure bool) {
	in := a.Installed
	entry, described := in.describe(w.Name)
	if flag, isShort := in.abbreviated(w.Name); !described && isShort {
		entry, described = in.help[flag.ID], true
	}
	if !described {
		return a.nameProblem(w)
	}
	_, asWritten := in.help[w.Name]
	proper, value := strings.ToLower(Dashed(w.Name)), strings.Join(w.Values, "")
	isTruth := strings.EqualFold(value, "true") || strings.EqualFold(value, "false")
	switch {
	case !asWritten && (strings.ToLower(w.Name) != w.Name || in.CLI.DashesOnly && proper != w.Name):
		return fmt.Sprintf("%s has no flag %s%s; did you mean %q?", a.Label(), w.dashes, w.Name, proper), true
	case w.Joined && in.CLI.Help.NoEquals:
		return fmt.Sprintf("%s does not take %s%s=VALUE; use a space instead of =", a.Label(), w.dashes, w.Name), true
	case entry.flag.Arity == spaces.NoValue && w.Key == "" && (w.Joined || isTruth):
		off := cmp.Or(strings.Join(entry.flag.Off, " "), "leave it out")
		return fmt.Sprintf("in %s, --%s takes no value (on: %s; off: %s)", a.Label(), w.Name, cmp.Or(strings.Join(entry.flag.On, " "), "leave it out"), off), true
	case w.Key != "" || value == "" || strings.Contains(value, "{") || len(entry.choices) == 0 || slices.Contains(entry.choices, value):
		return "", false
	case slices.Contains(entry.choices, "off") && slices.Contains(in.CLI.Help.SwitchWords, value):
		return "", false
	}
	return a.refusedValue(entry, w.Name, value), true
}

func (a *Adapter) refusedValue(entry helpEntry, flag, value string) string {
	hint := spaces.DidYouMean(value, entry.choices)
	if i := slices.IndexFunc(entry.choices, func(choice string) bool { return strings.Contains(choice, strings.ToLower(value)) }); i >= 0 {
		hint = cmp.Or(hint, fmt.Sprintf("; did you mean %q?", entry.choices[i]))
	}
	return fmt.Sprintf("%s does not take %q for --%s (it takes %s)%s", a.Label(), value, flag, strings.Join(entry.choices, ", "), hint)
}

// nameProblem is sure only of a typo, as engines take flags that their help hides.
func (a *Adapter) nameProblem(w writtenFlag) (problem string, sure bool) {
	in, name := a.Installed, Dashed(w.Name)
	if in.CLI.Unlisted != nil && in.CLI.Unlisted.MatchString(name) {
		return "", false
	}
	if advice := in.CLI.Removed[name]; advice != "" {
		return fmt.Sprintf("%s has no flag --%s: %s", a.Label(), w.Name, advice), false
	}
	known := slices.Sorted(maps.Keys(in.help))
	longer := slices.DeleteFunc(slices.Clone(known), func(other string) bool { return !strings.HasPrefix(other, name) })
	if len(longer) > 1 && in.CLI.Help.Abbreviations {
		return fmt.Sprintf("%s%s is ambiguous in %s: it begins --%s", w.dashes, w.Name, a.Label(), strings.Join(longer, ", --")), false
	}
	hint := spaces.DidYouMean(name, known)
	if !in.hasHad(name) && slices.ContainsFunc(known, func(other string) bool { return isTypo(name, other) }) {
		return fmt.Sprintf("%s has no flag %s%s%s", a.Label(), w.dashes, w.Name, hint), true
	}
	return fmt.Sprintf("the help of %s does not list %s%s, so it may be rejected%s", a.Label(), w.dashes, w.Name, hint), false
}

// isTypo allows for fewer typos in a short name, and for none at its start, where real flags often differ by a letter.
func isTypo(name, other string) bool {
	const shortest, long = 4, 10
	if len(name) < shortest || !strings.HasPrefix(other, name[:1]) {
		return false
	}
	distance := levenshtein.ComputeDistance(name, other)
	return distance == 1 || distance == 2 && len(name) >= long
}

// hasHad reports whether some version of the engine is known to have the flag.
func (e *Engine) hasHad(name string) bool {
	return e.CLI.Aliases[name] != "" || slices.Contains(e.Memory.SizingFlags, name)
}

// Warnings lists what a study would change or refuse in a space's command.
func (in *Installed) Warnings(space *spaces.Space) (warnings []string) {
	a := Adapter{Adapted: Adapted{Installed: in, Space: space.Clone()}}
	err := a.checkCommand()
	for _, note := range a.Notes {
		warnings = append(warnings, note.Text)
	}
	if err != nil {
		warnings = append(warnings, strings.Split(err.Error(), "\n")...)
	}
	return warnings
}
