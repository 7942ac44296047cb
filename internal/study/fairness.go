package study

import (
	"cmp"
	"maps"
	"slices"

	"autotune/internal/handicap"
	"autotune/internal/record"
	"autotune/objectives"
)

// slowWorkers finds the workers whose trials read worse than their settings explain, and warns of those not yet known.
func (s *Study) slowWorkers(trials []*record.Trial, known []record.SlowWorker) (slow []record.SlowWorker) {
	objective := s.goal.first()
	trials = slices.DeleteFunc(slices.Clone(trials), func(t *record.Trial) bool {
		return t.State != record.OK || t.Where == nil || t.Metrics[objective.Metric] <= 0
	})
	workers := workersOf(trials)
	if len(workers) < 2 {
		return nil
	}
	domain := s.domain()
	data := handicap.Data{Objective: objective.Metric, Maximize: objective.Maximize}
	for _, dimension := range domain.Dimensions {
		data.Unordered = append(data.Unordered, dimension.Choices > 0)
	}
	for _, t := range trials {
		sample := handicap.Sample{Settings: s.pointOf(domain, t.Params), Readings: t.Metrics}
		for i := range workers {
			if workers[i].Overlaps(t.Where) {
				sample.Workers = append(sample.Workers, i)
			}
		}
		data.Samples = append(data.Samples, sample)
	}
	for _, found := range handicap.Find(data) {
		w := record.SlowWorker{Where: workers[found.Worker], Trials: found.Samples, Factors: found.Factors}
		if slow = append(slow, w); !slices.ContainsFunc(known, func(old record.SlowWorker) bool { return old.Where.String() == w.Where.String() }) {
			s.log.Warn(w.Describe(objective.Metric))
		}
	}
	return slow
}

// workersOf lists each host, and each of its GPUs where trials ran on different ones.
func workersOf(trials []*record.Trial) (workers []record.Where) {
	gpus, places := map[string][]record.GPU{}, map[string]map[string]bool{}
	for _, t := range trials {
		host := t.Where.Host
		if places[host] == nil {
			places[host] = map[string]bool{}
		}
		places[host][t.Where.String()] = true
		for _, gpu := range t.Where.GPUs {
			if !slices.Contains(gpus[host], gpu) {
				gpus[host] = append(gpus[host], gpu)
			}
		}
	}
	for _, host := range slices.Sorted(maps.Keys(places)) {
		workers = append(workers, record.Where{Host: host})
		for _, gpu := range gpus[host] {
			if len(places[host]) > 1 {
				workers = append(workers, record.Where{Host: host, GPUs: []record.GPU{gpu}})
			}
		}
	}
	return workers
}

func (s *Study) isSlow(where *record.Where) bool {
	return slices.ContainsFunc(s.state.Study.Outcome.Slow, func(w record.SlowWorker) bool { return w.Where.Overlaps(where) })
}

// fairly returns a trial's readings as a usual worker would have given them. What is stored and shown stays as measured.
func (s *Study) fairly(t *record.Trial, readings objectives.Metrics) objectives.Metrics {
	for _, w := range s.state.Study.Outcome.Slow {
		if s.state.Trial(t.Number) != t || !w.Where.Overlaps(t.Where) { // another study's trial says nothing of its workers now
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

// provingGround is the worker for the proof's next launch: the last one's, else the baseline's, but no slow one.
func (s *Study) provingGround() (near *record.Where, avoid []string) {
	for _, w := range s.state.Study.Outcome.Slow {
		isNode := func(t record.Trial) bool { return t.Where != nil && t.Where.Host == w.Where.Host && t.Where.Job != "" }
		if slices.ContainsFunc(s.state.Trials, isNode) { // Slurm refuses a name that it does not know
			avoid = append(avoid, w.Where.Host)
		}
	}
	var hosts []string
	for _, t := range s.comparableTrials() {
		if t.State == record.OK && t.Where != nil && !s.isSlow(t.Where) {
			near, hosts = cmp.Or(near, t.Where), append(hosts, t.Where.Host)
		}
	}
	if last := s.state.Trial(len(s.state.Trials)); last.Role != nil && last.State != record.Interrupted {
		near = last.Where
	}
	if !slices.ContainsFunc(hosts, func(host string) bool { return !slices.Contains(avoid, host) }) {
		avoid = nil // it is every host that we know of
	}
	return near, avoid
}
