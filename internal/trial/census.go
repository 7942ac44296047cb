package trial

import (
	"encoding/json"
	"os"
	"slices"
	"sync"
	"time"

	"autotune/launcher"
)

const censusInterval = 2 * time.Second

// census follows a trial's processes. It keeps their list in a file, so that if the trial and its controller are
// both killed, the next run of the study can still end them.
type census struct {
	supervisor *launcher.Supervisor
	path       string
	done       chan struct{}

	mu       sync.Mutex
	members  []launcher.Identity
	peak     uint64
	finished bool
}

func censusPath(slot string) string { return slot + ".processes" }

func startCensus(supervisor *launcher.Supervisor, slot string) *census {
	c := &census{supervisor: supervisor, path: censusPath(slot), done: make(chan struct{})}
	go func() {
		for {
			select {
			case <-c.done:
				return
			case <-time.After(censusInterval):
				c.take()
			}
		}
	}()
	return c
}

func (c *census) take() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.finished {
		return
	}
	members := c.supervisor.Descendants()
	var resident uint64
	for _, member := range members {
		resident += member.ResidentBytes()
	}
	c.peak = max(c.peak, resident)
	if slices.Equal(members, c.members) {
		return
	}
	c.members = members
	// This is the last of three safeguards, so a trial goes on without it.
	if listed, err := json.Marshal(members); err == nil && os.WriteFile(c.path+".new", listed, 0o600) == nil {
		_ = os.Rename(c.path+".new", c.path)
	}
}

func (c *census) has(pid int) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.ContainsFunc(c.members, func(member launcher.Identity) bool { return member.PID == pid })
}

// kill cuts a grace period short.
func (c *census) kill() {
	c.mu.Lock()
	members := c.members
	c.mu.Unlock()
	_ = launcher.StopSurvivors(members) // the supervisor reports any that stay
}

// finish returns the most host memory that the processes held together.
func (c *census) finish(allGone bool) uint64 {
	close(c.done)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.finished = true; allGone {
		_ = os.Remove(c.path)
	}
	return c.peak
}

func stopSurvivors(slot string) error {
	var listed []launcher.Identity
	if content, err := os.ReadFile(censusPath(slot)); err == nil {
		_ = json.Unmarshal(content, &listed) // a power cut may empty the file, but it also ends the processes
	}
	return launcher.StopSurvivors(listed)
}
