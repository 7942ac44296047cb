package spaces

import (
	"encoding/json"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf16"
)

// formsOf lists the ways in which a program may print a value: as it is, in a URL, for a shell, or in a string of
// Python, Go or JSON, which may itself be inside another.
func formsOf(value string) []string {
	decoded, _ := url.PathUnescape(value)
	inQuery := url.QueryEscape(value)
	forms := []string{
		value, decoded, inQuery, url.PathEscape(value), strings.ReplaceAll(inQuery, "+", "%20"), strings.NewReplacer("+", "%20", "%2F", "/").Replace(inQuery),
		strings.ReplaceAll(value, "'", `'"'"'`), strings.ReplaceAll(value, "'", `'\''`),
	}
	for _, escaped := range escapesOf(value) {
		forms = append(append(forms, escaped), escapesOf(escaped)...)
	}
	return forms
}

var nonASCII = regexp.MustCompile(`[^\x00-\x7f]`)

func escapesOf(text string) []string {
	quoted := strconv.Quote(text)
	quoted = quoted[1 : len(quoted)-1]
	encoded, _ := json.Marshal(text) // any string will do
	python := strings.ReplaceAll(quoted, `\"`, `"`)
	ascii := nonASCII.ReplaceAllStringFunc(quoted, func(letter string) (escape string) {
		for _, unit := range utf16.Encode([]rune(letter)) {
			escape += fmt.Sprintf(`\u%04x`, unit)
		}
		return escape
	})
	return slices.Compact([]string{quoted, string(encoded[1 : len(encoded)-1]), ascii, strings.ReplaceAll(ascii, "/", `\/`), python, strings.ReplaceAll(python, "'", `\'`)})
}

// In the patterns for fields, the first group is the name and the last one that matched is the value.
var (
	urlQuery   = regexp.MustCompile(`://[^\s?"']*\?([^\s#"']+)`)
	queryField = regexp.MustCompile(`([\w.-]+)=([^&]*[^&,)])`)
	// assignedField is one of a connection string or a list of headers.
	assignedField = regexp.MustCompile(`(?:^|[\s;,"'?&])(?:--[\w-]+=)?([A-Za-z][\w.-]*)=(?:"([^"]+)"|'([^']+)'|\{([^{}"]+)\}|([^\s;,"'{][^\s;,"']*))`)
	quotedField   = regexp.MustCompile(`["']([\w.-]+)["']\s*:\s*(?:"([^"\\]+)"|'([^'\\]+)')`)

	secretInStructure = regexp.MustCompile(`(?i)^(sig|pwd|pass)$|(amz|goog|access).signature$|cookie$`)
	plainInQuery      = regexp.MustCompile(`(?i)^s[vtepr]$|(revision|ref|branch|version|format|algorithm|date|expires|headers|region|mode|name|model|type|tokens)$`)
	notGiven          = regexp.MustCompile(`^(?i:none|null|true|false|basic|bearer|token)\)*$`)
	tokenCount        = regexp.MustCompile(`^\d{1,7}(\.\d*)?\)*$`)
)

// hideByStructure takes the credentials out of URLs' queries, connection strings and JSON objects.
func (s Secrets) hideByStructure(text string) string {
	for _, at := range slices.Backward(urlQuery.FindAllStringSubmatchIndex(text, -1)) {
		text = text[:at[2]] + s.hideFields(text[at[2]:at[3]], queryField, "URL_", isSecretInQuery) + text[at[3]:]
	}
	return s.hideFields(s.hideFields(text, assignedField, "", isSecretField), quotedField, "", isSecretField)
}

// isSecretInQuery takes any value for a credential, unless it is short or its name is known to be plain.
func isSecretInQuery(name, value string) bool {
	return isSecretField(name, value) || strings.EqualFold(name, "key") || len(value) >= shortestInherited && !plainInQuery.MatchString(name)
}

func isSecretField(name, value string) bool {
	const shortestKey = 16 // a shorter one is more likely the key of a map
	switch {
	case name == "PWD" && strings.HasPrefix(value, "/"), strings.HasPrefix(value, "<"), notGiven.MatchString(value):
		return false
	case strings.HasSuffix(strings.ToLower(name), "token") && tokenCount.MatchString(value):
		return false
	}
	return isSecretFlag(name) || secretInStructure.MatchString(name) || IsSecretName(name) && len(value) >= shortestKey
}

func (s Secrets) hideFields(text string, field *regexp.Regexp, prefix string, isSecret func(name, value string) bool) string {
	const maxNesting = 16
	for _, at := range slices.Backward(field.FindAllStringSubmatchIndex(text, -1)) {
		for at[len(at)-1] < 0 {
			at = at[:len(at)-2]
		}
		from, to := at[len(at)-2], at[len(at)-1]
		name, value := camelCaseBoundary.ReplaceAllString(text[at[2]:at[3]], "${1}_$2"), text[from:to]
		switch {
		case strings.HasPrefix(value, "$"):
		case isSecret(name, value):
			value = s.hide(prefix+variableFor(name), value)
		case field == assignedField && strings.Count(value, "=") <= maxNesting: // as in HEADERS=token=...
			value = s.hideFields(value, field, prefix, isSecret)
		}
		text = text[:from] + value + text[to:]
	}
	return text
}
