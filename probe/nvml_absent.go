//go:build !linux || !cgo

package probe

import "runtime"

func openDriver() driver {
	if runtime.GOOS != "linux" {
		return driver{notices: []string{"no GPU readings: NVIDIA GPUs are read on Linux only"}}
	}
	return driver{notices: []string{"no GPU readings: this program was built without cgo; rebuild it with a C compiler installed"}}
}
