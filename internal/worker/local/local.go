// Package local runs trials as child processes on this machine.
package local

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"syscall"

	"github.com/cenkalti/backoff/v5"
	gopsutil "github.com/shirou/gopsutil/v3/process"

	"autotune/internal/engine"
	"autotune/internal/trial"
	"autotune/internal/worker"
	"autotune/internal/worker/process"
	"autotune/launcher"
)

type host struct {
	dir string // the study's
	// supervisor makes us inherit a trial's processes if the trial itself is killed.
	supervisor *launcher.Supervisor

	mu     sync.Mutex // keeps a trial that is starting from being taken for an orphan
	trials map[int]bool
}

// Open reads this machine.
func Open(ctx context.Context, options worker.Options, setup worker.Setup) (worker.Backend, []worker.Host, error) {
	supervisor, err := launcher.NewSupervisor()
	if err != nil {
		return nil, nil, err
	}
	h := &host{dir: setup.Dir, supervisor: supervisor, trials: map[int]bool{}}
	machine := trial.Describe(ctx)
	hosts := []worker.Host{{Name: machine.Host.Hostname, Machine: machine, Programs: engine.LocalPrograms{Supervisor: supervisor}, Connect: h.connect, Refresh: h.refresh}}
	return worker.NewMachines(options, hosts), hosts, nil
}

func (h *host) refresh(ctx context.Context) (trial.Machine, error) {
	err := trial.CleanUp(ctx, h.dir, trial.Slots)
	return trial.Describe(ctx), err
}

func (h *host) start() (*process.Process, error) {
	path, err := process.Executable()
	if err != nil {
		return nil, err
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	p, err := process.Start(&exec.Cmd{Path: path, Args: []string{os.Args[0], "trial"}}, 0, nil)
	if err == nil {
		h.trials[p.PID()] = true
	}
	return p, err
}

func (h *host) connect(ctx context.Context, a *worker.Allocation, _ func(string)) (worker.Session, error) {
	p, err := h.start()
	if err != nil {
		return nil, startFailed(err)
	}
	slot := "trial.lock"
	if a.Slot > 0 {
		slot = fmt.Sprintf("trial-%d.lock", a.Slot)
	}
	s := process.NewSession(p, a, a.Host.Name, a.GPUs)
	s.Slot = filepath.Join(h.dir, slot)
	s.Finish = func(lost bool) error {
		p.Stop(process.ExitWait)
		h.mu.Lock()
		defer h.mu.Unlock()
		if delete(h.trials, p.PID()); !lost {
			return nil
		}
		if err := h.stopOrphans(); err != nil {
			return err
		}
		return trial.CleanUp(context.WithoutCancel(ctx), h.dir, slot) // a container is no descendant of ours
	}
	if err := p.AwaitHello(ctx, 0); err != nil {
		s.Close()
		return nil, startFailed(err)
	}
	return s, nil
}

// startFailed is permanent, as there is no network whose outage could pass.
func startFailed(err error) error {
	return backoff.Permanent(fmt.Errorf("starting the trial's process: %w", err))
}

// stopOrphans ends those of our children that are no trials. It looks again after each round, as a process may fork
// just before it dies.
func (h *host) stopOrphans() error {
	for {
		var orphans []int
		pids, _ := gopsutil.Pids()
		for _, pid := range pids {
			if parent, err := (&gopsutil.Process{Pid: pid}).Ppid(); err == nil && int(parent) == os.Getpid() && !h.trials[int(pid)] {
				orphans = append(orphans, int(pid))
			}
		}
		if len(orphans) == 0 {
			return nil
		}
		living := slices.DeleteFunc(h.supervisor.Descendants(), func(id launcher.Identity) bool { return !slices.Contains(orphans, id.PID) })
		if err := launcher.StopSurvivors(living); err != nil {
			return err
		}
		for _, pid := range orphans {
			_, _ = syscall.Wait4(pid, nil, syscall.WNOHANG, nil)
		}
	}
}
