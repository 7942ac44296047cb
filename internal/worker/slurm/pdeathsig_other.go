//go:build !linux

package slurm

import "syscall"

// parentDeathSignal has no equivalent here. A job that we leave in the queue finds its input closed, and ends as it starts.
func parentDeathSignal(syscall.Signal) *syscall.SysProcAttr { return nil }
