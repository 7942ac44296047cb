package trial

import (
	"os"
	"path/filepath"
	"testing"

	"pgregory.net/rapid"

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
