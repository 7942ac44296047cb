package engine

import (
	"regexp"
	"slices"
	"strings"

	"autotune/internal/termtext"
	"autotune/spaces"
)

// HelpStyle is how an argument parser prints its help and reads its flags.
type HelpStyle struct {
	// Definition matches the first line of a flag's definition, giving the definition and the start of its description.
	// Descriptions name flags too, so only the indentation tells them apart.
	Definition    *regexp.Regexp
	Abbreviations bool     // the start of a flag's name will do
	NoEquals      bool     // it refuses --flag=value
	SwitchWords   []string // that it takes besides on and off
}

// Argparse is the style of Python's argparse.
var Argparse = &HelpStyle{Definition: regexp.MustCompile(`^  (--?[A-Za-z](?:\S| \S)*)(?: {2,}(.*))?\s*$`), Abbreviations: true}

var (
	helpName    = regexp.MustCompile(`(?:^|, +)(--?[A-Za-z][\w-]*)`)
	helpDefault = regexp.MustCompile(`default: '?([^\s,)']+)'?[,)]`)
	helpChoices = regexp.MustCompile(`^\[?\{([^{}]+)\}\]?$|^[\[<]([\w-]+(?:\|[\w-]+)+)[\]>]$`)
	helpAllowed = regexp.MustCompile(`allowed values: (\w+(?:, \w+)+)`)
)

// helpEntry is one spelling of a flag, as the installed engine describes it.
type helpEntry struct {
	flag    spaces.Flag
	choices []string // empty if any value may do
}

// parseHelp indexes flags by each of their spellings, without dashes.
func parseHelp(style *HelpStyle, text string) map[string]helpEntry {
	entries := map[string]helpEntry{}
	var definition string
	var description []string
	finish := func() {
		if words := strings.Join(description, " "); definition != "" && !strings.Contains(words, "has been removed") {
			addDefinition(entries, definition, words)
		}
	}
	for line := range strings.Lines(termtext.StripEscapes(text)) {
		if match := style.Definition.FindStringSubmatch(strings.TrimRight(line, "\r\n")); match != nil {
			finish()
			definition, description = match[1], strings.Fields(match[2])
		} else {
			description = append(description, strings.Fields(line)...)
		}
	}
	finish()
	return entries
}

func addDefinition(entries map[string]helpEntry, definition, description string) {
	var spellings []string
	var metavar string
	for _, at := range helpName.FindAllStringSubmatchIndex(definition, -1) {
		spellings = append(spellings, definition[at[2]:at[3]])
		metavar = strings.TrimSpace(definition[at[3]:])
	}
	on, off := splitForms(spellings, metavar)
	entry := helpEntry{choices: choicesIn(metavar, description)}
	flag := &entry.flag
	if match := helpDefault.FindStringSubmatch(description); match != nil {
		flag.Default = strings.NewReplacer("enabled", "true", "disabled", "false").Replace(match[1])
	}
	if len(on) == 0 { // only --no-X, so X is on unless it is given
		flag.ID, flag.Default = strings.TrimPrefix(longForm(off), "--no-"), ""
	} else {
		flag.ID = strings.TrimLeft(longForm(on), "-")
	}
	flag.Arity, flag.On, flag.Off = switchForms(longForm(on), longForm(off), metavar, entry.choices)
	if earlier, defined := entries[flag.ID]; defined && flag.Arity == spaces.NoValue { // --X and --no-X, defined apart
		flag.On, flag.Off = firstGiven(flag.On, earlier.flag.On), firstGiven(flag.Off, earlier.flag.Off)
	}
	flag.Spelling = "--" + flag.ID
	entries[flag.ID] = entry
	for _, spelling := range spellings {
		flag.Spelling, flag.Negated = spelling, slices.Contains(off, spelling)
		entries[strings.TrimLeft(spelling, "-")] = entry
	}
}

func firstGiven(words, otherwise []string) []string {
	if words != nil {
		return words
	}
	return otherwise
}

// splitForms sorts a switch's spellings into on and off. A short one goes with the long one that follows it.
func splitForms(spellings []string, metavar string) (on, off []string) {
	for i, spelling := range spellings {
		if metavar == "" && strings.HasPrefix(longForm(spellings[i:]), "--no-") {
			off = append(off, spelling)
		} else {
			on = append(on, spelling)
		}
	}
	return on, off
}

func longForm(spellings []string) string {
	if i := slices.IndexFunc(spellings, func(s string) bool { return strings.HasPrefix(s, "--") }); i >= 0 {
		return spellings[i]
	}
	return strings.Join(spellings[:min(1, len(spellings))], "")
}

func switchForms(on, off, metavar string, choices []string) (arity spaces.Arity, onWords, offWords []string) {
	switch {
	case metavar == "":
		return spaces.NoValue, slices.Collect(strings.FieldsSeq(on)), slices.Collect(strings.FieldsSeq(off)) // nil for a form that it lacks
	case strings.HasSuffix(metavar, " ...]"):
		return spaces.ManyValues, nil, nil
	case slices.Contains(choices, "off"):
		return spaces.OneValue, []string{on, "on"}, []string{on, "off"}
	case slices.Equal(choices, []string{"0", "1"}):
		return spaces.OneValue, []string{on, "1"}, []string{on, "0"}
	case strings.HasPrefix(metavar, "["): // an optional value, as in --flag=False
		return spaces.OneValue, []string{on}, []string{on + "=False"}
	}
	return spaces.OneValue, []string{on, "true"}, []string{on, "false"}
}

// choicesIn leaves out ['a', 'b'], which lists known values of a flag that takes others too.
func choicesIn(metavar, description string) []string {
	match := helpChoices.FindStringSubmatch(metavar)
	if match == nil {
		match = helpAllowed.FindStringSubmatch(description)
	}
	if match == nil || strings.Contains(match[0], "...") {
		return nil
	}
	return strings.FieldsFunc(strings.Join(match[1:], ""), func(r rune) bool { return r == ',' || r == '|' || r == ' ' })
}
