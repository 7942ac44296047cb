package search

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strconv"

	"github.com/c-bata/goptuna"
)

// ask rebuilds the goptuna study from the history, and takes one new trial from it.
func ask(p *problem) (Point, error) {
	plugin := &pluggedSampler{problem: p}
	study, err := rebuildStudy(p, plugin)
	if err != nil {
		return nil, fmt.Errorf("rebuild the study: %w", err)
	}
	id, err := study.Storage.CreateNewTrial(study.ID)
	if err != nil {
		return nil, fmt.Errorf("create a trial: %w", err)
	}
	trial := goptuna.Trial{Study: study, ID: id}
	if err := trial.CallRelativeSampler(); err != nil {
		return nil, err
	}
	point := make(Point, len(p.axes))
	for i, a := range p.axes {
		if math.IsNaN(plugin.proposal[i]) {
			point[i] = math.NaN() // an inactive parameter stays out of the trial
		} else if point[i], err = a.suggest(&trial, paramName(i)); err != nil {
			return nil, fmt.Errorf("suggest %q: %w", a.Name, err)
		}
	}
	study.GetLogger().Debug("proposed a trial", "number", id, "point", fmt.Sprint(point))
	return point, nil
}

func rebuildStudy(p *problem, plugin *pluggedSampler) (*goptuna.Study, error) {
	distributions := make(map[string]any, len(p.axes))
	for i, a := range p.axes {
		distributions[paramName(i)] = a.distribution()
	}
	study, err := goptuna.CreateStudy("autotune",
		goptuna.StudyOptionDefineSearchSpace(distributions),
		goptuna.StudyOptionRelativeSampler(plugin),
		goptuna.StudyOptionSampler(plugin),
		goptuna.StudyOptionLogger(p.options.Logger),
	)
	if err != nil {
		return nil, err
	}
	for _, o := range p.history {
		trial := goptuna.FrozenTrial{State: trialStates[o.State], InternalParams: p.params(o.Point), Distributions: distributions}
		if o.State == Measured {
			trial.Value = p.loss(o, 0)
		}
		if _, err := study.Storage.CloneTrial(study.ID, trial); err != nil {
			return nil, err
		}
	}
	return study, nil
}

var trialStates = map[State]goptuna.TrialState{
	Measured: goptuna.TrialStateComplete,
	Failed:   goptuna.TrialStateFail,
	Pending:  goptuna.TrialStateRunning,
	Stopped:  goptuna.TrialStatePruned,
}

// pluggedSampler presents one of our samplers to goptuna. The sampler reads the problem rather than
// goptuna's trials, which have no room for limits, a second objective or a point off the grid.
type pluggedSampler struct {
	problem  *problem
	proposal Point
}

// SampleRelative seeds the sampler by the trial's number, so that no random state outlives a call.
func (s *pluggedSampler) SampleRelative(_ *goptuna.Study, trial goptuna.FrozenTrial, _ map[string]any) (map[string]float64, error) {
	var err error
	s.proposal, err = s.problem.sampler.propose(s.problem, newRand(s.problem.options.Seed, trial.Number))
	if err != nil {
		return nil, err
	}
	return s.problem.params(s.proposal), nil
}

// Sample is where goptuna turns, silently, for a parameter that SampleRelative left out.
func (s *pluggedSampler) Sample(_ *goptuna.Study, _ goptuna.FrozenTrial, name string, _ any) (float64, error) {
	return 0, fmt.Errorf("the sampler gave no value for parameter %s", name)
}

func newRand(seed uint64, trial int) *rand.Rand {
	return rand.New(rand.NewPCG(seed, uint64(trial)))
}

// paramName is a dimension's name in goptuna. The user's names need not be distinct.
func paramName(i int) string { return strconv.Itoa(i) }

// params is a point as goptuna holds it: the active parameters, the discrete ones by level.
func (s *space) params(p Point) map[string]float64 {
	params := make(map[string]float64, len(p))
	for i, a := range s.axes {
		switch {
		case math.IsNaN(p[i]):
		case a.levels > 0:
			params[paramName(i)] = float64(a.nearestLevel(p[i]))
		default:
			params[paramName(i)] = p[i]
		}
	}
	return params
}

// distribution makes every discrete axis an index: goptuna's stepped distributions lose their
// upper bound or add float dust.
func (a axis) distribution() any {
	if a.levels > 0 {
		return goptuna.IntUniformDistribution{High: a.levels - 1}
	}
	return goptuna.UniformDistribution{Low: a.Min, High: a.Max}
}

func (a axis) suggest(trial *goptuna.Trial, name string) (float64, error) {
	if a.levels == 0 {
		return trial.SuggestFloat(name, a.Min, a.Max)
	}
	k, err := trial.SuggestInt(name, 0, a.levels-1)
	if err != nil {
		return 0, err
	}
	return a.level(k), nil
}
