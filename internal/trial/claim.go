package trial

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"
)

const lockRetry = 20 * time.Millisecond

// claim is the locks that a trial holds until its processes are gone.
type claim []*flock.Flock

// claimSlot waits for the study's previous trial, ends whatever that left, and then waits for the GPUs.
func claimSlot(ctx context.Context, spec Spec, report func(Progress)) (held claim, err error) {
	defer func() {
		if err != nil {
			held.release()
		}
	}()
	slot := flock.New(spec.Slot)
	if _, err := slot.TryLockContext(ctx, lockRetry); err != nil {
		return nil, fmt.Errorf("locking %s: %w", spec.Slot, err)
	}
	held = claim{slot}
	if err := errors.Join(stopSurvivors(spec.Slot), removeContainer(spec.Slot)); err != nil || spec.Engine == "" {
		return held, err
	}
	// In one order, so that two studies cannot each wait for the other.
	for _, uuid := range slices.Sorted(slices.Values(spec.GPUs)) {
		gpu := gpuLock(uuid)
		locked, err := gpu.TryLock()
		if err == nil && !locked {
			report(Progress{Stage: StageWait})
			_, err = gpu.TryLockContext(ctx, lockRetry)
		}
		if err != nil {
			return held, fmt.Errorf("locking GPU %s: %w", uuid, err)
		}
		held = append(held, gpu)
	}
	return held, nil
}

// gpuLock is shared by all users of the machine. In a sticky folder another user's file may be opened, but not
// with O_CREAT.
func gpuLock(uuid string) *flock.Flock {
	path := filepath.Join(os.TempDir(), "autotune-"+strings.ReplaceAll(uuid, "/", "-")+".lock")
	if file, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL, 0o644); err == nil {
		_ = file.Chmod(0o644) // whatever the umask
		file.Close()
	}
	return flock.New(path, flock.SetFlag(os.O_RDONLY))
}

func (c claim) release() {
	for _, lock := range c {
		_ = lock.Unlock() // exiting releases it in any case
	}
}

// Tidy waits for a trial that an earlier controller left behind, and ends whatever that trial could not.
func Tidy(ctx context.Context, slot string) error {
	held, err := claimSlot(ctx, Spec{Slot: slot}, nil)
	if err == nil {
		held.release()
	}
	return err
}
