package launcher

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

func adoptOrphans() error { return unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) }

func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}

// mayHaveDescendants saves a walk over all processes: a subreaper with no child has no descendant.
func mayHaveDescendants() bool {
	err := unix.Waitid(unix.P_ALL, 0, &unix.Siginfo{}, unix.WEXITED|unix.WNOHANG|unix.WNOWAIT, nil)
	return !errors.Is(err, unix.ECHILD)
}

// killGroups has nothing to do where ancestry finds every process.
func killGroups([]*Process) {}

// listedChildren asks the kernel, so that the cost does not grow with the machine's other processes. It is nil where
// the kernel keeps no such lists.
func listedChildren() func(parent int) []int {
	if _, err := os.Stat(fmt.Sprintf("/proc/self/task/%d/children", os.Getpid())); err != nil {
		return nil
	}
	return func(parent int) (children []int) {
		lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", parent))
		for _, list := range lists {
			text, _ := os.ReadFile(list) // its thread may have ended
			for field := range strings.FieldsSeq(string(text)) {
				if child, err := strconv.Atoi(field); err == nil {
					children = append(children, child)
				}
			}
		}
		return children
	}
}

var bootID = sync.OnceValue(func() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return strings.TrimSpace(string(id))
})

// startTimeOf is the boot and the clock tick at which a process began. gopsutil's CreateTime is in whole seconds, and
// moves with the wall clock.
func startTimeOf(pid int) (birth string, running bool) {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return "", false
	}
	// Fields are counted from after the name, which may hold spaces and brackets.
	const state, threads, startTime = 0, 17, 19
	fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
	if len(fields) <= startTime {
		return "", false
	}
	// A process whose main thread has ended shows as a zombie while its other threads run.
	zombie := fields[state] == "Z" && fields[threads] == "1"
	return bootID() + "/" + fields[startTime], !zombie
}
