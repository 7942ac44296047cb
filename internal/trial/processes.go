package trial

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/google/renameio/v2"

	"autotune/launcher"
)

const processScanInterval = 2 * time.Second

// processTracker follows a trial's processes. It keeps their list in a file, so that if the trial and its controller are
// both killed, the next run of the study can still stop them.
type processTracker struct {
	supervisor *launcher.Supervisor
	path       string
	done       chan struct{}

	mu        sync.Mutex
	processes []launcher.Identity
	peak      uint64
	finished  bool
}

func processListPath(slot string) string { return slot + ".processes" }

func trackProcesses(supervisor *launcher.Supervisor, slot string) *processTracker {
	t := &processTracker{supervisor: supervisor, path: processListPath(slot), done: make(chan struct{})}
	go func() {
		for {
			select {
			case <-t.done:
				return
			case <-time.After(processScanInterval):
				t.scan()
			}
		}
	}()
	return t
}

func (t *processTracker) scan() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.finished {
		return
	}
	processes := t.supervisor.Descendants()
	var resident uint64
	for _, process := range processes {
		resident += process.ResidentBytes()
	}
	t.peak = max(t.peak, resident)
	if slices.Equal(processes, t.processes) {
		return
	}
	t.processes = processes
	// This is the last of three safeguards, so a trial goes on without it.
	listed, _ := json.Marshal(processes) // plain structs
	_ = renameio.WriteFile(t.path, listed, 0o600, renameio.WithTempDir(filepath.Dir(t.path)))
}

func (t *processTracker) has(pid int) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.ContainsFunc(t.processes, func(process launcher.Identity) bool { return process.PID == pid })
}

// kill cuts a grace period short.
func (t *processTracker) kill() {
	t.mu.Lock()
	processes := t.processes
	t.mu.Unlock()
	_ = launcher.StopSurvivors(processes) // the supervisor reports any that survive
}

// finish returns the most host memory that the processes held together.
func (t *processTracker) finish(allGone bool) uint64 {
	close(t.done)
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.finished = true; allGone {
		_ = os.Remove(t.path)
	}
	return t.peak
}

func stopSurvivors(slot string) error {
	var listed []launcher.Identity
	if content, err := os.ReadFile(processListPath(slot)); err == nil {
		_ = json.Unmarshal(content, &listed) // a power cut may empty the file, but it also ends the processes
	}
	return launcher.StopSurvivors(listed)
}
