package spaces

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Secrets holds the values behind the ${NAME} references in a command.
type Secrets map[string]string

// Masking shorter values would garble logs, and reveal the value by what is missing.
const (
	shortestMasked    = 4
	shortestInherited = 8
)

var (
	reference = regexp.MustCompile(`\$\{(\w+)\}`)

	secretName = regexp.MustCompile(`(^|-)(token|secret|password|passwd|passphrase|credentials?|apikey|auth|authorization|(api|access|secret|private|auth|license|master)-keys?)(-\d+)?$`)
	// A token is more often a piece of text than a credential.
	textToken = regexp.MustCompile(`(^|-)(per|first|last|next|max|min|num|eos|bos|pad|stop|end|start|special|image|think|implicit)-token$`)

	// secretPatterns match credentials anywhere in a text. The first group is the secret.
	secretPatterns = []struct {
		name    string
		pattern *regexp.Regexp
	}{
		{"HF_TOKEN", regexp.MustCompile(`\b(hf_[A-Za-z0-9]{20,})`)},
		{"API_KEY", regexp.MustCompile(`\b(sk-[\w-]{20,})`)},
		{"API_KEY", regexp.MustCompile(`(?i)\bBearer +([\w.~+/=-]+)`)},
		{"SECRET", regexp.MustCompile(`(?i)\b(?:api[-_]?key|(?:auth|access)[-_]token|password|secret)[:=] ?([^\s,;&"']+)`)},
		{"URL_PASSWORD", regexp.MustCompile(`://[^/:@\s]*:([^/@\s]+)@`)},
		{"SECRET", regexp.MustCompile(`(?i)"(?:\w*(?:password|secret|api_?key|access_key|(?:hf|auth|access)_token)|token)"\s*:\s*"([^"]+)"`)},
	}
	scriptAssignment = regexp.MustCompile(`(?:--([\w-]+)[= ]+|\b(\w+)=)["']?([^\s"'$;&|-][^\s"';&|]*)`)
)

func isSecretFlag(name string) bool {
	name = foldKey(strings.TrimLeft(name, "-"))
	return name == "hft" || secretName.MatchString(name) && !textToken.MatchString(name) && !strings.HasSuffix(name, "-auth")
}

func isSecretVariable(name string) bool {
	return isSecretFlag(name) || strings.HasSuffix(strings.ToUpper(name), "_KEY")
}

var (
	camelCaseBoundary = regexp.MustCompile(`([a-z])([A-Z])`)
	secretSuffix      = regexp.MustCompile(`(?i)(password|secret|apikey|_keys)$`)
)

// IsSecretName reports whether a flag, a variable or another program's field of this name may hold a credential.
func IsSecretName(name string) bool {
	return isSecretVariable(camelCaseBoundary.ReplaceAllString(name, "${1}_$2")) || secretSuffix.MatchString(name)
}

// Expand replaces references by their values.
func (s Secrets) Expand(text string) string {
	return reference.ReplaceAllStringFunc(text, func(ref string) string {
		if value, ok := s[ref[2:len(ref)-1]]; ok {
			return value
		}
		return ref
	})
}

// Masker returns a replacer of secret values by their references. It also covers the credentials in environ,
// which a server inherits and may print.
func (s Secrets) Masker(environ []string) *strings.Replacer {
	references := map[string]string{}
	for _, assignment := range environ {
		if name, value, _ := strings.Cut(assignment, "="); isSecretVariable(name) && len(value) >= shortestInherited {
			references[value] = "${" + name + "}"
		}
	}
	for _, name := range slices.Sorted(maps.Keys(s)) {
		// Logs also show a value escaped, or split into the keys that it lists.
		quoted := strconv.Quote(s[name])
		for _, form := range append(strings.FieldsFunc(s[name], isListSeparator), s[name], quoted[1:len(quoted)-1]) {
			if len(form) >= shortestMasked {
				references[form] = "${" + name + "}"
			}
		}
	}
	var pairs []string
	longestFirst := func(a, b string) int { return cmp.Or(len(b)-len(a), strings.Compare(a, b)) }
	for _, value := range slices.SortedFunc(maps.Keys(references), longestFirst) {
		pairs = append(pairs, value, references[value])
	}
	return strings.NewReplacer(pairs...)
}

func isListSeparator(r rune) bool { return r == ',' || r == '\n' }

// hide keeps a value under the name, or under a numbered one if that is taken, and returns its reference.
func (s Secrets) hide(name, value string) string {
	if value == "" || s.Expand(value) != value {
		return value
	}
	unique := name
	for n := 2; s[unique] != "" && s[unique] != value; n++ {
		unique = fmt.Sprintf("%s_%d", name, n)
	}
	s[unique] = value
	return "${" + unique + "}"
}

// hideIn takes out of a command the credentials that match secretPatterns, and the variables that a secret
// flag turned out to use.
func (s Secrets) hideIn(command Command) Command {
	for name, value := range s {
		if given, isSet := command.Getenv(name); isSet && given == value {
			command.Env[slices.Index(command.Env, name+"="+value)] = name + "=${" + name + "}"
		}
	}
	return command.mapValues(s.Hide)
}

// Hide replaces by references the credentials in a text that have a known format, and keeps their values.
func (s Secrets) Hide(text string) string {
	for _, shape := range secretPatterns {
		for _, at := range slices.Backward(shape.pattern.FindAllStringSubmatchIndex(text, -1)) {
			if found := text[at[2]:at[3]]; !strings.HasPrefix(found, "$") {
				text = text[:at[2]] + s.hide(shape.name, found) + text[at[3]:]
			}
		}
	}
	return text
}

// findInScript notes the credentials in a shell script, so that they are masked. The script runs as written.
func (s Secrets) findInScript(script string) {
	for _, match := range scriptAssignment.FindAllStringSubmatch(script, -1) {
		if isSecretFlag(match[1]) || isSecretVariable(match[2]) {
			s.hide(variableFor(match[1]+match[2]), match[3])
		}
	}
	s.Hide(script)
}

// variableFor names the variable that stands for a flag's value: API_KEY for --api-key.
func variableFor(flag string) string {
	if flag == "-hft" {
		return "HF_TOKEN"
	}
	return strings.ToUpper(strings.NewReplacer("-", "_", ".", "_").Replace(strings.TrimLeft(flag, "-")))
}
