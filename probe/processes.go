package probe

// otherProcesses tracks the GPU memory held by processes that are not known to be ours.
type otherProcesses struct {
	ours func(pid int) bool
	// recognised outlasts ours, because NVML still lists a process that is exiting.
	recognised map[int]bool
	earlier    map[int]bool

	othersPeak, unattributedPeak *uint64
}

func (t *otherProcesses) add(processes []Process) {
	var others, unattributed *uint64
	for _, p := range processes {
		switch {
		case t.recognised[p.PID] || t.ours(p.PID):
			t.recognised[p.PID] = true
		case t.earlier[p.PID]:
			others = sum(others, p.MemoryBytes)
		default:
			unattributed = sum(unattributed, p.MemoryBytes)
		}
	}
	t.othersPeak = larger(t.othersPeak, others)
	t.unattributedPeak = larger(t.unattributedPeak, unattributed)
}

func sum(a, b *uint64) *uint64 {
	switch {
	case a == nil:
		return b
	case b == nil:
		return a
	}
	return new(*a + *b)
}
