package probe

import (
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"
)

const cgroupMount = "sys/fs/cgroup"

// applyCgroups lowers the host's figures to the limits of this process's cgroups,
// which gopsutil ignores. Containers and Slurm jobs have such limits.
func applyCgroups(host *Host, root fs.FS) {
	membership, err := fs.ReadFile(root, "proc/self/cgroup")
	if err != nil {
		return
	}
	for line := range strings.Lines(string(membership)) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if len(fields) != 3 {
			continue
		}
		controllers := strings.Split(fields[1], ",")
		// Any ancestor may hold the limit. In a container only the top one may be mounted.
		for group := path.Join("/", fields[2]); ; group = path.Dir(group) {
			if fields[1] == "" { // version 2
				c := cgroup{root, path.Join(cgroupMount, group)}
				c.limitMemory(host, "memory.max", "memory.current", "")
				quota, period, _ := strings.Cut(c.read("cpu.max"), " ")
				limitCores(host, quota, period)
			}
			if slices.Contains(controllers, "memory") {
				cgroup{root, path.Join(cgroupMount, "memory", group)}.limitMemory(host, "memory.limit_in_bytes", "memory.usage_in_bytes", "total_")
			}
			if slices.Contains(controllers, "cpu") {
				c := cgroup{root, path.Join(cgroupMount, "cpu", group)}
				limitCores(host, c.read("cpu.cfs_quota_us"), c.read("cpu.cfs_period_us"))
			}
			if group == "/" {
				break
			}
		}
	}
}

// cgroup is one group's folder. A file that is missing, "max" or -1 sets no limit.
type cgroup struct {
	root fs.FS
	dir  string
}

func (c cgroup) read(name string) string {
	content, _ := fs.ReadFile(c.root, path.Join(c.dir, name))
	return strings.TrimSpace(string(content))
}

func (c cgroup) limitMemory(host *Host, limitFile, usageFile, statPrefix string) {
	limit := positive(c.read(limitFile))
	if limit == 0 {
		return
	}
	used := positive(c.read(usageFile))
	// The page cache is charged to the group, but is given up on demand.
	for line := range strings.Lines(c.read("memory.stat")) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), " ")
		if key == statPrefix+"active_file" || key == statPrefix+"inactive_file" {
			used -= min(used, positive(value))
		}
	}
	host.MemoryTotalBytes = min(host.MemoryTotalBytes, limit)
	host.MemoryAvailableBytes = min(host.MemoryAvailableBytes, limit-min(limit, used))
}

func limitCores(host *Host, quota, period string) {
	if q, p := positive(quota), positive(period); q > 0 && p > 0 {
		host.Cores = min(host.Cores, int((q+p-1)/p))
	}
}

// positive parses a count, and gives 0 for anything else.
func positive(text string) uint64 {
	n, err := strconv.ParseUint(text, 10, 64)
	if err != nil {
		return 0
	}
	return n
}
