package main

import (
	"fmt"
	"iter"
	"math"
	"math/rand/v2"
	"path"
	"slices"

	"gonum.org/v1/gonum/floats"

	"autotune/search"
)

// A generator draws a new problem for each seed, so a sampler cannot be fitted to one of them.
type generator struct {
	name string
	draw func(*rand.Rand) *problem // nil asks for another draw
}

var smallGenerators = []generator{
	{"bottleneck", bottleneck},
	{"influences", influences},
	{"serving", serving},
	{"valley", valley},
}

func syntheticFamilies(generators []generator, glob string) ([]family, error) {
	var families []family
	for _, g := range generators {
		if match, _ := path.Match(glob, g.name); !match {
			continue
		}
		families = append(families, family{g.name, func(seed uint64) *problem {
			rng := rand.New(rand.NewPCG(seed, math.MaxUint32))
			for {
				if p := g.draw(rng); p != nil && p.solve(allPoints(p.domain)) {
					return p
				}
			}
		}})
	}
	if len(families) == 0 {
		return nil, fmt.Errorf("no generated problem matches %q", glob)
	}
	return families, nil
}

func levels(d search.Dimension) []float64 {
	values := d.Values
	for choice := range d.Choices {
		values = append(values, float64(choice))
	}
	return values
}

// allPoints yields every point, in one reused slice.
func allPoints(domain search.Domain) iter.Seq[search.Point] {
	var values [][]float64
	for _, d := range domain.Dimensions {
		values = append(values, levels(d))
	}
	return func(yield func(search.Point) bool) {
		p := make(search.Point, len(values))
		var from func(axis int) bool
		from = func(axis int) bool {
			if axis == len(p) {
				return yield(p)
			}
			for _, p[axis] = range values[axis] {
				if !from(axis + 1) {
					return false
				}
			}
			return true
		}
		from(0)
	}
}

func powersOfTwo(first float64, n int) search.Dimension {
	var d search.Dimension
	for k := range n {
		d.Values = append(d.Values, math.Ldexp(first, k))
	}
	return d
}

func integers(n int) search.Dimension {
	return search.Dimension{Values: floats.Span(make([]float64, n), 1, float64(n))}
}

func choices(n int) search.Dimension { return search.Dimension{Choices: n} }

func domainOf(dimensions ...search.Dimension) search.Domain {
	return search.Domain{Dimensions: dimensions}
}

func normals(rng *rand.Rand, n int, stdDev float64) []float64 {
	values := make([]float64, n)
	for i := range values {
		values[i] = stdDev * rng.NormFloat64()
	}
	return values
}

func between(rng *rand.Rand, low, high float64) float64 { return low + (high-low)*rng.Float64() }

func square(x float64) float64 { return x * x }

// roughness is a fixed factor near 1 for each point, which no smooth model can predict.
func roughness(p search.Point, size float64) float64 {
	var hash uint64
	for _, x := range p {
		hash = hash*1000003 + uint64(x*64)
	}
	return math.Exp(size * rand.New(rand.NewPCG(hash, 1)).NormFloat64())
}

// influences has many switches, of which a few matter, alone and in pairs and triples.
func influences(rng *rand.Rand) *problem {
	dimensions := append(slices.Repeat([]search.Dimension{choices(2)}, 9), choices(4), integers(5))
	type term struct {
		on   []int
		size float64
	}
	var terms []term
	for i := range 20 {
		terms = append(terms, term{rng.Perm(9)[:1+i%3], 0.1 * rng.NormFloat64() * math.Exp(rng.NormFloat64())})
	}
	method, slope := normals(rng, 4, 0.3), normals(rng, 4, 0.2)
	return &problem{domain: domainOf(dimensions...), metrics: func(p search.Point) []float64 {
		cost := method[int(p[9])] + slope[int(p[9])]*math.Log(p[10])
		for _, t := range terms {
			if !slices.ContainsFunc(t.on, func(i int) bool { return p[i] == 0 }) {
				cost += t.size
			}
		}
		return []float64{math.Exp(cost) * roughness(p, 0.01)}
	}}
}

