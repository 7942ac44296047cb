package probe

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

const (
	// freeSlackBytes allows for a desktop's jitter, and is less than one CUDA context takes.
	freeSlackBytes = 128 << 20
	freePoll       = 50 * time.Millisecond
)

// WaitFree returns as soon as each GPU's used memory is back near its level in
// before: the driver frees a process's memory some time after it exits. A GPU
// whose memory cannot be read is not waited for. When ctx ends first, the error
// wraps its cause and says which GPU still holds how much.
func (r *Reader) WaitFree(ctx context.Context, before []GPU) error {
	for {
		held := r.stillHeld(before)
		if len(held) == 0 {
			return nil
		}
		if ctx.Err() != nil {
			return fmt.Errorf("%s: %w", strings.Join(held, "; "), context.Cause(ctx))
		}
		select {
		case <-ctx.Done():
		case <-time.After(freePoll):
		}
	}
}

func (r *Reader) stillHeld(before []GPU) []string {
	var held []string
	for _, gpu := range before {
		was, now := gpu.MemoryUsedBytes, r.read(gpu.UUID).MemoryUsedBytes
		if was != nil && now != nil && *now > *was+freeSlackBytes {
			held = append(held, fmt.Sprintf("GPU %d (%s) still holds %s more than before",
				gpu.Index, gpu.UUID, humanize.IBytes(*now-*was)))
		}
	}
	return held
}
