package trial

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"autotune/internal/record"
)

const routineLine = "(EngineCore pid=7) DEBUG 03-09 14:02:11 [scheduler.py:412] scheduled request cmpl-8f3a with 16 new tokens, 120 blocks in use\n"

// If a write waited for the parser, this would never end.
func TestWriterOfALogNeverWaitsAndItsLastErrorIsFound(t *testing.T) {
	spec := Spec{LogDir: t.TempDir()}
	log, err := (&runner{spec: spec, mask: maskerFor(spec)}).createLog("log")
	if err != nil {
		t.Fatal(err)
	}
	const limit = 64 << 10
	log.backlog.limit = limit
	log.mu.Lock() // the parser stands still
	fmt.Fprint(log, strings.Repeat(routineLine, 200*100))
	fmt.Fprintln(log, "torch.OutOfMemoryError: CUDA out of memory.")
	log.mu.Unlock()
	if cause, _ := log.cause(); cause.Symptom != record.MemoryFull {
		t.Errorf("the cause is %+v", cause)
	}
	err = log.close()
	if kept, _ := os.ReadFile(filepath.Join(spec.LogDir, "log")); err != nil || len(kept) > limit || !strings.Contains(string(kept), "lines are left out") {
		t.Errorf("%d bytes were kept: %v", len(kept), err)
	}
}

func BenchmarkReadingALogLine(b *testing.B) {
	spec := Spec{LogDir: b.TempDir()}
	log, err := (&runner{spec: spec, mask: maskerFor(spec)}).createLog("log")
	if err != nil {
		b.Fatal(err)
	}
	for b.Loop() {
		log.takeLine(strings.TrimSpace(routineLine))
	}
	_ = log.close()
}
