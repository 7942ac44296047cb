//go:build !linux

package trial

// Other systems bind no process to cores, so they list none, and no trial is given any.

func allowedCores() []int { return nil }

func setAffinity([]int) error { return nil }
