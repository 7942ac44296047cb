package predict

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"autotune/internal/feasibility"
	"autotune/internal/perfmodel"
	"autotune/internal/plan"
	"autotune/internal/record"
	"autotune/objectives"
	"autotune/search"
	"autotune/spaces"
)

// guideRequests bounds the simulations of a search, which makes hundreds for each launch.
const guideRequests = 600

// Guide steers a study's search.
type Guide struct {
	*Predictor
	trials   []*record.Trial // the baseline first
	limits   []objectives.SLO
	baseline server
	fitted   string // the readings that the model is calibrated on
}

// Unguided says why the model cannot steer a plan's search, or returns nil.
func Unguided(p *plan.Plan, sizing feasibility.Input) error {
	if _, err := serverOf(sizing, p.Baseline); err != nil {
		return err
	}
	switch unpredicted := func(o objectives.Objective) bool { return !perfmodel.Predicts(o.Metric) }; {
	case p.Options.NoPrediction:
		return errors.New("--no-prediction is given")
	case p.Space.Measure != "" && !p.Workload.HasLoad() && !p.Workload.Timed():
		return errors.New("no workload with a rate or a concurrency describes what the measure command sends")
	case slices.ContainsFunc(p.Goal.Objectives, unpredicted):
		return fmt.Errorf("it does not predict %s", p.Goal.Objectives[slices.IndexFunc(p.Goal.Objectives, unpredicted)].Metric)
	}
	return nil
}

// NewGuide needs a sizing that has the baseline. The guide is of no use until it has learnt.
func NewGuide(p *plan.Plan, sizing feasibility.Input, seed uint64) (*Guide, error) {
	predictor, err := newPredictor(p, sizing, guideRequests)
	if err = cmp.Or(err, Unguided(p, sizing)); err != nil {
		return nil, err
	}
	spec := p.Workload
	if calibration := sizing.Baseline.Calibration; calibration != nil {
		spec = calibration.Spec
		spec.File = p.Workload.File // it may have moved
	}
	g := &Guide{Predictor: predictor}
	g.baselineLaunch = p.Launch(record.PhaseBaseline, sizing.Baseline.Params, sizing.Context)
	if g.baseline, err = g.server(sizing.Baseline.Params); err != nil {
		return nil, err
	}
	if err := g.send(spec, seed); err != nil {
		return nil, err
	}
	if p.Goal.SearchesLoad() && g.draws[0].Users > 0 {
		return nil, errors.New("the workload has no rate to start from")
	}
	return g, nil
}

// Learn calibrates the model on a study's trials, the baseline first. The result depends on nothing that was learnt before.
func (g *Guide) Learn(study record.Study, trials []*record.Trial) {
	g.trials, g.limits = trials, study.Outcome.Limits
	var readings strings.Builder // they change when a worker proves slow
	chosen := instructive(g.plan.Baseline, study, trials)
	for _, t := range chosen {
		fmt.Fprint(&readings, t.Number, t.Metrics)
	}
	if readings.String() == g.fitted {
		return
	}
	var runs []perfmodel.Run
	for _, t := range chosen {
		if s, err := g.server(t.Params); err == nil {
			runs = append(runs, g.runsOf(t, s, study.Seed)...)
		}
	}
	g.fitted = readings.String()
	g.calibrate(runs)
}

// Expect is what a search trial of a configuration is predicted to measure, or nil.
func (g *Guide) Expect(config spaces.Config) objectives.Metrics {
	s, err := g.server(config)
	if err != nil || s.refusal != nil || s.engine != g.baseline.engine {
		return nil
	}
	return maps.Clone(g.predict(s, 0))
}

// Known names the parameters whose effect the model knows, at least roughly.
func (g *Guide) Known() (names []string) {
	for _, param := range g.plan.Space.Params {
		if doubtOf(g.plan.Baseline, param.Name) < unknownDoubt {
			names = append(names, param.Name)
		}
	}
	return names
}

// For returns the guide in the terms of a domain's points.
func (g *Guide) For(domain plan.Domain) *search.Guide {
	guide := &search.Guide{}
	for _, dimension := range domain.Dimensions {
		guide.Doubt = append(guide.Doubt, doubtOf(g.plan.Baseline, dimension.Name))
	}
	launched := map[string]*record.Trial{} // a trial may have values that no point has
	for _, t := range slices.Backward(g.trials) {
		launched[fmt.Sprint(domain.Point(t.Params))] = t
	}
	at := func(point search.Point) (s server, starts bool) {
		config, t := domain.Config(point), launched[fmt.Sprint(point)]
		for name, value := range g.trials[0].Params {
			if _, isSet := config[name]; !isSet && !plan.Offers(g.plan.Space.Param(name), value) {
				config[name] = value // as where a setting is put back to the user's own
			}
		}
		if t != nil {
			config = t.Params
		}
		s, err := g.server(config)
		if err != nil || s.engine != g.baseline.engine { // the search must find out how it differs
			s = g.baseline
		}
		return s, s.refusal == nil || t != nil && t.State != record.Failed
	}
	guide.Predict = func(point search.Point) (search.Prediction, bool) {
		s, starts := at(point)
		if !starts {
			return search.Prediction{}, false
		}
		prediction := g.judge(g.predict(s, 0))
		prediction.Change = change(g.baseline, s)
		return prediction, true
	}
	if len(g.draws) > 1 {
		guide.Average = func(point search.Point) search.Prediction {
			s, _ := at(point)
			return g.judge(g.average(s))
		}
	}
	return guide
}

// traits describe how a configuration behaves, whatever the goal.
var traits = []string{"mean-ttft", "p99-ttft", "mean-tpot", "p99-itl", "throughput"}

// judge takes what the model does not predict to be as the baseline had it.
func (g *Guide) judge(predicted objectives.Metrics) (p search.Prediction) {
	const leastShare = 0.01 // of the baseline's reading, so that a logarithm can be taken
	baseline := g.trials[0].Metrics
	for _, objective := range g.plan.Goal.Objectives {
		p.Values = append(p.Values, max(predicted[objective.Metric], leastShare*baseline[objective.Metric], 1e-3))
	}
	for _, limit := range g.limits {
		excess := limit.Excess(predicted)
		if math.IsInf(excess, 1) {
			excess = min(limit.Excess(baseline), 1)
		}
		p.Excess = append(p.Excess, excess)
	}
	for _, metric := range traits {
		p.Traits = append(p.Traits, math.Log(max(predicted[metric], 1e-3)))
	}
	return p
}

// change measures how far the scheduler's limits have moved. A limit that this workload never reaches may matter on another day.
func change(a, b server) (doublings float64) {
	for _, pair := range [][2]float64{
		{float64(a.StepTokens), float64(b.StepTokens)}, {float64(a.Sequences), float64(b.Sequences)},
		{float64(a.GraphTokens), float64(b.GraphTokens)},
	} {
		doublings += min(math.Abs(math.Log2((pair[0]+1)/(pair[1]+1))), 4) / 4
	}
	if a.LongPrefill != b.LongPrefill {
		doublings += 0.25
	}
	return doublings + 4*math.Abs(a.memoryShare-b.memoryShare)
}
