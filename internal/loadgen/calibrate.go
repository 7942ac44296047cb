package loadgen

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"gonum.org/v1/gonum/stat"

	"autotune/internal/record"
	"autotune/internal/workload"
)

// Goal says what a study's measurements are for.
type Goal struct {
	// Saturate asks for a closed loop that saturates the server; otherwise the loop is open, at 80% of saturation.
	Saturate bool
	// Share is an open loop's part of saturation, where that is not 80%.
	Share float64
	// Percentile is the objective's, such as 99; 0 for none.
	Percentile float64
	// Budget is about how long one measurement may take; 0 for 90 s. The search for saturation may take twice that.
	Budget time.Duration
	// Limit, if not nil, is the most that a deadline now leaves for each measurement. A run that the user did not size is
	// shortened to keep it.
	Limit func() time.Duration `json:"-"`
}

const (
	defaultBudget   = 90 * time.Second
	openLoopShare   = 0.8
	minRequests     = 8   // even if they overrun the budget
	fewestRequests  = 4   // even if they overrun the limit
	defaultRequests = 200 // for a mean, a median or a rate
	tailRequests    = 5   // beyond the percentile; with fewer than about 4 its 95% interval has no upper end
	minRunTime      = 2 * time.Second
	steadyRounds    = 8 // a run lasts this many request latencies, so that its start and end weigh little
)

// Calibrate fixes everything that the Spec leaves open, on the baseline server, so that every later Run sends the
// same requests. It searches for saturation only if the Spec names no load.
//
// On an error the Spec is still complete, from what was known by then.
func Calibrate(ctx context.Context, target Target, spec workload.Spec, goal Goal, options Options) (record.Calibration, error) {
	d, w, err := open(target, spec, options)
	if err != nil {
		return record.Calibration{Spec: spec}, err
	}
	defer d.client.close()
	goal.Budget = cmp.Or(goal.Budget, defaultBudget)
	if goal.Limit != nil {
		goal.Budget = min(goal.Budget, max(goal.Limit(), time.Second))
	}

	var c calibration
	var pace level // how fast the study's requests will go
	w, c.Notes, err = d.adapt(ctx, w)
	c.Spec = w.Spec
	switch {
	case err != nil:
	case w.Timed() && w.Rate == 0 && (w.HasLoad() || !goal.Saturate): // a trace's own times are its load
		err = c.chooseWindow(goal)
	case !spec.HasLoad():
		var found saturation
		found, err = d.findSaturation(ctx, w, 2*goal.Budget)
		pace = c.chooseLoad(found, goal)
	case spec.Concurrency > 0 && (!spec.HasSize() || goal.Limit != nil && spec.Requests > 0):
		pace, err = d.estimatePace(ctx, w)
	default:
		pace.rate = spec.Rate
	}
	c.Notes = append(c.Notes, d.notes...)
	c.chooseSize(pace, goal)
	c.Spec = c.Spec.WithDefaults()
	if c.Seconds = c.Spec.Duration.Seconds(); c.Seconds == 0 && pace.rate > 0 {
		c.Seconds = c.secondsFor(c.Spec.Requests, pace)
	}
	c.Hung = errors.Is(err, errHung)
	if err != nil && ctx.Err() == nil {
		err = fmt.Errorf("calibrating the load: %w", err)
	}
	return c.Calibration, err
}

type calibration struct{ record.Calibration }

func (c *calibration) note(format string, args ...any) {
	c.Notes = append(c.Notes, fmt.Sprintf(format, args...))
}

// chooseWindow cuts a trace that would overrun the budget down to a window within it.
func (c *calibration) chooseWindow(goal Goal) (err error) {
	if !c.Spec.HasSize() && c.Spec.Contents.Span.Seconds()/cmp.Or(c.Spec.Speedup, 1) > goal.Budget.Seconds() {
		c.Spec.Duration = goal.Budget
		if c.Spec, err = c.Spec.Resolve(""); err == nil {
			c.note("each trial replays %s of the trace, which has %d requests; set --requests or --duration to change that", wholeSeconds(goal.Budget), c.Spec.Contents.Chosen)
		}
	}
	return err
}

func (c *calibration) chooseLoad(found saturation, goal Goal) level {
	pace := found.best
	if pace.rate == 0 {
		return pace
	}
	c.Saturation, c.Probes = threeDigits(pace.rate), found.probes
	if found.limit == "" {
		c.note("the baseline saturates at about %g requests/s", c.Saturation)
	} else {
		c.note("the baseline serves at least %g requests/s; the search ended there because %s", c.Saturation, found.limit)
	}
	if goal.Saturate {
		// The highest level tried lies past the baseline's knee, which leaves a better configuration room to show it.
		c.Spec.Concurrency = max(min(found.highest, int(pace.rate*goal.Budget.Seconds()/3)), pace.users)
		c.Spec.Arrival, c.Spec.Burstiness = "", 0
		return pace
	}
	c.Spec.Rate = threeDigits(cmp.Or(goal.Share, openLoopShare) * pace.rate)
	pace.rate, pace.latency = c.Spec.Rate, found.kneeLatency
	return pace
}

