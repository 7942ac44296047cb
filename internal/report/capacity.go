package report

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/jedib0t/go-pretty/v6/table"

	"autotune/internal/capacity"
	"autotune/internal/record"
	"autotune/objectives"
)

// CurveLimits are the SLOs that bound a study's capacity.
func CurveLimits(s *record.Snapshot) []objectives.SLO { return capacity.Limits(s.Study.SLOs) }

func (b *Best) addCurves(s *record.Snapshot) {
	addCurve(s, &b.Baseline, record.SideBaseline)
	addCurve(s, &b.Configuration, record.SideFinalist)
}

func addCurve(s *record.Snapshot, c *record.Configuration, side record.Side) {
	t := s.CurveOf(c.Params, side)
	if t == nil {
		return
	}
	c.Curve = t.LoadCurve.Points.Sorted()
	slos, demand, gpus := CurveLimits(s), s.Study.Demand, t.GPUsNeeded
	if rate, searched := c.Metrics["max-rate"]; searched && strings.HasPrefix(s.Study.Objective.Metric, "max-rate") { // one command has one figure
		c.Capacity = new(capacity.Size(rate*cmp.Or(t.LoadShare, 1), c.Curve.TokensPerRequest(), gpus, demand))
	} else if len(slos) > 0 || demand != (capacity.Demand{}) {
		c.Capacity = new(capacity.Of(c.Curve, slos, gpus, demand))
	}
}

// DescribeCapacity says in one line what a replica carries, and what the demand takes.
func DescribeCapacity(c capacity.Capacity) string {
	if c.MaxRate == 0 {
		return "no rate met the SLOs"
	}
	rounded, _ := strconv.ParseFloat(fmt.Sprintf("%.3g", c.MaxRate), 64) // more digits would be noise
	text := requestRate(rounded) + " for each replica"
	if c.AtLeast {
		text = "at least " + text
	}
	if c.TargetRate > 0 {
		text += fmt.Sprintf("; %s take %s%s on %s", requestRate(c.TargetRate), map[bool]string{true: "at most "}[c.AtLeast && c.Replicas > 1],
			english.Plural(c.Replicas, "replica", ""), english.Plural(c.GPUs, "GPU", "GPUs"))
	}
	if c.CostPerMillionTokens > 0 {
		text += fmt.Sprintf("; cost %.2f an hour, %.3g per million output tokens", c.CostPerHour, c.CostPerMillionTokens)
	}
	return text
}

func requestRate(rate float64) string { return objectives.Format("request-rate", rate) }

// CurveSides lists the commands that have a curve: the baseline, and the result if that is another.
func CurveSides(s *record.Snapshot, best Best) (sides []Side) {
	baseline, other := SidesOf(s, best)
	if sides = []Side{baseline}; other.Trial != baseline.Trial || IsComparison(s) {
		sides = append(sides, other)
	}
	return slices.DeleteFunc(sides, func(side Side) bool { return side.Curve == nil })
}

func capacityTopic(s *record.Snapshot, best Best) []Topic {
	var lines []string
	for _, side := range slices.Backward(CurveSides(s, best)) {
		if side.Capacity != nil {
			lines = append(lines, side.Title+": "+DescribeCapacity(*side.Capacity))
		}
	}
	if best.Capacity == nil && s.Study.Demand != (capacity.Demand{}) {
		if t := lastFinalistWithCurve(s); t != nil { // as where another SLO ranks another trial first
			c := t.Configuration()
			addCurve(s, &c, record.SideFinalist)
			lines = append(lines, fmt.Sprintf("the study's finalist (#%d): %s", t.Number, DescribeCapacity(*c.Capacity)))
		}
		lines = append(lines, "not known for the result, as no launch of it measured a curve. "+curveAdvice(s))
	}
	if lines == nil {
		return nil
	}
	return []Topic{topicOf("Capacity", lines)}
}

func lastFinalistWithCurve(s *record.Snapshot) *record.Trial {
	for _, t := range slices.Backward(CurrentTrials(s)) {
		if t.State == record.OK && t.LoadCurve != nil && t.Role.Is(record.SideFinalist) && !s.Damaging()(t.Lossy) {
			return t
		}
	}
	return nil
}

