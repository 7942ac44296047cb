package study

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"

	"autotune/internal/record"
	"autotune/internal/worker"
	"autotune/objectives"
)

const (
	confidence = 0.95
)

// key tells configurations apart, with or without a server.
func (c candidate) key() string { return c.command.Shell(nil) + " " + c.config.String() }

// launchAs returns the trial that plays a role, launching it only if the store has none. So the proof is written
// as plain steps, and a resumed study walks through them again to where it was.
func (s *Study) launchAs(ctx context.Context, c candidate, role record.Role) (record.Trial, error) {
	for _, t := range s.state.Trials[s.state.Study.FirstTrial-1:] {
		if t.Role != nil && *t.Role == role && t.Params.String() == c.config.String() && t.State != record.Interrupted {
			return t, nil
		}
	}
	if !s.fits(1) {
		return record.Trial{}, errOutOfTime
	}
	c.phase, c.role = record.PhaseConfirm, &role
	if c.near == nil {
		c.near, c.avoid = s.provingGround()
	}
	return s.launch(ctx, c)
}

// seedOf gives each pair requests of its own, which the search has not seen.
func (s *Study) seedOf(role *record.Role) uint64 {
	if role == nil {
		return s.state.Study.Seed
	}
	return rand.NewPCG(s.state.Study.Seed, uint64(role.Pair)).Uint64()
}

// contest is the launches of a baseline and a finalist, in pairs.
type contest struct {
	baseline, finalist []objectives.Metrics // of the pairs in which both were measured
	order              []record.Trial       // those pairs' trials, as launched
	finalistFailed     *record.Trial
	baselineFailed     []record.Trial
	finalistAlone      []objectives.Metrics // where the baseline was not
}

// runPairs alternates which side goes first, so that a machine that drifts favours neither. It ends early only for
// a failed finalist or the deadline, never for what the readings show: that would bias the interval.
func (s *Study) runPairs(ctx context.Context, baseline, finalist candidate) (c contest, err error) {
	for pair := 1; pair <= s.options.Confirm; pair++ {
		sides := []record.Side{record.SideBaseline, record.SideFinalist}
		if pair%2 == 0 {
			slices.Reverse(sides)
		}
		launched, err := s.launchPair(ctx, baseline, finalist, sides, pair)
		if errors.Is(err, errOutOfTime) {
			return c, nil
		} else if err != nil {
			return c, err
		}
		if t := launched[record.SideFinalist]; t.State != record.OK {
			c.finalistFailed = &t
			return c, nil
		}
		before, after := launched[record.SideBaseline], launched[record.SideFinalist]
		if before.State != record.OK {
			c.baselineFailed, c.finalistAlone = append(c.baselineFailed, before), append(c.finalistAlone, after.Metrics)
			continue
		}
		c.baseline, c.finalist = append(c.baseline, before.Metrics), append(c.finalist, after.Metrics)
		c.order = append(c.order, launched[sides[0]], launched[sides[1]])
	}
	return c, nil
}

// launchPair runs both sides on one worker, or stops at a finalist that fails. If that worker goes in between, the
// pair starts again on another.
func (s *Study) launchPair(ctx context.Context, baseline, finalist candidate, sides []record.Side, pair int) (map[record.Side]record.Trial, error) {
	finalist.stress = finalist.stress && pair == 1
	baseline.room, finalist.room = finalist.engine.GPUsNeeded(finalist.command), baseline.engine.GPUsNeeded(baseline.command)
	candidates := map[record.Side]candidate{record.SideBaseline: baseline, record.SideFinalist: finalist}
	roleOf := func(side record.Side) record.Role {
		return record.Role{Finalist: finalist.key(), Side: side, Pair: pair}
	}
	for attempt := 1; ; attempt++ {
		first, err := s.launchAs(ctx, candidates[sides[0]], roleOf(sides[0]))
		if err != nil || sides[0] == record.SideFinalist && first.State != record.OK {
			return map[record.Side]record.Trial{sides[0]: first}, err
		}
		beside := candidates[sides[1]]
		beside.near, beside.only = first.Where, true
		second, err := s.launchAs(ctx, beside, roleOf(sides[1]))
		if !errors.Is(err, worker.ErrGone) || attempt == maxLostByChance {
			return map[record.Side]record.Trial{sides[0]: first, sides[1]: second}, err
		}
		s.log.Warn("a pair starts again on another worker", "pair", pair, "why", err)
		orphan := s.state.Trial(first.Number)
		orphan.Role = new(roleOf(sides[0]))
		orphan.Role.Unpaired = true
		if err := s.store.Save(&s.state.Study, orphan); err != nil {
			return nil, err
		}
	}
}

