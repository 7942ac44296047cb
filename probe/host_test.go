package probe

import (
	"runtime"
	"testing"
	"testing/fstest"
)

func TestReadHost(t *testing.T) {
	h := ReadHost(t.Context())
	if h.Hostname == "" || h.Load == nil || h.Cores < 1 || h.Cores > runtime.NumCPU() || h.PhysicalCores > h.Cores ||
		h.MemoryAvailableBytes == 0 || h.MemoryAvailableBytes > h.MemoryTotalBytes {
		t.Errorf("implausible host: %+v", h)
	}
}

func TestCgroupLimits(t *testing.T) {
	machine := Host{Cores: 64, MemoryTotalBytes: 10000, MemoryAvailableBytes: 9000}
	for name, c := range map[string]struct {
		membership string
		files      map[string]string
		want       Host
	}{
		"v2, unlimited": {"0::/user\n", map[string]string{"user/memory.max": "max", "user/cpu.max": "max 100000"}, machine},
		"v2, limit on an ancestor": {
			"0::/job/step\n",
			map[string]string{
				"job/step/memory.max": "max", "job/cpu.max": "250000 100000",
				"job/memory.max": "4000", "job/memory.current": "3000", "job/memory.stat": "anon 1000\nactive_file 500\ninactive_file 1500",
			},
			Host{Cores: 3, MemoryTotalBytes: 4000, MemoryAvailableBytes: 3000},
		},
		"v2, over its limit": {
			"0::/\n", map[string]string{"memory.max": "4000", "memory.current": "4100"},
			Host{Cores: 64, MemoryTotalBytes: 4000},
		},
		"v1, unlimited": {
			"4:memory:/\n1:cpu:/\n",
			map[string]string{"memory/memory.limit_in_bytes": "9223372036854771712", "cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"},
			machine,
		},
		"v1, a container that mounts only its own group": {
			"4:memory:/docker/abc\n1:cpu,cpuacct:/docker/abc\n0::/\n",
			map[string]string{
				"memory/memory.limit_in_bytes": "2000", "memory/memory.usage_in_bytes": "900", "memory/memory.stat": "inactive_file 1\ntotal_inactive_file 400",
				"cpu/cpu.cfs_quota_us": "50000", "cpu/cpu.cfs_period_us": "100000",
			},
			Host{Cores: 1, MemoryTotalBytes: 2000, MemoryAvailableBytes: 1500},
		},
	} {
		root := fstest.MapFS{"proc/self/cgroup": {Data: []byte(c.membership)}}
		for file, content := range c.files {
			root["sys/fs/cgroup/"+file] = &fstest.MapFile{Data: []byte(content + "\n")}
		}
		got := machine
		applyCgroups(&got, root)
		if got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}
