package plan

import (
	"errors"
	"math"
	"slices"

	"autotune/search"
	"autotune/spaces"
)

// Domain is the space as the search sees it.
type Domain struct {
	search.Domain
	params []*spaces.Param
}

// Domain holds the configurations that the constraints, --lossless and every one of the filters allow.
func (p *Plan) Domain(filters ...func(spaces.Config) bool) Domain {
	d := Domain{params: p.Space.Params}
	if p.Options.Lossless {
		filters = append(filters, p.IsLossless)
	}
	for _, param := range d.params {
		dimension := search.Dimension{Name: param.Name, Values: param.Numbers()}
		if r := param.Range; r != nil {
			dimension.Min, dimension.Max, dimension.Step, dimension.Log = r.Min, r.Max, r.Step, r.Log
		} else if dimension.Values == nil {
			dimension.Choices = len(param.Values)
		}
		d.Dimensions = append(d.Dimensions, dimension)
	}
	if len(filters) == 0 && len(p.Space.Constraints()) == 0 && !slices.ContainsFunc(d.params, (*spaces.Param).IsConditional) {
		return d
	}
	d.Resolve = func(point search.Point) (search.Point, bool) {
		config, allowed := p.Space.Resolve(d.Config(point))
		resolved := slices.Clone(point)
		for i, param := range d.params {
			if _, active := config[param.Name]; !active {
				resolved[i] = math.NaN()
			}
		}
		for _, allows := range filters {
			allowed = allowed && allows(config)
		}
		return resolved, allowed
	}
	return d
}

// IsLossless reports whether a configuration leaves the model's answers as they are.
func (p *Plan) IsLossless(config spaces.Config) bool { return p.Space.Lossy(config) == nil }

// Config is the configuration at a point.
func (d Domain) Config(point search.Point) spaces.Config {
	config := make(spaces.Config, len(point))
	for i, p := range d.params {
		switch x := point[i]; {
		case math.IsNaN(x):
		case p.Range != nil:
			config[p.Name] = spaces.Number(x)
		case d.Dimensions[i].Choices > 0:
			config[p.Name] = p.Values[int(x)]
		default:
			config[p.Name] = spaces.Number(x) // the baseline's may be another
			if i := slices.IndexFunc(p.Values, func(v spaces.Value) bool { f, _ := v.Float(); return f == x }); i >= 0 {
				config[p.Name] = p.Values[i]
			}
		}
	}
	return config
}

// Point is where a configuration lies, with NaN for what it does not set.
func (d Domain) Point(config spaces.Config) search.Point {
	point := make(search.Point, len(d.params))
	for i, p := range d.params {
		point[i] = math.NaN()
		value, given := config[p.Name]
		if d.Dimensions[i].Choices == 0 {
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
func (p *Plan) anyAllowed() (spaces.Config, error) {
	domain := p.Domain()
	point, err := search.Propose(domain.Domain, nil, search.Options{Sampler: "random"})
	if err != nil {
		return nil, err
	}
	return domain.Config(point), nil
}

func (p *Plan) checkSearchable() error {
	if _, err := p.anyAllowed(); errors.Is(err, search.ErrExhausted) {
		return p.Space.Errorf(0, "the constraints allow no configuration")
	} else if err != nil {
		return p.Space.Errorf(0, "%w", err)
	}
	return nil
}

// Offers reports whether a parameter, which may be nil, can take a value.
func Offers(param *spaces.Param, value spaces.Value) bool {
	if param == nil {
		return false
	}
	number, isNumber := value.Float()
	return slices.ContainsFunc(param.Values, value.Equal) || param.Range != nil && isNumber && param.Range.Min <= number && number <= param.Range.Max
}
