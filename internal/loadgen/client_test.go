package loadgen

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"

	"autotune/spaces"
)

func TestHeadersAreSentAndTheirSecretsNotQuoted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		target, server := serve(t, func(c *call) { c.refuse(http.StatusForbidden, "unknown "+c.header.Get("Authorization")) })
		target.APIKey, target.Secrets = "replaced", spaces.Secrets{"KEY": "4f1c9a7e"}
		target.Headers = map[string]string{"Authorization": "Basic ${KEY}", "X-Tenant": "blue"}
		r := mustRun(t, target, specOf(t, "concurrency=1 requests=2"), Options{})
		for _, c := range server.take(nil) {
			if c.header.Get("Authorization") != "Basic 4f1c9a7e" || c.header.Get("X-Tenant") != "blue" {
				t.Errorf("request %d has the headers %v", c.number, c.header)
			}
		}
		if !strings.HasSuffix(r.FirstError, "unknown Basic ${KEY}") || mentions(r.Warnings, "4f1c") {
			t.Errorf("error %q, warnings %q", r.FirstError, r.Warnings)
		}
	})
}

func TestALaterTurnWaitsForItsTimeAndForTheAnswerBefore(t *testing.T) {
	file := filepath.Join(t.TempDir(), "chat.jsonl")
	if err := os.WriteFile(file, []byte(`{"turns":[{"text":"a","timestamp":0},{"text":"b","timestamp":100},{"text":"c","timestamp":3000}]}`), 0o600); err != nil {
		t.Fatal(err)
	}
	synctest.Test(t, func(t *testing.T) {
		target, server := serve(t, func(c *call) { c.answer(500*ms, 0) })
		mustRun(t, target, specOf(t, "warmup=0 output-tokens=1 file="+file), Options{})
		if calls := server.take(nil); len(calls) != 3 || calls[1].at.Sub(calls[0].at) != 500*ms || calls[2].at.Sub(calls[0].at) != 3000*ms {
			t.Errorf("%d calls: %+v", len(calls), calls)
		}
	})
}
