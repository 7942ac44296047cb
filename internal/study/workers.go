package study

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"sync"

	"autotune/internal/engine"
	"autotune/internal/worker"
	"autotune/internal/worker/backend"
	"autotune/probe"
)

// survey reaches the workers, fits the space to the engine that they have, and deals them out. A comparison's second
// side is fitted too.
func (s *Study) survey(ctx context.Context, server *engine.Engine, second func(worker.Host) error) error {
	ctx, cancel := until(ctx, s.options.Deadline) // a queue may take all night
	defer cancel()
	options := s.options.Workers
	if s.reader = (&probe.Reader{}); !options.Remote() {
		s.reader = probe.Open()
	}
	workers, hosts, err := s.reach(ctx, server)
	if errors.Is(err, errOutOfTime) {
		return errors.New("the deadline passed before any worker was to be had")
	} else if err != nil {
		return err
	}
	defer worker.CloseHosts(hosts)
	s.unvisited = hosts[0].Offline
	s.machine, s.firstHost = hosts[0].Machine, hosts[0].Name
	if err := s.inspect(ctx, server, hosts[0]); err != nil {
		return err
	}
	if second != nil {
		if err := second(hosts[0]); err != nil {
			return err
		}
	}
	if s.unvisited {
		options.GPUs = ""
	} else if err := s.checkVersions(ctx, hosts); err != nil {
		return err
	}
	if options.GPUs != "" && s.space.Param("env."+engine.DevicesVariable) != nil {
		return inputErrorf("--gpus chooses each trial's GPUs, so the space cannot tune %s", engine.DevicesVariable)
	}
	if s.pool, err = worker.New(workers, s.baselineWant()); err != nil {
		return err
	}
	if s.unvisited {
		s.notes = append(s.notes, engine.WarningPrefix+"the workers are not contacted, so their engine and GPUs are checked only when a study starts")
		return nil
	}
	for _, doubt := range s.pool.Warnings(s.baselineWant()) {
		s.notes = append(s.notes, engine.WarningPrefix+doubt)
	}
	return nil
}

func (s *Study) reach(ctx context.Context, server *engine.Engine) (worker.Backend, []worker.Host, error) {
	setup := worker.Setup{Dir: s.dir(), Release: s.options.Release, GPUs: 1, Offline: s.unnamed.checking || s.options.stayHere, Log: s.log}
	if server != nil {
		unasked := server.Uninspected(os.Environ())
		command, _ := s.space.Baseline(unasked)
		setup.GPUs = unasked.GPUsNeeded(command)
	}
	return backend.Open(ctx, s.options.Workers, setup)
}

func (s *Study) machineOf(host worker.Host) engine.Machine {
	machine := engine.Machine{Environ: host.Machine.Environ, Host: host.Machine.Host, Programs: host.Programs, Log: s.log}
	if s.options.Workers.Remote() {
		machine.Name = host.Name
	}
	if cache, err := os.UserCacheDir(); err == nil {
		machine.CacheDir = filepath.Join(cache, "autotune")
	}
	return machine
}

func (s *Study) inspect(ctx context.Context, server *engine.Engine, host worker.Host) (err error) {
	switch machine := s.machineOf(host); {
	case server == nil:
	case host.Programs == nil:
		s.engine, s.notes, err = server.Suppose(s.space, machine)
	case s.unnamed.checking:
		s.engine, s.notes, err = server.InspectIfInstalled(ctx, s.space, machine)
	default:
		s.engine, s.notes, err = server.Inspect(ctx, s.space, machine)
	}
	return err
}

// checkVersions holds the other hosts' engines to the first's.
func (s *Study) checkVersions(ctx context.Context, hosts []worker.Host) error {
	if s.engine == nil {
		return nil
	}
	errs := make([]error, len(hosts))
	var asking sync.WaitGroup
	for i, host := range hosts[1:] {
		asking.Go(func() {
			version, err := s.engine.VersionOn(ctx, s.space, s.machineOf(host))
			if errs[i] = err; err == nil && version != s.engine.Version {
				errs[i] = inputErrorf("%s has %s %s, and %s has %s, so their trials would not be comparable",
					host.Name, s.engine.Name, cmp.Or(version, "of an unknown version"), hosts[0].Name, s.engine.Version)
			}
		})
	}
	asking.Wait()
	return errors.Join(errs...)
}
