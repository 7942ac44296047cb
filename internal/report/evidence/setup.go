package evidence

import (
	"time"

	"autotune/internal/store"
	"autotune/probe"
)

// Setup is what it takes to repeat a study. What an earlier release did not record is absent.
type Setup struct {
	Invocation string     `json:"invocation,omitempty"`
	Version    string     `json:"version,omitempty"`
	Started    time.Time  `json:"started,omitzero"`
	Host       probe.Host `json:"host"`
	// Workload is the load as calibration fixed it.
	Workload string `json:"workload,omitempty"`
	Sampler  string `json:"sampler"`
	Confirm  int    `json:"confirm"`
	// Variables are the secrets that its commands refer to.
	Variables []string `json:"variables,omitempty"`
	// Identity is all that a resume compares: engine, model, GPUs, seed, limits, space and workload.
	Identity map[string]string `json:"identity"`
}

func setupOf(s *store.Snapshot) Setup {
	study := s.Study
	setup := Setup{
		Invocation: study.Invocation, Version: study.Version, Host: study.Host,
		Sampler: study.Sampler, Confirm: study.Confirm, Variables: study.Variables, Identity: study.Identity,
	}
	if first := s.Trial(study.FirstTrial); first != nil {
		setup.Started = first.Started
	}
	if baseline := s.Trial(study.Outcome.Baseline); baseline != nil && baseline.Calibration != nil {
		setup.Workload = baseline.Calibration.Spec.String()
	}
	return setup
}
