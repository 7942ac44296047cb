package study

import (
	"encoding/json"
	"os"
	"strings"

	"autotune/internal/workload"
	"autotune/spaces"
)

// hideSecrets moves a workload's credentials to the space's. Those of a stored workload come from the environment.
func hideSecrets(spec workload.Spec, space *spaces.Space) (workload.Spec, error) {
	for _, name := range spec.SecretNames() {
		if space.Secrets[name] = os.Getenv(name); space.Secrets[name] == "" {
			return spec, inputErrorf("the secret %s of extra-body %s is not set: export it, or give --extra-body", name, spec.ExtraBody)
		}
	}
	return spec.Hidden(space.Secrets), nil
}

// hideStoredSecrets lets a study resume whose extra-body was stored as it was written.
func hideStoredSecrets(identity map[string]string) {
	const key = "workload extra-body"
	var spec workload.Spec
	if json.Unmarshal([]byte(`"`+identity[key]+`"`), &spec.ExtraBody) == nil && spec.ExtraBody != "" {
		encoded, _ := json.Marshal(spec.Hidden(spaces.Secrets{}).ExtraBody) // any string will do
		identity[key] = strings.Trim(string(encoded), `"`)
	}
}
