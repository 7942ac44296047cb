package spaces

import (
	"maps"
	"slices"
)

// Clone returns a copy that can be changed, its parameters and command included, without changing this space.
func (s *Space) Clone() *Space {
	c := *s
	c.Command = Command{Args: slices.Clone(s.Command.Args), Env: slices.Clone(s.Command.Env)}
	c.Secrets, c.Workload, c.SLOs = maps.Clone(s.Secrets), slices.Clone(s.Workload), slices.Clone(s.SLOs)
	c.Params, c.constraints, c.Variants = nil, nil, nil
	for _, v := range s.Variants {
		c.Variants = append(c.Variants, v.Clone())
	}
	copies := map[*Param]*Param{}
	for _, p := range s.Params {
		q := *p
		q.Values, q.Lossy = slices.Clone(p.Values), slices.Clone(p.Lossy)
		if p.Range != nil {
			q.Range = new(*p.Range)
		}
		if p.Default != nil {
			q.Default = new(*p.Default)
		}
		c.Params, copies[p] = append(c.Params, &q), &q
	}
	rebind := func(e *expression) *expression {
		bound := *e
		bound.uses = nil
		for _, p := range e.uses {
			bound.uses = append(bound.uses, copies[p])
		}
		return &bound
	}
	for _, p := range c.Params {
		if p.when != nil {
			p.when = rebind(p.when)
		}
	}
	for _, constraint := range s.constraints {
		c.constraints = append(c.constraints, rebind(constraint))
	}
	return &c
}
