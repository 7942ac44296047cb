package launcher

import (
	"slices"
	"syscall"
	"time"

	"github.com/shirou/gopsutil/v3/process"
)

// Identity identifies a process by its PID and start time, as PIDs are reused.
type Identity struct {
	PID   int    `json:"pid"`
	Birth string `json:"birth"`
}

func (i Identity) alive() bool {
	birth, running := startTimeOf(i.PID)
	return running && birth == i.Birth
}

// ResidentBytes is the host memory that the process holds, or 0 if it is gone.
func (i Identity) ResidentBytes() uint64 {
	memory, err := (&process.Process{Pid: int32(i.PID)}).MemoryInfo()
	if err != nil {
		return 0
	}
	return memory.RSS
}

// descendantsOf follows ancestry, as a process group misses a worker in a session of its own.
func descendantsOf(root int) []int {
	childrenOf := listedChildren()
	if childrenOf == nil {
		childrenOf = scannedChildren()
	}
	found, seen := []int{root}, map[int]bool{root: true}
	for i := 0; i < len(found); i++ {
		for _, child := range childrenOf(found[i]) {
			if !seen[child] {
				found, seen[child] = append(found, child), true
			}
		}
	}
	return found[1:]
}

// scannedChildren reads all parent links in one pass. gopsutil's Children needs pgrep.
func scannedChildren() func(parent int) []int {
	pids, _ := process.Pids()
	children := map[int][]int{}
	for _, pid := range pids {
		if parent, err := (&process.Process{Pid: pid}).Ppid(); err == nil {
			children[int(parent)] = append(children[int(parent)], int(pid))
		}
	}
	return func(parent int) []int { return children[parent] }
}

func identify(pids []int) []Identity {
	var identities []Identity
	for _, pid := range pids {
		if birth, running := startTimeOf(pid); running {
			identities = append(identities, Identity{PID: pid, Birth: birth})
		}
	}
	return identities
}

func signalAll(members []Identity, signal syscall.Signal) {
	for _, member := range members {
		if member.alive() {
			_ = syscall.Kill(member.PID, signal) // it may have exited already
		}
	}
}

// awaitExit returns the members that are still alive after the time given.
func awaitExit(members []Identity, timeout time.Duration) []Identity {
	members = slices.Clone(members)
	for begun := time.Now(); ; time.Sleep(pollInterval(begun)) {
		members = slices.DeleteFunc(members, func(m Identity) bool { return !m.alive() })
		if len(members) == 0 || time.Since(begun) >= timeout {
			return members
		}
	}
}

// reapOrphans collects dead children, and reports whether any child is left.
func reapOrphans() bool {
	for {
		pid, err := syscall.Wait4(-1, nil, syscall.WNOHANG, nil)
		if pid <= 0 {
			return err == nil || err == syscall.EINTR
		}
	}
}
