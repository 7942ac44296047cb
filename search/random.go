package search

import "math/rand/v2"

func proposeRandom(p *problem, rng *rand.Rand) (Point, error) {
	return firstPoint(p.untried(1, p.uniform(rng), rng))
}

func firstPoint(points []Point, err error) (Point, error) {
	if err != nil {
		return nil, err
	}
	return points[0], nil
}
