package traffic

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"autotune/internal/engine"
	"autotune/internal/serverlog"
	"autotune/internal/workload"
)

// ErrNoSizes is the error for a log that does not have each request's sizes.
var ErrNoSizes = errors.New("it does not have each request's sizes")

// Logs sums up logs that have each request's sizes. Several may be the logs of replicas, or the parts of one: either
// way, the rate is that of one replica. Its zero value is ready for use.
type Logs struct {
	names              []string
	prompts, outputs   lengthTally
	replicas, requests int
	cached, queried    float64
	arrivals           []Slot
	estimated          bool
}

func (l *Logs) add(prompt, output, cached int) {
	if l.prompts == nil {
		l.prompts, l.outputs = lengthTally{}, lengthTally{}
	}
	l.requests++
	l.prompts.add(prompt)
	l.outputs.add(output)
	if cached >= 0 {
		l.cached, l.queried = l.cached+float64(min(cached, prompt)), l.queried+float64(prompt)
	}
}

// replicaLog is one replica's part of a log.
type replicaLog struct {
	readers  []engine.RequestReader
	clock    logClock
	requests int
	times    []time.Duration
}

func (l *Logs) newReplica() *replicaLog {
	replica := &replicaLog{}
	emit := func(r engine.LoggedRequest) {
		l.add(r.Prompt, r.Output, r.Cached)
		replica.requests++
		if ended, known := replica.clock.at(r.Uptime); known {
			replica.times = append(replica.times, ended-r.Took)
		}
	}
	for _, e := range engine.All() {
		if newReader := e.Metrics.Traffic.NewRequestReader; newReader != nil {
			replica.readers = append(replica.readers, newReader(emit))
		}
	}
	return replica
}

func (r *replicaLog) read(entry string) {
	r.clock.observe(entry)
	for _, reader := range r.readers {
		reader(entry)
	}
}

// replicaPrefix is how Compose and kubectl --prefix name the container of each line, in a log that merges several.
var replicaPrefix = regexp.MustCompile(`^(?:[\w.-]+ +\||\[pod/[^\]]+\]) ?`)

// ReadServerLog reads an engine's own log, in UTF-8.
func (l *Logs) ReadServerLog(ctx context.Context, name string, log io.Reader) error {
	const mostReplicas = 1 << 12
	// Formats with nothing but their stamps undo what collectors did to the lines, and skip none of them.
	var formats []serverlog.Format
	for _, e := range engine.All() {
		formats = append(formats, serverlog.Format{Stamp: e.Log.Stamp})
	}
	current, before := l.newReplica(), l.requests
	replicas := map[string]*replicaLog{"": current}
	err := serverlog.NewParser(formats...).ParseAll(ctx, log, func(e *serverlog.Event) {
		if e.Kind >= serverlog.Throttled { // these kinds repeat an entry
			return
		}
		prefix := replicaPrefix.FindString(e.Text)
		if id := strings.TrimRight(prefix, " |"); id != "" {
			if replicas[id] == nil && len(replicas) < mostReplicas {
				replicas[strings.Clone(id)] = l.newReplica()
			}
			current = cmp.Or(replicas[id], current)
		}
		if entry := e.Text[len(prefix):]; entry != "" {
			current.read(entry)
		}
	})
	for _, id := range slices.Sorted(maps.Keys(replicas)) {
		if replicas[id].read(""); replicas[id].requests > 0 {
			l.addReplica(replicas[id].times)
		}
	}
	if err == nil && l.requests == before {
		return fmt.Errorf("%w. %s", ErrNoSizes, logAdvice())
	}
	l.names = append(l.names, name)
	return err
}

func logAdvice() string {
	var logs []string
	for _, e := range engine.All() {
		if t := e.Metrics.Traffic; t.RequestLogFlag != "" {
			logs = append(logs, fmt.Sprintf("%s with --%s", e.Title, t.RequestLogFlag))
		} else if t.NewRequestReader != nil {
			logs = append(logs, e.Title)
		}
	}
	return "The logs of " + strings.Join(logs, " and of ") + " have them once a request has ended. Or record from the running server: " + recordURLCommand
}

