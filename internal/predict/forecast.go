package predict

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"autotune/internal/capacity"
	"autotune/internal/engine"
	"autotune/internal/feasibility"
	"autotune/internal/perfmodel"
	"autotune/internal/plan"
	"autotune/internal/record"
	"autotune/internal/workload"
	"autotune/objectives"
)

// forecastRequests is the most of a load test that a forecast simulates, and usualRequests the size of one that names none.
const (
	forecastRequests = 5000
	usualRequests    = 500
)

// Evidence is the measurements that a forecast is calibrated on. Any may be absent.
type Evidence struct {
	Study    *record.Snapshot
	RunsFile string
	// Observed is what the plan's own command was seen to do under the plan's workload.
	Observed objectives.Metrics
}

// Forecast is the predict command's result, and its JSON.
type Forecast struct {
	Metrics    objectives.Metrics            `json:"metrics"`
	Intervals  map[string]perfmodel.Interval `json:"intervals"`
	Calibrated bool                          `json:"calibrated"`

	Command  string `json:"command"`
	GPU      string `json:"gpu"`
	GPUs     int    `json:"gpus"`
	Workload string `json:"workload"`
	// Basis says what the coefficients come from.
	Basis string   `json:"basis"`
	Notes []string `json:"notes,omitempty"`
	// Capacity needs an open loop, and an SLO or a demand.
	Capacity *capacity.Capacity `json:"capacity,omitempty"`
	// Ranking needs an objective. It has the best settings for each layout and precision, the best first.
	Ranking []Ranked `json:"ranking,omitempty"`
}

// Make predicts a draft's own command and, if it has an objective, ranks its space.
func Make(draft *plan.Plan, evidence Evidence, demand capacity.Demand) (*Forecast, error) {
	p, err := newPredictor(draft, draft.Sizing, forecastRequests)
	if err != nil {
		return nil, &plan.InputError{Err: explain(draft, err)}
	}
	own, _ := serverOf(draft.Sizing, draft.Baseline)
	f := &Forecast{Command: draft.Baseline.Shell(), GPU: own.GPU.Name, GPUs: own.GPUs(), Basis: "the GPU's data sheet alone"}
	if err := p.learn(own, evidence, f); err != nil {
		return nil, &plan.InputError{Err: err}
	}
	ranks := draft.HasObjective() && len(draft.Space.Params) > 0
	if own.startsShorter {
		f.Notes = append(f.Notes, fmt.Sprintf("the command needs a shorter context than %d tokens to start: %v", own.context, own.refusal))
		own.refusal = nil
	}
	switch {
	case own.refusal != nil && !ranks:
		return nil, plan.InputErrorf("the command would not start on %s: %w", own.GPU.Name, own.refusal)
	case own.GPU.Guessed && !f.Calibrated:
		return nil, plan.InputErrorf("autotune has no data sheet of %s: name a GPU with --gpu, as in --gpu H100, or give measurements with --study or --runs", own.GPU.Name)
	}
	if i := slices.IndexFunc(draft.Goal.Objectives, func(o objectives.Objective) bool { return !perfmodel.Predicts(o.Metric) }); i >= 0 {
		return nil, plan.InputErrorf("%s is not predicted: choose a latency or a rate as the objective", draft.Goal.Objectives[i].Metric)
	}
	if err := p.chooseLoad(own, evidence.Study, f); err != nil {
		return nil, &plan.InputError{Err: err}
	}
	if demand != (capacity.Demand{}) && p.draws[0].Users > 0 {
		return nil, plan.InputErrorf("--target-rate and --gpu-price need an open loop: give --rate in place of a concurrency")
	}
	f.Metrics, f.Intervals = objectives.Metrics{}, map[string]perfmodel.Interval{}
	if own.refusal != nil {
		f.Notes = append(f.Notes, "the command itself would not start: "+own.refusal.Error())
	} else {
		p.describe(own, demand, f)
	}
	if ranks {
		if f.Ranking = p.rank(own, f.Metrics, demand); f.Ranking == nil && own.refusal != nil {
			return nil, plan.InputErrorf("nothing in the space would start on %s, and neither would the command: %w", own.GPU.Name, own.refusal)
		}
	}
	if slices.ContainsFunc(f.Ranking, func(r Ranked) bool { return draft.LoadShare(draft.Baseline.Config, r.Params) != 1 }) {
		f.Notes = append(f.Notes, "each layout gets the same load for each GPU, and its rates are for as many GPUs as the command has")
	}
	f.Notes = slices.Concat(f.Notes, p.caveats(own, f), p.unmodelled())
	return f, nil
}

func explain(draft *plan.Plan, err error) error {
	switch {
	case draft.Space.Command.Holds(engine.ModelPlaceholder):
		return errors.New("nothing can be predicted without a model: give --model")
	case draft.Sizing.ModelErr != nil:
		return fmt.Errorf("%w\nA folder that holds only the model's config.json is enough", err)
	}
	return fmt.Errorf("nothing can be predicted: %w", err)
}

