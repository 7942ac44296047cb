//go:build !linux

package worker

import "syscall"

// signalAtOurDeath has no equal here. A job that we leave in the queue finds its input closed, and ends as it starts.
func signalAtOurDeath(syscall.Signal) *syscall.SysProcAttr { return nil }
