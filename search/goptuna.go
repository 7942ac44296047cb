package search

import (
	"fmt"

	"github.com/c-bata/goptuna"
)

// A goptunaStudy runs one of goptuna's samplers on the unit cube, one trial at a time.
//
// Every parameter is a float in [0, 1], which an axis then maps to a value. goptuna's own
// distributions will not do: its Sobol sampler never draws an integer's upper bound, and its
// CMA-ES skips categorical parameters and fails on inactive ones.
type goptunaStudy struct {
	trial goptuna.Trial // the one being drawn
	names []string
}

var unitInterval = goptuna.UniformDistribution{High: 1}

// paramNames sort in the order of the axes, because goptuna's samplers sort them. There are at least
// two, which its CMA-ES needs; the spare ones belong to no axis.
func (s *space) paramNames() []string {
	names := make([]string, max(2, len(s.axes)))
	for i := range names {
		names[i] = fmt.Sprintf("%05d", i)
	}
	return names
}

func (p *problem) newGoptunaStudy(sampler goptuna.RelativeSampler) (*goptunaStudy, error) {
	s := &goptunaStudy{names: p.paramNames()}
	distributions := map[string]any{}
	for _, name := range s.names {
		distributions[name] = unitInterval
	}
	var err error
	s.trial.Study, err = goptuna.CreateStudy("autotune",
		goptuna.StudyOptionDefineSearchSpace(distributions),
		goptuna.StudyOptionRelativeSampler(sampler),
		goptuna.StudyOptionSampler(noFallback{}),
		goptuna.StudyOptionLogger(p.options.Logger),
	)
	if err != nil {
		return nil, err
	}
	return s, s.nextTrial()
}

func (s *goptunaStudy) nextTrial() (err error) {
	s.trial.ID, err = s.trial.Study.Storage.CreateNewTrial(s.trial.Study.ID)
	return err
}

// ask draws the current trial's parameters. Each call replaces the previous draw.
func (s *goptunaStudy) ask() (units []float64, err error) {
	if err := s.trial.CallRelativeSampler(); err != nil {
		return nil, err
	}
	units = make([]float64, len(s.names))
	for i, name := range s.names {
		if units[i], err = s.trial.SuggestFloat(name, unitInterval.Low, unitInterval.High); err != nil {
			return nil, err
		}
	}
	return units, nil
}

// tell completes the current trial with these parameters and this loss, and starts the next.
func (s *goptunaStudy) tell(units []float64, loss float64) error {
	storage := s.trial.Study.Storage
	for i, name := range s.names {
		if err := storage.SetTrialParam(s.trial.ID, name, units[i], unitInterval); err != nil {
			return err
		}
	}
	if err := storage.SetTrialValue(s.trial.ID, loss); err != nil {
		return err
	}
	if err := storage.SetTrialState(s.trial.ID, goptuna.TrialStateComplete); err != nil {
		return err
	}
	return s.nextTrial()
}

// noFallback replaces the unseeded random sampler that goptuna silently uses for a parameter that
// the relative sampler left out.
type noFallback struct{}

func (noFallback) Sample(_ *goptuna.Study, _ goptuna.FrozenTrial, name string, _ any) (float64, error) {
	return 0, fmt.Errorf("the sampler gave no value for parameter %s", name)
}
