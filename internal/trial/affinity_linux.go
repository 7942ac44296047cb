package trial

import (
	"cmp"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

func allowedCores() (cores []int) {
	var set unix.CPUSet
	if unix.SchedGetaffinity(0, &set) != nil {
		return nil
	}
	socket, core := map[int]int{}, map[int]int{}
	for id := 0; len(cores) < set.Count(); id++ {
		if set.IsSet(id) {
			cores, socket[id], core[id] = append(cores, id), topology(id, "physical_package_id"), topology(id, "core_id")
		}
	}
	slices.SortStableFunc(cores, func(a, b int) int { return cmp.Or(socket[a]-socket[b], core[a]-core[b]) })
	return cores
}

// topology is 0 where the kernel does not say.
func topology(id int, name string) int {
	text, _ := os.ReadFile(fmt.Sprintf("/sys/devices/system/cpu/cpu%d/topology/%s", id, name))
	number, _ := strconv.Atoi(strings.TrimSpace(string(text)))
	return number
}

// setAffinity binds this process, and so all that it starts. The mask belongs to each thread, and a new thread
// takes its creator's, so it repeats until it meets no thread that it has not bound.
func setAffinity(cores []int) error {
	var set unix.CPUSet
	for _, id := range cores {
		set.Set(id)
	}
	bound := map[string]bool{}
	for before := -1; len(cores) > 0 && before < len(bound); {
		before = len(bound)
		threads, err := os.ReadDir("/proc/self/task")
		if err != nil {
			return err
		}
		for _, thread := range threads {
			id, _ := strconv.Atoi(thread.Name())
			if err := unix.SchedSetaffinity(id, &set); err != nil && err != unix.ESRCH {
				return err
			}
			bound[thread.Name()] = true
		}
		runtime.SetDefaultGOMAXPROCS()
	}
	return nil
}
