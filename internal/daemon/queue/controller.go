package queue

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"

	"autotune/internal/device"
	"autotune/internal/record"
	"autotune/internal/report"
	"autotune/internal/study"
	"autotune/internal/trial"
	"autotune/objectives"
	"autotune/probe"
)

const (
	// controllersLockFD is where a running controller inherits the daemon's lock, which it holds until it exits.
	controllersLockFD = 3
	// NVML's utilization covers up to the last second, so for that long it may still be our own server's.
	utilizationLag = 2 * time.Second
)

// ControllerConfig is what the daemon sends a controller on standard input, where no other user can read it.
type ControllerConfig struct {
	// ValidateOnly asks for a [Validation], and no trial.
	ValidateOnly bool
	SpaceText    []byte
	Deadline     time.Time
	Tolerance    uint64
	// Question, if not nil, asks for the Validation's Forecast alone.
	Question *Question
}

// Validation is what the queue must know of a study that has passed its checks.
type Validation struct {
	Space, Model, Objective string
	SpaceText               []byte
	SLOs, Resources         []string
	Deadline                time.Time
	TimeLimit               time.Duration

	// For a watch.
	Limits     []objectives.SLO
	NamesGPUs  bool // with --gpus
	HasMeasure bool
	Forecast   Forecast
}

// update is a line of a running controller's standard output.
type update struct {
	Progress *report.Status
	Activity *Activity
	// Interfered means that the controller is stopping because other processes use its GPUs.
	Interfered bool
}

// Controller is the child's end of the protocol with the daemon.
type Controller struct {
	ControllerConfig
	stop     context.CancelFunc
	readGPUs func() []probe.GPU

	mu         sync.Mutex
	out        *json.Encoder
	running    map[int]Activity // by trial
	interfered bool
}

// NewController reads the daemon's config. The context that it returns ends when the daemon closes in, or is gone.
func NewController(ctx context.Context, in io.Reader, out io.Writer) (*Controller, context.Context, error) {
	c := &Controller{out: json.NewEncoder(out), running: map[int]Activity{}, readGPUs: readGPUs}
	if err := json.NewDecoder(in).Decode(&c.ControllerConfig); err != nil {
		return nil, nil, fmt.Errorf("reading the daemon's request: %w", err)
	}
	if !c.ValidateOnly {
		syscall.CloseOnExec(controllersLockFD)
	}
	ctx, c.stop = context.WithCancel(ctx)
	go func() {
		_, _ = io.Copy(io.Discard, in)
		c.stop()
		time.Sleep(stopTimeout) // a daemon that is gone cannot kill us, and the next one waits
		os.Exit(1)
	}()
	return c, ctx, nil
}

// SendValidation answers a config that has ValidateOnly set.
func (c *Controller) SendValidation(v Validation) error { return c.out.Encode(v) }

// Observe returns an observer that also sends updates to the daemon.
func (c *Controller) Observe(also study.Observer) study.Observer { return observer{also, c} }

type observer struct {
	study.Observer
	*Controller
}

func (o observer) TrialProgress(s *record.Snapshot, t *record.Trial, p trial.Progress) {
	o.Observer.TrialProgress(s, t, p)
	o.mu.Lock()
	defer o.mu.Unlock()
	if p.Stage != o.running[t.Number].Stage {
		o.running[t.Number] = Activity{Trial: t.Number, Phase: string(t.Phase), Stage: p.Stage}
		o.sendUpdate(s)
	}
}

func (o observer) TrialEnded(s *record.Snapshot, t *record.Trial) {
	o.Observer.TrialEnded(s, t)
	o.mu.Lock()
	defer o.mu.Unlock()
	delete(o.running, t.Number)
	if o.sendUpdate(s); o.interfered {
		o.stop()
	}
}

func (c *Controller) sendUpdate(s *record.Snapshot) {
	u := update{Progress: new(report.StatusOf(s, time.Now())), Interfered: c.interfered}
	if len(c.running) > 0 {
		u.Activity = new(c.running[slices.Max(slices.Collect(maps.Keys(c.running)))])
	}
	_ = c.out.Encode(u) // if the daemon is gone, our input ends too
}

// Interference says how other processes use a trial's GPUs, or returns "". If they do, the study stops as soon as the
// next trial is stored.
//
// Call it after the trial has ended and before its GPUs are released: whatever uses them then is not ours. Process ids
// could not show that, as a container's are no descendants of ours. It may block for two seconds, and is safe for
// concurrent use.
func (c *Controller) Interference(used []probe.Usage) string {
	if c.busyReason(used) == "" {
		return ""
	}
	time.Sleep(utilizationLag)
	reason := c.busyReason(used)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.interfered = c.interfered || reason != ""
	return reason
}

func (c *Controller) busyReason(used []probe.Usage) string {
	busy := device.Busy(c.readGPUs(), c.Tolerance)
	for _, gpu := range used {
		if reason := busy[gpu.UUID]; reason != "" {
			return reason
		}
	}
	return ""
}

// nvmlMu keeps one call from loading NVML while another unloads it.
var nvmlMu sync.Mutex

func readGPUs() []probe.GPU {
	nvmlMu.Lock()
	defer nvmlMu.Unlock()
	reader := probe.Open()
	defer reader.Close()
	return reader.GPUs()
}
