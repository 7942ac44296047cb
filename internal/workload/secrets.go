package workload

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"autotune/spaces"
)

var (
	// jsonString includes the colon after a key.
	jsonString = regexp.MustCompile(`"(?:\\.|[^"\\])*":?`)
	// The references have names of their own, so that neither a command's secrets nor a template's ${x} are taken for them.
	secretReference = regexp.MustCompile(`\$\{(EXTRA_BODY_SECRET_\d+)\}`)
)

// Hidden returns the Spec as it may be stored, with references in place of the credentials in ExtraBody.
// It adds their values to secrets.
func (s Spec) Hidden(secrets spaces.Secrets) Spec {
	count, field := len(s.SecretNames()), ""
	hide := func(value string) string {
		count++
		name := fmt.Sprint("EXTRA_BODY_SECRET_", count)
		secrets[name] = value
		return "${" + name + "}"
	}
	s.ExtraBody = mapStrings(s.ExtraBody, func(text string, isKey bool) string {
		if isKey {
			field = text
		}
		if isKey || text == "" || secretReference.MatchString(text) {
			return text
		}
		byShape := spaces.Secrets{}
		if text = byShape.Hide(text); len(byShape) == 0 && spaces.IsSecretName(field) {
			return hide(text)
		}
		for _, name := range slices.Sorted(maps.Keys(byShape)) {
			text = strings.ReplaceAll(text, "${"+name+"}", hide(byShape[name]))
		}
		return text
	})
	return s
}

// SecretNames lists the references that [Spec.Hidden] left.
func (s Spec) SecretNames() (names []string) {
	for _, match := range secretReference.FindAllStringSubmatch(s.ExtraBody, -1) {
		names = append(names, match[1])
	}
	return names
}

// Revealed undoes [Spec.Hidden], for sending.
func (s Spec) Revealed(secrets spaces.Secrets) Spec {
	s.ExtraBody = mapStrings(s.ExtraBody, func(text string, _ bool) string { return secretReference.ReplaceAllStringFunc(text, secrets.Expand) })
	return s
}

// mapStrings changes the strings of compact JSON. One that stays the same keeps its spelling.
func mapStrings(encoded string, change func(text string, isKey bool) string) string {
	return jsonString.ReplaceAllStringFunc(encoded, func(match string) string {
		quoted, isKey := strings.CutSuffix(match, ":")
		var text string
		_ = json.Unmarshal([]byte(quoted), &text) // it was checked as a whole
		changed := change(text, isKey)
		if changed == text {
			return match
		}
		requoted, _ := json.Marshal(changed) // any string will do
		return string(requoted) + match[len(quoted):]
	})
}
