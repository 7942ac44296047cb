package predict

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"autotune/internal/capacity"
	"autotune/internal/feasibility"
	"autotune/internal/plan"
	"autotune/internal/record"
	"autotune/objectives"
	"autotune/spaces"
)

const maxRanked = 10

// Ranked is one configuration's prediction.
type Ranked struct {
	Params   spaces.Config      `json:"params"`
	Command  string             `json:"command"`
	GPUs     int                `json:"gpus"`
	Metrics  objectives.Metrics `json:"metrics"`
	Unmet    []string           `json:"unmet,omitempty"` // the limits that it is predicted to break
	Lossy    []string           `json:"lossy,omitempty"`
	Capacity *capacity.Capacity `json:"capacity,omitempty"`
}

// A ranker searches the parameters that the model knows.
type ranker struct {
	*Predictor
	own      server
	limits   []objectives.SLO
	feasible *feasibility.Checker
}

// A score is lower for a better configuration: how far it is past the limits, and then its loss.
type score struct{ violation, loss float64 }

func (a score) compare(b score) int {
	return cmp.Or(cmp.Compare(a.violation, b.violation), cmp.Compare(a.loss, b.loss))
}

var excluded = score{math.Inf(1), math.Inf(1)}

func (p *Predictor) rank(own server, baseline objectives.Metrics, demand capacity.Demand) (ranking []Ranked) {
	r := ranker{p, own, p.plan.Goal.Limits(baseline), feasibility.New(p.sizing)}
	kinds, settings := r.splitParams()
	scores := map[string]score{}
	for _, kind := range r.promising(kinds, settings) {
		config := r.withoutIdle(r.betterOnAverage(kind, r.descend(kind, settings)))
		s, err := p.server(config)
		if _, seen := scores[config.String()]; seen || config == nil || err != nil {
			continue
		}
		metrics := p.average(s)
		scores[config.String()] = r.scoreOf(s, metrics)
		ranking = append(ranking, Ranked{
			Params: config, Command: p.plan.Launch(record.PhaseSearch, config, 0).Shell(), GPUs: s.GPUs(), Metrics: metrics, Lossy: p.plan.Space.Lossy(config),
			Unmet: objectives.Unmet(slices.DeleteFunc(slices.Clone(r.limits), func(l objectives.SLO) bool { return math.IsInf(l.Excess(metrics), 1) }), metrics),
		})
	}
	slices.SortStableFunc(ranking, func(a, b Ranked) int { return scores[a.Params.String()].compare(scores[b.Params.String()]) })
	for i := range ranking {
		s, _ := p.server(ranking[i].Params)
		ranking[i].Capacity = p.capacity(s, demand)
	}
	if demand.TargetRate > 0 && p.plan.Goal.First().Metric == "max-rate-per-gpu" { // replicas are whole, so a wide one may stand half idle
		needs := func(r Ranked) score {
			return score{scores[r.Params.String()].violation, cmp.Or(float64(r.Capacity.GPUs), math.Inf(1))}
		}
		slices.SortStableFunc(ranking, func(a, b Ranked) int { return needs(a).compare(needs(b)) })
	}
	return ranking
}

// isRanked reports whether the model can judge a parameter. It can tell checkpoints apart if it has read them all.
func isRanked(draft *plan.Plan, param string) bool {
	if variants := draft.Sizing.Variants; variants != nil && ownName(draft.Baseline, param) == "model" {
		return !slices.ContainsFunc(variants, func(in feasibility.Input) bool { return in.Model == nil })
	}
	return doubtOf(draft.Baseline, param) != unknownDoubt
}

// splitParams returns each combination of layout and precision, and the other parameters that the model knows.
func (r ranker) splitParams() (kinds []spaces.Config, settings []*spaces.Param) {
	const maxKinds = 256
	baseline := r.plan.Baseline.Config
	kinds = []spaces.Config{baseline}
	for _, param := range r.plan.Space.Params {
		changesKind := func(value spaces.Value) bool {
			config := with(baseline, param.Name, value)
			s, err := r.server(config)
			return err == nil && (s.GPUs() != r.own.GPUs() || s.Work != r.own.Work)
		}
		switch {
		case !isRanked(r.plan, param.Name):
		case !slices.ContainsFunc(valuesOf(param), changesKind) || len(kinds)*len(valuesOf(param)) > maxKinds:
			settings = append(settings, param)
		default:
			var longer []spaces.Config
			for _, kind := range kinds {
				for _, value := range valuesOf(param) {
					longer = append(longer, with(kind, param.Name, value))
				}
			}
			kinds = longer
		}
	}
	seen := map[string]bool{} // kinds may differ only in a parameter that is not active
	return slices.DeleteFunc(kinds, func(kind spaces.Config) bool {
		active, _ := r.plan.Space.Resolve(kind)
		repeats := seen[active.String()]
		seen[active.String()] = true
		return repeats
	}), settings
}

