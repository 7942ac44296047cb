package workload

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"autotune/internal/termtext"
)

// firstFields are the folded names of all that the first release read unaided.
var firstFields = strings.Fields(`timestamp timestampms time timems arrivaltime arrivedat contexttokens requesttokens inputlength prompttokens inputtokens
	generatedtokens responsetokens outputlength outputtokens completiontokens maxtokens maxcompletiontokens
	prompt text question instruction input messages hashids conversations conversation body url`)

// ReadDifferently says how the Spec's file now gives other requests than it did in a calibration that the first release stored.
func (s Spec) ReadDifferently(calibrated Spec) (differences []string, _ error) {
	before := calibrated.Contents
	if before == nil || before.PromptTokens != [2]int{} || before.Estimated { // later releases record the lengths
		return nil, nil
	}
	s.Duration = calibrated.Duration // which chose its window
	w, err := Open(s)
	if err != nil {
		return nil, err
	}
	now := w.Contents
	describe := func(c *Contents) string {
		return fmt.Sprintf("%d of %d requests, over %s from %s in", c.Chosen, c.Requests, c.Span.Round(time.Millisecond), c.Offset.Round(time.Millisecond))
	}
	if describe(now) != describe(before) {
		differences = append(differences, fmt.Sprintf("it gives %s, and gave %s", describe(now), describe(before)))
	}
	if now.BlockTokens != 0 && now.BlockTokens != mooncakeBlock {
		differences = append(differences, fmt.Sprintf("a hash ID stands for %d tokens, and stood for %d", now.BlockTokens, mooncakeBlock))
	}
	added, err := s.fieldsAdded()
	if added != nil {
		differences = append(differences, "these fields were dropped, and are now read: "+strings.Join(added, ", "))
	}
	return differences, err
}

// fieldsAdded names the fields of the file that the first release did not read.
func (s Spec) fieldsAdded() ([]string, error) {
	known := slices.Clone(firstFields)
	for _, name := range s.Columns {
		known = append(known, foldName(name))
	}
	added := map[string]bool{}
	rd := &reader{Spec: s, units: units{Time: "ns"}, visit: func(entry) error { return nil }, layouts: map[string]*columns{}, sessions: map[string]entry{}}
	_, err := s.scanFile(func(r *row) error {
		if err := rd.read(r, 0); err != nil || r.columns == nil {
			return err
		}
		for i, f := range r.fields {
			addsToPrompt := slices.Contains(r.at[roleInput], i) && r.find(rolePrompt) != &r.fields[i]
			if f.used && !isEmpty(f.value) && len(added) < maxReported && (addsToPrompt || !slices.Contains(known, foldName(f.name))) {
				added[termtext.Truncate(termtext.Printable(f.name), 80)] = true
			}
		}
		return nil
	})
	return slices.Sorted(maps.Keys(added)), err
}
