package search

import (
	"math"
	"math/rand/v2"
	"slices"

	"autotune/search/internal/gp"
)

const (
	maxResiduals = 48
	// limitSlack is how far past a limit a true value may be before it counts as a violation: measurements cannot tell less.
	limitSlack = 0.025
	// changePenalty is the loss that each change from the baseline must win back.
	changePenalty = 0.002
	// unreliableError is the size of the guide's errors from which it shares the launches with a search that ignores it.
	unreliableError = 0.15
)

// A guided problem has a guide's predictions of its history, and models of their errors.
type guided struct {
	*problem
	guide    *Guide
	guesses  map[string]*guess // by the point's key; nil for one that cannot start
	launched []*guess          // all but those that failed
	models   []*residualModel  // by output; nil for a limit that is out of reach
	averages map[*guess][]float64
}

// newGuided returns nil where there is no guide, or it cannot predict the baseline.
func newGuided(p *problem, rng *rand.Rand) *guided {
	guide := p.options.Guide
	if guide == nil || len(guide.Doubt) != len(p.axes) || len(p.history) == 0 || p.history[0].State != Measured || len(p.options.Maximize) > 2 {
		return nil
	}
	g := &guided{problem: p, guide: guide, guesses: map[string]*guess{}, averages: map[*guess][]float64{}}
	for _, o := range p.history {
		if at := g.at(o.Point); at != nil && o.State != Failed {
			g.launched = append(g.launched, at)
		}
	}
	training := p.mostInformative(maxResiduals, rng)
	for k := range len(p.options.Maximize) + p.limitCount {
		m := g.fitResiduals(k, training)
		if m == nil && k < len(p.options.Maximize) {
			return nil
		}
		g.models = append(g.models, m)
	}
	return g
}

func (g *guided) at(point Point) *guess {
	key := point.key()
	if _, known := g.guesses[key]; !known {
		g.guesses[key] = g.guess(point)
	}
	return g.guesses[key]
}

func (g *guided) fitResiduals(k int, training []Observation) *residualModel {
	const stoppedNoise = 0.3 // a trial that stopped early gives only a bound
	m := &residualModel{inputs: g.inputs(), doubt: g.guide.Doubt, output: k}
	for _, o := range training {
		at, measured := g.at(o.Point), g.outputs(o.Values, o.Excess)[k]
		if at == nil || o.State == Failed || math.IsNaN(measured) {
			continue
		}
		// A reading that is absent, or 0, is as bad as any can be.
		r := residual{guess: at, value: clamp(measured-at.outputs[k], -3, 3)}
		if o.State == Stopped || !finite(measured) {
			r.value, r.extraNoise = max(r.value, 0), stoppedNoise
		}
		m.residuals = append(m.residuals, r)
	}
	if len(m.residuals) == 0 {
		return nil
	}
	if results := g.completeResults(); k < len(g.options.Maximize) {
		m.centre = m.residuals[0].outputs[k]
		if len(results) > 0 && g.at(g.history[results[0].first].Point) != nil {
			m.centre = g.at(g.history[results[0].first].Point).outputs[k]
		}
	}
	m.fit()
	return m
}

// reliable is false once the guide's errors have proved too large to rank by.
func (g *guided) reliable() bool { return g.errsLessThan(unreliableError) }

func (g *guided) errsLessThan(size float64) bool {
	for k, m := range g.models {
		varies := func(r residual) bool { return r.outputs[k] != m.residuals[0].outputs[k] }
		// A limit whose prediction never changes is one that the guide makes no claim about.
		if m != nil && m.errorSize() > size && (k < len(g.options.Maximize) || slices.ContainsFunc(m.residuals, varies)) {
			return false
		}
	}
	return true
}

// An outlook is what is believed of a point.
type outlook struct {
	losses []gp.Posterior // with the penalty for its change
	limits []gp.Posterior // as launches measure them
	within float64        // the probability that it truly meets every limit
}

// outlook compares with a reference, if there is one. Averaged, it is for the whole workload and not the launches' draw of it.
func (g *guided) outlook(at, reference *guess, averaged bool) outlook {
	o, objectives := outlook{within: 1}, len(g.options.Maximize)
	for k, m := range g.models {
		shift := 0.0
		if averaged {
			shift = g.averageShift(at)[k]
		}
		switch {
		case k < objectives:
			loss := m.predict(at, reference)
			loss.Mean += shift + changePenalty*at.change
			o.losses = append(o.losses, loss)
		case m == nil:
			o.limits = append(o.limits, gp.Posterior{Mean: -1, StdDev: 1e-3})
		default:
			excess := m.predict(at, nil)
			o.limits, o.within = append(o.limits, excess), o.within*excess.ProbBelow(limitSlack-shift)
		}
	}
	return o
}

// averageShift is by how much each output differs, over many draws of the load, from that of the launches' draw.
func (g *guided) averageShift(at *guess) []float64 {
	if g.averages[at] == nil {
		g.averages[at] = make([]float64, len(at.outputs))
		if g.guide.Average != nil {
			average := g.guide.Average(at.point)
			for k, x := range g.outputs(average.Values, average.Excess) {
				if finite(x) {
					g.averages[at][k] = x - at.outputs[k]
				}
			}
		}
	}
	return g.averages[at]
}

// risked is the losses, with a penalty for the risk of violating a limit.
func (o outlook) risked() (losses []float64) {
	for _, loss := range o.losses {
		losses = append(losses, loss.Mean-recommendRiskPenalty*math.Log(o.within+1e-9))
	}
	return losses
}

// eligible lists the best results that meet the limits, and that the guide can predict.
func (g *guided) eligible() []result {
	const most = 12
	results := g.completeResults()
	if len(g.options.Maximize) > 1 {
		results = g.paretoResults()
	}
	results = slices.DeleteFunc(results, func(r result) bool { return r.violation() > 0 || g.at(g.history[r.first].Point) == nil })
	return results[:min(len(results), most)]
}

// recommend returns the eligible result with the least expected loss.
func (g *guided) recommend() (best result, ok bool) {
	least := math.Inf(1)
	for _, r := range g.eligible() {
		total := 0.0
		for _, loss := range g.outlook(g.at(g.history[r.first].Point), nil, true).risked() {
			total += loss
		}
		if total < least {
			best, least, ok = r, total, true
		}
	}
	return best, ok
}

// wasLaunched reports whether the guide knows a point to be the same as one that was launched.
func (g *guided) wasLaunched(at *guess) bool {
	return slices.ContainsFunc(g.launched, func(other *guess) bool { return g.guide.alike(at, other) })
}
