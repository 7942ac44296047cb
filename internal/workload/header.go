package workload

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/textproto"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/tidwall/gjson"

	"autotune/spaces"
)

const maxHeaderBytes = 64 << 10

var (
	headerName      = regexp.MustCompile(`^[A-Za-z0-9_.-]+$`)
	headerReference = regexp.MustCompile(`\$\{(\w+)\}`)
	authScheme      = regexp.MustCompile(`(?i)^(bearer|basic|token|api-?key) +`)
	// Gateways name their credentials freely, so only a short word or number is taken to be none.
	plainHeaderValue = regexp.MustCompile(`^([A-Za-z]{1,7}|[0-9]{1,7}|.{1,3}|application/json|text/event-stream)$`)
	// The client frames a request itself, and a compressor would hold tokens back.
	ownHeaders = []string{"Content-Length", "Transfer-Encoding", "Connection", "Accept-Encoding"}
)

// addHeaders reads "Name: value", a JSON list of those, or a JSON object. No error quotes a value, which may be a secret.
func (s *Spec) addHeaders(text string) error {
	if len(text) > maxHeaderBytes {
		return fmt.Errorf("it is larger than the limit of %d KiB", maxHeaderBytes>>10)
	}
	lines := []string{text}
	if parsed := gjson.Parse(text); parsed.Type == gjson.JSON && json.Valid([]byte(text)) {
		lines = nil
		var add func(name, value gjson.Result) bool
		add = func(name, value gjson.Result) bool {
			switch {
			case name.Type == gjson.String:
				lines = append(lines, name.Str+":"+value.String())
			case value.IsObject(): // in a YAML list, "- Name: value" is a mapping
				value.ForEach(add)
			default:
				lines = append(lines, value.String())
			}
			return true
		}
		parsed.ForEach(add)
	}
	added := map[string]string{}
	for _, line := range lines {
		name, value, found := strings.Cut(line, ":")
		name, value = textproto.CanonicalMIMEHeaderKey(strings.TrimSpace(name)), strings.TrimSpace(value)
		switch {
		case !found || !headerName.MatchString(name):
			return errors.New(`write a name, a colon and a value, such as "X-Tenant: blue"`)
		case value == "" || authScheme.FindString(value+" ") == value+" ":
			return fmt.Errorf("%s has no value; if it comes from a variable, check that it is set", name)
		case strings.ContainsFunc(value, unicode.IsControl):
			return fmt.Errorf("the value of %s has a line break or another control character", name)
		case slices.Contains(ownHeaders, name):
			return fmt.Errorf("%s is set by the load test", name)
		}
		added[name] = value
	}
	s.Headers = mergeHeaders(s.Headers, added)
	return nil
}

func mergeHeaders(headers, later map[string]string) map[string]string {
	if len(later) == 0 {
		return headers
	}
	merged := map[string]string{}
	maps.Copy(merged, headers)
	maps.Copy(merged, later)
	return merged
}

// hiddenHeaders has references in place of the values that may be credentials, and adds those to secrets.
func (s Spec) hiddenHeaders(secrets spaces.Secrets) map[string]string {
	hidden := maps.Clone(s.Headers)
	for name, value := range hidden {
		scheme := authScheme.FindString(value) // a server may quote the token without it
		if headerReference.MatchString(value) || plainHeaderValue.MatchString(value) && !spaces.IsSecretName(name) {
			continue
		}
		variable := "HEADER_" + strings.ToUpper(strings.NewReplacer("-", "_", ".", "_").Replace(name))
		secrets[variable], hidden[name] = value[len(scheme):], scheme+"${"+variable+"}"
	}
	return hidden
}

func (s Spec) headerSecretNames() (names []string) {
	for _, name := range slices.Sorted(maps.Keys(s.Headers)) {
		for _, match := range headerReference.FindAllStringSubmatch(s.Headers[name], -1) {
			names = append(names, match[1])
		}
	}
	return names
}

// HiddenHeader is the value of a --header flag as it may be stored.
func HiddenHeader(text string) string {
	var s Spec
	_ = s.addHeaders(strings.TrimSpace(text)) // of an invalid one, nothing is kept
	hidden := s.hiddenHeaders(spaces.Secrets{})
	for name, value := range hidden {
		if len(hidden) == 1 {
			return name + ": " + value
		}
	}
	encoded, _ := json.Marshal(hidden) // any strings will do
	return string(encoded)
}
