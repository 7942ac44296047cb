package scaffold

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"autotune/spaces"
)

// unitSetting is a line of a unit's [Service], with those that continue it.
type unitSetting struct {
	line       int
	key, value string
}

// serviceSettings also reads what "systemctl cat" prints: a unit followed by its drop-ins, in which an empty value resets a key.
func serviceSettings(text string) (settings []unitSetting) {
	section, pending, start := "[Service]", "", 0
	for i, line := range strings.Split(text+"\n", "\n") {
		if line = strings.TrimSpace(line); strings.HasPrefix(line, "#") || strings.HasPrefix(line, ";") {
			continue
		}
		if pending == "" {
			start = i + 1
		}
		if before, continues := strings.CutSuffix(line, `\`); continues {
			pending += before + " "
			continue
		}
		line, pending = pending+line, ""
		key, value, isSetting := strings.Cut(line, "=")
		switch key, value = strings.TrimSpace(key), strings.TrimSpace(value); {
		case strings.HasPrefix(line, "["):
			section = line
		case section != "[Service]":
		case isSetting && value == "":
			settings = slices.DeleteFunc(settings, func(s unitSetting) bool { return s.key == key })
		case flagLine.MatchString(line) && len(settings) > 0: // it lost the backslash before it
			settings[len(settings)-1].value += " " + line
		case isSetting:
			settings = append(settings, unitSetting{start, key, value})
		}
	}
	return settings
}

var (
	unitSpecifier = regexp.MustCompile(`%[%A-Za-z]`)
	// nameOfUnit names a container after its unit. A trial names its own.
	nameOfUnit    = regexp.MustCompile(`\s--name[= ]+\S*%[nNpi]\S*`)
	unitReference = regexp.MustCompile(`\$\$|\$\{(\w+)\}`)
	loneReference = regexp.MustCompile(`^\$\w+$`)
)

// scriptOfUnit writes a systemd unit's ExecStart, with its environment.
func (r *reader) scriptOfUnit(text string) (string, error) {
	settings := serviceSettings(text)
	var command spaces.Command
	var starts []unitSetting
	var files []string
	for _, s := range settings {
		value, err := r.withoutSpecifiers(s, settings)
		switch {
		case !slices.Contains([]string{"ExecStart", "Environment", "EnvironmentFile"}, s.key):
			r.noteUnitSetting(s)
		case err != nil:
			return "", err
		case s.key == "ExecStart":
			starts = append(starts, unitSetting{s.line, s.key, strings.TrimLeft(value, "-+!")})
		case s.key == "EnvironmentFile":
			files = append(files, strings.TrimPrefix(value, "-"))
		default:
			words, err := splitWords(value, true)
			if err != nil {
				return "", r.errorf(s.line, "Environment: %w", err)
			}
			for _, word := range words {
				if !assignment.MatchString(word) {
					return "", r.errorf(s.line, `Environment takes NAME=VALUE; put quotes around a value with spaces, as in "NAME=a b"`)
				}
				name, value, _ := strings.Cut(word, "=")
				command = command.WithEnv(name, value)
			}
		}
	}
	for _, path := range files { // they override Environment, wherever they stand
		var read bool
		if command, read = readVariables(command, path); read {
			r.notef("the variables of %s are included, as that file is now", path)
		} else {
			r.notef("EnvironmentFile %s cannot be read from here: export its variables before a study", path)
		}
	}
	if len(starts) == 0 {
		return "", r.errorf(0, "this systemd unit has no ExecStart under [Service]; give the whole service, as \"systemctl cat NAME\" prints it")
	} else if len(starts) > 1 {
		return "", r.errorf(starts[1].line, "this systemd unit has another ExecStart on line %d; give one", starts[0].line)
	}
	r.pinnedLine = starts[0].line
	return r.scriptOfExecStart(starts[0].value, command)
}

func (r *reader) scriptOfExecStart(line string, command spaces.Command) (string, error) {
	line, literal := strings.CutPrefix(line, ":")
	words, err := splitWords(line, true)
	if err != nil {
		return "", r.errorf(0, "ExecStart: %w", err)
	} else if len(words) > 1 && strings.HasPrefix(words[0], "@") { // the second word only names the process
		words = append([]string{words[0][1:]}, words[2:]...)
	}
	for _, word := range words {
		value, isSet := command.Getenv(strings.TrimPrefix(word, "$"))
		switch {
		case literal:
			command.Args = append(command.Args, word)
		case loneReference.MatchString(word) && !isSet:
			r.notef("%s is not set in the unit: the study takes it as one word from its environment", word)
			command.Args = append(command.Args, standInFor(word[1:]))
		case loneReference.MatchString(word):
			split, err := splitWords(value, false)
			if err != nil {
				return "", r.errorf(0, "%s: %w", word, err)
			}
			command.Args = append(command.Args, split...)
		default:
			command.Args = append(command.Args, unitReference.ReplaceAllStringFunc(word, func(reference string) string {
				name := strings.Trim(reference, "${}")
				if value, isSet := command.Getenv(name); isSet {
					return value
				} else if name == "" {
					return "$"
				}
				return standInFor(name)
			}))
		}
	}
	if len(command.Args) > 1 && filepath.Base(command.Args[0]) == "env" {
		command.Args[0] = "env" // so that its assignments are read as the server's environment
	}
	return r.shellWithStandIns(command), nil
}

func (r *reader) withoutSpecifiers(s unitSetting, settings []unitSetting) (value string, err error) {
	return unitSpecifier.ReplaceAllStringFunc(nameOfUnit.ReplaceAllString(s.value, ""), func(specifier string) string {
		home, _ := spaces.Command{Env: r.environ}.Getenv("HOME")
		switch {
		case specifier == "%%":
			return "%"
		case specifier == "%h" && home != "" && !slices.ContainsFunc(settings, func(s unitSetting) bool { return s.key == "User" }):
			r.notef("%%h is taken to be %s", home)
			return home
		}
		err = r.errorf(s.line, "only systemd knows what %s stands for; write its value in its place", specifier)
		return specifier
	}), err
}

// noteUnitSetting names what bears on the server and is not part of a command.
func (r *reader) noteUnitSetting(s unitSetting) {
	switch s.key {
	case "WorkingDirectory":
		r.notef("the service runs in %s: run the study there if the command has relative paths", s.value)
	case "ExecStartPre", "CPUAffinity", "AllowedCPUs", "CPUQuota", "MemoryMax", "NUMAPolicy", "LimitMEMLOCK", "LimitNOFILE":
		r.notef("left out %s on line %d: if the server needs it, see to it before you run autotune", s.key, s.line)
	}
}