// ReadTrace reads a table or a JSON file of requests, as --workload does.
func (l *Logs) ReadTrace(trace workload.Spec) error {
	var times []time.Duration
	estimated, err := trace.ScanSizes(func(at time.Duration, timed bool, prompt, output int) {
		if l.add(prompt, output, -1); timed {
			times = append(times, at)
		}
	})
	l.names, l.estimated = append(l.names, trace.File), l.estimated || estimated
	l.addReplica(times)
	return err
}

// addReplica counts one replica's arrivals in slots of about one request each, or of several in a very long file.
func (l *Logs) addReplica(times []time.Duration) {
	const mostSlots = 1 << 20
	l.replicas++
	if slices.Sort(times); len(times) < 2 || times[0] == times[len(times)-1] {
		return
	}
	// The span ends one mean gap after the last request.
	span := (times[len(times)-1] - times[0]).Seconds() * float64(len(times)) / float64(len(times)-1)
	slots := make([]Slot, min(max(len(times), int(span)), mostSlots))
	for i := range slots {
		slots[i].Seconds = span / float64(len(slots))
	}
	for _, at := range times {
		slots[min(int((at-times[0]).Seconds()/slots[0].Seconds), len(slots)-1)].Requests++
	}
	l.arrivals = append(l.arrivals, slots...)
}

// Describe returns the recording. duration, if not 0, is the time that logs without times cover.
func (l *Logs) Describe(duration time.Duration) (*workload.Recording, error) {
	if l.requests == 0 {
		return nil, fmt.Errorf("%s: there are no requests", baseNames(l.names))
	}
	r := &workload.Recording{Source: baseNames(l.names), Requests: l.requests, Prompt: l.prompts.lengths(), Output: l.outputs.lengths()}
	if l.queried > 0 {
		r.PrefixHitRate = new(workload.Significant(l.cached / l.queried))
	}
	switch sum := total(l.arrivals); {
	case sum.Seconds > 0 && duration > 0:
		return nil, errors.New("--duration is for a log without times, and this one has them")
	case sum.Seconds > 0:
		r.Rate, r.Duration = rateOf(sum), roundDuration(time.Duration(sum.Seconds*float64(time.Second)))
		describeArrivals(r, l.arrivals)
		if untimed := l.requests - int(sum.Requests); untimed > 0 {
			r.Notes = append(r.Notes, fmt.Sprintf("%d of the requests have no time, and are left out of the rate.", untimed))
		}
	case duration > 0:
		r.Rate, r.Duration = rateOf(Slot{duration.Seconds() * float64(l.replicas), float64(l.requests)}), duration
		r.Notes = append(r.Notes, "The log has no times, so it cannot tell the peaks or the burstiness.")
	default:
		r.Notes = append(r.Notes, "The log has no times, so it cannot tell the rate, its peaks or the burstiness: record again with --duration, or set --rate.")
	}
	if l.estimated {
		r.Notes = append(r.Notes, "The prompts' lengths are estimated from their text, without the model's tokenizer.")
	}
	noteGaps(r)
	return r, nil
}

// logClock tells when a request ended: by the server's own uptime, or else by the last time of day that began an entry.
type logClock struct {
	stamped         string
	uptime, earlier time.Duration // earlier is the uptime of the processes before this one
}

var timeOfDay = regexp.MustCompile(`^(?:\[|\{"\w+": ?")?(?:(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d:\d\d(?:[.,]\d+)?)|([A-Z][a-z]{2} +\d+ \d\d:\d\d:\d\d(?:\.\d+)?))`)

func (c *logClock) observe(entry string) {
	const longestStamp = 48
	if head := entry[:min(len(entry), longestStamp)]; strings.Count(head, ":") >= 2 && timeOfDay.MatchString(head) {
		c.stamped = head
	}
}

func (c *logClock) at(uptime time.Duration) (at time.Duration, known bool) {
	if uptime > 0 {
		if uptime < c.uptime {
			c.earlier += c.uptime
		}
		c.uptime = uptime
		return c.earlier + uptime, true
	}
	match := timeOfDay.FindStringSubmatch(c.stamped)
	if match == nil || c.uptime > 0 {
		return 0, false
	}
	t, err := time.Parse(time.DateTime, match[1]+" "+match[2])
	if match[3] != "" { // syslog has no year; a leap year has every date
		t, err = time.Parse("2006 Jan 2 15:04:05", "2000 "+strings.Join(strings.Fields(match[3]), " "))
	}
	return time.Duration(t.UnixNano()), err == nil
}
