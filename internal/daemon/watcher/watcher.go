package watcher

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"autotune/internal/daemon/queue"
	"autotune/internal/traffic"
	"autotune/internal/watch"
	"autotune/internal/workload"
	"autotune/objectives"
)

const (
	scrapesPerSample = 20
	shortestScrape   = 50 * time.Millisecond
)

// watcher is one watch at work. One goroutine samples, and another decides, since that may take minutes.
type watcher struct {
	folder  folder
	history history
	queue   studies
	log     hclog.Logger
	request Request
	stopped chan struct{}
	// deciding is held for each step, so that a stop can wait for a study that is being queued.
	deciding sync.Mutex
	retryAt  time.Time // of a study that could not be queued

	mu sync.Mutex
	stored
	recent []watch.Sample
}

// restore keeps listing a watch that cannot be read. It is never saved, so it goes on if its files are put back.
func restore(f folder, q studies, log hclog.Logger, now time.Time) *watcher {
	w := &watcher{folder: f, queue: q, log: log, stopped: make(chan struct{})}
	var err error
	if w.stored, err = f.load(); err == nil && w.State != Stopped {
		w.request, err = f.request()
	}
	if err == nil {
		w.history = history{f.path("history"), w.period()}
		err = w.history.read(now.Add(-watch.Recent*w.period()), now, func(s watch.Sample) {
			w.remember(s)
			w.Detector.Restore(s)
		})
	}
	if err != nil {
		log.Error("watch "+f.id+" cannot continue", "error", err)
		w.stored = stored{Watch: Watch{ID: f.id, State: Damaged, Problem: err.Error(), URLs: []string{}, Resources: []string{}, Rounds: []Round{}}}
	}
	return w
}

func (w *watcher) remember(s watch.Sample) {
	w.recent = append(w.recent[max(len(w.recent)+1-watch.Recent, 0):], s)
}

func (w *watcher) isActive() bool { return w.State != Stopped && w.State != Damaged }

// view adds how each round's study stands now.
func (w *watcher) view() Watch {
	studies := w.queue.Studies()
	w.mu.Lock()
	defer w.mu.Unlock()
	view := w.Watch
	view.Rounds, view.Due = slices.Clone(view.Rounds), slices.Clone(view.Due)
	view.TimeZone, _ = time.Now().Zone()
	for i, r := range view.Rounds {
		if j := slices.IndexFunc(studies, func(s queue.Study) bool { return s.ID == r.Study }); j >= 0 {
			view.Rounds[i].Outcome = fmt.Sprintf("Study %s is %s: %s", r.Study, studies[j].State, cmp.Or(studies[j].Outcome(), "it is about to start"))
		}
	}
	return view
}

// update changes the watch, and saves it. If that fails the change stands, and the next update saves it.
func (w *watcher) update(change func()) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.isActive() {
		return nil
	}
	change()
	err := w.folder.save(w.stored)
	if err != nil {
		w.log.Error("watch "+w.ID+" on disk is out of date", "error", err)
	}
	return err
}

func (w *watcher) run(ctx context.Context) {
	servers, _ := traffic.NewServers(w.request.URLs, w.request.Access) // Add has checked them
	if state := w.view().State; state == Stopped || state == Damaged {
		return
	}
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	defer running.Wait()
	defer cancel()
	due := make(chan struct{}, 1)
	running.Go(func() { w.sample(ctx, &traffic.Meter{Servers: servers}, due) })
	running.Go(func() {
		for range due {
			w.step(ctx, time.Now())
		}
	})
	select {
	case <-w.stopped:
	case <-ctx.Done():
	}
}

// sample scrapes until ctx ends, and signals after each sample's time, even if it had nothing.
func (w *watcher) sample(ctx context.Context, meter *traffic.Meter, due chan<- struct{}) {
	defer close(due)
	period := w.history.period
	ticker := time.NewTicker(max(period/scrapesPerSample, shortestScrape))
	defer ticker.Stop()
	var sum traffic.Interval
	for next := time.Now().Add(period); ; {
		intervals, err := meter.Scrape(ctx)
		if ctx.Err() != nil {
			return
		}
		sum.Add(traffic.Sum(intervals))
		w.setProblem(err, len(intervals) > 0)
		// Within half a scrape of its end is as near as a sample gets.
		if now := time.Now(); now.Add(period / scrapesPerSample / 2).After(next) {
			if engines, complete := meter.Engines(ctx); sum.Seconds > 0 {
				w.observe(watch.Sample{End: now.Round(time.Millisecond), Engine: map[bool]string{true: engines}[complete], Interval: sum})
			}
			sum, next = traffic.Interval{}, now.Add(period)
			select {
			case due <- struct{}{}:
			default:
			}
		}
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
	}
}

