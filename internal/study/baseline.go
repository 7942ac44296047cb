package study

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"autotune/internal/feasibility"
	"autotune/internal/plan"
	"autotune/internal/record"
	"autotune/internal/scheduler"
	"autotune/search"
	"autotune/spaces"
)

// How often one failure may repeat, with nothing yet measured, before it is taken for one that no flag can fix.
// A server that never starts is the surest sign, and its launches cost the most.
const (
	sameStartFailures   = 2
	sameLoadFailures    = 4
	sameMeasureFailures = 10
	maxBaselineLaunches = 12
)

// errNoBaseline means that no baseline was found, and that more launches would not find one.
var errNoBaseline = errors.New("no tuned flag can fix this failure")

// baselineLaunch repeats the baseline that was measured.
func (h *history) baselineLaunch() plan.Launch {
	baseline := h.Baseline()
	if baseline.Has(h.plan.Baseline.Config) {
		return h.plan.Baseline.WithContext(baseline.Context)
	}
	return h.plan.Launch(record.PhaseBaseline, baseline.Params, baseline.Context)
}

// nextBaseline is the user's command or, after that has failed, the nearest lossless one that may not.
func (h *history) nextBaseline() (plan.Launch, error) {
	p, failed := h.plan, h.Ended()
	if len(failed) == 0 {
		return p.Baseline, nil
	}
	last := failed[len(failed)-1]
	if isHopeless(p, failed) {
		return plan.Launch{}, errNoBaseline
	}
	if last.Failure.Code == record.OutOfMemory && p.Engine != nil {
		own := p.Baseline
		if wider := h.feasible.OnEnoughGPUs(own.Config); wider != nil { // the first launch has downloaded the model
			if own = p.Launch(record.PhaseBaseline, wider, 0); !slices.ContainsFunc(failed, func(t *record.Trial) bool { return t.Has(wider) }) {
				return own.WithContext(last.Context), nil
			}
		}
		switch leaner, context := h.feasible.Fallback(own.WithContext(last.Context).Command, own.Config, h.comparable()); {
		case leaner != nil:
			return p.Launch(record.PhaseBaseline, leaner, last.Context), nil
		case context > 0:
			return own.WithContext(context), nil
		case last.Symptom == record.MemoryTaken:
			return plan.Launch{}, errNoBaseline
		}
	}
	if len(failed) == 1 && last.Failure.Code == record.StartTimeout {
		return p.Baseline, nil // a first start may spend its time on downloads and compilation, which are kept
	}
	config, err := h.propose(h.domain(p.IsLossless), nil)
	if errors.Is(err, search.ErrExhausted) {
		config, err = h.propose(h.domain(), nil)
	}
	return p.Launch(record.PhaseBaseline, config, last.Context), err
}

func isHopeless(p *plan.Plan, failed []*record.Trial) bool {
	last := failed[len(failed)-1]
	namesParam := func(param *spaces.Param) bool {
		return param.Flag() != "" && strings.Contains(last.Failure.Message, param.Flag())
	}
	switch {
	case scheduler.Blame(last.Symptom) == scheduler.Command, last.Failure.Code == record.BadOutput:
		return true
	case last.Symptom == record.FlagRefused && len(failed) == 1 && !slices.ContainsFunc(p.Space.Params, namesParam):
		return true
	case p.Engine != nil && len(failed) >= maxBaselineLaunches:
		return true
	case p.Engine != nil && last.Failure.Code == record.OutOfMemory:
		return false
	}
	repeats := 0
	for _, t := range failed {
		if scheduler.SameFailure(t, last) {
			repeats++
		}
	}
	switch {
	case p.Engine == nil:
		return repeats >= sameMeasureFailures
	case last.StartSeconds == 0:
		return repeats >= sameStartFailures
	}
	return repeats >= sameLoadFailures
}

// logBaseline says what the baseline's launch has fixed for the rest of the study.
func (h *history) logBaseline() {
	baseline := h.Baseline()
	if first := h.Ended()[0]; first.Command != baseline.Command || !first.Has(baseline.Params) {
		h.log.Warn(fmt.Sprintf("your own command failed (%s), so the first configuration that ran is the baseline", first.Failure.Code), "baseline", baseline.Params.String())
	}
	if baseline.Context > 0 {
		h.log.Warn("the context length was lowered so that the server starts; longer requests will be refused", "tokens", baseline.Context)
	}
	if expected := h.feasible.Predicted(baseline.Params); expected.Weights > 0 && baseline.Engine != nil && baseline.Engine.KVCapacityTokens > 0 {
		if expected.Sized {
			h.log.Info("the baseline's KV cache, in tokens", "reported", baseline.Engine.KVCapacityTokens, "estimated", expected.Tokens())
		}
		_, skipped := h.feasible.Narrow(baseline.Params)
		_, inThePlan := feasibility.New(h.plan.Sizing).Narrow(h.plan.Baseline.Config)
		for _, note := range skipped {
			if !slices.Contains(inThePlan, note) {
				h.log.Info(note)
			}
		}
	}
	var limits []string
	for _, limit := range h.Study.Outcome.Limits {
		limits = append(limits, limit.String())
	}
	if len(limits) > 0 {
		h.log.Info("limits: " + strings.Join(limits, ", "))
	}
}
