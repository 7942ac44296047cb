package report

import (
	"cmp"
	"maps"
	"math"
	"regexp"
	"slices"
	"strings"

	"autotune/internal/record"
	"autotune/internal/termtext"
	"autotune/objectives"
)

// Change is how one metric differs between the sides.
type Change struct {
	Metric string `json:"metric"`
	// Ratio is the second side's reading over the baseline's, where both are positive. Low and High are its interval
	// at the given Confidence, which takes two pairs. An objective's is the confirmation's, which may be wider.
	Ratio      float64 `json:"ratio,omitempty"`
	Low        float64 `json:"low,omitempty"`
	High       float64 `json:"high,omitempty"`
	Confidence float64 `json:"confidence,omitempty"`
	// Maximize is absent for a metric whose better direction is not known.
	Maximize *bool `json:"maximize,omitempty"`
	// Better and Worse say that the whole interval lies on that side of no change.
	Better bool `json:"better,omitempty"`
	Worse  bool `json:"worse,omitempty"`
}

// ChangesOf compares the sides on the key metrics, the objectives first, and on a measure command's own.
func ChangesOf(s *record.Snapshot, best Best) (changes []Change) {
	baseline, other := SidesOf(s, best)
	measured := objectives.Metrics{}
	maps.Copy(measured, baseline.Metrics)
	maps.Copy(measured, other.Metrics)
	names := KeyMetrics(s, measured)
	for _, name := range slices.Sorted(maps.Keys(measured)) {
		if _, err := objectives.Parse(name, false); err != nil && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	before, after := PairsOf(s)
	for _, name := range names {
		c := Change{Metric: name, Maximize: Direction(s, name)}
		if IsComparison(s) || other.Trial != baseline.Trial {
			c.Ratio, _ = objectives.Objective{Metric: name, Maximize: true}.Gain(baseline.Metrics, other.Metrics)
		}
		if from, to := Readings(before, name), Readings(after, name); len(before) > 1 && len(from) == len(before) && len(to) == len(after) {
			c.judge(s, from, to)
		}
		changes = append(changes, c)
	}
	return changes
}

// judge takes an objective's interval from the confirmation, so that it never disagrees with the verdict.
func (c *Change) judge(s *record.Snapshot, from, to []float64) {
	c.Confidence = 0.95
	lowerIsBetter := c.Maximize != nil && !*c.Maximize
	gain := objectives.Objective{Metric: c.Metric, Maximize: !lowerIsBetter}.Compare(from, to, c.Confidence)
	for i, confirmed := range s.Study.Outcome.Confirmation.Gains {
		if all := s.Study.Objectives(); all[i].Metric == c.Metric {
			gain, c.Confidence = confirmed, []float64{0.95, 0.975}[len(all)-1]
		}
	}
	if c.Ratio, c.Low, c.High = gain.Estimate, gain.Low, gain.High; lowerIsBetter && gain.Estimate > 0 {
		c.Ratio, c.Low, c.High = 1/gain.Estimate, 1/gain.High, min(1/gain.Low, math.MaxFloat64)
	}
	if c.Maximize != nil {
		c.Better, c.Worse = gain.Better, gain.Worse
	}
}

// Direction says whether more of a metric is better, or is nil if nothing tells.
func Direction(s *record.Snapshot, metric string) *bool {
	for _, o := range s.Study.Objectives() {
		if o.Metric == metric {
			return &o.Maximize
		}
	}
	if o, err := objectives.Parse(metric, false); err == nil {
		return &o.Maximize
	}
	for _, limit := range s.Study.Outcome.Limits {
		if limit.Reads() == metric {
			return new(strings.HasPrefix(limit.Op, ">"))
		}
	}
	return nil
}

// Readings lists a metric over the launches that measured it.
func Readings(launches []*record.Trial, metric string) (values []float64) {
	for _, t := range launches {
		if value, measured := t.Metrics[metric]; measured {
			values = append(values, value)
		}
	}
	return values
}

// FlagChange is a setting in which the result differs from the user's own command.
type FlagChange struct {
	Name string `json:"name"`
	From string `json:"from"`
	To   string `json:"to"`
}

// flagChanges compares the tuned parameters or, where none differs, the commands as they are written.
func flagChanges(before, after record.Configuration) (changes []FlagChange) {
	left := Setting(before.Params, "engine") + "." // the parameters of an engine go with it
	for _, name := range ParamNames(before.Params, after.Params) {
		if _, stays := after.Params[name]; !stays && strings.HasPrefix(name, left) && !before.Params["engine"].Equal(after.Params["engine"]) {
			continue
		}
		if from, to := Setting(before.Params, name), Setting(after.Params, name); from != to {
			changes = append(changes, FlagChange{name, from, to})
		}
	}
	if changes != nil {
		return changes
	}
	from, to := flagsIn(before.Command), flagsIn(after.Command)
	all := maps.Clone(from)
	maps.Copy(all, to)
	for _, name := range slices.Sorted(maps.Keys(all)) {
		if from[name] != to[name] {
			changes = append(changes, FlagChange{name, cmp.Or(from[name], notSet), cmp.Or(to[name], notSet)})
		}
	}
	return changes
}

var flagWord = regexp.MustCompile(`^(--?[A-Za-z][\w.-]*)(?:=(.*))?$`)

// flagsIn gives each flag the words that follow it. Those before the first are the "command".
func flagsIn(command string) map[string]string {
	words, name := map[string][]string{}, "command"
	for _, word := range strings.Fields(termtext.Printable(command)) {
		if match := flagWord.FindStringSubmatch(word); match != nil {
			name, word = match[1], match[2]
		}
		words[name] = append(words[name], word)
	}
	flags := map[string]string{}
	for name, value := range words {
		flags[name] = cmp.Or(strings.TrimSpace(strings.Join(value, " ")), "set")
	}
	return flags
}