func curveAdvice(s *record.Snapshot) string {
	if s.Baseline().Requests == nil {
		return "That takes the built-in load test, and this study has a measure command."
	}
	return "Run the study again with --target-rate and time for one more launch, and without --no-curve."
}

// capacityRemarks says how far a capacity can be trusted.
func capacityRemarks(s *record.Snapshot, best Best) (r remarks) {
	const fewRequests, wideGap = 50, 1.3
	c := best.Capacity
	if c == nil || c.MaxRate == 0 || c.Demand == (capacity.Demand{}) {
		return nil
	}
	if len(CurveLimits(s)) == 0 {
		r.addf("With no SLO, the capacity is just below the rate at which requests begin to queue without end. Give --slo for one that bounds latency.")
	}
	above := slices.IndexFunc(best.Curve, func(p capacity.Point) bool { return p.Rate > c.MaxRate })
	if above < 1 || c.AtLeast {
		return r
	}
	low, high := best.Curve[above-1], best.Curve[above]
	if high.Rate > wideGap*low.Rate && (high.Saturation == 0 || len(CurveLimits(s)) > 0) {
		r.addf("The capacity is rough: the nearest rates measured were %.3g and %s. Run the study again with --target-rate, these SLOs and no deadline, and one more launch measures it.", low.Rate, requestRate(high.Rate))
	} else if !best.Curve.Settled(low) {
		r.addf("The capacity may be too high, as its runs were short for requests that take this long. Allow more time, or set --requests to measure more.")
	} else if max(low.Requests, high.Requests) < fewRequests {
		r.addf("The capacity rests on runs of only %d requests, and may be off by 25%%. Set --requests to measure more.", max(low.Requests, high.Requests))
	}
	return r
}

// CurveMetrics names what to show of some curves: the metrics given and those of the limits, topped up with usual ones.
func CurveMetrics(curve capacity.Curve, slos []objectives.SLO, first ...string) (names []string) {
	for _, slo := range slos {
		first = append(first, slo.Reads())
	}
	const enough = 4
	for i, name := range append(first, "p99-ttft", "p50-tpot", "throughput", "p99-latency") {
		if (i < len(first) || len(names) < enough) && !slices.Contains(names, name) && slices.ContainsFunc(curve, func(p capacity.Point) bool { return p.Metrics[name] > 0 }) {
			names = append(names, name)
		}
	}
	return names
}

// DescribePoint says what is wrong at a rate, or is empty.
func DescribePoint(p capacity.Point, slos []objectives.SLO) string {
	var faults []string
	if unmet := objectives.Unmet(slos, p.Metrics); unmet != nil {
		faults = append(faults, "misses "+strings.Join(unmet, " and "))
	}
	if p.Saturation > 0 {
		faults = append(faults, "a queue builds up")
	}
	if failed := p.Metrics["error-rate"]; failed > 0 {
		faults = append(faults, Percent(failed)+" failed")
	}
	return strings.Join(faults, "; ")
}

func writeCurves(w io.Writer, sides []Side, slos []objectives.SLO, first ...string) {
	if len(sides) == 0 {
		return
	}
	names := CurveMetrics(slices.Concat(sides[0].Curve, sides[len(sides)-1].Curve), slos, first...)
	header, numeric := table.Row{"latency against load", "requests/s", "requests"}, []int{2, 3}
	for _, name := range names {
		header, numeric = append(header, name), append(numeric, len(header)+1)
	}
	t := newTable(append(header, ""), numeric...)
	t.SuppressEmptyColumns()
	for _, side := range sides {
		for _, p := range side.Curve {
			row := table.Row{side.Title, fmt.Sprintf("%.4g", p.Rate), p.Requests}
			for _, name := range names {
				row = append(row, reading(p.Metrics, name))
			}
			t.AppendRow(append(row, DescribePoint(p, slos)))
			side.Title = ""
		}
		t.AppendSeparator()
	}
	fmt.Fprintf(w, "%s\n\n", t.Render())
}

// LatencyObjectives names the study's objectives that are times, and so lie on a curve.
func LatencyObjectives(all []objectives.Objective) (names []string) {
	for _, o := range all {
		if o.IsLatency() {
			names = append(names, o.Metric)
		}
	}
	return names
}
