package worker

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"syscall"

	gopsutil "github.com/shirou/gopsutil/v3/process"

	"autotune/internal/engine"
	"autotune/internal/trial"
	"autotune/launcher"
)

// local runs trials as child processes.
type local struct {
	dir string // the study's
	// supervisor makes us inherit a trial's processes if the trial itself is killed.
	supervisor *launcher.Supervisor

	mu     sync.Mutex // keeps a trial that is starting from being taken for an orphan
	trials map[int]bool
}

func surveyHere(ctx context.Context, setup Setup) (Host, error) {
	supervisor, err := launcher.NewSupervisor()
	if err != nil {
		return Host{}, err
	}
	l := &local{dir: setup.Dir, supervisor: supervisor, trials: map[int]bool{}}
	machine := trial.Describe(ctx)
	return Host{Name: machine.Host.Hostname, Machine: machine, Programs: engine.LocalPrograms{Supervisor: supervisor}, Connect: l.connect, refresh: l.refresh}, nil
}

func (l *local) refresh(ctx context.Context) (trial.Machine, error) {
	err := trial.Tidy(ctx, l.dir, trial.Slots)
	return trial.Describe(ctx), err
}

// Executable is, on Linux, still the running program after an upgrade has replaced its file.
func Executable() (string, error) {
	if runtime.GOOS == "linux" {
		return "/proc/self/exe", nil
	}
	return os.Executable()
}

func (l *local) start() (*process, error) {
	path, err := Executable()
	if err != nil {
		return nil, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	p, err := startProcess(&exec.Cmd{Path: path, Args: []string{os.Args[0], "trial"}}, 0, nil)
	if err == nil {
		l.trials[p.cmd.Process.Pid] = true
	}
	return p, err
}

func (l *local) connect(ctx context.Context, place *Allocation, _ func(string)) (Session, error) {
	p, err := l.start()
	if err != nil {
		return nil, fmt.Errorf("starting the trial's process: %w", err)
	}
	slot := "trial.lock"
	if place.slot > 0 {
		slot = fmt.Sprintf("trial-%d.lock", place.slot)
	}
	s := newSession(p, place, place.host.Name, place.gpus)
	s.slot = filepath.Join(l.dir, slot)
	s.finish = func(lost bool) error {
		p.end(exitWait)
		l.mu.Lock()
		defer l.mu.Unlock()
		if delete(l.trials, p.cmd.Process.Pid); !lost {
			return nil
		}
		if err := l.stopOrphans(); err != nil {
			return err
		}
		return trial.Tidy(context.WithoutCancel(ctx), l.dir, slot) // a container is no descendant of ours
	}
	if err := p.awaitHello(ctx, 0); err != nil {
		s.Close()
		return nil, fmt.Errorf("starting the trial's process: %w", err)
	}
	return s, nil
}

// stopOrphans ends those of our children that are no trials. It looks again after each round, as a process may fork
// just before it dies.
func (l *local) stopOrphans() error {
	for {
		var orphans []int
		pids, _ := gopsutil.Pids()
		for _, pid := range pids {
			if parent, err := (&gopsutil.Process{Pid: pid}).Ppid(); err == nil && int(parent) == os.Getpid() && !l.trials[int(pid)] {
				orphans = append(orphans, int(pid))
			}
		}
		if len(orphans) == 0 {
			return nil
		}
		living := slices.DeleteFunc(l.supervisor.Descendants(), func(id launcher.Identity) bool { return !slices.Contains(orphans, id.PID) })
		if err := launcher.StopSurvivors(living); err != nil {
			return err
		}
		for _, pid := range orphans {
			_, _ = syscall.Wait4(pid, nil, syscall.WNOHANG, nil)
		}
	}
}
