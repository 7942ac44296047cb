package spaces

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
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

	secretName = regexp.MustCompile(`(^|-)(token|secret|\w*password|passwd|passphrase|passcode|(db|sql|pg|redis|admin|root|user|smtp)pass|credentials?|creds|apikey|auth|authorization|api-ke?|hf-toke?|` +
		`(api|access|account|secret|private|auth|license|master)-keys?|secret-key-base)(-\d+)?$|-(pass|pwd|pw|pat|sas)$`)
	// A token is more often a piece of text than a credential, and a pass may be a compiler's.
	textToken = regexp.MustCompile(`(^|-)(first|last|next|eos|bos|pad|unk|sep|cls|mask|stop|end|start|special|image|video|audio|think|implicit|` +
		`cached|total|input|output|prompt|prefill|decode|draft|chunk)-token$|(^|-)(per|max|min|num)-(.*-)?token$|` +
		`(^|-)(enable|disable|use|skip|fusion|custom|forward|first|second|single|multi)-(.*-)?pass$`)

	// secretPatterns match credentials anywhere in a text. The first group is the secret.
	secretPatterns = []struct {
		name    string
		pattern *regexp.Regexp
	}{
		{"HF_TOKEN", regexp.MustCompile(`\b(hf_[A-Za-z0-9]{20,})`)},
		{"API_KEY", regexp.MustCompile(`\b(sk-[\w-]{20,})`)},
		{"API_KEY", regexp.MustCompile(`(?i)\bBearer +([\w.~+/=-]+)`)},
		{"AUTHORIZATION", regexp.MustCompile(`(?i)\bAuthorization["']?[:=] *["']?(?:Basic|Token)(?: +|%20)([\w.~+/=-]+)`)},
		{"SECRET", regexp.MustCompile(`(?i)\b(?:api[-_]?key|(?:auth|access)[-_]token|password|secret)[:=] ?([^\s,;&"']+)`)},
		{"URL_PASSWORD", regexp.MustCompile(`://[^/:@\s"']*:([^/\s"]+)@`)},
		// A password with a slash, unless what follows the colon is a port; and one in a data source name of Go's.
		{"URL_PASSWORD", regexp.MustCompile(`://[^/:@\s"'\[]*:(\d*[^\d/\s"'@{$,;][^/\s"'@,;]*/[^\s"'@,;]*)@`)},
		{"URL_PASSWORD", regexp.MustCompile(`\w:([^\s:"']+)@(?:tcp|unix)\(`)},
		// A user with no password is a token, and so is a long one. In ssh:// and Azure's URLs it is only a name.
		{"URL_USER", regexp.MustCompile(`(?i)\b(?:https?|wss?|grpcs?|rediss?|nats|amqps?)://([^/:@\s"']+):?@`)},
		{"URL_USER", regexp.MustCompile(`://([^/:@\s"']{16,}):[^/\s"]*@`)},
		{"SECRET", regexp.MustCompile(`(?i)"(?:\w*(?:password|secret|api_?key|access_key|(?:hf|auth|access)_token)|token)"\s*:\s*"([^"]+)"`)},
	}
	scriptAssignment = regexp.MustCompile(`(?:--([\w-]+)[= ]+|\b(\w+)=)["']?([^\s"'$;&|-][^\s"';&|]*)`)
)

func isSecretFlag(name string) bool {
	name = strings.ReplaceAll(foldKey(strings.TrimLeft(name, "-")), ".", "-")
	return name == "hft" || secretName.MatchString(name) && !textToken.MatchString(name) && !strings.HasSuffix(name, "-auth")
}

func isSecretVariable(name string) bool {
	return isSecretFlag(name) || strings.HasSuffix(strings.ToUpper(name), "_KEY") || strings.HasPrefix(name, "OTEL_") && strings.HasSuffix(name, "_HEADERS")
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
	add := func(name, value string, shortest int) {
		for _, form := range formsOf(value) {
			if len(value) >= shortest && len(form) >= shortest {
				references[form] = "${" + name + "}"
			}
		}
	}
	inherited := Secrets{}
	for _, assignment := range environ {
		if name, value, _ := strings.Cut(assignment, "="); isSecretVariable(name) {
			inherited[name] = value
		} else if strings.ContainsAny(value, "@?;") { // such as a proxy's URL
			inherited.Hide(value)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(inherited)) {
		add(name, inherited[name], shortestInherited)
	}
	for _, name := range slices.Sorted(maps.Keys(s)) {
		for _, value := range append(strings.FieldsFunc(s[name], isListSeparator), s[name]) { // a log may show the keys that it lists
			add(name, value, shortestMasked)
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

// Hide replaces by references the credentials in a text that have a known format or place, and keeps their values.
func (s Secrets) Hide(text string) string {
	for _, shape := range secretPatterns {
		for _, at := range slices.Backward(shape.pattern.FindAllStringSubmatchIndex(text, -1)) {
			if found := text[at[2]:at[3]]; !strings.HasPrefix(found, "$") && !notGiven.MatchString(found) {
				text = text[:at[2]] + s.hide(shape.name, found) + text[at[3]:]
			}
		}
	}
	return s.hideByStructure(text)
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
	} else if strings.EqualFold(flag, "pwd") { // every shell sets PWD
		return "PASSWORD"
	}
	return strings.ToUpper(strings.NewReplacer("-", "_", ".", "_").Replace(strings.TrimLeft(flag, "-")))
}
