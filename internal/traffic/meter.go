package traffic

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"autotune/internal/engine"
)

// Meter turns the scrapes of a deployment's replicas into intervals. It is not safe for concurrent use.
//
// A replica is known by its URL, its label and the start of its process, so a load balancer may hand each scrape to
// another. The time in which one restarted is left out, as what it served before it ended is lost.
type Meter struct {
	Servers []Server

	// restarts counts the times that counters went back or a new process answered, and failures the scrapes that failed.
	restarts, failures int

	rounds   int
	replicas []*replica
	engines  map[int]*engine.Engine // by server
	// reversals is a running share of the scrapes in which counters went back with no new process to explain it.
	reversals float64
}

type replica struct {
	server, round int
	*Reading
}

// Scrape reads every server at once, and returns what each replica did since it was last read. The error is that of
// the first server that failed; the others still count.
func (m *Meter) Scrape(ctx context.Context) (intervals []Interval, err error) {
	pages, errs := make([][]*Reading, len(m.Servers)), make([]error, len(m.Servers))
	var reading sync.WaitGroup
	for i, server := range m.Servers {
		reading.Go(func() { pages[i], errs[i] = server.Read(ctx) })
	}
	reading.Wait()
	for i, page := range pages {
		if errs[i] != nil && ctx.Err() == nil {
			if m.failures++; err == nil {
				err = errs[i]
			}
		}
		for _, r := range page {
			if v, ok := m.observe(i, r); ok {
				intervals = append(intervals, v)
			}
		}
	}
	const forgetAfter = 240
	m.rounds++
	m.replicas = slices.DeleteFunc(m.replicas, func(r *replica) bool { return m.rounds-r.round > forgetAfter })
	if m.isConfused() {
		return nil, Refusal{errors.New("the counters keep going back, so a load balancer seems to answer from several replicas; give each replica's own address with a --url of its own")}
	}
	return intervals, err
}

// isConfused reports whether counters go back more often than restarts explain.
func (m *Meter) isConfused() bool { return m.reversals > 0.15 }

func (m *Meter) observe(server int, now *Reading) (Interval, bool) {
	const memory = 0.95
	if m.engines == nil {
		m.engines = map[int]*engine.Engine{}
	}
	m.engines[server], m.reversals = now.Engine, memory*m.reversals
	i := slices.IndexFunc(m.replicas, func(r *replica) bool {
		return r.server == server && r.replica == now.replica && r.started == now.started
	})
	if i < 0 {
		if slices.ContainsFunc(m.replicas, func(r *replica) bool { return r.server == server && r.replica == now.replica }) {
			m.restarts++
		}
		m.replicas = append(m.replicas, &replica{server, m.rounds, now})
		return Interval{}, false
	}
	before := m.replicas[i].Reading
	m.replicas[i].round = m.rounds
	if !now.at.After(before.at) { // Prometheus has nothing newer yet
		return Interval{}, false
	}
	m.replicas[i].Reading = now
	grown, ok := now.since(before)
	if !ok {
		m.restarts, m.reversals = m.restarts+1, m.reversals+1-memory
		return Interval{}, false
	}
	return grown.interval(max(now.at.Sub(before.at).Round(time.Millisecond), time.Millisecond).Seconds()), true
}

// EngineSeparator stands between the engines of replicas that differ.
const EngineSeparator = " and "

// Engines names the engines that have answered, with their versions where they tell. complete says that all did.
func (m *Meter) Engines(ctx context.Context) (names string, complete bool) {
	found := map[string]bool{}
	complete = len(m.engines) == len(m.Servers)
	for i, e := range m.engines {
		version := m.Servers[i].Version(ctx, e)
		found[strings.TrimSpace(e.Title+" "+version)], complete = true, complete && version != ""
	}
	return strings.Join(slices.Sorted(maps.Keys(found)), EngineSeparator), complete
}
