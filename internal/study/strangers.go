package study

import (
	"slices"
	"strings"

	"autotune/internal/record"
)

const (
	disturbedWarning = "somebody else came to its GPU: "
	// maxDisturbed is how many trials in a row go uncounted for a stranger. Where one is always there, or only seems
	// to be, the study must still get on.
	maxDisturbed = 2
)

// disturbance returns the warning for a trial that shared a GPU, or "", and whether its reading counts.
func (s *Study) disturbance(reading record.Reading) (warning string, counts bool) {
	if s.options.Strangers == nil || s.options.Workers.Remote() || len(reading.GPUs) == 0 { // a job's GPU is another's once it has ended
		return "", true
	}
	others := s.options.Strangers(reading.GPUs)
	if others == "" {
		return "", true
	}
	return disturbedWarning + others, s.disturbedInARow() >= maxDisturbed
}

func (s *Study) disturbedInARow() (count int) {
	for _, t := range slices.Backward(s.state.Trials) {
		if t.State != record.Interrupted && t.State != record.Running {
			break
		}
		if slices.ContainsFunc(t.Warnings, func(warning string) bool { return strings.HasPrefix(warning, disturbedWarning) }) {
			count++
		}
	}
	return count
}
