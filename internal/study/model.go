package study

import (
	"fmt"

	"autotune/internal/confirm"
	"autotune/internal/feasibility"
	"autotune/internal/predict"
	"autotune/internal/record"
	"autotune/objectives"
	"autotune/search"
	"autotune/spaces"
)

// model keeps the performance model between decisions. All of it follows from the stored trials.
type model struct {
	sizing feasibility.Input
	guide  *predict.Guide
	err    error // why there is no guide
	// What the guide was made for.
	baseline        int
	hadArchitecture bool
}

// guide returns the performance model, calibrated on the trials so far, or nil where it cannot steer the search.
func (h *history) guide() *predict.Guide {
	m, trials := &h.model, h.comparable()
	if len(trials) == 0 || trials[0].State != record.OK || m.sizing.Sizer == nil || len(h.plan.Space.Params) == 0 || h.Study.Sampler != search.Samplers()[0] {
		return nil
	}
	if hasArchitecture := m.sizing.Of(trials[0].Params).Model != nil; m.baseline != trials[0].Number || m.hadArchitecture != hasArchitecture {
		sizing := m.sizing
		sizing.Baseline, m.baseline, m.hadArchitecture = trials[0], trials[0].Number, hasArchitecture
		m.guide, m.err = predict.NewGuide(h.plan, sizing, h.Study.Seed)
	}
	if m.guide == nil {
		return nil
	}
	for i, t := range trials {
		normalized := *t
		normalized.Metrics, trials[i] = h.normalize(t, t.Metrics), &normalized
	}
	m.guide.Learn(h.Study, trials)
	return m.guide
}

// expect is what the model predicts of a search trial, or nil.
func (h *history) expect(config spaces.Config) objectives.Metrics {
	if guide := h.guide(); guide != nil {
		return guide.Expect(config)
	}
	return nil
}

// ablationModel is nil unless the model has a good record.
func (h *history) ablationModel() *confirm.Model {
	domain := h.domain()
	expect := search.Expect(h.searchArgs(domain, h.comparable()))
	if expect == nil {
		return nil
	}
	return &confirm.Model{Knows: h.guide().Known(), Expect: func(config spaces.Config) (search.Expectation, bool) { return expect(domain.Point(config)) }}
}

// logModel says, once the baseline is measured, whether the model steers the search.
func (h *history) logModel() {
	switch guide := h.guide(); {
	case guide != nil:
		readings, share := guide.Fit()
		h.log.Info(fmt.Sprintf("the performance model steers the search; it fits the baseline's %d readings to %.0f%% at the median", readings, 100*share))
	case h.model.err != nil:
		h.log.Info("the search goes without the performance model: " + h.model.err.Error())
	}
}
