package watcher

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"autotune/internal/daemon/queue"
	"autotune/internal/perfmodel"
	"autotune/internal/traffic"
	"autotune/internal/watch"
	"autotune/internal/workload"
)

const (
	// DefaultSustain is the longest change that is ignored, unless the user says otherwise.
	DefaultSustain  = 30 * time.Minute
	shortestSustain = time.Second
	longestSustain  = 6 * time.Hour
	maxReplicas     = 256
)

// OwnFlags are the study's flags that a watch sets, or that would replace the recorded traffic.
var OwnFlags = []string{"workload", "until", "rate", "concurrency", "arrival", "burstiness", "columns", "time-unit", "window", "speedup", "block-size", "turns"}

// studies is what watches need of the queue.
type studies interface {
	Check(context.Context, queue.Submission) (queue.Study, queue.Validation, error)
	Forecast(context.Context, queue.Submission, queue.Question) (queue.Forecast, error)
	SubmitFor(ctx context.Context, origin queue.Origin, s queue.Submission, allowed []string, deadline time.Time) (queue.Study, error)
	Cancel(ctx context.Context, id string) (queue.Study, error)
	Studies() []queue.Study
	GPUs() ([]queue.GPU, string)
}

// Watches is the daemon's watches. It is safe for concurrent use.
type Watches struct {
	dir   string
	queue studies
	log   hclog.Logger
	added chan struct{}

	mu       sync.Mutex
	watchers []*watcher // in order of ID
	lastID   int
}

// Open reads the watches in the daemon's folder. Nothing is scraped before [Watches.Run].
func Open(dir string, q studies, log hclog.Logger) (*Watches, error) {
	ws := &Watches{dir: dir, queue: q, log: log, added: make(chan struct{}, 1)}
	root := folder{daemon: dir}.path()
	if err := os.MkdirAll(root, 0o700); err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(root)
	if err != nil {
		return nil, err
	}
	var ids []int
	for _, entry := range entries {
		if id, err := strconv.Atoi(entry.Name()); err == nil {
			ids = append(ids, id)
		}
	}
	for _, id := range slices.Sorted(slices.Values(ids)) {
		f := folder{dir, strconv.Itoa(id)}
		if _, err := os.Stat(f.path("watch.json")); !errors.Is(err, fs.ErrNotExist) { // or it was never acknowledged
			ws.watchers = append(ws.watchers, restore(f, q, log, time.Now()))
		}
		ws.lastID = id
	}
	for _, study := range q.Studies() { // a deleted watch's ID is not given again while its studies name it
		if study.Watch != nil {
			id, _ := strconv.Atoi(study.Watch.Watch)
			ws.lastID = max(ws.lastID, id)
		}
	}
	return ws, ws.removeOrphanedSecrets()
}

// removeOrphanedSecrets removes the requests of watches that were stopped, deleted or never acknowledged.
func (ws *Watches) removeOrphanedSecrets() error {
	entries, err := os.ReadDir(filepath.Join(ws.dir, "secrets"))
	for _, entry := range entries {
		if id, isOurs := strings.CutPrefix(entry.Name(), queue.WatchSecrets); isOurs {
			if w, missing := ws.find(id); missing != nil || w.view().State == Stopped {
				err = errors.Join(err, os.Remove(folder{ws.dir, id}.secrets()))
			}
		}
	}
	return err
}

// Run watches until ctx ends.
func (ws *Watches) Run(ctx context.Context) error {
	var running sync.WaitGroup
	defer running.Wait()
	for started := 0; ctx.Err() == nil; {
		ws.mu.Lock()
		for _, w := range ws.watchers[started:] {
			running.Go(func() { w.run(ctx) })
		}
		started = len(ws.watchers)
		ws.mu.Unlock()
		select {
		case <-ws.added:
		case <-ctx.Done():
		}
	}
	return nil
}

// Add checks the servers and the study, and starts to watch. The watch is on disk when Add returns.
func (ws *Watches) Add(ctx context.Context, r Request) (Watch, error) {
	sustain, servers, err := r.check()
	if err != nil {
		return Watch{}, err
	}
	meter := &traffic.Meter{Servers: servers}
	if _, err := meter.Scrape(ctx); err != nil {
		return Watch{}, queue.Errorf(queue.Invalid, "%v", err)
	}
	study, validation, err := ws.queue.Check(ctx, r.Submission)
	if err != nil {
		return Watch{}, err
	}
	gpus, _ := ws.queue.GPUs()
	warning, err := checkResources(machinesOf(servers, func(host string) []string {
		addresses, _ := net.DefaultResolver.LookupHost(ctx, host) // a name that only ssh knows is compared as it is
		return addresses
	}), validation, gpus)
	if err != nil {
		return Watch{}, err
	}
	r.Dir, r.SpaceText = study.Dir, string(validation.SpaceText)
	s := stored{Format: format, SpaceIsCopy: study.SpaceIsCopy, Detector: &watch.Detector{SLOs: validation.Limits}, Watch: Watch{
		State: Learning, Warning: warning, Space: study.Space, Objective: study.Objective, SLOs: validation.Limits, Hours: r.Hours, Sustain: Seconds(sustain.Seconds()),
		Resources: study.Resources, Created: time.Now(), Rounds: []Round{},
	}}
	s.Engine, _ = meter.Engines(ctx)
	for _, server := range servers {
		s.URLs = append(s.URLs, server.String())
	}
	return ws.add(s, r)
}