// setProblem notes how the last scrape went. One replica that is away leaves the others watched.
func (w *watcher) setProblem(err error, someAnswered bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.isActive() {
		return
	}
	if err != nil && w.Problem == "" {
		w.log.Warn("watch "+w.ID+" cannot read the server", "error", err)
	}
	w.State, w.Problem = Learning, ""
	if w.Detector.HasLearnt() {
		w.State = Watching
	}
	if err != nil {
		if w.Problem = err.Error(); !someAnswered {
			w.State = Unreachable
		}
	}
}

func (w *watcher) observe(s watch.Sample) {
	// Two replicas' worth of slots show the burstiness, and keep a sample's size from growing with their number.
	s.Arrivals = slices.Clone(s.Arrivals[:min(len(s.Arrivals), 2*scrapesPerSample)])
	if err := w.history.append(s); err != nil {
		w.log.Error("the history of watch "+w.folder.id+" is out of date", "error", err)
	}
	_ = w.update(func() {
		w.remember(s)
		var latest traffic.Interval
		for _, earlier := range w.recent[max(len(w.recent)-watch.SamplesToSustain, 0):] {
			latest.Add(earlier.Interval)
		}
		w.Latest, w.Engine = new(pointOf(s.End, latest)), cmp.Or(s.Engine, w.Engine)
		for _, cause := range w.Detector.Observe(s) {
			w.log.Info("watch " + w.ID + ": " + cause.Text)
			// A study may stay paused for months, so only the latest cause of each kind waits.
			w.Due = append(slices.DeleteFunc(w.Due, func(c watch.Cause) bool { return c.Kind == cause.Kind }), cause)
		}
	})
}

// record describes the busiest traffic since the latest cause began, with what the server measured under it. What came
// before may have been busier, but is gone. It is nil if there was no traffic.
func (w *watcher) record() (*workload.Recording, objectives.Metrics) {
	w.mu.Lock()
	defer w.mu.Unlock()
	causes, since := slices.Clone(w.Due), time.Time{}
	for _, round := range w.Rounds {
		causes = append(causes, round.Causes...)
	}
	for _, cause := range causes {
		if cause.Since.After(since) {
			since = cause.Since
		}
	}
	busiest := watch.Busiest(w.recent, since)
	var intervals []traffic.Interval
	for _, s := range busiest {
		intervals = append(intervals, s.Interval)
	}
	recording, err := traffic.Describe(intervals, len(w.URLs))
	if err != nil {
		return nil, nil
	}
	recording.PeakRate, recording.PeakWindow = 0, 0 // this is the peak
	recording.Duration = (time.Duration(len(busiest)) * w.period()).Round(time.Millisecond)
	recording.Source = fmt.Sprintf("watch %s of %s, up to %s", w.ID, w.Engine, busiest[len(busiest)-1].End.Local().Format("2006-01-02 15:04 MST"))
	return recording, traffic.Sum(intervals).Metrics()
}

func (w *watcher) points(now time.Time, last time.Duration) (points []Point, step time.Duration, err error) {
	const most = 300
	points = []Point{}
	if w.history.period == 0 { // it is damaged
		return points, 0, nil
	}
	// A young watch is shown in full detail, whatever was asked for.
	step = (min(last, now.Sub(w.view().Created)) / most).Truncate(w.history.period) + w.history.period
	var sum traffic.Interval
	var first, end time.Time
	flush := func() {
		if sum.Seconds > 0 {
			points = append(points, pointOf(end, sum))
		}
		sum = traffic.Interval{}
	}
	err = w.history.read(now.Add(-last), now, func(s watch.Sample) {
		if s.End.Sub(first) >= step-w.history.period/2 {
			flush()
			first = s.End
		}
		sum.Add(s.Interval)
		end = s.End
	})
	flush()
	return points, step, err
}

func (w *watcher) stop(ctx context.Context) error {
	if view := w.view(); view.State == Damaged {
		return queue.Errorf(queue.Conflict, "%s", view.Problem)
	}
	if err := w.update(func() {
		w.State, w.Problem = Stopped, ""
		close(w.stopped)
	}); err != nil {
		return err
	}
	w.deciding.Lock()
	defer w.deciding.Unlock()
	err := os.RemoveAll(w.folder.secrets())
	for _, study := range w.ownStudies() {
		if !study.State.Final() {
			_, cancelErr := w.queue.Cancel(ctx, study.ID)
			err = errors.Join(err, cancelErr)
		}
	}
	return err
}

func (w *watcher) ownStudies() []queue.Study {
	return slices.DeleteFunc(w.queue.Studies(), func(s queue.Study) bool { return s.Watch == nil || s.Watch.Watch != w.folder.id })
}
