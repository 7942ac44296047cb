//go:build !linux

package launcher

import (
	"slices"
	"strconv"
	"syscall"

	"github.com/shirou/gopsutil/v3/process"
)

// adoptOrphans cannot be done here, so a worker that both leaves its process group and loses its parent escapes.
func adoptOrphans() error { return nil }

func childAttributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }

func mayHaveDescendants() bool { return true }

// killGroups reaches the orphans that ancestry no longer finds.
func killGroups(started []*Process) {
	for _, p := range started {
		_ = syscall.Kill(-p.pid, syscall.SIGKILL)
	}
}

func startTimeOf(pid int) (birth string, running bool) {
	p := &process.Process{Pid: int32(pid)}
	created, err := p.CreateTime()
	if err != nil {
		return "", false
	}
	states, _ := p.Status()
	return strconv.FormatInt(created, 10), !slices.Contains(states, process.Zombie)
}

func listedChildren() func(parent int) []int { return nil }
