package testproc

import "golang.org/x/sys/unix"

// environOf also returns the arguments, which come first.
func environOf(pid int) ([]byte, error) { return unix.SysctlRaw("kern.procargs2", pid) }