// learn calibrates the model on all of the evidence.
func (p *Predictor) learn(own server, evidence Evidence, f *Forecast) error {
	var runs []perfmodel.Run
	var sources []string
	for _, read := range []func(Evidence) ([]perfmodel.Run, string, error){p.studyRuns, p.fileRuns, p.observedRuns} {
		more, source, err := read(evidence)
		if err != nil {
			return err
		}
		for _, run := range more {
			if !run.Server.CalibratesLike(own.Server) {
				return fmt.Errorf("%s is of another kind of engine or device (%s), and says nothing of this command on %s", source, run.Server.GPU.Name, own.GPU.Name)
			}
		}
		if len(more) > 0 {
			runs, sources = append(runs, more...), append(sources, source)
			if other := more[0].Server.GPU.Name; other != own.GPU.Name {
				f.Notes = append(f.Notes, fmt.Sprintf("%s was measured on %s; the intervals leave out how %s differs beyond its data sheet", source, other, own.GPU.Name))
			}
		}
	}
	p.calibrate(runs)
	const poorFit, noFit, advice = 0.3, 9, "check that they are of this GPU, model and workload, and that times are in milliseconds"
	readings, share := p.Fit()
	if share > noFit {
		return fmt.Errorf("the readings in %s are %.0f times off what the model can explain: %s", strings.Join(sources, " and "), 1+share, advice)
	} else if share > poorFit {
		f.Notes = append(f.Notes, "the model cannot explain the measurements: "+advice)
	}
	if readings > 0 {
		f.Calibrated, f.Basis = true, fmt.Sprintf("%s: %d readings, fitted to %.1f%% at the median", strings.Join(sources, " and "), readings, 100*share)
	}
	return nil
}

// chooseLoad fills in what the workload leaves open: from the study that sent it, or else as a study would.
func (p *Predictor) chooseLoad(own server, study *record.Snapshot, f *Forecast) error {
	spec, goal := p.plan.Workload, p.plan.Goal.Calibration(p.plan.Options.Deadline)
	if study != nil && !spec.HasLoad() && study.Baseline().Calibration != nil {
		if sent := study.Baseline().Calibration.Spec; sent.Preset == spec.Preset && sent.File == spec.File {
			spec = sent.Override(p.plan.Options.Workload)
		}
	}
	if !spec.HasSize() && spec.Contents == nil {
		spec.Requests = max(usualRequests, 8*spec.Concurrency)
	}
	if !spec.HasLoad() && !spec.Timed() {
		spec.Rate = 1
		if err := p.send(spec, seedOf(p.plan)); err != nil {
			return err
		}
		if own.refusal != nil { // the load is then for others, which have room
			own.CacheBytes = 0
		}
		saturation, users := p.model.Saturation(own.Server, p.draws[0])
		if spec.Rate = math.Round(1000*cmp.Or(goal.Share, 0.8)*saturation) / 1000; goal.Saturate && p.plan.HasObjective() {
			spec.Rate, spec.Concurrency = 0, users
		}
		if !p.plan.Goal.SearchesLoad() {
			f.Notes = append(f.Notes, fmt.Sprintf("no load is given, so it is chosen by the predicted saturation, %.3g requests/s; set --rate or --concurrency for your own", saturation))
		}
	}
	if err := p.send(spec, seedOf(p.plan)); err != nil {
		return err
	}
	if load := p.draws[0]; load.Partial && load.Users > len(load.Requests) {
		return fmt.Errorf("a concurrency of %d is more than the %d of these requests that can be simulated: predict one replica's share of it", load.Users, len(load.Requests))
	}
	f.Workload, f.Notes = p.workload.String(), append(f.Notes, p.workload.Notes...)
	return nil
}

// caveats says where the load makes a forecast mean less than it seems to.
func (p *Predictor) caveats(own server, f *Forecast) (notes []string) {
	const fewRequests = 100
	load := p.draws[0]
	count := len(load.Requests)
	if load.Cut > 0 {
		notes = append(notes, fmt.Sprintf("%d of %d requests are shortened to the context of %d tokens", load.Cut, count, p.context))
	}
	if endsSooner := load.Users > 0 && load.Seconds > 0 && f.Metrics["request-rate"]*load.Seconds < float64(count); load.Partial && !endsSooner {
		notes = append(notes, fmt.Sprintf("only the first %d requests are simulated", count))
	}
	if f.Capacity != nil && count < fewRequests {
		notes = append(notes, "so few requests build no queue, and may overstate the capacity: give --requests 500 or more")
	}
	if rate := load.Rate(); load.Users == 0 && rate > 0 && own.refusal == nil && !p.plan.Goal.SearchesLoad() {
		if saturation, _ := p.model.Saturation(own.Server, load); rate > saturation {
			notes = append(notes, fmt.Sprintf("overloaded: the command serves at most %.3g requests/s, so its queue and its latencies grow for as long as the load lasts", saturation))
		}
	}
	return notes
}

