package predict

import (
	"maps"
	"math"

	"autotune/internal/capacity"
	"autotune/internal/feasibility"
	"autotune/internal/perfmodel"
	"autotune/internal/plan"
	"autotune/internal/record"
	"autotune/internal/workload"
	"autotune/objectives"
	"autotune/spaces"
)

// drawCount is over how many draws of a workload a prediction is averaged.
const drawCount = 6

// Predictor predicts a plan's configurations under one workload. It is not safe for concurrent use.
type Predictor struct {
	plan           *plan.Plan
	sizing         feasibility.Input
	model          perfmodel.Model
	baselineLaunch plan.Launch

	workload workload.Workload
	draws    []perfmodel.Load             // the first is the one that a study's search sends
	scaled   map[float64][]perfmodel.Load // the same for other shares of the load
	seed     uint64
	context  int
	most     int // requests of a load test that are simulated

	servers map[string]server // by configuration
	known   map[forecastKey]objectives.Metrics
	// evidenceFlags are those of the measured commands that the model does not know.
	evidenceFlags []string
}

type forecastKey struct {
	server perfmodel.Server
	share  float64
	draw   int
}

func newPredictor(p *plan.Plan, sizing feasibility.Input, most int) (*Predictor, error) {
	baseline, err := serverOf(sizing, p.Baseline)
	return &Predictor{plan: p, sizing: sizing, baselineLaunch: p.Baseline, context: baseline.context, most: most, servers: map[string]server{}, known: map[forecastKey]objectives.Metrics{}}, err
}

// send sets the workload, which must name its load.
func (p *Predictor) send(spec workload.Spec, seed uint64) (err error) {
	if p.workload, err = workload.Open(spec.WithDefaults()); err != nil {
		return err
	}
	clear(p.known)
	p.seed = seed
	p.draws, err = p.draw(p.workload, p.most)
	p.scaled = map[float64][]perfmodel.Load{1: p.draws}
	return err
}

func (p *Predictor) draw(w workload.Workload, most int) ([]perfmodel.Load, error) {
	draws, err := drawsOf(w, p.seed, drawCount, most, p.context)
	for i := range draws {
		draws[i].Limits = objectives.RequestLimits(p.plan.Goal.SLOs)
	}
	return draws, err
}

// drawsFor is what a server is sent.
func (p *Predictor) drawsFor(s server) []perfmodel.Load {
	if p.scaled[s.share] == nil {
		w := p.workload
		w.Spec = w.Scaled(s.share)
		const longest = 4                                                                                           // a faster load needs more requests to last as long
		p.scaled[s.share], _ = p.draw(w, min(int(float64(p.most)*min(max(s.share, 1), longest)), forecastRequests)) // the same requests were drawn before
	}
	return p.scaled[s.share]
}

func (p *Predictor) calibrate(runs []perfmodel.Run) {
	p.model = perfmodel.Calibrate(runs)
	clear(p.known)
}

func (p *Predictor) server(config spaces.Config) (server, error) {
	key := config.String()
	if s, known := p.servers[key]; known {
		return s, nil
	}
	launch := p.plan.Launch(record.PhaseSearch, config, p.sizing.Context)
	s, err := serverOf(p.sizing, launch)
	if s.share = p.plan.ShareOf(p.baselineLaunch, launch); err == nil {
		p.servers[key] = s
	}
	return s, err
}

// predict returns what a trial would record on one draw.
func (p *Predictor) predict(s server, draw int) objectives.Metrics {
	key := forecastKey{s.Server, s.share, draw}
	if p.known[key] != nil {
		return p.known[key]
	}
	var metrics objectives.Metrics
	if load := p.drawsFor(s)[draw]; p.plan.Goal.SearchesLoad() {
		var rate float64
		rate, metrics = p.maxRate(s, load)
		metrics["max-rate"], metrics["max-rate-per-gpu"] = rate, rate/float64(s.GPUs())
	} else {
		metrics = p.model.Predict(s.Server, load)
	}
	record.ScaleRates(metrics, 1/s.share)
	p.known[key] = metrics
	return metrics
}

// maxRate searches by the SLOs that more load breaks. A floor, as on throughput, is broken by less.
func (p *Predictor) maxRate(s server, load perfmodel.Load) (float64, objectives.Metrics) {
	rate, metrics := p.model.MaxRate(s.Server, load, p.belowCeilings)
	if violation(p.plan.Goal.LoadLimits(), metrics) > 0 {
		rate = 0
	}
	return rate, metrics
}

func (p *Predictor) belowCeilings(m objectives.Metrics) bool {
	return violation(capacity.Limits(p.plan.Goal.LoadLimits()), m) == 0
}

// violation passes over a limit on what is not predicted, such as errors.
func violation(limits []objectives.SLO, metrics objectives.Metrics) (total float64) {
	for _, limit := range limits {
		if excess := limit.Excess(metrics); excess > 0 && !math.IsInf(excess, 1) {
			total += excess
		}
	}
	return total
}

// average is the mean prediction over the draws.
func (p *Predictor) average(s server) objectives.Metrics {
	if len(p.drawsFor(s)) == 1 {
		return maps.Clone(p.predict(s, 0))
	}
	each := make([]objectives.Metrics, len(p.drawsFor(s)))
	for draw := range each {
		each[draw] = p.predict(s, draw)
	}
	return objectives.Mean(each)
}

// Fit says on how many readings the model is calibrated, and by what share it misses them at the median.
func (p *Predictor) Fit() (readings int, share float64) {
	return p.model.Readings, math.Expm1(p.model.Error)
}
