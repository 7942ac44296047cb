package report

import (
	"maps"
	"slices"

	"autotune/internal/record"
)

// LaunchesOf finds the measured launches of a confirmation, among those of other finalists and of single flags.
func LaunchesOf(s *record.Snapshot, confirmation *record.Confirmation) (launches []*record.Trial) {
	var key string
	for _, t := range CurrentTrials(s) {
		if t.Role.Is(record.SideFinalist) && t.Command == confirmation.Finalist.Command && t.Params.String() == confirmation.Finalist.Params.String() {
			key = t.Role.Finalist
		}
	}
	for _, t := range CurrentTrials(s) {
		if t.Role != nil && t.Role.Finalist == key && t.State == record.OK {
			launches = append(launches, t)
		}
	}
	return launches
}

// PairsOf lists the pairs on which the verdict rests. A resumed study may have launched more since.
func PairsOf(s *record.Snapshot) (baseline, finalist []*record.Trial) {
	confirmation := s.Study.Outcome.Confirmation
	if confirmation == nil || len(confirmation.Gains) == 0 {
		return nil, nil
	}
	before, after := map[int]*record.Trial{}, map[int]*record.Trial{}
	for _, t := range LaunchesOf(s, confirmation) {
		switch {
		case t.Role.Is(record.SideBaseline):
			before[t.Role.Pair] = t
		case t.Role.Is(record.SideFinalist):
			after[t.Role.Pair] = t
		}
	}
	for _, pair := range slices.Sorted(maps.Keys(before)) {
		if after[pair] != nil && len(baseline) < confirmation.Gains[0].Pairs {
			baseline, finalist = append(baseline, before[pair]), append(finalist, after[pair])
		}
	}
	return baseline, finalist
}

// CurrentTrials leaves out the trials of a false start.
func CurrentTrials(s *record.Snapshot) (trials []*record.Trial) {
	for i := range s.Trials {
		if t := &s.Trials[i]; t.Number >= s.Study.FirstTrial {
			trials = append(trials, t)
		}
	}
	return trials
}
