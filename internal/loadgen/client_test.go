package loadgen

import (
	"net/http"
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
