// Package slurm runs each trial as a Slurm job, through srun.
//
// Slurm chooses the node, the GPUs and the cores. A first job shows what a node looks like, and the others must match
// it. The nodes must see our binary at the same path.
package slurm

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/hashicorp/go-hclog"

	"autotune/internal/record"
	"autotune/internal/termtext"
	"autotune/internal/trial"
	"autotune/internal/worker"
	"autotune/internal/worker/slurm/srun"
	"autotune/probe"
)

const (
	// assumedMaxGPUs is the largest job that we ask for, until Slurm refuses a smaller one.
	assumedMaxGPUs = 64
	// A fault that follows a study to so many nodes is not the nodes'.
	maxRetiredInARow = 4
)

// cluster is the [worker.Backend].
type cluster struct {
	options worker.Options
	srun    srun.Options
	setup   worker.Setup
	host    worker.Host // the first job's node
	health  worker.Health
	jobs    int
	minGPUs int // what the baseline needs

	retiredInARow int // nodes, since a trial last succeeded

	mu       sync.Mutex // guards what connections learn, each on its own goroutine
	maxGPUs  int
	excluded []string
	lacks    map[string]int // by node, a number of GPUs that Slurm refused there
}

// Open waits for a first job, whose node stands for the whole cluster.
func Open(ctx context.Context, options worker.Options, setup worker.Setup) (worker.Backend, []worker.Host, error) {
	parsed, err := srun.Parse(*options.Slurm)
	if err != nil {
		return nil, nil, err
	}
	c := &cluster{
		options: options, srun: parsed, setup: setup, health: worker.Health{Name: "Slurm"},
		jobs: cmp.Or(options.Jobs, 1), maxGPUs: assumedMaxGPUs, lacks: map[string]int{},
	}
	if setup.Offline {
		c.host = worker.Placeholder(ctx, "")
	} else if c.host, err = c.firstJob(ctx); err != nil {
		return nil, nil, err
	}
	return c, []worker.Host{c.host}, nil
}

func (c *cluster) Configure(baseline worker.Request) (jobs int, err error) {
	c.minGPUs = baseline.GPUsNeeded(c.options.GPUsPerTrial)
	return c.jobs, nil
}

func (c *cluster) Capacity(request worker.Request) worker.Capacity {
	c.mu.Lock()
	defer c.mu.Unlock()
	capacity := worker.Capacity{Candidates: []*worker.Health{&c.health}}
	gpus := c.host.GPUs()
	if c.srun.Sized() { // Slurm counts a job's GPUs even where we cannot read them
		capacity.MaxGPUs = c.largestJob(request)
		gpus = slices.Repeat(gpus[:min(len(gpus), 1)], c.maxGPUs)
	}
	capacity.Visible = gpus[:c.host.LimitGPUs(request.Command, len(gpus))]
	capacity.Trial = capacity.Visible[:c.gpuCount(request, len(capacity.Visible))]
	capacity.ByHost = map[string][]probe.GPU{c.host.Name: capacity.Trial}
	return capacity
}

func (c *cluster) largestJob(request worker.Request) int {
	return max(c.host.LimitGPUs(request.Command, c.maxGPUs), 1)
}

// gpuCount is how many of the available GPUs a trial uses.
func (c *cluster) gpuCount(request worker.Request, available int) int {
	if c.srun.Sized() {
		return min(request.GPUsNeeded(c.options.GPUsPerTrial), available)
	}
	return request.Engine.GPUCount(request.Command, available)
}

// Place only works out what to ask Slurm for: the allocation's Avoid lists every node to exclude.
func (c *cluster) Place(request worker.Request, _ []*worker.Allocation) (*worker.Allocation, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	// A trial with no job ran before the study came to Slurm, which does not know its host.
	if request.Pinned && (request.Prefer.Job == "" || slices.Contains(c.excluded, request.Prefer.Host)) {
		return nil, worker.ErrGone
	}
	if !c.health.Ready() {
		return nil, nil
	}
	request.Avoid = slices.Concat(c.excluded, request.Avoid)
	for _, node := range slices.Sorted(maps.Keys(c.lacks)) {
		if c.lacks[node] <= request.MinHostGPUs {
			request.Avoid = append(request.Avoid, node)
		}
	}
	bind := func(spec *trial.Spec) {
		spec.Preemptible = true
		if c.host.LimitGPUs(spec.Command, 1) > 0 { // a command that hides every GPU keeps doing so
			spec.Command = request.Engine.OnAnyGPUs(spec.Command)
		}
	}
	return &worker.Allocation{Request: request, Host: c.host, Health: &c.health, GPUCount: c.gpuCount(request, c.largestJob(request)), Bind: bind}, nil
}

// Refresh has nothing to do, as Slurm ends what a job leaves behind.
func (*cluster) Refresh(context.Context, hclog.Logger) error { return nil }

func (c *cluster) Retire(where record.Where, progressed bool) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if progressed {
		c.retiredInARow = 0
	}
	if where.Job != "" && !slices.Contains(c.excluded, where.Host) {
		c.excluded = append(c.excluded, where.Host)
		c.retiredInARow++
	}
	return c.retiredInARow < maxRetiredInARow
}

func (c *cluster) Describe(baseline worker.Request) (lines, warnings []string) {
	secrets := c.options.Secrets()
	shown := secrets.Hide(secrets.Masker(os.Environ()).Replace(*c.options.Slurm))
	lines = []string{worker.DescribeJobs(c.jobs) + ", each as " + strings.TrimSpace("srun "+termtext.Printable(shown))}
	warnings = c.host.OverrideWarnings(baseline.Command)
	if cores := c.host.Machine.Host.Cores; cores < worker.MinServerCores {
		warnings = append(warnings, fmt.Sprintf("the server and the load generator share a job's cores, and it has %d: ask for more with --cpus-per-task", cores))
	}
	return lines, warnings
}
