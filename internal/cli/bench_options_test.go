package cli

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
)

// benchInstantServer runs bench against a server that answers at once.
func benchInstantServer(t *testing.T, args ...string) (status int, stdout, stderr string) {
	t.Helper()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, strings.Repeat(`data: {"choices":[{"delta":{"content":" word"}}]}`+"\n\n", 2), "data: [DONE]\n\n")
	}))
	defer server.Close()
	var out, errOut strings.Builder
	status = Main(append([]string{"bench", "--url", server.URL, "--model", "m"}, args...), nil, &out, &errOut)
	return status, out.String(), errOut.String()
}

func TestBenchSendsAFileAndCountsGoodput(t *testing.T) {
	file := filepath.Join(t.TempDir(), "log.csv")
	if err := os.WriteFile(file, []byte("at,in,out\n0,20,2\n1,20,2\n2,20,2\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	status, stdout, stderr := benchInstantServer(t, "--json", "--workload", file, "--speedup", "100",
		"--columns", "time=at,prompt-tokens=in,output-tokens=out", "--slo", "TTFT < 1m", "--slo", "throughput>1e9")
	result := gjson.Parse(stdout)
	if status != 0 || result.Get("requests.ok").Int() != 3 || result.Get("metrics.goodput").Num != result.Get("metrics.request-rate").Num ||
		!result.Get("intervals.p99-ttft.too_few").Bool() || !strings.Contains(stderr, "missed the limit throughput") {
		t.Errorf("status %d\n%s\n%s", status, stdout, stderr)
	}
	if status, _, stderr = benchInstantServer(t, "--workload", file); status != exitBadInput || !strings.Contains(stderr, "log.csv:1:") {
		t.Errorf("without columns: status %d, %s", status, stderr)
	}
}

func TestBenchShowsEachClassOfAMixture(t *testing.T) {
	status, stdout, _ := benchInstantServer(t, "--workload", "chat=3,rag=1", "--requests", "16")
	for _, want := range []string{"chat (12 ok)", "rag (4 ok)", "95% interval", "too few samples for a confidence interval"} {
		if status != 0 || !strings.Contains(stdout, want) {
			t.Errorf("status %d, and no %q in\n%s", status, want, stdout)
		}
	}
}

func TestBenchSearchesTheLoad(t *testing.T) {
	status, stdout, stderr := benchInstantServer(t, "--json", "--max-rate", "--slo", "throughput<1", "--rate", "500", "--requests", "9")
	if status != 0 || gjson.Get(stdout, "levels.0.rate").Num != 500 || gjson.Get(stdout, "metrics.max-rate").Exists() || !strings.Contains(stderr, "no rate met") {
		t.Errorf("status %d\n%s\n%s", status, stdout, stderr)
	}
	for _, args := range [][]string{{"--max-rate"}, {"--slo", "ttft>1s"}, {"--slo", "speed<1"}, {"--slo", "goodput>1"}, {"--slo", "tokens-per-joule>1"}, {"--speedup", "2"}} {
		if status, _, _ := benchInstantServer(t, args...); status != exitBadInput {
			t.Errorf("%q: status %d", args, status)
		}
	}
}
