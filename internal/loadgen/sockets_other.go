//go:build !linux

package loadgen

import (
	"errors"
	"iter"
	"syscall"
	"time"
)

// socketSet exists on Linux only. Elsewhere every stream is read by its own goroutine, at a higher cost in CPU.
type socketSet struct{}

func newSocketSet() (*socketSet, error)          { return nil, errors.ErrUnsupported }
func (*socketSet) add(syscall.Conn) (int, error) { return 0, errors.ErrUnsupported }
func (*socketSet) remove(int) error              { return errors.ErrUnsupported }
func (*socketSet) close()                        {}
func (*socketSet) readable() iter.Seq[int]       { return func(func(int) bool) {} }
func (*socketSet) read(int, []byte) (int, error) { return 0, errors.ErrUnsupported }

func pause(d time.Duration) { time.Sleep(d) }
