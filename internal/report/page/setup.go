package page

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"autotune/internal/report/evidence"
)

// The prefixes of a stored study's identity.
const (
	parameterKey = "space parameter "
	workloadKey  = "workload "
)

func setup(r *evidence.Report) Section {
	s := Section{ID: "setup", Title: "Repeating the run"}
	setup, identity, host := r.Setup, r.Setup.Identity, r.Setup.Host
	if setup.Repeat != "" {
		s.Blocks = append(s.Blocks, Block{Text: "Run this in the folder where the study ran. It starts a new study and leaves this one unchanged."}, Block{Command: setup.Repeat})
	}
	guardRails := map[string]string{"on": "Guard rails are on, and relative to the baseline's first launch here.", "off": "Guard rails are off."}[identity["guard rails"]]
	if best := r.Status.Best; best != nil && best.Reranked {
		s.Title, guardRails = "How the study ran", ""
		s.Blocks = []Block{{Text: "The objective and limits below are this re-ranking's. The study ran under its own goal, and its own report has the command that repeats it."}}
	}
	var limits, workload, places []string
	for _, limit := range r.Limits {
		limits = append(limits, limit.String())
	}
	for _, t := range r.Trials {
		places = append(places, t.Where)
	}
	space := &Table{Columns: []Column{{Title: "Tuned flag"}, {Title: "Values", Wide: true}}}
	for _, key := range slices.Sorted(maps.Keys(identity)) {
		if name, is := strings.CutPrefix(key, parameterKey); is {
			space.add(Cell{Text: name, Code: true}, Cell{Text: identity[key]})
		} else if name, is := strings.CutPrefix(key, workloadKey); is {
			workload = append(workload, name+": "+identity[key])
		}
	}
	var started, memory, search, file string
	if !setup.Started.IsZero() {
		started = setup.Started.Format(timeLayout)
	}
	if host.MemoryTotalBytes > 0 {
		memory = humanize.IBytes(host.MemoryTotalBytes) + " of memory"
	}
	if !r.Compared {
		pairs := count(setup.Confirm, "pair") + " to confirm"
		if setup.Sequential {
			pairs = "pairs to confirm until the answer is clear"
		}
		search = fmt.Sprintf("%s sampler, %s, then %s", setup.Sampler, trialCount(r), pairs)
		file = r.Status.Space
	}
	facts := []Fact{
		{Label: "Study", Text: r.Status.Study, Detail: join(": ", r.Status.State, r.Status.Reason)},
		{Label: "Started", Text: started},
		{Label: "autotune", Text: setup.Version},
		{Label: "Engine", Text: r.Status.Engine},
		{Label: "Model", Text: r.Status.Model},
		{Label: "Baseline", Text: identity["command"], Code: true},
		{Label: "Secrets to export", Text: strings.Join(setup.Variables, ", ")},
		{Label: "GPUs", Text: cmp.Or(identity["GPUs"], "none")},
		{Label: "Host", Text: join(", ", host.Hostname, host.OS+"/"+host.Arch, host.CPUModel, count(host.Cores, "core"), memory)},
		{Label: "Trials ran on", Text: join(", ", slices.Compact(slices.Sorted(slices.Values(places)))...)},
		{Label: "Workload", Text: strings.Join(workload, ", ")},
		{Label: "Load, as sent", Text: setup.Workload},
		{Label: "Measure command", Text: identity["measure command"]},
		{Label: "Objective", Text: goal(r)},
		{Label: "Limits", Text: cmp.Or(strings.Join(limits, "; "), "none"), Detail: guardRails},
		{Label: "Search", Text: search},
		{Label: "Seed", Text: identity["seed"]},
		{Label: "Space", Text: file},
		{Label: "Constraints", Text: identity["constraints"], Code: true},
	}
	s.Blocks = append(s.Blocks, Block{Facts: slices.DeleteFunc(facts, func(f Fact) bool { return f.Text == "" })})
	s.addTables(space)
	return s
}
