//go:build !linux || !cgo

package probe

import (
	"strings"
	"testing"
)

func TestBuildWithoutNVML(t *testing.T) {
	r := Open()
	defer r.Close()
	if !strings.HasPrefix(r.Notice(), "no GPU readings: ") {
		t.Errorf("notice %q", r.Notice())
	}
	wantJSON(t, r.GPUs(), `[]`)
}
