package trial

import "autotune/internal/record"

// Result is how a trial ended. With Interrupted or Error, the configuration is not to blame.
type Result struct {
	record.Reading
	Interrupted bool   `json:"interrupted,omitempty"`
	Error       string `json:"error,omitempty"` // a fault of this machine or of the tuner
}
