package evidence

import (
	"cmp"
	"maps"
	"slices"

	"autotune/internal/record"
	"autotune/internal/report"
	"autotune/objectives"
	"autotune/spaces"
)

// A flag with more numbers than this is shown in as many ranges.
const maxGroups = 6

// Flag is the search's trials by the value of one parameter. The others varied too, so it shows no cause.
type Flag struct {
	Param  string  `json:"param"`
	Groups []Group `json:"groups"`

	spread float64
}

// Group is the trials with one value, or a range of them. Its readings are of the first objective.
type Group struct {
	Value    string `json:"value"`
	Measured int    `json:"measured"`
	Failed   int    `json:"failed,omitempty"`
	Stopped  int    `json:"stopped,omitempty"`
	// Readings is absent if no trial was measured.
	Readings *Readings `json:"readings,omitempty"`
}

// Readings sums up a group's readings.
type Readings struct {
	Best   float64 `json:"best"`
	Median float64 `json:"median"`
	Worst  float64 `json:"worst"`
}

func flagsOf(s *record.Snapshot) (flags []Flag) {
	trials := s.Ended()
	var configs []spaces.Config
	for _, t := range trials {
		configs = append(configs, t.Params)
	}
	for _, name := range report.ParamNames(configs...) {
		flags = append(flags, flagOf(name, trials, s.Study.Objective))
	}
	slices.SortStableFunc(flags, func(a, b Flag) int { return cmp.Compare(b.spread, a.spread) })
	return flags
}

func flagOf(name string, trials []*record.Trial, objective objectives.Objective) Flag {
	byNumber, byWord := map[float64][]*record.Trial{}, map[string][]*record.Trial{}
	for _, t := range trials {
		if number, is := t.Params[name].Float(); is {
			byNumber[number] = append(byNumber[number], t)
		} else {
			word := report.Setting(t.Params, name)
			byWord[word] = append(byWord[word], t)
		}
	}
	flag, numbers := Flag{Param: name}, slices.Sorted(maps.Keys(byNumber))
	groups := min(len(numbers), maxGroups)
	for i := range groups {
		var members []*record.Trial
		part := numbers[i*len(numbers)/groups : (i+1)*len(numbers)/groups]
		for _, number := range part {
			members = append(members, byNumber[number]...)
		}
		value := report.Setting(members[0].Params, name)
		if len(part) > 1 {
			value += " to " + report.Setting(members[len(members)-1].Params, name)
		}
		flag.Groups = append(flag.Groups, groupOf(value, members, objective))
	}
	for _, word := range slices.Sorted(maps.Keys(byWord)) {
		flag.Groups = append(flag.Groups, groupOf(word, byWord[word], objective))
	}
	// The baseline alone may leave many flags unset, and its reading would put them all first.
	unset := report.Setting(nil, name)
	flag.spread = spreadOf(slices.DeleteFunc(slices.Clone(flag.Groups), func(g Group) bool { return g.Value == unset && g.Measured == 1 }))
	return flag
}

func groupOf(value string, trials []*record.Trial, objective objectives.Objective) Group {
	values := report.Readings(trials, objective.Metric)
	g := Group{Value: value, Measured: len(values)}
	for _, t := range trials {
		switch t.State {
		case record.Failed:
			g.Failed++
		case record.Stopped:
			g.Stopped++
		}
	}
	if n := len(values); n > 0 {
		slices.SortFunc(values, func(a, b float64) int { return order(objective, a, b) })
		g.Readings = &Readings{Best: values[0], Median: (values[(n-1)/2] + values[n/2]) / 2, Worst: values[n-1]}
	}
	return g
}

// spreadOf is how far apart the groups' medians lie.
func spreadOf(groups []Group) float64 {
	var medians []float64
	for _, g := range groups {
		if g.Readings != nil {
			medians = append(medians, g.Readings.Median)
		}
	}
	if medians == nil {
		return 0
	}
	return slices.Max(medians) - slices.Min(medians)
}
