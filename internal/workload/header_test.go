package workload

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"autotune/spaces"
)

func TestHeadersAreStoredWithoutTheirSecrets(t *testing.T) {
	t.Setenv("GATEWAY_KEY", "from-the-shell")
	var file, flags Spec
	for spec, settings := range map[*Spec][]string{
		&file:  {`{"x-tenant": "red", "X-Priority": 3}`, `[{"Cookie": "id=4f1c"}, "X-Key: ${GATEWAY_KEY}"]`},
		&flags: {"X-TENANT:blue", "authorization: Basic dTpw", "X-Api-Key: short", "X-Route: 9f8e7d6c"},
	} {
		for _, setting := range settings {
			if err := spec.Set("header", setting); err != nil {
				t.Fatal(err)
			}
		}
	}
	secrets := spaces.Secrets{}
	hidden, err := file.Override(flags).TakeSecrets(secrets)
	if diff := cmp.Diff(map[string]string{
		"X-Tenant": "blue", "X-Priority": "3", "Cookie": "${HEADER_COOKIE}", "X-Key": "${GATEWAY_KEY}",
		"Authorization": "Basic ${HEADER_AUTHORIZATION}", "X-Api-Key": "${HEADER_X_API_KEY}", "X-Route": "${HEADER_X_ROUTE}",
	}, hidden.Headers); diff != "" || err != nil {
		t.Error(diff, err)
	}
	if diff := cmp.Diff(spaces.Secrets{
		"HEADER_COOKIE": "id=4f1c", "GATEWAY_KEY": "from-the-shell", "HEADER_AUTHORIZATION": "dTpw", "HEADER_X_API_KEY": "short", "HEADER_X_ROUTE": "9f8e7d6c",
	}, secrets); diff != "" {
		t.Error(diff)
	}
	if _, err := hidden.TakeSecrets(spaces.Secrets{}); err == nil || !strings.Contains(err.Error(), "HEADER_AUTHORIZATION") {
		t.Errorf("a stored workload without its variables: error %v", err)
	}
}

func TestABadHeaderIsRefusedWithoutQuotingIt(t *testing.T) {
	for header, want := range map[string]string{
		"s3cret": "a name, a colon", "Bearer s3cret: x": "a name, a colon", "X-Key: s3cret\r\nX-B: 1": "line break",
		"Content-Length: s3cret": "set by the load test", "Authorization: Bearer ": "has no value", "X-Key:": "has no value",
	} {
		if err := new(Spec).Set("header", header); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("%q: error %v, want %q", header, err, want)
		}
	}
}
