package traffic

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"

	"autotune/internal/workload"
)

// Record scrapes servers for a time. If ctx ends first, it describes what it has seen. It calls progress after each
// scrape, with the requests so far and what failed.
func Record(ctx context.Context, servers []Server, duration time.Duration, progress func(requests int, err error)) (*workload.Recording, error) {
	const wantedScrapes, shortestPeriod, longestPeriod = 120, 100 * time.Millisecond, 15 * time.Second
	meter, start := &Meter{Servers: servers}, time.Now()
	if _, err := meter.Scrape(ctx); err != nil && (len(meter.engines) == 0 || errors.As(err, new(Refusal))) {
		return nil, cmp.Or(ctx.Err(), err)
	}
	engines, _ := meter.Engines(ctx)
	var intervals []Interval
	var requests float64
	var lastErr error
	period := min(max(duration/wantedScrapes, shortestPeriod), max(duration/(10*wantedScrapes), time.Second), longestPeriod)
	for end := start.Add(duration); time.Now().Before(end) && ctx.Err() == nil; {
		sleep(ctx, min(period, time.Until(end)))
		found, err := meter.Scrape(context.WithoutCancel(ctx)) // an early end has its last scrape too
		if meter.isConfused() {
			return nil, err
		}
		intervals, requests = append(intervals, found...), requests+Sum(found).Requests
		lastErr = cmp.Or(err, lastErr)
		progress(int(requests), err)
	}
	elapsed := roundDuration(min(time.Since(start), duration))
	// A replica that was away for part of the time is still one.
	r, err := Describe(intervals, max(len(meter.engines), int(math.Round(Sum(intervals).Seconds/elapsed.Seconds()))))
	if err != nil {
		return nil, cmp.Or(ctx.Err(), errors.Join(fmt.Errorf("%w in %s, so there is nothing to record; try a longer --duration, or a busier time", err, elapsed), lastErr))
	}
	r.Source, r.Duration = "the metrics of "+engines, elapsed
	if meter.failures > 0 {
		r.Notes = append(r.Notes, fmt.Sprintf("%s failed, the last with: %v.", english.Plural(meter.failures, "scrape", ""), lastErr))
	}
	if meter.restarts > 0 {
		r.Notes = append(r.Notes, fmt.Sprintf("The counters were reset, or another process answered, %s. The time of a restart is left out of the rate.", english.Plural(meter.restarts, "time", "")))
	}
	return r, nil
}

// sleep reports whether the time passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

// ReadScrape reads a saved page of metrics.
func ReadScrape(path string) ([]*Reading, error) {
	readings, err := parsePage(strings.NewReader(workload.Head(path, maxPageBytes)))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return readings, nil
}

// FromScrapes describes what happened between two saved scrapes, or before a single one. between is the time that
// this took, or 0 to take it from the samples' timestamps, or else from the files' times.
func FromScrapes(paths []string, between time.Duration) (*workload.Recording, error) {
	if len(paths) > 2 {
		return nil, errors.New("give two saved scrapes of one server, or one")
	}
	var pages [2][]*Reading
	var saved [2]time.Time
	for i, path := range paths {
		i += 2 - len(paths)
		info, err := os.Stat(path)
		if err == nil {
			pages[i], err = ReadScrape(path)
		}
		if err != nil {
			return nil, err
		}
		saved[i] = info.ModTime()
	}
	if isReversed(pages, saved) {
		pages[0], pages[1], saved[0], saved[1] = pages[1], pages[0], saved[1], saved[0]
	}
	intervals, restarted := compare(pages[0], pages[1])
	var notes []string
	switch stamped := len(paths) == 2 && !pages[0][0].at.IsZero() && pages[1][0].at.After(pages[0][0].at); {
	case restarted:
		between, notes = 0, []string{"The server restarted between the scrapes, so the lengths are those since then, and the rate is unknown: set it with --rate."}
	case between > 0:
	case len(paths) == 1:
		notes = []string{"One scrape holds all traffic since the server started, but not its rate: set it with --rate, or record from two scrapes."}
	case stamped:
		between = pages[1][0].at.Sub(pages[0][0].at)
	case saved[1].Sub(saved[0]) >= time.Second:
		between = saved[1].Sub(saved[0])
		notes = []string{fmt.Sprintf("The time between the scrapes, %s, is taken from when the files were written. If they were copied since, give it with --duration.", roundDuration(between))}
	default:
		notes = []string{"The files do not tell the time between the scrapes, so the rate is unknown: record again with --duration, or set it with --rate."}
	}
	for i := range intervals {
		intervals[i].Seconds, intervals[i].Arrivals = between.Seconds(), nil
	}
	r, err := Describe(intervals, len(intervals))
	if errors.Is(err, ErrIdle) {
		return nil, fmt.Errorf("%w in the time that %s, so there is nothing to record", err, english.PluralWord(len(paths), "this scrape covers", "these scrapes cover"))
	} else if err != nil {
		return nil, err
	}
	r.Source, r.Duration, r.Notes = "saved metrics of "+pages[1][0].Engine.Title+", "+baseNames(paths), roundDuration(between), append(notes, r.Notes...)
	return r, nil
}

// isReversed tells scrapes that were given in the wrong order, as by a glob, from a restart between them.
func isReversed(pages [2][]*Reading, saved [2]time.Time) bool {
	if pages[0] == nil {
		return false
	}
	_, restartedForwards := compare(pages[0], pages[1])
	_, restartedBackwards := compare(pages[1], pages[0])
	return restartedForwards && !restartedBackwards && (pages[0][0].started > 0 || pages[0][0].at.After(pages[1][0].at) || saved[0].Sub(saved[1]) >= time.Second)
}

// compare returns what each replica did between two pages. If none ran throughout, it returns what each did since its start.
func compare(before, after []*Reading) (intervals []Interval, restarted bool) {
	for _, now := range after {
		for _, earlier := range before {
			if grown, ok := now.since(earlier); ok && earlier.replica == now.replica {
				intervals = append(intervals, grown.interval(0))
			}
		}
	}
	if intervals != nil {
		return intervals, false
	}
	for _, now := range after {
		intervals = append(intervals, now.sinceStart().interval(0))
	}
	return intervals, before != nil
}

func (r *Reading) sinceStart() increases {
	grown, _ := r.since(&Reading{started: r.started})
	return grown
}

func baseNames(paths []string) string {
	const most = 3
	var names []string
	for _, path := range paths[:min(len(paths), most)] {
		names = append(names, strings.Join(strings.Fields(filepath.Base(path)), " "))
	}
	if len(paths) > most {
		names = append(names, fmt.Sprint(len(paths)-most, " more"))
	}
	return english.WordSeries(names, "and")
}