func readingsOf(launches []objectives.Metrics, metric string) []float64 {
	readings := make([]float64, len(launches))
	for i, metrics := range launches {
		readings[i] = metrics[metric]
	}
	return readings
}

func (s *Study) configurationOf(c candidate, metrics objectives.Metrics) record.Configuration {
	return record.Configuration{Params: c.config, Command: c.shell(), Metrics: metrics}
}

// weigh fills in all of a proof but its verdict.
func (s *Study) weigh(c contest, baseline, finalist candidate) *record.Confirmation {
	launches := c.baseline
	if len(launches) == 0 {
		launches = []objectives.Metrics{s.state.Trial(s.state.Study.Outcome.Baseline).Metrics}
	}
	before := objectives.Mean(launches)
	after, limits := objectives.Mean(slices.Concat(c.finalist, c.finalistAlone)), s.goal.limits(before)
	proof := &record.Confirmation{
		Baseline: s.configurationOf(baseline, before), Finalist: s.configurationOf(finalist, after), Lossy: finalist.space.Lossy(finalist.config),
		BaselineUnmet: s.baselineUnmet(limits, launches), FinalistFailed: c.finalistFailed != nil, Launches: len(c.finalist) + len(c.finalistAlone),
	}
	if t := c.finalistFailed; t != nil {
		proof.Unmet = []string{fmt.Sprintf("its launch (%s: %s)", t.Failure.Code, t.Failure.Message)}
	} else if len(after) > 0 {
		proof.Unmet = objectives.Unmet(limits, after)
	}
	if failed := len(c.baselineFailed); failed > 0 {
		first := c.baselineFailed[0].Failure
		proof.Notes = append(proof.Notes, fmt.Sprintf("the baseline failed in %d of its launches (%s: %s)", failed, first.Code, first.Message))
		if failed > len(c.baseline) {
			proof.BaselineUnmet = append(proof.BaselineUnmet, "most of its launches")
		}
	}
	// Either of two objectives can win the verdict, so each gets half of the chance of a false one.
	each := 1 - (1-confidence)/float64(len(s.goal.objectives))
	for _, objective := range s.goal.objectives {
		proof.Gains = append(proof.Gains, objective.Compare(readingsOf(c.baseline, objective.Metric), readingsOf(c.finalist, objective.Metric), each))
	}
	if better, worse := direction(proof); better && worse {
		proof.Notes = append(proof.Notes, "this is a trade-off: better on one objective, and worse on the other")
	}
	var readings []float64
	var isFinalist []bool
	for _, t := range c.order {
		readings, isFinalist = append(readings, t.Metrics[s.goal.first().Metric]), append(isFinalist, t.Role.Side == record.SideFinalist)
	}
	if drift, found := objectives.Drift(readings, isFinalist); found {
		proof.Drift = drift
	}
	return proof
}

// baselineUnmet is slow to condemn, as an unfit baseline loses to any fit finalist, even a slower one. An SLO is
// judged by the launches that measured it, and a guard rail must break in most launches.
func (s *Study) baselineUnmet(limits []objectives.SLO, launches []objectives.Metrics) []string {
	var unmet []string
	for _, limit := range limits {
		measured := slices.DeleteFunc(slices.Clone(launches), func(m objectives.Metrics) bool { _, has := m[limit.Reads()]; return !has })
		broken := !limit.Met(objectives.Mean(measured))
		if !slices.Contains(s.goal.slos, limit) {
			broken = len(slices.DeleteFunc(slices.Clone(launches), limit.Met)) > len(launches)/2
		}
		if broken {
			unmet = append(unmet, limit.String())
		}
	}
	return unmet
}

// direction says whether a proof's finalist is surely better on some objective, and surely worse on some.
func direction(proof *record.Confirmation) (better, worse bool) {
	for _, gain := range proof.Gains {
		better, worse = better || gain.Better, worse || gain.Worse
	}
	return better, worse
}
