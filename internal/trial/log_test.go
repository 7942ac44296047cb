package trial

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"autotune/internal/engine"
	_ "autotune/internal/seeded"
	"autotune/spaces"
)

func TestLogIsMaskedHoweverItsBytesArrive(t *testing.T) {
	spec := Spec{LogDir: t.TempDir(), Secrets: spaces.Secrets{"KEY": "s3cret"}}
	rapid.Check(t, func(t *rapid.T) {
		log, err := (&runner{spec: spec, mask: maskerFor(spec)}).createLog("log")
		if err != nil {
			t.Fatal(err)
		}
		for rest := "key s3cret\r\n\n10%\r20%\rlast s3cret"; rest != ""; {
			n := rapid.IntRange(1, len(rest)).Draw(t, "n")
			_, _ = log.Write([]byte(rest[:n]))
			rest = rest[n:]
		}
		err = log.close()
		if got, _ := os.ReadFile(filepath.Join(spec.LogDir, "log")); string(got) != "key ${KEY}\n\n10%\n20%\nlast ${KEY}\n" || err != nil {
			t.Fatalf("got %q, %v", got, err)
		}
	})
}

func TestSecretIsMaskedInFindingsAndDoesNotGarbleValues(t *testing.T) {
	spec := Spec{LogDir: t.TempDir(), Secrets: spaces.Secrets{"KEY": "token"}}
	log, err := (&runner{spec: spec, mask: maskerFor(spec)}).createLog("log")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = log.close() })
	log.takeLine("INFO 03-09 14:02:11 [a.py:1] GPU KV cache size: 1,024 tokens")
	log.takeLine("WARNING 03-09 14:02:12 [a.py:2] request token is preempted by recomputation")
	scrape := engine.Scrape{}
	log.loggedMetrics().Complete(scrape, false)
	findings := log.diagnosis.Findings()
	if scrape[engine.KVTokens] != 1024 || len(findings) != 1 || !strings.Contains(findings[0].Evidence, "request ${KEY} is preempted") {
		t.Errorf("got %v and %+v", scrape, findings)
	}
}
