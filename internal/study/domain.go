package study

import (
	"errors"
	"math"
	"slices"

	"autotune/search"
	"autotune/spaces"
)

// domain presents the space to the search.
func (s *Study) domain() search.Domain {
	var domain search.Domain
	fit := s.fit()
	conditional := s.options.Lossless || len(s.space.Constraints()) > 0 || fit != nil && len(fit.rules) > 0
	for _, p := range s.space.Params {
		dimension := search.Dimension{Name: p.Name, Values: p.Numbers()}
		if r := p.Range; r != nil {
			dimension.Min, dimension.Max, dimension.Step, dimension.Log = r.Min, r.Max, r.Step, r.Log
		} else if dimension.Values == nil {
			dimension.Choices = len(p.Values)
		}
		domain.Dimensions = append(domain.Dimensions, dimension)
		conditional = conditional || p.IsConditional()
	}
	if !conditional {
		return domain
	}
	domain.Resolve = func(point search.Point) (search.Point, bool) {
		config, allowed := s.space.Resolve(s.configAt(domain, point))
		resolved := slices.Clone(point)
		for i, p := range s.space.Params {
			if _, active := config[p.Name]; !active {
				resolved[i] = math.NaN()
			}
		}
		return resolved, allowed && (!s.options.Lossless || s.space.Lossy(config) == nil) && fit.allows(config)
	}
	return domain
}

func (s *Study) configAt(domain search.Domain, point search.Point) spaces.Config {
	config := make(spaces.Config, len(point))
	for i, p := range s.space.Params {
		switch x := point[i]; {
		case math.IsNaN(x):
		case p.Range != nil:
			config[p.Name] = spaces.Number(x)
		case domain.Dimensions[i].Choices > 0:
			config[p.Name] = p.Values[int(x)]
		default:
			config[p.Name] = p.Values[slices.IndexFunc(p.Values, func(v spaces.Value) bool { f, _ := v.Float(); return f == x })]
		}
	}
	return config
}

func (s *Study) pointOf(domain search.Domain, config spaces.Config) search.Point {
	point := make(search.Point, len(s.space.Params))
	for i, p := range s.space.Params {
		point[i] = math.NaN()
		value, given := config[p.Name]
		if domain.Dimensions[i].Choices == 0 {
			if x, ok := value.Float(); ok {
				point[i] = x
			}
		} else if choice := slices.IndexFunc(p.Values, value.Equal); given && choice >= 0 {
			point[i] = float64(choice)
		}
	}
	return point
}

// anyAllowed returns some configuration that the constraints allow.
func (s *Study) anyAllowed() (spaces.Config, error) {
	domain := s.domain()
	point, err := search.Propose(domain, nil, search.Options{Sampler: "random"})
	if err != nil {
		return nil, err
	}
	return s.configAt(domain, point), nil
}

func (s *Study) checkSearchable() error {
	if _, err := s.anyAllowed(); errors.Is(err, search.ErrExhausted) {
		return s.space.Errorf(0, "the constraints allow no configuration")
	} else if err != nil {
		return s.space.Errorf(0, "%w", err)
	}
	return nil
}
