package worker

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"autotune/internal/engine"
	"autotune/internal/trial"
	"autotune/probe"
	"autotune/spaces"
)

const (
	nodePollInterval = 5 * time.Second
	surveyAttempts   = 5
)

// srunSignals end a job gently first. SIGTERM makes srun kill the trial before it can clean up.
var srunSignals = []syscall.Signal{trial.StopSignal, syscall.SIGTERM}

var (
	queuedJob = regexp.MustCompile(`job (\d+) queued and waiting`)
	// What Slurm would say again however long we waited.
	neverGranted = regexp.MustCompile(`(?i)node configuration is not available|invalid|unrecognized option|not be satisfied|configuration source|access/permission denied|execve\(\)`)
	// The short names of the states in which a node takes no job. A star marks one that does not respond.
	nodeOutOfService = regexp.MustCompile(`down|drain|drng|fail|maint|inval|unk|\*`)
)

// onSlurm runs each trial as a job.
type onSlurm struct {
	options srunOptions
	setup   Setup
	mixed   bool
	kind    *probe.GPU // of the first job's GPUs
}

// unlikeNode is a node whose GPUs are not the study's.
type unlikeNode struct {
	error
	name string
}

// ungrantable is a job that Slurm will never start.
type ungrantable struct{ error }

func surveySlurm(ctx context.Context, options Options, setup Setup) (Host, error) {
	words, err := readSrunOptions(*options.Slurm)
	if err != nil {
		return Host{}, err
	}
	if _, err := exec.LookPath("srun"); err != nil {
		return Host{}, refusef("--slurm: %w; run autotune on a login node", err)
	}
	c := &onSlurm{options: words, setup: setup, mixed: options.MixedGPUs}
	setup.Log.Info("asking Slurm for a first job, to look at a node")
	for attempt := 1; ; attempt++ {
		j, err := c.submit(ctx, request{gpus: max(setup.GPUs, options.GPUsPerTrial)}, func(news string) { setup.Log.Info(news) })
		switch {
		case err == nil:
			if gpus := jobGPUs(j.machine); len(gpus) > 0 {
				c.kind = &gpus[0]
			}
			return Host{Name: j.hello.Node, Machine: j.machine, Programs: j, Connect: c.connect, leave: j.end}, nil
		case ctx.Err() != nil:
			return Host{}, context.Cause(ctx)
		case errors.As(err, new(ungrantable)), errors.As(err, new(Refusal)):
			return Host{}, refusef("--slurm: %w", err)
		case attempt == surveyAttempts:
			return Host{}, fmt.Errorf("--slurm: %w", err)
		}
		setup.Log.Warn("the job will be asked for again", "why", err)
		select {
		case <-ctx.Done():
		case <-time.After(backoff(attempt)):
		}
	}
}

// jobGPUs are those that Slurm gave a job.
func jobGPUs(m trial.Machine) []probe.GPU {
	return engine.VisibleGPUs(spaces.Command{}, m.Environ, m.GPUs)
}

// job is an srun.
type job struct {
	visit
	machine trial.Machine
	queued  atomic.Pointer[string] // its id, once srun has told it
	cluster *onSlurm
}

// submit returns once the job has started, however long that takes.
func (c *onSlurm) submit(ctx context.Context, r request, tell func(string)) (_ *job, err error) {
	binary, err := os.Executable()
	if err != nil {
		return nil, err
	}
	// An srun in the queue does not read its input, so only a signal tells it that we were killed.
	cmd := exec.Command("srun", append(c.options.arguments(r), strings.TrimSuffix(binary, " (deleted)"), "trial")...)
	cmd.SysProcAttr = signalAtOurDeath(trial.StopSignal)
	j := &job{cluster: c}
	j.process, err = startProcess(cmd, trial.HeartbeatTimeout, func(line string) {
		if match := queuedJob.FindStringSubmatch(line); match != nil {
			j.queued.Store(&match[1])
			tell("job " + match[1] + " waits in Slurm's queue")
		}
	})
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			j.end()
		}
	}()
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	if r.node != "" {
		go c.watchNode(ctx, r.node, stop)
	}
	if err := j.awaitHello(ctx, 0, srunSignals...); err != nil {
		switch said := j.stderr.String(); {
		case strings.Contains(said, "execve()"):
			return nil, ungrantable{fmt.Errorf("%w\nThe nodes must see %s: put it on a shared file system", err, binary)}
		case ctx.Err() == nil && j.queued.Load() == nil && neverGranted.MatchString(said):
			return nil, ungrantable{err}
		}
		return nil, err
	}
	joined, err := join(ctx, j.process, c.setup)
	if err != nil {
		return nil, fmt.Errorf("node %s: %w", j.hello.Node, err)
	}
	j.visit = joined
	j.machine, err = j.describe(ctx)
	return j, err
}

// watchNode gives up on a node that has left service: Slurm would keep a job that names it waiting for good.
func (c *onSlurm) watchNode(ctx context.Context, node string, giveUp context.CancelCauseFunc) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(nodePollInterval):
		}
		args := append(c.options.clusters(), "--noheader", "--nodes="+node, "--format=%t")
		if state, err := exec.CommandContext(ctx, "sinfo", args...).Output(); err == nil && nodeOutOfService.Match(state) {
			giveUp(fmt.Errorf("%w: node %s is %s", ErrGone, node, strings.Fields(string(state))[0]))
		}
	}
}

func (c *onSlurm) connect(ctx context.Context, place *Allocation, tell func(string)) (Session, error) {
	submitted := time.Now()
	j, err := c.submit(ctx, place.request, tell)
	if err != nil {
		return nil, err
	}
	gpus := jobGPUs(j.machine)
	if unlike := func(gpu probe.GPU) bool { return !alike(gpu, *c.kind) }; c.kind != nil && !c.mixed && (len(gpus) == 0 || slices.ContainsFunc(gpus, unlike)) {
		j.end()
		return nil, unlikeNode{fmt.Errorf("it has %s, and the study runs on %s; --mixed-gpus allows that", kindsOf(gpus), kindOf(*c.kind)), j.hello.Node}
	}
	s := newSession(j.process, place, j.hello.Node, gpus[:place.takes(len(gpus))])
	s.slot, s.remote, s.where.Job = j.slot(place.slot), true, j.hello.Job
	if j.queued.Load() != nil {
		s.where.QueuedSeconds = time.Since(submitted).Seconds()
	}
	s.finish = func(bool) error { // Slurm ends what a killed trial leaves
		j.end()
		return nil
	}
	return s, nil
}
