package main

import (
	"math"
	"math/rand/v2"

	"autotune/search"
)

// matmul is a tiled matrix product on an imaginary GPU. Each side has a tile, threads that compute, threads
// that load, a vector width and a cache. Tiles must divide among the threads. Reuse pays until registers spill.
func matmul(rng *rand.Rand) *problem {
	var dimensions []search.Dimension
	for range 2 {
		threads := math.Ldexp(4, rng.IntN(2))
		dimensions = append(dimensions, powersOfTwo(math.Ldexp(threads, 1+rng.IntN(2)), 4), powersOfTwo(threads, 3), powersOfTwo(threads, 3), powersOfTwo(1, 4), choices(2))
	}
	maxThreads, registers, busyAt := math.Ldexp(256, rng.IntN(3)), between(rng, 32, 128), between(rng, 16, 96)
	global, shared, staging, bestWidth := between(rng, 2, 8), between(rng, 0.5, 2), between(rng, 4, 20), normals(rng, 2, 0.8)
	crashes := func(p search.Point) bool {
		for _, side := range [][]float64{p[:5], p[5:]} {
			if int(side[0])%int(side[1]*side[3]) != 0 || int(side[0])%int(side[2]*side[3]) != 0 {
				return true
			}
		}
		return p[1]*p[6] > maxThreads
	}
	l := layout{Domain: domainOf(dimensions...)}
	compiler := rugged(rng, l)
	return wideProblem(rng, l.Domain, crashes, func(p search.Point) float64 {
		time, threads := 1.0, p[1]*p[6]
		for k, side := range [][]float64{p[:5], p[5:]} {
			other := p[5-5*k:]
			width := 1 + 0.15*square(math.Log2(side[3])-1.5-bestWidth[k])
			if side[4] == 1 {
				time += width * (shared*other[1]/other[0] + staging/other[0]*(1+0.2*math.Abs(math.Log2(side[2]/side[1]))))
			} else {
				time += width * global * other[1] / other[0]
			}
		}
		spill := max(1, p[0]*p[5]/threads/registers)
		return math.Log(time*square(spill)*(1+busyAt/threads+square(threads/maxThreads)/2)) + compiler(p)/3
	})
}

// stencil is a stencil kernel on an imaginary GPU, with several time steps in one pass. Its sizes are not
// powers of two, its unrolling must divide its loops, and its halo must fit in shared memory.
func stencil(rng *rand.Rand) *problem {
	width := search.Dimension{Values: []float64{8, 16, 32, 48, 64, 96, 128}}
	domain := domainOf(width, powersOfTwo(1, 5), integers(4), integers(4), integers(6), integers(3), integers(2), choices(2), choices(2), choices(2))
	memory, maxThreads, bandwidth := between(rng, 1500, 8000), math.Ldexp(256, rng.IntN(3)), between(rng, 2, 10)
	registers, switches := between(rng, 6, 20), normals(rng, 3, 0.15)
	area := func(p search.Point) float64 { return (p[0]*p[2] + 2*p[4]) * (p[1]*p[3] + 2*p[4]) }
	crashes := func(p search.Point) bool {
		threads := p[0] * p[1]
		return threads < 32 || threads > maxThreads || int(p[4])%int(p[5]) != 0 || int(p[2])%int(p[6]) != 0 || area(p)*(2+p[7]) > memory
	}
	return wideProblem(rng, domain, crashes, func(p search.Point) float64 {
		threads := p[0] * p[1]
		redundant, idle := area(p)/(threads*p[2]*p[3]), math.Ceil(p[0]/32)*32/p[0]
		compute := redundant * (1 + 0.4/p[5] + 0.2/p[6]) * max(1, p[2]*p[3]*p[5]/registers)
		traffic := bandwidth * math.Sqrt(redundant*idle) * (1/p[4] + 0.2*(1-p[7]))
		return math.Log((compute+traffic)*(1+24/threads)) + switches[0]*p[8] + switches[1]*p[9] + switches[2]*p[8]*p[7]
	})
}
