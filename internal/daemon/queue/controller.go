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

	"autotune/internal/record"
	"autotune/internal/report"
	"autotune/internal/study"
	"autotune/internal/trial"
	"autotune/probe"
)

// Order is what the daemon tells a controller on standard input, where no other user can read it.
type Order struct {
	// Vet asks for a [Vetted], and no trial.
	Vet       bool
	SpaceText []byte
	Deadline  time.Time
	Tolerance uint64
}

// Vetted is what the queue must know of a study that has passed its checks.
type Vetted struct {
	Space, Model, Objective string
	SpaceText               []byte
	Claims                  []string
	Deadline                time.Time
	Allowed                 time.Duration
}

// notice is a line of a running controller's standard output.
type notice struct {
	Progress *report.Status
	Activity *Activity
	// Yielded means that the controller stops because others use its GPUs.
	Yielded bool
}

// lineageFD is where a running controller inherits the daemon's lock, which it holds by living.
const lineageFD = 3

// Controller is the child's end of the conversation with the daemon.
type Controller struct {
	Order
	stop context.CancelFunc

	mu      sync.Mutex
	out     *json.Encoder
	running map[int]Activity // by trial
	yielded bool
}

// Attend reads the daemon's order. The context that it returns ends when the daemon says so, or is gone.
func Attend(ctx context.Context, in io.Reader, out io.Writer) (*Controller, context.Context, error) {
	c := &Controller{out: json.NewEncoder(out), running: map[int]Activity{}}
	if err := json.NewDecoder(in).Decode(&c.Order); err != nil {
		return nil, nil, fmt.Errorf("reading the daemon's order: %w", err)
	}
	if !c.Vet {
		syscall.CloseOnExec(lineageFD)
	}
	ctx, c.stop = context.WithCancel(ctx)
	go func() {
		_, _ = io.Copy(io.Discard, in)
		c.stop()
		time.Sleep(stopPatience) // a daemon that is gone cannot kill us, and the next one waits
		os.Exit(1)
	}()
	return c, ctx, nil
}

// Answer ends a vetting.
func (c *Controller) Answer(vetted Vetted) error { return c.out.Encode(vetted) }

// Observe returns an observer that tells the daemon too.
func (c *Controller) Observe(also study.Observer) study.Observer { return relay{also, c} }

type relay struct {
	study.Observer
	*Controller
}

func (r relay) TrialProgress(s *record.Snapshot, t *record.Trial, p trial.Progress) {
	r.Observer.TrialProgress(s, t, p)
	r.mu.Lock()
	defer r.mu.Unlock()
	if p.Stage != r.running[t.Number].Stage {
		r.running[t.Number] = Activity{Trial: t.Number, Phase: string(t.Phase), Stage: p.Stage}
		r.tell(s)
	}
}

func (r relay) TrialEnded(s *record.Snapshot, t *record.Trial) {
	r.Observer.TrialEnded(s, t)
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.running, t.Number)
	if r.tell(s); r.yielded {
		r.stop()
	}
}

// Strangers says how others use a trial's GPUs, and if they do, has the study stop once that trial is stored.
// A trial's end is the one moment at which a stranger is known for sure: its server is gone, so whatever uses its GPUs
// is not ours. Process ids could not tell, as those of a container are no descendants of ours.
func (c *Controller) Strangers(used []probe.Usage) string {
	reader := probe.Open()
	defer reader.Close()
	look := func() string {
		busy := strangers(reader.GPUs(), c.Tolerance)
		for _, gpu := range used {
			if how := busy[gpu.UUID]; how != "" {
				return how
			}
		}
		return ""
	}
	if look() == "" {
		return ""
	}
	time.Sleep(utilizationLag)
	how := look()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.yielded = c.yielded || how != ""
	return how
}

func (c *Controller) tell(s *record.Snapshot) {
	n := notice{Progress: new(report.StatusOf(s, time.Now())), Yielded: c.yielded}
	if len(c.running) > 0 {
		n.Activity = new(c.running[slices.Max(slices.Collect(maps.Keys(c.running)))])
	}
	_ = c.out.Encode(n) // if the daemon is gone, our input says so
}
