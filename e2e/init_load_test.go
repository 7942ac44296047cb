package e2e

import (
	"strings"
	"testing"
)

func TestInitWritesTheLoadFlagsAndNoSecret(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.write("trace.csv", "timestamp,input_tokens,output_tokens\n0,10,5\n2,20,5\n")
	u.start("init", "-o", "space.yaml", "--workload", "trace.csv", "--slo", "p99-ttft<2s", "--header", "X-Tenant: blue", "--header", "Authorization: Bearer hunter2-hunter2",
		"--extra-body", `{"api_key": "hunter2-again"}`, "--", "/absent/llama-server", "-m", "m.gguf").expect(0, "EXTRA_BODY_SECRET_1, HEADER_AUTHORIZATION")
	written := u.read("space.yaml")
	if expectContains(t, written, "blue", "${HEADER_AUTHORIZATION}"); strings.Contains(written, "hunter2") {
		t.Error(written)
	}
	u.env = append(u.env, "EXTRA_BODY_SECRET_1=one-secret", "HEADER_AUTHORIZATION=another-secret")
	expectContains(t, u.start("check", "--space", "space.yaml").expect(0).stdout.String(), "recorded times", "p99-ttft < ")
	u.start("init", "--slo", "p99-tftt<2s", "--", "vllm", "serve", "m").expect(2, "--slo")
	u.start("init", "--rate", "1", "--concurrency", "2", "--", "vllm", "serve", "m").expect(2, "mutually exclusive")
}