// promising keeps the kinds that are worth a descent: the best lossless one, and the best with their own settings or
// with those that suit the baseline.
func (r ranker) promising(kinds []spaces.Config, settings []*spaces.Param) []spaces.Config {
	if len(kinds) <= maxRanked {
		return kinds
	}
	tuned, scores := r.descend(r.plan.Baseline.Config, settings), map[string]score{}
	for _, kind := range kinds {
		retuned := kind
		for _, param := range settings {
			if value, isSet := tuned[param.Name]; isSet {
				retuned = with(retuned, param.Name, value)
			}
		}
		_, own := r.score(kind)
		_, borrowed := r.score(retuned)
		scores[kind.String()] = slices.MinFunc([]score{own, borrowed}, score.compare)
	}
	slices.SortStableFunc(kinds, func(a, b spaces.Config) int { return scores[a.String()].compare(scores[b.String()]) })
	if i := slices.IndexFunc(kinds, func(kind spaces.Config) bool { return r.plan.Space.Lossy(kind) == nil }); i >= maxRanked {
		kinds[maxRanked-1] = kinds[i]
	}
	return kinds[:maxRanked]
}

func with(config spaces.Config, name string, value spaces.Value) spaces.Config {
	changed := spaces.Config{}
	maps.Copy(changed, config)
	changed[name] = value
	return changed
}

// valuesOf lists a parameter's values, or some that are spread over its range.
func valuesOf(p *spaces.Param) []spaces.Value {
	const steps = 8
	values := slices.Clone(p.Values)
	for i := 0.0; p.Range != nil && i <= steps; i++ {
		r := p.Range
		x := r.Min + (r.Max-r.Min)*i/steps
		if r.Log {
			x = r.Min * math.Pow(r.Max/r.Min, i/steps)
		}
		if r.Step > 0 {
			x = r.Min + math.Floor((x-r.Min)/r.Step+1e-9)*r.Step
		}
		values = append(values, spaces.Number(math.Round(x*1e6)/1e6))
	}
	return slices.CompactFunc(values, spaces.Value.Equal)
}

// descend improves one parameter at a time, and returns nil if nothing would start. A value that is not allowed gets a
// second parameter's help, as a small token budget needs few sequences.
func (r ranker) descend(start spaces.Config, settings []*spaces.Param) spaces.Config {
	const passes = 2
	best, least := r.score(start)
	for range passes {
		for _, param := range settings {
			from := start
			if best != nil {
				from = best
			}
			for _, value := range valuesOf(param) {
				if config, s := r.scoreWithHelp(with(from, param.Name, value), param, settings); s.compare(least) < 0 {
					best, least = config, s
				}
			}
		}
	}
	return best
}

// betterOnAverage undoes a descent that gained only on the one draw that it saw.
func (r ranker) betterOnAverage(start, tuned spaces.Config) spaces.Config {
	if start, _ = r.score(start); start == nil {
		return tuned
	}
	before, _ := r.server(start)
	after, _ := r.server(tuned)
	if r.scoreOf(before, r.average(before)).compare(r.scoreOf(after, r.average(after))) < 0 {
		return start
	}
	return tuned
}

// withoutIdle puts back the baseline's value of each parameter that only states a default.
func (r ranker) withoutIdle(config spaces.Config) spaces.Config {
	full, _ := r.server(config)
	for _, name := range slices.Sorted(maps.Keys(config)) {
		shorter := maps.Clone(config)
		if value, isSet := r.plan.Baseline.Config[name]; isSet {
			shorter[name] = value
		} else {
			delete(shorter, name)
		}
		if s, err := r.server(shorter); err == nil && s.Server == full.Server && s.refusal == nil {
			config = shorter
		}
	}
	return config
}

func (r ranker) scoreWithHelp(config spaces.Config, fixed *spaces.Param, settings []*spaces.Param) (spaces.Config, score) {
	resolved, s := r.score(config)
	for _, param := range settings {
		for _, value := range slices.Backward(valuesOf(param)) {
			if resolved == nil && param != fixed {
				resolved, s = r.score(with(config, param.Name, value))
			}
		}
	}
	return resolved, s
}

// score returns nil for a configuration that is not allowed or would not start.
func (r ranker) score(config spaces.Config) (spaces.Config, score) {
	config, allowed := r.plan.Space.Resolve(config)
	if !allowed || !r.feasible.Allows(config) || r.plan.Options.Lossless && !r.plan.IsLossless(config) {
		return nil, excluded
	}
	s, err := r.server(config)
	if err != nil || s.refusal != nil {
		return nil, excluded
	}
	return config, r.scoreOf(s, r.predict(s, 0))
}

// scoreOf asks a change to gain a little, so that the ranking does not follow the jumps of one simulation.
func (r ranker) scoreOf(s server, metrics objectives.Metrics) score {
	const changePenalty = 0.02
	loss := changePenalty * change(r.own, s)
	for _, objective := range r.plan.Goal.Objectives {
		if value := math.Log(max(metrics[objective.Metric], 1e-9)); objective.Maximize {
			loss -= value
		} else {
			loss += value
		}
	}
	return score{violation(r.limits, metrics), loss}
}
