package workload

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"autotune/spaces"
)

func TestExtraBodyIsStoredWithoutSecretsAndSentWithThem(t *testing.T) {
	const harmless = `"a":"\u00e9 ${API_KEY}","eos_token":"x","seed":18446744073709551615`
	var spec Spec
	if err := spec.Set("extra-body", `{`+harmless+`, "t": {"api_key": "s3cret\"&\\", "accessToken": ["s3cret-a", "s3cret-b"]},
		"u": "https://me:s3cret-c@host/", "v": {"Authorization": "Bearer s3cret-d"}}`); err != nil {
		t.Fatal(err)
	}
	secrets := spaces.Secrets{"API_KEY": "the command's"}
	hidden := spec.Hidden(secrets)
	if strings.Contains(hidden.ExtraBody, "s3cret") || !strings.Contains(hidden.ExtraBody, harmless) || len(hidden.SecretNames()) != 5 {
		t.Errorf("stored as %s", hidden.ExtraBody)
	}
	if again := hidden.Hidden(secrets); again.ExtraBody != hidden.ExtraBody {
		t.Errorf("hidden twice: %s", again.ExtraBody)
	}
	if logged := secrets.Masker(nil).Replace(`s3cret"&\ s3cret-d`); strings.Contains(logged, "s3cret") {
		t.Errorf("logged as %s", logged)
	}
	var want, got any
	_ = json.Unmarshal([]byte(spec.ExtraBody), &want)
	if err := json.Unmarshal([]byte(hidden.Revealed(secrets).ExtraBody), &got); err != nil || !cmp.Equal(want, got) {
		t.Errorf("%v: %s", err, cmp.Diff(want, got))
	}
}
