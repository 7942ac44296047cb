package engine

import (
	"slices"

	"autotune/spaces"
)

// succession is a flag that gave way to one with the same purpose and other values.
type succession struct {
	old, new             string
	oldValues, newValues []float64 // worth trying
}

// otherName returns what the installed version calls a flag that was renamed, before or since.
func (in *Installed) otherName(flag string) string {
	for old, renamed := range in.renamed {
		if other := map[string]string{old: renamed, renamed: old}[flag]; other != "" && !in.lacks(other) {
			return other
		}
	}
	return ""
}

// counterpart returns the installed version's successor or predecessor of a flag, with values that suit it.
func (in *Installed) counterpart(flag string) (string, []float64) {
	for _, s := range in.replaced {
		switch {
		case flag == s.old && !in.lacks(s.new):
			return s.new, s.newValues
		case flag == s.new && !in.lacks(s.old):
			return s.old, s.oldValues
		}
	}
	return "", nil
}

// tuneCounterpart puts a flag's counterpart in its place, and reports whether there is one.
func (a *adaptation) tuneCounterpart(p *spaces.Param) bool {
	other, values := a.installed.counterpart(dashed(p.Name))
	if other == "" {
		return false
	}
	if slices.ContainsFunc(a.space.Params, func(q *spaces.Param) bool { return dashed(q.Name) == other }) {
		a.drop(a.engine()+" has "+other+" in its place", p.Name)
		return true
	}
	old, place, constraints := p.Name, slices.Index(a.space.Params, p), len(a.space.Constraints())
	a.space.Drop(p) // with the constraints on its old values
	p.Name, p.Range, p.Default, p.Lossy, p.Values = other, nil, nil, nil, nil
	for _, value := range values {
		p.Values = append(p.Values, spaces.Number(value))
	}
	a.space.Params = slices.Insert(a.space.Params, place, p)
	a.notef("tuning %s over %s in place of %s, which %s does not have", other, p, old, a.engine())
	if len(a.space.Constraints()) < constraints {
		a.notef("dropped the constraints on %s", old)
	}
	return true
}
