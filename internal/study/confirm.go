package study

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"autotune/internal/record"
	"autotune/objectives"
	"autotune/spaces"
)

const (
	// A finalist gives way to the next only if it fails or breaks a limit. Trying others after one that merely
	// gained too little would multiply the chance of a false win.
	maxFinalists = 3
	// With no baseline to fall back on, more are worth trying.
	maxFinalistsForUnfitBaseline = 10
	// hopelessGain is a reading in the search so far behind the baseline's that pairs would be wasted on it.
	hopelessGain = 0.8
)

// confirm relaunches the search's best against the baseline, as the best of many noisy readings flatters it.
func (s *Study) confirm(ctx context.Context) (*record.Confirmation, error) {
	baseline := s.baselineCandidate()
	var rejected []string
	var notes []string
	var proof *record.Confirmation
	for len(rejected) < maxFinalists || proof.Verdict == record.Infeasible && len(rejected) < maxFinalistsForUnfitBaseline {
		pick := s.pickFinalist(rejected)
		if pick == nil {
			break
		}
		finalist := s.finalistFor(pick.Params)
		s.log.Info("confirming against the baseline", "trial", pick.Number, "pairs", s.options.Confirm)
		pairs, err := s.runPairs(ctx, baseline, finalist)
		if err != nil {
			return nil, err
		}
		if len(pairs.finalist)+len(pairs.finalistAlone) == 0 && pairs.finalistFailed == nil {
			break // the deadline left no room
		}
		proof = s.weigh(pairs, baseline, finalist)
		proof.Trial, proof.Verdict = pick.Number, verdictOf(proof)
		if len(proof.Unmet) == 0 {
			proof.Notes = append(notes, proof.Notes...)
			return s.shorten(ctx, proof, pairs, baseline, finalist)
		}
		rejected = append(rejected, pick.Params.String())
		notes = append(notes, fmt.Sprintf("trial %d was set aside, as on a fresh launch it failed %s", pick.Number, strings.Join(proof.Unmet, " and ")))
	}
	if proof != nil {
		proof.Notes = append(notes, proof.Notes...)
		return proof, nil
	}
	return s.unchallenged(baseline), nil
}

func verdictOf(proof *record.Confirmation) record.Verdict {
	better, worse := direction(proof)
	switch fit, baselineFit := len(proof.Unmet) == 0, len(proof.BaselineUnmet) == 0; {
	case !fit && !baselineFit:
		return record.Infeasible
	case !fit:
		return record.KeepBaseline
	case proof.Launches < 2:
		return record.Unconfirmed
	case !baselineFit, better && !worse:
		return record.Improved
	case proof.Gains[0].Pairs < 2: // the baseline's launches failed
		return record.Unconfirmed
	}
	return record.KeepBaseline
}

// unchallenged is the proof where nothing was worth launching against the baseline. It is nil if the search's own
// result must stand: a nearest miss, or a winner that there was no time to confirm.
func (s *Study) unchallenged(baseline candidate) *record.Confirmation {
	outcome := s.state.Study.Outcome
	if !outcome.Feasible || outcome.Best != outcome.Baseline {
		return nil
	}
	kept := s.configurationOf(baseline, s.state.Trial(outcome.Baseline).Metrics)
	return &record.Confirmation{Verdict: record.KeepBaseline, Baseline: kept, Finalist: kept, Trial: outcome.Baseline}
}

// pickFinalist returns the best trial but the baseline, by the search's readings alone. It does so even where the
// baseline read best: a machine that slows down would have favoured it.
func (s *Study) pickFinalist(rejected []string) *record.Trial {
	trials := s.comparableTrials()
	baseline := trials[0]
	excluded := func(t *record.Trial) bool {
		return slices.Contains(rejected, t.Params.String()) || s.options.Lossless && len(t.Lossy) > 0
	}
	trials = slices.DeleteFunc(trials, func(t *record.Trial) bool { return t != baseline && excluded(t) })
	pick, feasible := s.recommend(trials)
	if pick == baseline {
		pick, feasible = s.recommend(slices.DeleteFunc(trials, func(t *record.Trial) bool { return t.Params.String() == baseline.Params.String() }))
	}
	if !feasible {
		return nil
	}
	hasChance := func(objective objectives.Objective) bool {
		gain, isRatio := objective.Gain(baseline.Metrics, pick.Metrics)
		return !isRatio || gain >= hopelessGain
	}
	if !slices.ContainsFunc(s.goal.objectives, hasChance) && objectives.Unmet(s.state.Study.Outcome.Limits, baseline.Metrics) == nil {
		return nil
	}
	return pick
}

// finalistFor leaves out of the command the flags that only repeat the engine's own defaults.
func (s *Study) finalistFor(config spaces.Config) candidate {
	own, spelled := s.ownCommand(0), maps.Clone(config)
	for _, p := range s.space.Params {
		_, inCommand := p.In(own.command, s.dialect())
		if value, known := own.config[p.Name]; known && !inCommand && value.Equal(config[p.Name]) {
			delete(spelled, p.Name)
		}
	}
	finalist := s.candidateFor(record.PhaseConfirm, spelled, s.context())
	finalist.config, finalist.stress = config, true
	return finalist
}
