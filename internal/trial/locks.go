package trial

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/gofrs/flock"
)

const lockRetry = 20 * time.Millisecond

// Slots matches the names of the slots in a study's folder.
const Slots = "trial*.lock"

// locks are held by a trial until its processes are gone.
type locks []*flock.Flock

// lockSlot waits for the study's previous trial, stops whatever that left running, and then waits for the GPUs.
func lockSlot(ctx context.Context, spec Spec, report func(Progress)) (held locks, err error) {
	defer func() {
		if err != nil {
			held.release()
		}
	}()
	slot := flock.New(spec.Slot)
	if _, err := slot.TryLockContext(ctx, lockRetry); err != nil {
		return nil, fmt.Errorf("locking %s: %w", spec.Slot, err)
	}
	held = locks{slot}
	if owned, recorded := recordedContainer(spec.Slot); recorded {
		_ = owned.Remove() // first too, as podman needs its monitor for that, which is among the survivors
	}
	if err := errors.Join(stopSurvivors(spec.Slot), removeContainer(spec.Slot)); err != nil || spec.Engine == "" {
		return held, err
	}
	if len(spec.GPUs) > 0 {
		machine, err := lockMachine(ctx, spec.Alone, report)
		if err != nil {
			return held, fmt.Errorf("locking the machine: %w", err)
		}
		held = append(held, machine)
	}
	// In one order, so that two studies cannot each wait for the other.
	for _, uuid := range slices.Sorted(slices.Values(spec.GPUs)) {
		gpu := machineLock(uuid)
		if err := pollLock(ctx, gpu.TryLock, func() { report(Progress{Stage: StageWait}) }); err != nil {
			return held, fmt.Errorf("locking GPU %s: %w", uuid, err)
		}
		held = append(held, gpu)
	}
	return held, nil
}

// lockMachine takes a shared or an exclusive lock on the machine. A waiting trial holds a second lock, the turnstile,
// so that overlapping shared holders cannot starve an exclusive one.
func lockMachine(ctx context.Context, exclusive bool, report func(Progress)) (*flock.Flock, error) {
	turnstile, machine := machineLock("door"), machineLock("machine")
	waiting := sync.OnceFunc(func() { report(Progress{Stage: StageQuiet}) })
	if err := pollLock(ctx, turnstile.TryLock, waiting); err != nil {
		return nil, err
	}
	defer locks{turnstile}.release()
	if exclusive {
		return machine, pollLock(ctx, machine.TryLock, waiting)
	}
	return machine, pollLock(ctx, machine.TryRLock, waiting)
}

// pollLock tries a lock until it has it. It does not report a brief wait, as for a trial that starts at the same moment.
func pollLock(ctx context.Context, try func() (bool, error), waiting func()) error {
	const quietTries = 5
	for tries := 1; ; tries++ {
		if locked, err := try(); locked || err != nil {
			return err
		} else if tries == quietTries {
			waiting()
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(lockRetry):
		}
	}
}

// machineLock is shared by all users of the machine. In a sticky folder another user's file may be opened, but not
// with O_CREAT.
func machineLock(name string) *flock.Flock {
	path := filepath.Join(os.TempDir(), "autotune-"+strings.ReplaceAll(name, "/", "-")+".lock")
	if file, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL, 0o644); err == nil {
		_ = file.Chmod(0o644) // whatever the umask
		file.Close()
	}
	return flock.New(path, flock.SetFlag(os.O_RDONLY))
}

func (c locks) release() {
	for _, lock := range c {
		_ = lock.Unlock() // exiting releases it in any case
	}
}

// CleanUp waits for the trials that an earlier controller left behind, and stops whatever they could not. The pattern
// matches the names of their slots.
func CleanUp(ctx context.Context, dir, pattern string) error {
	slots, err := fs.Glob(os.DirFS(dir), pattern)
	if err != nil {
		return err
	}
	for _, slot := range slots {
		held, err := lockSlot(ctx, Spec{Slot: filepath.Join(dir, slot)}, nil)
		if err != nil {
			return err
		}
		held.release()
	}
	return nil
}

// A trial's port lies below the ephemeral range, from which any connection may take one while the server starts, and
// clear of the usual ports of Ray, PyTorch, SGLang and Kubernetes.
const firstPort, portCount = 20000, 7000

// reservePort finds a free port, and keeps other trials from finding it in the minutes before the server binds it:
// with port reuse, two servers would share it silently. The UDP port of the same number serves as the lock.
func reservePort() (port int, reservation io.Closer, err error) {
	const attempts = 100
	for range attempts {
		port = firstPort + rand.IntN(portCount)
		var listener net.Listener
		if listener, err = net.Listen("tcp", fmt.Sprint("127.0.0.1:", port)); err != nil {
			continue
		}
		listener.Close()
		if reservation, err = net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1), Port: port}); err == nil {
			return port, reservation, nil
		}
	}
	return 0, nil, fmt.Errorf("reserving a port: %w", err)
}
