package chart

import (
	"html/template"

	"github.com/aclements/go-moremath/scale"
)

// Span is a value within a range, drawn small enough for a table's cell.
type Span struct {
	Low, Value, High float64
	Tone             Tone
	Tip              string
	// Reference, if set, is marked by a line.
	Reference *float64

	axisScale axisScale
}

// Align puts spans on one scale, so that those of a column can be compared. Ratios need a logarithmic one.
func Align(spans []*Span, ratios bool) {
	var values []float64
	for _, s := range spans {
		if values = append(values, s.Low, s.Value, s.High); s.Reference != nil {
			values = append(values, *s.Reference)
		}
	}
	if len(values) == 0 {
		return
	}
	shared := Axis{MayBeLog: true}.scaleFor(values)
	if ratios {
		// No change lies in the middle. An interval of two pairs can be vast, and is cut off at the edge.
		const least, most = 1.1, 20
		reach := least
		for _, value := range values {
			reach = max(reach, value, 1/value)
		}
		reach = min(reach, most)
		shared = axisScale{scale: &scale.Log{Min: 1 / reach, Max: reach, Base: 10}}
	}
	for _, s := range spans {
		s.axisScale = shared
	}
}

// HTML draws a span that has been aligned.
func (s Span) HTML() (template.HTML, error) {
	s.Low, s.Value, s.High = s.axisScale.percent(s.Low), s.axisScale.percent(s.Value), s.axisScale.percent(s.High)
	if s.Reference != nil {
		s.Reference = new(s.axisScale.percent(*s.Reference))
	}
	return render("span", s)
}