// valley has its optimum inside the ranges, on a floor that runs across the axes.
func valley(rng *rand.Rand) *problem {
	var centre []float64
	var axes [][]float64
	for i := range 5 {
		centre = append(centre, between(rng, 0.5, 4.5))
		axes = append(axes, normals(rng, 5, 0.07))
		axes[i][i] += 0.2 * math.Exp(0.6*rng.NormFloat64())
	}
	method := normals(rng, 3, 0.15)
	domain := domainOf(append(slices.Repeat([]search.Dimension{powersOfTwo(1, 6)}, 5), choices(3))...)
	return &problem{domain: domain, metrics: func(p search.Point) []float64 {
		cost := 1.0
		for _, axis := range axes {
			along := 0.0
			for i, weight := range axis {
				along += weight * (math.Log2(p[i]) - centre[i])
			}
			cost += along * along
		}
		return []float64{cost * math.Exp(method[int(p[5])]) * roughness(p, 0.03)}
	}}
}

// bottleneck is a pipeline as fast as its slowest stage. Workers contend, and too many crash it.
func bottleneck(rng *rand.Rand) *problem {
	work, method, perCount := normals(rng, 3, 0.7), normals(rng, 4, 0.25), normals(rng, 13, 0.08)
	cores, memory, overhead := between(rng, 8, 24), between(rng, 150, 900), between(rng, 1, 12)
	domain := domainOf(integers(12), integers(6), powersOfTwo(1, 5), powersOfTwo(1, 7), choices(4), choices(2))
	return &problem{domain: domain, maximize: true, metrics: func(p search.Point) []float64 {
		workers, batch := p[0]+p[1]+p[2], p[3]
		if workers*batch > memory*(1+p[5]) {
			return nil
		}
		rate := min(p[0]*math.Exp(work[0]+perCount[int(p[0])]), 2*p[1]*math.Exp(work[1]+method[int(p[4])]), p[2]*math.Exp(work[2]))
		rate *= batch / (batch + overhead) / (1 + square(workers/cores)) * (1 - 0.1*p[5])
		return []float64{rate * math.Exp(method[3-int(p[4])]/2) * roughness(p, 0.03)}
	}}
}

// serving is a queue in front of a batching server: the time to first token falls off a cliff at
// saturation, larger steps break a limit on the time between tokens, and memory runs out.
func serving(rng *rand.Rand) *problem {
	fixed, perToken, perSequence := between(rng, 4, 12), between(rng, 0.01, 0.04), between(rng, 0.03, 0.15)
	prompt, output, load := between(rng, 500, 4000), between(rng, 100, 400), between(rng, 0.4, 0.8)
	reserve, backend := between(rng, 0.5, 2), normals(rng, 3, 0.1)
	share := search.Dimension{Values: []float64{0.5, 0.6, 0.7, 0.8, 0.9, 0.95}}
	p := &problem{
		domain:   domainOf(powersOfTwo(8, 7), powersOfTwo(128, 8), share, choices(2), choices(3), choices(2)),
		maximize: rng.IntN(2) == 0,
		limits:   []float64{fixed + perToken*between(rng, 700, 4000) + 64*perSequence},
		baseline: search.Point{256, 2048, 0.9, 0, 0, 0},
	}
	p.metrics = func(x search.Point) []float64 {
		if x[2]+reserve*x[1]/100000+x[0]/20000 > 1 {
			return nil
		}
		running := min(x[0], (x[2]-0.45)*400000*(1+x[3])/(prompt+output))
		speed := math.Exp(backend[int(x[4])]) * (1 + 0.05*x[3])
		step := (fixed + perSequence*running + perToken*x[1]) * speed
		steps := max(output/running, prompt/x[1])
		service := (steps*fixed + output*perSequence + prompt*perToken) * speed
		if p.maximize {
			return []float64{1000 * output / service * roughness(x, 0.02), step}
		}
		busy := load * service / (output/64*fixed + output*perSequence + prompt*perToken)
		wait := service * (1/max(1-busy, 0.05) + 200*max(0, busy-0.95))
		return []float64{(math.Ceil(prompt/x[1])*step + wait) * roughness(x, 0.02), step}
	}
	return p
}
