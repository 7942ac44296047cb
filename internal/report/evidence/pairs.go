package evidence

import (
	"maps"
	"slices"

	"autotune/internal/store"
)

// The sides of a pair, as a trial's role is stored.
const (
	sideBaseline = "baseline"
	sideFinalist = "finalist"
)

// launchesOf finds the measured launches of a proof, among those of other finalists and of single flags.
func launchesOf(s *store.Snapshot, proof *store.Proof) (launches []*store.Trial) {
	var key string
	for _, t := range counted(s) {
		if t.Role != nil && t.Role.Side == sideFinalist && t.Command == proof.Finalist.Command && t.Params.String() == proof.Finalist.Params.String() {
			key = t.Role.Finalist
		}
	}
	for _, t := range counted(s) {
		if t.Role != nil && t.Role.Finalist == key && t.State == store.OK {
			launches = append(launches, t)
		}
	}
	return launches
}

// pairsOf lists the pairs on which the verdict rests. A resumed study may have launched more since.
func pairsOf(s *store.Snapshot) (baseline, finalist []*store.Trial) {
	proof := s.Study.Outcome.Proof
	if proof == nil || len(proof.Gains) == 0 {
		return nil, nil
	}
	before, after := map[int]*store.Trial{}, map[int]*store.Trial{}
	for _, t := range launchesOf(s, proof) {
		switch t.Role.Side {
		case sideBaseline:
			before[t.Role.Pair] = t
		case sideFinalist:
			after[t.Role.Pair] = t
		}
	}
	for _, pair := range slices.Sorted(maps.Keys(before)) {
		if after[pair] != nil && len(baseline) < proof.Gains[0].Pairs {
			baseline, finalist = append(baseline, before[pair]), append(finalist, after[pair])
		}
	}
	return baseline, finalist
}

// counted leaves out the trials of a false start.
func counted(s *store.Snapshot) (trials []*store.Trial) {
	for i := range s.Trials {
		if t := &s.Trials[i]; t.Number >= s.Study.FirstTrial {
			trials = append(trials, t)
		}
	}
	return trials
}
