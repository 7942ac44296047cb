package predict

import (
	"cmp"
	"maps"
	"slices"

	"autotune/internal/perfmodel"
	"autotune/internal/plan"
	"autotune/internal/record"
	"autotune/internal/workload"
	"autotune/spaces"
)

// instructive chooses the trials to calibrate on: the baseline, which is first, the best, and the latest. Each costs
// simulations. One that changes a parameter which the model does not know would teach it that effect as another.
func instructive(own plan.Launch, study record.Study, trials []*record.Trial) []*record.Trial {
	const best, latest = 6, 3
	baseline := trials[0]
	others := slices.DeleteFunc(slices.Clone(trials[1:]), func(t *record.Trial) bool {
		return t.State != record.OK || t.Client.Limited || differsInUnknown(own, t.Params, baseline.Params)
	})
	older, chosen := others[:max(len(others)-latest, 0)], others[max(len(others)-latest, 0):]
	slices.SortStableFunc(older, func(a, b *record.Trial) int {
		gain, _ := study.Objective.Gain(b.Metrics, a.Metrics)
		return cmp.Or(cmp.Compare(violation(study.Outcome.Limits, a.Metrics), violation(study.Outcome.Limits, b.Metrics)), cmp.Compare(1, gain))
	})
	return slices.Concat(trials[:1], older[:min(len(older), best)], chosen)
}

func differsInUnknown(own plan.Launch, a, b spaces.Config) bool {
	return slices.ContainsFunc(slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b)), func(name string) bool {
		return !a[name].Equal(b[name]) && doubtOf(own, name) == unknownDoubt
	})
}

// runsOf is a trial's load test, on the given requests, and the probes of its search for saturation.
func (p *Predictor) runsOf(t *record.Trial, s server, seed uint64) (runs []perfmodel.Run) {
	s.share = cmp.Or(t.LoadShare, 1)
	load, metrics := p.drawsFor(s)[0], maps.Clone(t.Metrics)
	record.ScaleRates(metrics, s.share)
	if rate := metrics["max-rate"]; rate > 0 && load.Users == 0 {
		load = load.AtRate(rate)
	}
	if len(t.Levels) == 0 || t.Metrics["max-rate"] > 0 {
		runs = append(runs, perfmodel.Run{Server: s.Server, Load: load, Metrics: metrics})
	}
	if t.Calibration == nil {
		return runs
	}
	for _, probe := range t.Calibration.Probes {
		w := p.workload
		w.Rate, w.Duration, w.Arrival, w.Speedup, w.Concurrency, w.Requests = 0, 0, "", 0, probe.Users, probe.Requests
		load, err := loadOf(w, workload.Stream{Seed: seed, Purpose: workload.Search, Round: probe.Round}, p.most, p.context)
		if err == nil && probe.Requests <= p.most {
			runs = append(runs, perfmodel.Run{Server: s.Server, Load: load, Metrics: probe.Metrics})
		}
	}
	return runs
}
