package bias

import (
	"maps"
	"slices"

	"autotune/internal/plan"
	"autotune/internal/record"
	"autotune/objectives"
)

// SlowWorkers finds the hosts and GPUs whose trials read worse than their settings explain.
func SlowWorkers(trials []*record.Trial, objective objectives.Objective, domain plan.Domain) (slow []record.SlowWorker) {
	trials = slices.DeleteFunc(slices.Clone(trials), func(t *record.Trial) bool {
		return t.State != record.OK || t.Where == nil || t.Metrics[objective.Metric] <= 0
	})
	workers := workersOf(trials)
	if len(workers) < 2 {
		return nil
	}
	data := Data{Objective: objective.Metric, Maximize: objective.Maximize}
	for _, dimension := range domain.Dimensions {
		data.Unordered = append(data.Unordered, dimension.Choices > 0)
	}
	for _, t := range trials {
		sample := Sample{Settings: domain.Point(t.Params), Readings: t.Metrics}
		for i := range workers {
			if workers[i].Overlaps(t.Where) {
				sample.Workers = append(sample.Workers, i)
			}
		}
		data.Samples = append(data.Samples, sample)
	}
	for _, found := range Find(data) {
		slow = append(slow, record.SlowWorker{Where: workers[found.Worker], Trials: found.Samples, Factors: found.Factors})
	}
	return slow
}

// IsSlow reports whether a trial ran on one of the slow workers.
func IsSlow(slow []record.SlowWorker, where *record.Where) bool {
	return slices.ContainsFunc(slow, func(w record.SlowWorker) bool { return w.Where.Overlaps(where) })
}

// Normalize returns readings as a usual worker would have given them.
func Normalize(slow []record.SlowWorker, where *record.Where, readings objectives.Metrics) objectives.Metrics {
	for _, w := range slow {
		if !w.Where.Overlaps(where) {
			continue
		}
		readings = maps.Clone(readings)
		for metric := range readings {
			if factor, affected := w.Factors[metric]; affected {
				readings[metric] /= factor
			}
		}
	}
	return readings
}

// workersOf lists each host, and each of its GPUs where trials ran on different ones.
func workersOf(trials []*record.Trial) (workers []record.Where) {
	gpus, seen := map[string][]record.GPU{}, map[string]map[string]bool{}
	for _, t := range trials {
		host := t.Where.Host
		if seen[host] == nil {
			seen[host] = map[string]bool{}
		}
		seen[host][t.Where.String()] = true
		for _, gpu := range t.Where.GPUs {
			if !slices.Contains(gpus[host], gpu) {
				gpus[host] = append(gpus[host], gpu)
			}
		}
	}
	for _, host := range slices.Sorted(maps.Keys(seen)) {
		workers = append(workers, record.Where{Host: host})
		for _, gpu := range gpus[host] {
			if len(seen[host]) > 1 {
				workers = append(workers, record.Where{Host: host, GPUs: []record.GPU{gpu}})
			}
		}
	}
	return workers
}