func (r Request) check() (sustain time.Duration, servers []traffic.Server, err error) {
	sustain, err = time.ParseDuration(cmp.Or(r.Sustain, DefaultSustain.String()))
	switch {
	case err != nil || sustain < shortestSustain || sustain > longestSustain:
		return 0, nil, queue.Errorf(queue.Invalid, "sustain must be a time from 1s to 6h, such as 30m")
	case len(r.URLs) == 0 || len(r.URLs) > maxReplicas:
		return 0, nil, queue.Errorf(queue.Invalid, "give the server's URL, or one for each of at most %d replicas", maxReplicas)
	case r.Hours.Check() != nil:
		return 0, nil, queue.Errorf(queue.Invalid, "hours: %v", r.Hours.Check())
	}
	if _, known := perfmodel.FindGPU(r.GPU); !known && r.GPU != "" {
		return 0, nil, queue.Errorf(queue.Invalid, "autotune has no data sheet of the GPU %q; choose from %s", r.GPU, strings.Join(perfmodel.GPUNames(), ", "))
	}
	for _, arg := range r.Args {
		name, _, _ := strings.Cut(strings.ReplaceAll(arg, "_", "-"), "=")
		if flag, isFlag := strings.CutPrefix(name, "--"); isFlag && slices.Contains(OwnFlags, flag) {
			return 0, nil, queue.Errorf(queue.Invalid, "leave out %s: a watch's studies run on the recorded traffic, in its hours", name)
		}
	}
	if servers, err = traffic.NewServers(r.URLs, r.Access); err != nil {
		return 0, nil, queue.Errorf(queue.Invalid, "%v", err)
	}
	return sustain, servers, nil
}

func (ws *Watches) add(s stored, r Request) (Watch, error) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	for _, w := range ws.watchers {
		if other := w.view(); other.State != Stopped && other.Space == s.Space && slices.Equal(other.URLs, s.URLs) {
			return Watch{}, queue.Errorf(queue.Conflict, "watch %s already watches this server with %s; to replace it, first run: autotune watch --stop %[1]s", other.ID, s.Space)
		}
	}
	ws.lastID++
	s.ID = strconv.Itoa(ws.lastID)
	f := folder{ws.dir, s.ID}
	err := errors.Join(os.MkdirAll(f.path("history"), 0o700), f.saveRequest(r))
	if err == nil {
		err = f.save(s)
	}
	if err != nil {
		_, _ = os.RemoveAll(f.path()), os.Remove(f.secrets()) // the first error says more
		return Watch{}, err
	}
	w := restore(f, ws.queue, ws.log, time.Now())
	ws.watchers = append(ws.watchers, w)
	select {
	case ws.added <- struct{}{}:
	default:
	}
	ws.log.Info("watch " + s.ID + " has begun")
	return w.view(), nil
}

// find is the only way from a caller's ID to a path.
func (ws *Watches) find(id string) (*watcher, error) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	for _, w := range ws.watchers {
		if w.folder.id == id {
			return w, nil
		}
	}
	return nil, queue.Errorf(queue.NotFound, "there is no watch %q", id)
}

// List returns every watch, from the oldest.
func (ws *Watches) List() []Watch {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	watches := make([]Watch, len(ws.watchers))
	for i, w := range ws.watchers {
		watches[i] = w.view()
	}
	return watches
}

// Watch returns one watch.
func (ws *Watches) Watch(id string) (Watch, error) {
	w, err := ws.find(id)
	if err != nil {
		return Watch{}, err
	}
	return w.view(), nil
}

// Stop ends a watch for good, and cancels its study if it has one. Its history is kept.
func (ws *Watches) Stop(ctx context.Context, id string) (Watch, error) {
	w, err := ws.find(id)
	if err == nil {
		err = w.stop(ctx)
	}
	if err != nil {
		return Watch{}, err
	}
	return w.view(), nil
}

// History returns the points of a watch's last so much time, at most a few hundred, and the time that each sums up.
func (ws *Watches) History(id string, last time.Duration) (points []Point, step time.Duration, err error) {
	w, err := ws.find(id)
	if err != nil {
		return nil, 0, err
	}
	return w.points(time.Now(), last)
}

// Workload returns the busiest of a watch's recent traffic.
func (ws *Watches) Workload(id string) (*workload.Recording, error) {
	w, err := ws.find(id)
	if err != nil {
		return nil, err
	}
	recording, _ := w.record()
	if recording == nil {
		return nil, queue.Errorf(queue.NotFound, "watch %s has seen no traffic lately", id)
	}
	return recording, nil
}