func seedOf(p *plan.Plan) uint64 { return p.Definition(nil).Seed }

func (p *Predictor) describe(own server, demand capacity.Demand, f *Forecast) {
	f.Metrics, f.Capacity = p.average(own), p.capacity(own, demand)
	draws := slices.Clone(p.draws)
	if rate := f.Metrics["max-rate"]; rate > 0 {
		f.Notes = append(f.Notes, "the metrics are those at the highest rate within the SLOs")
		for i := range draws {
			draws[i] = draws[i].AtRate(rate)
		}
	}
	f.Intervals = p.model.Intervals(own.Server, draws, f.Metrics)
	if f.Capacity != nil && f.Capacity.MaxRate > 0 {
		gpus, rates := float64(own.GPUs()), p.model.MaxRateInterval(own.Server, p.draws, p.belowCeilings, f.Capacity.MaxRate)
		f.Metrics["max-rate"], f.Metrics["max-rate-per-gpu"] = f.Capacity.MaxRate, f.Capacity.MaxRate/gpus
		f.Intervals["max-rate"], f.Intervals["max-rate-per-gpu"] = rates, perfmodel.Interval{Low: rates.Low / gpus, High: rates.High / gpus}
	}
}

// capacity is nil where it has no meaning.
func (p *Predictor) capacity(s server, demand capacity.Demand) *capacity.Capacity {
	if p.draws[0].Users > 0 || len(p.plan.Goal.SLOs) == 0 && demand == (capacity.Demand{}) {
		return nil
	}
	rate, tokens := 0.0, 0.0
	draws := p.drawsFor(s)
	for _, draw := range draws {
		highest, metrics := p.maxRate(s, draw)
		rate, tokens = rate+highest/float64(len(draws)), tokens+metrics["throughput"]/metrics["request-rate"]/float64(len(draws))
	}
	return new(capacity.Size(rate, tokens, s.GPUs(), demand))
}

func unmodelledFlags(draft *plan.Plan) (flags []string) {
	in := draft.Baseline.Engine
	for _, flag := range slices.Concat(in.Speed.Unmodelled, in.Memory.OpaqueFlags) {
		if _, isSet := in.Setting(draft.Baseline.Command, flag); isSet && !slices.Contains(flags, "--"+flag) {
			flags = append(flags, "--"+flag)
		}
	}
	return flags
}

// unmodelled names what bears on the speed and is left out of the prediction.
func (p *Predictor) unmodelled() (notes []string) {
	var params []string
	draft, flags := p.plan, unmodelledFlags(p.plan)
	if others := slices.DeleteFunc(p.evidenceFlags, func(flag string) bool { return slices.Contains(flags, flag) }); len(others) > 0 {
		slices.Sort(others)
		notes = append(notes, "the measurements had "+strings.Join(slices.Compact(others), ", ")+", whose effect is taken for the GPU's own speed; bring runs without that")
	}
	tuned, _ := feasibility.New(draft.Sizing).Narrow(draft.Baseline.Config)
	for _, param := range tuned {
		if !isRanked(draft, param.Name) && draft.HasObjective() {
			params = append(params, param.Name)
		}
	}
	for _, slo := range draft.Goal.SLOs {
		if !perfmodel.Predicts(slo.Reads()) {
			notes = append(notes, slo.Reads()+" is not predicted, so its limit is taken to be met")
		}
	}
	if flags != nil {
		notes = append(notes, "the model does not know the effect of "+strings.Join(flags, ", "))
	}
	if params != nil {
		notes = append(notes, "only a study can judge these, so the ranking leaves them as they are: "+strings.Join(params, ", "))
	}
	return notes
}

func (p *Predictor) observedRuns(evidence Evidence) ([]perfmodel.Run, string, error) {
	if len(evidence.Observed) == 0 {
		return nil, "", nil
	}
	run, err := runOf(p.plan, p.plan.Workload, evidence.Observed)
	return []perfmodel.Run{run}, "the running server", err
}

// runOf is a measurement of a draft's own command.
func runOf(draft *plan.Plan, spec workload.Spec, metrics objectives.Metrics) (perfmodel.Run, error) {
	if !spec.HasLoad() && !spec.Timed() {
		return perfmodel.Run{}, errors.New("the workload needs the rate or the concurrency at which it was measured")
	}
	s, err := serverOf(draft.Sizing, draft.Baseline)
	if err != nil {
		return perfmodel.Run{}, err
	}
	if s.refusal != nil && !s.startsShorter {
		return perfmodel.Run{}, fmt.Errorf("the measured command would not start on %s: %w; give --gpu the GPU that it ran on", s.GPU.Name, s.refusal)
	}
	w, err := workload.Open(spec.WithDefaults())
	if err != nil {
		return perfmodel.Run{}, err
	}
	load, err := loadOf(w, workload.Stream{Seed: seedOf(draft), Purpose: workload.Measure}, forecastRequests, s.context)
	return perfmodel.Run{Server: s.Server, Load: load, Metrics: metrics}, err
}
