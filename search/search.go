// Package search chooses which configuration to launch next, and which to recommend.
//
// It assumes that a launch is expensive, that measurements are noisy and that some configurations crash.
// It does no I/O and keeps no state: every function is given the whole history, and the same arguments
// give the same answer, so a resumed study makes the same proposals.
package search

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"

	"github.com/c-bata/goptuna"
)

// ErrExhausted means that every allowed point has been tried or is running.
var ErrExhausted = errors.New("every allowed configuration has been tried")

// Dimension is one parameter: unordered choices, a list of numbers, or a range.
type Dimension struct {
	Name string
	// Choices, if positive, is the number of unordered choices. The coordinate is a choice's index.
	Choices int
	// Values, otherwise, lists numbers in ascending order. The coordinate is the number itself.
	Values []float64
	// Min, Max and Step, otherwise, are a range that includes both ends. With a Step, its
	// points are Min+k*Step up to Max; without one it is continuous.
	Min, Max, Step float64
	// Log says that ratios matter rather than differences. It needs a positive Min.
	Log bool
}

// Point has one coordinate for each dimension. NaN marks a parameter that is switched off.
type Point []float64

// Domain is the set of points to search.
type Domain struct {
	Dimensions []Dimension
	// Resolve, if set, is given a point without NaN. It returns a copy in which the inactive
	// coordinates are NaN, and whether the constraints allow that point.
	Resolve func(Point) (Point, bool)
}

// State is the outcome of a launch.
type State int

const (
	// Measured is a launch that gave measurements.
	Measured State = iota
	// Failed is a launch that crashed, or gave nothing usable.
	Failed
	// Pending is a launch that is running now.
	Pending
	// Stopped is a launch that was stopped early. Its Values and Excess are bounds: the true values are no
	// better. Either may be left out, and NaN stands for an entry with no bound.
	Stopped
)

// Observation is one launch. The first of a history is the baseline.
type Observation struct {
	// Point may lie off the grid or outside the range, and may hold NaN for an active
	// parameter whose value is unknown. Such a point equals no proposal.
	Point Point
	State State
	// Values holds the measured value of each objective.
	Values []float64
	// Excess has an entry for each limit, which is met at or below 0: log(value/limit) for an upper
	// limit where both are positive, else a scaled difference; +Inf if it could not be measured.
	Excess []float64
	// Seconds is how long the launch took.
	Seconds float64
}

// Options are the settings of a study.
type Options struct {
	// Sampler is one of [Samplers]. Empty means the first.
	Sampler string
	Seed    uint64
	// Maximize has an entry for each objective. Empty means one objective, minimised.
	Maximize []bool
	// WeighTime makes the gp sampler seek the most gain per second rather than per launch.
	WeighTime bool
	// Prior is the history of another study, its baseline first, in terms of this study's
	// dimensions, objectives and limits. The gp sampler learns how far it applies. Its points may
	// be proposed, even those that failed, and are never recommended.
	Prior []Observation
	// Guide, if set, is a model that predicts launches. Only the gp sampler uses it.
	Guide *Guide
	// Logger is optional; an hclog.Logger fits.
	Logger goptuna.Logger
}

type sampler struct {
	name string
	// propose returns a resolved point that the domain allows.
	propose func(*problem, *rand.Rand) (Point, error)
	// recommend returns false if there is no result.
	recommend func(*problem) (result, bool)
}

var samplers = []sampler{
	{"gp", proposeGP, recommendGP},
	{"tpe", proposeTPE, recommendByMean},
	{"random", proposeRandom, recommendByMean},
	{"grid", proposeGrid, recommendByMean},
	{"cmaes", proposeCMAES, recommendByMean},
	{"sobol", proposeSobol, recommendByMean},
}

// Samplers lists the names that [Options.Sampler] takes, the default first.
func Samplers() []string {
	names := make([]string, len(samplers))
	for i, s := range samplers {
		names[i] = s.name
	}
	return names
}

func samplerNamed(name string) (sampler, error) {
	for _, s := range samplers {
		if s.name == name || name == "" {
			return s, nil
		}
	}
	return sampler{}, fmt.Errorf("unknown sampler %q: choose from %s", name, strings.Join(Samplers(), ", "))
}

// Propose returns the point to launch next, resolved and allowed by the domain. It is never one
// that failed, was stopped or is pending, and only the gp sampler repeats a measured one. When no
// untried point is left, the error is [ErrExhausted].
func Propose(domain Domain, history []Observation, options Options) (Point, error) {
	p, err := newProblem(domain, history, options)
	if err != nil {
		return nil, err
	}
	point, err := p.sampler.propose(p, newRand(options.Seed, len(history)))
	if err == nil && options.Logger != nil {
		options.Logger.Debug("proposed a trial", "number", len(history), "point", fmt.Sprint(point))
	}
	return point, err
}

// newRand is seeded by the trial's number too, so that no random state outlives a call.
func newRand(seed uint64, trial int) *rand.Rand {
	return rand.New(rand.NewPCG(seed, uint64(trial)))
}

// Recommend returns the index of the best point's first measurement, and whether the mean of its
// measurements meets every limit. If no point's does, it is the nearest miss. With two objectives it is a
// compromise from the [Front]. A point that has ever failed is never recommended. The index is -1 if
// nothing else was measured, or if [Propose] would refuse the arguments.
func Recommend(domain Domain, history []Observation, options Options) (index int, feasible bool) {
	p, err := newProblem(domain, history, options)
	if err != nil {
		return -1, false
	}
	best, ok := p.sampler.recommend(p)
	if !ok {
		return -1, false
	}
	return best.first, best.violation() == 0
}

// Front returns the Pareto front: of the points that meet the limits and never failed, those that no other
// beats on every objective, by the means of their measurements. Each is given by the index of its first
// measurement, from the best on the first objective to the worst.
func Front(domain Domain, history []Observation, options Options) []int {
	p, err := newProblem(domain, history, options)
	if err != nil {
		return nil
	}
	var indices []int
	for _, r := range p.paretoResults() {
		indices = append(indices, r.first)
	}
	return indices
}
