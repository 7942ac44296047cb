// Package plantest makes plans whose trials are functions, for tests that need no server.
package plantest

import (
	"context"
	"strings"
	"testing"

	"github.com/hashicorp/go-hclog"

	"autotune/internal/plan"
	"autotune/internal/record"
	"autotune/internal/trial"
	"autotune/internal/worker"
)

// Host is a worker on which run stands for each trial.
func Host(name string, run func(trial.Spec) (trial.Result, error)) worker.Host {
	return worker.Host{Name: name, Connect: func(context.Context, *worker.Allocation, func(string)) (worker.Session, error) {
		return session{name, run}, nil
	}}
}

type session struct {
	host string
	run  func(trial.Spec) (trial.Result, error)
}

func (s session) Where() *record.Where { return &record.Where{Host: s.host} }
func (session) Close()                 {}

func (s session) Run(_ context.Context, spec trial.Spec, _ func(trial.Progress)) (trial.Result, error) {
	return s.run(spec)
}

// New plans a space on some hosts, or on one that cannot be reached. The objective is min:time unless the space names one.
func New(t testing.TB, space string, options plan.Options, hosts ...worker.Host) (*plan.Plan, *worker.Pool) {
	t.Helper()
	if !strings.Contains(space, "objective:") {
		space += "\nobjective: min:time"
	}
	if hosts == nil {
		hosts = []worker.Host{{Name: "here"}}
	}
	options.Space, options.SpaceText = "s.yaml", []byte(space+"\nmeasure: unused")
	options.OpenBackend = func(context.Context, worker.Options, worker.Setup) (worker.Backend, []worker.Host, error) {
		return worker.NewMachines(options.Workers, hosts), hosts, nil
	}
	p, pool, err := plan.New(t.Context(), options, hclog.NewNullLogger())
	if err != nil {
		t.Fatal(err)
	}
	return p, pool
}
