package workload

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"os"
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

// Hidden returns the Spec as it may be stored, with references in place of the credentials in ExtraBody and Headers.
// It adds their values to secrets.
func (s Spec) Hidden(secrets spaces.Secrets) Spec {
	s.Headers = s.hiddenHeaders(secrets)
	count, field := len(secretReference.FindAllString(s.ExtraBody, -1)), ""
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
	return append(names, s.headerSecretNames()...)
}

// TakeSecrets is [Spec.Hidden], after it has read from the environment what the Spec already refers to.
func (s Spec) TakeSecrets(secrets spaces.Secrets) (Spec, error) {
	for _, name := range s.SecretNames() {
		if secrets[name] = cmp.Or(secrets[name], os.Getenv(name)); secrets[name] != "" {
			continue
		}
		if slices.Contains(s.headerSecretNames(), name) {
			return s, fmt.Errorf("the variable %s of a header is not set: export it, or give --header", name)
		}
		return s, fmt.Errorf("the secret %s of extra-body %s is not set: export it, or give --extra-body", name, s.ExtraBody)
	}
	return s.Hidden(secrets), nil
}

// Revealed undoes [Spec.Hidden] in ExtraBody, for sending. Headers stay hidden until the client writes them.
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
