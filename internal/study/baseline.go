package study

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"autotune/internal/engine"
	"autotune/internal/record"
	"autotune/internal/worker"
	"autotune/search"
	"autotune/spaces"
)

// How often one failure may repeat, with nothing yet measured, before it is taken for one that no flag can mend.
// A server that never starts is the surest sign, and its launches the dearest.
const (
	sameStartFailures   = 2
	sameLoadFailures    = 4
	sameMeasureFailures = 10
	maxBaselineLaunches = 12
)

// errGaveUp means that no baseline was found, and that more launches would not find one.
var errGaveUp = errors.New("no tuned flag can mend this failure")

// candidate is a launch to be made.
type candidate struct {
	phase   record.Phase
	config  spaces.Config
	command spaces.Command
	context int
	role    *record.Role // in the proof
	stress  bool

	until time.Time     // when it must make way, or zero
	near  *record.Where // the worker to prefer
	only  bool          // and no other
	avoid []string
	room  int // GPUs that the other side of its pair needs

	// A comparison's two sides each have their own.
	space  *spaces.Space
	engine *engine.Installed
}

func (c candidate) want() worker.Request {
	return worker.Request{Engine: c.engine, Command: c.command, Alone: c.role != nil, MinHostGPUs: c.room, Prefer: c.near, Pinned: c.only, Avoid: c.avoid}
}

// shell is the command as the user would launch it, or empty where there is no server.
func (c candidate) shell() string {
	if c.engine == nil {
		return ""
	}
	return c.engine.ForUser(c.command).Shell(c.space.Secrets)
}

func (s *Study) candidateFor(phase record.Phase, config spaces.Config, context int) candidate {
	return s.withContext(candidate{phase: phase, config: config, command: s.space.Render(s.dialect(), config)}, context)
}

func (s *Study) withContext(c candidate, context int) candidate {
	if c.space, c.engine, c.context = s.space, s.engine, context; context > 0 {
		c.command = s.engine.WithContext(c.command, context)
	}
	return c
}

// ownCommand is the user's command as it stands.
func (s *Study) ownCommand(context int) candidate {
	command, config := s.space.Baseline(s.dialect())
	guessed := slices.ContainsFunc(s.space.Params, func(p *spaces.Param) bool { return p.Default == nil })
	if _, allowed := s.space.Resolve(config); s.engine == nil && guessed && !allowed {
		// Values that we chose in the user's place must keep the user's constraints.
		if other, err := s.anyAllowed(); err == nil {
			return s.candidateFor(record.PhaseBaseline, other, 0)
		}
	}
	return s.withContext(candidate{phase: record.PhaseBaseline, config: config, command: command}, context)
}

// baselineCandidate is the baseline that was measured.
func (s *Study) baselineCandidate() candidate {
	baseline := s.state.Trial(s.state.Study.Outcome.Baseline)
	if own := s.ownCommand(baseline.Context); own.config.String() == baseline.Params.String() {
		return own
	}
	return s.candidateFor(record.PhaseBaseline, baseline.Params, baseline.Context)
}

// nextBaseline is the user's command or, after that has failed, the nearest lossless one that may not.
func (s *Study) nextBaseline() (candidate, error) {
	failed := s.state.Ended()
	if len(failed) == 0 {
		return s.ownCommand(0), nil
	}
	last := failed[len(failed)-1]
	if s.hopeless(failed) {
		return candidate{}, errGaveUp
	}
	if last.Failure.Code == record.OutOfMemory && s.engine != nil {
		if c, found := s.relieveMemory(last); found {
			return c, nil
		}
		if last.Symptom == record.MemoryTaken {
			return candidate{}, errGaveUp
		}
	}
	if len(failed) == 1 && last.Failure.Code == record.StartTimeout {
		return s.ownCommand(0), nil // a first start may spend its time on downloads and compilation, which are kept
	}
	domain := s.domain()
	resolve := domain.Resolve
	domain.Resolve = func(point search.Point) (search.Point, bool) {
		allowed := true
		if resolve != nil {
			point, allowed = resolve(point)
		}
		return point, allowed && s.space.Lossy(s.configAt(domain, point)) == nil
	}
	config, err := s.propose(domain)
	if errors.Is(err, search.ErrExhausted) {
		config, err = s.propose(s.domain())
	}
	return s.candidateFor(record.PhaseBaseline, config, last.Context), err
}

func (s *Study) hopeless(failed []*record.Trial) bool {
	last := failed[len(failed)-1]
	namesParam := func(p *spaces.Param) bool { return p.Flag() != "" && strings.Contains(last.Failure.Message, p.Flag()) }
	switch {
	case last.Symptom == record.NotInstalled, last.Failure.Code == record.BadOutput:
		return true
	case last.Symptom == record.FlagRefused && len(failed) == 1 && !slices.ContainsFunc(s.space.Params, namesParam):
		return true
	case s.engine != nil && len(failed) >= maxBaselineLaunches:
		return true
	case s.engine != nil && last.Failure.Code == record.OutOfMemory:
		return false
	}
	repeats := 0
	for _, t := range failed {
		if sameFailure(t, last) {
			repeats++
		}
	}
	switch {
	case s.engine == nil:
		return repeats >= sameMeasureFailures
	case last.StartSeconds == 0:
		return repeats >= sameStartFailures
	}
	return repeats >= sameLoadFailures
}

// relieveMemory steps the tuned flags away from the user's values and, when that cannot help, lowers the context.
func (s *Study) relieveMemory(last *record.Trial) (candidate, bool) {
	own, tried, fit := s.ownCommand(last.Context), s.comparableTrials(), s.fit()
	shorter := 0
	if !slices.ContainsFunc(s.space.Params, s.engine.IsContext) {
		shorter = s.engine.ShorterContext(own.command, engine.Cause{Symptom: last.Symptom, FittingContext: last.FittingContext})
	}
	// Where the cache falls short of the context even after one step, further ones would leave little to tune.
	if last.Symptom != record.ContextTooLong || shorter == 0 || len(tried) == 1 {
		for _, config := range s.memoryLadder(own.config, last.Symptom) {
			_, allowed := s.space.Resolve(config)
			isTried := func(t *record.Trial) bool { return maps.EqualFunc(t.Params, config, spaces.Value.Equal) }
			if allowed && fit.allows(config) && !slices.ContainsFunc(tried, isTried) {
				return s.candidateFor(record.PhaseBaseline, config, last.Context), true
			}
		}
	}
	return s.ownCommand(shorter), shorter > 0
}

// announceBaseline says so when the baseline is not the user's own command.
func (s *Study) announceBaseline(baseline *record.Trial) {
	if first := s.state.Ended()[0]; first.Command != baseline.Command || first.Params.String() != baseline.Params.String() {
		s.log.Warn(fmt.Sprintf("your own command failed (%s), so the first configuration that ran is the baseline", first.Failure.Code), "baseline", baseline.Params.String())
	}
	if baseline.Context > 0 {
		s.log.Warn("the context length was lowered so that the server starts; longer requests will be refused", "tokens", baseline.Context)
	}
	s.announceCapacity(baseline)
	if calibration := baseline.Calibration; calibration != nil {
		for _, note := range calibration.Notes {
			s.log.Info(note)
		}
		s.log.Info("load for every trial: " + calibration.Spec.String())
	}
	var limits []string
	for _, limit := range s.state.Study.Outcome.Limits {
		limits = append(limits, limit.String())
	}
	if len(limits) > 0 {
		s.log.Info("limits: " + strings.Join(limits, ", "))
	}
}
