// Package diagnose says why a server is slow or failed, from its log or from a trial's samples.
//
// A log is whatever a user could paste, of any size: it is read once, in constant memory. A rule needs evidence that
// it can quote, and would rather miss a fault than report one in a healthy server. docs/diagnose.md lists the thresholds.
package diagnose

import (
	"fmt"
	"slices"

	"autotune/internal/engine"
	"autotune/internal/record"
)

// findings keeps the first finding of each code.
type findings struct {
	engine *engine.Engine // whose flags to name; nil if it is not known
	list   []record.Finding
}

func (f *findings) add(code record.Code, advice advice, format string, args ...any) {
	if !slices.ContainsFunc(f.list, func(found record.Finding) bool { return found.Code == code }) {
		f.list = append(f.list, record.Finding{Code: code, Evidence: fmt.Sprintf(format, args...), Advice: advice.forEngine(f.engine)})
	}
}
