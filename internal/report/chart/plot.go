// Package chart draws charts as inline SVG, which needs no script.
//
// Places are percentages, so a chart takes any width and its text keeps its size. Colours and strokes come from the
// page's style sheet, by the classes named here.
package chart

import (
	_ "embed"
	"fmt"
	"html/template"
	"slices"
	"strings"
)

// phoneCharacters is how many fit below a chart on a phone.
const phoneCharacters = 30

//go:embed chart.html
var source string

var templates = template.Must(template.New("").Parse(source))

// Tone is the class that colours a series.
type Tone string

// The tones.
const (
	Baseline Tone = "baseline"
	Best     Tone = "best"
	Plain    Tone = "plain"
	Good     Tone = "good"
	Bad      Tone = "bad"
	Caution  Tone = "caution"
)

// Shape is how a series is drawn.
type Shape string

// The shapes. Steps hold each value until the next point, and Marks are larger Dots.
const (
	Dots   Shape = "dots"
	Marks  Shape = "marks"
	Rings  Shape = "rings"
	Line   Shape = "line"
	Faint  Shape = "faint"
	Dashes Shape = "dashes"
	Steps  Shape = "steps"
)

// Point is one reading. Tip is shown under the pointer.
type Point struct {
	X, Y float64
	Tip  string
}

// Series is points of one kind. Series of one name share an entry in the legend, and those of none have none.
type Series struct {
	Name   string
	Tone   Tone
	Shape  Shape
	Points []Point
}

// Plot is a chart of two axes.
type Plot struct {
	Title  string
	X, Y   Axis
	Series []Series
}

// Empty reports whether there is nothing to draw.
func (p Plot) Empty() bool {
	return !slices.ContainsFunc(p.Series, func(s Series) bool { return len(s.Points) > 0 })
}

type tick struct {
	At    float64
	Label string
	Minor bool // neither an end nor the middle
}

type drawnSeries struct {
	Series
	Path string
}

type drawing struct {
	Title, XLabel, YLabel string
	XTicks, YTicks        []tick
	Widest                string // of the labels on the left, which sets their column's width
	Crowded               bool   // a phone has room for only three labels below
	Series, Legend        []drawnSeries
}

// HTML draws the plot as a figure.
func (p Plot) HTML() (template.HTML, error) {
	if p.Empty() {
		return "", nil
	}
	var xs, ys []float64
	for _, s := range p.Series {
		for _, point := range s.Points {
			xs, ys = append(xs, point.X), append(ys, point.Y)
		}
	}
	x, y := p.X.scaleFor(xs), p.Y.scaleFor(ys)
	d := drawing{Title: p.Title, XLabel: p.X.caption(x), YLabel: p.Y.caption(y)}
	for i, value := range x.ticks {
		label := p.X.Format(value)
		d.XTicks = append(d.XTicks, tick{x.percent(value), label, i != 0 && i != len(x.ticks)/2 && i != len(x.ticks)-1})
		d.Crowded = d.Crowded || len(label)*len(x.ticks) > phoneCharacters
	}
	for _, value := range y.ticks {
		label := p.Y.Format(value)
		if d.YTicks = append(d.YTicks, tick{At: round(100 - y.percent(value)), Label: label}); len(label) > len(d.Widest) {
			d.Widest = label
		}
	}
	for _, s := range p.Series {
		if len(s.Points) == 0 {
			continue
		}
		drawn := s.place(x, y)
		d.Series = append(d.Series, drawn)
		if s.Name != "" && !slices.ContainsFunc(d.Legend, func(other drawnSeries) bool { return other.Name == s.Name }) {
			d.Legend = append(d.Legend, drawn)
		}
	}
	return render("plot", d)
}

func (a Axis) caption(r axisScale) string {
	if r.isLog {
		return strings.TrimPrefix(a.Label+", log scale", ", ")
	}
	return a.Label
}

// place turns a series into percentages. Of a line's points, only those with a tip are kept, or one that stands alone.
func (s Series) place(x, y axisScale) drawnSeries {
	isLine := !slices.Contains([]Shape{Dots, Marks, Rings}, s.Shape)
	var path strings.Builder
	var points []Point
	for i, point := range s.Points {
		point.X, point.Y = x.percent(point.X), round(100-y.percent(point.Y))
		switch {
		case !isLine:
		case i == 0:
			fmt.Fprintf(&path, "M%g %g", point.X, point.Y)
		case s.Shape == Steps:
			fmt.Fprintf(&path, "H%gV%g", point.X, point.Y)
		default:
			fmt.Fprintf(&path, "L%g %g", point.X, point.Y)
		}
		if !isLine || point.Tip != "" || len(s.Points) == 1 {
			points = append(points, point)
		}
	}
	s.Points = points
	return drawnSeries{Series: s, Path: path.String()}
}

func render(name string, data any) (template.HTML, error) {
	var out strings.Builder
	err := templates.ExecuteTemplate(&out, name, data)
	return template.HTML(out.String()), err // the template has escaped it
}