func (c *calibration) chooseSize(pace level, goal Goal) {
	if pace.rate == 0 {
		return
	}
	if c.Spec.Warmup == nil && pace.rate < 1 {
		c.Spec.Warmup = new(2)
	}
	if c.Spec.HasSize() {
		return
	}
	needed := 0
	if goal.Percentile > 0 && goal.Percentile < 100 {
		needed = int(math.Round(tailRequests * 100 / (100 - goal.Percentile)))
	}
	steady := int(pace.rate * max(minRunTime, steadyRounds*pace.latency).Seconds())
	affordable := int(pace.rate * goal.Budget.Seconds())
	c.Spec.Requests = max(min(max(needed, defaultRequests, steady, 4*c.Spec.Concurrency), affordable), minRequests, 2*c.Spec.Concurrency)
	if goal.Limit != nil {
		const headroom = 0.55 // the limit allows for one search trial only, and a search needs several
		usual, fewest := c.Spec.Requests, max(fewestRequests, c.Spec.Concurrency)
		for c.Spec.Requests > fewest && c.secondsFor(c.Spec.Requests, pace) > headroom*goal.Limit().Seconds() {
			c.Spec.Requests--
		}
		if c.Spec.Requests < usual {
			c.note("To fit the deadline, each trial measures %d requests, not %d.", c.Spec.Requests, usual)
		}
	}
	if needed > 0 && c.Spec.Requests < minSamples(goal.Percentile) {
		c.note("Only %d requests fit in a %s trial. Set --requests to measure more. A p%g needs %d samples.",
			c.Spec.Requests, wholeSeconds(goal.Budget), goal.Percentile, minSamples(goal.Percentile))
	}
}

// secondsFor is how long so many requests take. An open loop ends one latency after its last arrival.
func (c *calibration) secondsFor(requests int, pace level) float64 {
	if c.Spec.Concurrency > 0 {
		return float64(requests) / pace.rate
	}
	return float64(requests-1)/pace.rate + pace.latency.Seconds()
}

// estimatePace sends one round of a closed loop with short answers, and extrapolates to the workload's own.
func (d *driver) estimatePace(ctx context.Context, w workload.Workload) (level, error) {
	const sampled = 64
	stream := workload.Stream{Seed: d.options.Seed, Purpose: workload.Search}
	traffic, err := closedLoop(w, 1, sampled).Traffic(stream)
	if err != nil {
		return level{}, err
	}
	var lengths []float64
	for session, more := traffic.Next(); more; session, more = traffic.Next() {
		lengths = append(lengths, float64(session.Turn(0).OutputTokens))
	}
	p := &phase{driver: d, stage: StageCalibrate, spec: closedLoop(w, w.Concurrency, max(w.Concurrency, 2)), maxOutput: warmUpOutputTokens}
	l, err := p.level(ctx, stream)
	if err != nil {
		return l, err
	}
	short := l.latency
	if rest := stat.Mean(lengths, nil) - float64(p.stats.askedTokens)/float64(p.stats.ok); rest > 0 && p.stats.itl.count > 0 {
		// The median gap leaves out the pauses for other requests' prompts, which are already in the latency.
		l.latency += time.Duration(rest * p.stats.itl.ranked().percentile(50) * float64(time.Millisecond))
	}
	l.rate *= short.Seconds() / l.latency.Seconds()
	return l, nil
}

// minSamples is the fewest samples that give a percentile's 95% interval an upper end.
func minSamples(percentile float64) int {
	return int(math.Ceil(math.Log(0.025) / math.Log(percentile/100)))
}

func wholeSeconds(d time.Duration) string { return fmt.Sprintf("%.0f s", max(d.Seconds(), 1)) }

func threeDigits(x float64) float64 {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(x, 'g', 3, 64), 64)
	return rounded
}

// adapt scales a workload to the server and learns how it counts tokens. A server that fails the probes leaves the
// lengths uncorrected, and its failure for the measurement to report.
func (d *driver) adapt(ctx context.Context, spec workload.Workload) (workload.Workload, []string, error) {
	if spec.Adaptation != nil {
		return spec, nil, nil
	}
	count := func(s workload.Spec, r workload.Request) (int, error) { return d.countPrompt(ctx, s, r) }
	// Who asks for no warm-up wants an untouched server, unless they also ask for exact lengths.
	if spec.Warmup != nil && *spec.Warmup == 0 && spec.PromptTokens == 0 {
		count = nil
	}
	adapted, notes, err := spec.Adapt(d.target.ContextTokens, d.options.Seed, count)
	notes = slices.Concat(spec.Notes, notes)
	if _, failed := errors.AsType[*failure](err); failed || errors.Is(err, workload.ErrTooLong) {
		return adapted, append(notes, "prompt lengths are estimates, as a probe failed: "+err.Error()), nil
	}
	return adapted, notes, err
}

func (d *driver) countPrompt(ctx context.Context, spec workload.Spec, r workload.Request) (int, error) {
	p := &phase{driver: d, spec: workload.Workload{Spec: spec.WithDefaults()}}
	var a *answer
	if err := p.supervise(ctx, func(ctx context.Context) { a = p.send(ctx, "", p.prepare(r), 0) }); err != nil {
		return 0, err
	}
	switch {
	case a.failure == nil, a.failure.cause == causeEmpty: // a single token may well be one that has no text
		return a.usage.prompt, nil
	case a.failure.cause == causeTooLong:
		return 0, workload.ErrTooLong
	case strings.HasPrefix(a.failure.cause, "http-"):
		return 0, workload.Refusal{Err: a.failure}
	}
	return 0, a.failure
}
