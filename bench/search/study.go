package main

import (
	"errors"
	"math"
	"math/rand/v2"

	"autotune/search"
)

// priorLaunches is the length of the earlier study that a warm start learns from.
const priorLaunches = 40

type outcome struct {
	gaps     []float64 // at each checkpoint
	launches int
	crashes  int
}

// A study launches the baseline alone. After that, launches finish oldest first, and each is replaced by a
// new one.
type study struct {
	*problem
	settings
	options  search.Options
	rng      *rand.Rand
	history  []search.Observation
	finished int
}

func newStudy(p *problem, seed uint64, s settings) *study {
	rng := rand.New(rand.NewPCG(seed, math.MaxUint64))
	return &study{
		problem: p, settings: s, rng: rng,
		options:  search.Options{Sampler: s.sampler, Seed: seed, Maximize: []bool{p.maximize}},
		history:  []search.Observation{p.launch(p.baseline, rng)},
		finished: 1,
	}
}

func runStudy(p *problem, seed uint64, s settings) (o outcome, err error) {
	st := newStudy(p, seed, s)
	if s.priorPower != 0 {
		if st.options.Prior, err = warmStartHistory(p, ^seed, s.priorPower); err != nil {
			return o, err
		}
	}
	for _, checkpoint := range s.checkpoints {
		if err := st.runUntil(checkpoint); err != nil {
			return o, err
		}
		o.gaps = append(o.gaps, st.recommendedGap())
	}
	o.launches = st.finished
	for _, launch := range st.history {
		if launch.State == search.Failed {
			o.crashes++
		}
	}
	return o, nil
}

func (s *study) runUntil(launches int) error {
	for s.finished < launches {
		if s.converge {
			if _, ok := search.Converged(s.domain, s.history, s.options); ok {
				return nil
			}
		}
		for len(s.history) < s.finished+s.atOnce {
			point, err := search.Propose(s.domain, s.history, s.options)
			if errors.Is(err, search.ErrExhausted) {
				break
			} else if err != nil {
				return err
			}
			s.history = append(s.history, search.Observation{Point: point, State: search.Pending})
		}
		if s.finished == len(s.history) {
			return nil
		}
		s.history[s.finished] = s.launch(s.history[s.finished].Point, s.rng)
		s.finished++
	}
	return nil
}

func (s *study) recommendedGap() float64 {
	best, feasible := search.Recommend(s.domain, s.history, s.options)
	if !feasible {
		return 1
	}
	return s.gap(s.history[best].Point)
}

// warmStartHistory is a TPE study of the problem with its objective raised to a power, and doubled.
func warmStartHistory(p *problem, seed uint64, power float64) ([]search.Observation, error) {
	changed := *p
	changed.metrics = func(point search.Point) []float64 {
		m := p.metrics(point)
		if m == nil {
			return nil
		}
		return append([]float64{2 * math.Pow(m[0], power)}, m[1:]...)
	}
	earlier := newStudy(&changed, seed, settings{sampler: "tpe", atOnce: 1})
	err := earlier.runUntil(priorLaunches)
	return earlier.history, err
}
