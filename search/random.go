package search

import "math/rand/v2"

func proposeRandom(p *problem, rng *rand.Rand) (Point, error) {
	points, err := p.untried(1, rng)
	if err != nil {
		return nil, err
	}
	return points[0], nil
}
