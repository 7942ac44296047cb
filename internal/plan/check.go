package plan

import (
	"cmp"
	"context"
	"errors"
	"os"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/hashicorp/go-hclog"
	"mvdan.cc/sh/v3/expand"

	"autotune/internal/engine"
	"autotune/internal/feasibility"
	"autotune/internal/record"
	"autotune/internal/worker"
	"autotune/spaces"
)

// Checked is what can be told of a study without a launch. Its JSON names are the check command's.
type Checked struct {
	Argv     []string          `json:"argv"`
	Env      map[string]string `json:"env"`
	Params   spaces.Config     `json:"params"`
	Warnings []string          `json:"warnings"`
	Estimate Estimate          `json:"estimate"`

	Plan [][2]string `json:"-"`
}

// Estimate is the baseline's memory. What cannot be estimated is absent.
type Estimate struct {
	WeightsBytes       uint64 `json:"weights_bytes,omitempty"`
	WeightsPerGPUBytes uint64 `json:"weights_per_gpu_bytes,omitempty"`
	KVBytesPerToken    uint64 `json:"kv_bytes_per_token,omitempty"`
	KVTokens           *int   `json:"kv_tokens,omitempty"`
}

// Check validates a study and describes it. What this machine or the flags lack is only a warning.
func Check(ctx context.Context, options Options, log hclog.Logger) (*Checked, error) {
	p, err := Draft(ctx, options, log)
	if err == nil && len(p.Space.Params) == 0 {
		err = p.Space.Errorf(0, "%w", spaces.ErrNoParams)
	}
	if err != nil {
		return nil, err
	}
	return p.checked(), nil
}

// Draft plans a study that will not be run, and so needs no objective, parameters, engine, GPU or secrets.
func Draft(ctx context.Context, options Options, log hclog.Logger) (*Plan, error) {
	space, unset, err := loadWithoutSecrets(options)
	if err != nil {
		return nil, err
	}
	if options.noObjective = options.Objective == "" && space.Objective.Value == ""; options.noObjective {
		options.Objective = "p99-latency" // any would do, to check the SLOs by
	}
	p, pool, err := planner{options: options, log: log, offline: true, lenient: true}.search(ctx, space)
	if err != nil {
		return nil, err
	}
	p.warnings = append(p.warnings, p.missing(pool)...)
	for _, name := range unset {
		p.warnings = append(p.warnings, "the secret "+name+" is not set: export it before a study")
	}
	return p, nil
}

// loadWithoutSecrets reads a space whose secrets need not be set, as a check only shows their names. It lists those that are not.
func loadWithoutSecrets(options Options) (space *spaces.Space, unset []string, err error) {
	environ := os.Environ()
	failures := map[string]error{}
	for {
		if space, err = options.loadSpace(environ); errors.Is(err, spaces.ErrNoParams) {
			err = nil
		}
		missing, isUnset := errors.AsType[expand.UnsetParameterError](err)
		if !isUnset || failures[missing.Node.Param.Value] != nil {
			break
		}
		name := missing.Node.Param.Value
		unset, environ, failures[name] = append(unset, name), append(environ, name+"=${"+name+"}"), err
	}
	for _, name := range unset {
		if err == nil && space.Secrets[name] == "" {
			err = failures[name]
		}
	}
	return space, unset, err
}

// missing lists what a study would need.
func (p *Plan) missing(pool *worker.Pool) (warnings []string) {
	if p.Options.noObjective {
		warnings = append(warnings, "no objective given: a study needs one, such as --objective p99-ttft")
	}
	if p.Space.Command.Holds(engine.ModelPlaceholder) {
		warnings = append(warnings, "no model given: a study needs --model")
	} else if err := p.Sizing.ModelErr; err != nil {
		warnings = append(warnings, "memory is not estimated: "+err.Error())
	}
	realGPUs := p.Options.AssumedGPUBytes == 0
	if p.Engine != nil && len(p.workers.baselineGPUs) == 0 && realGPUs && !p.workers.uncontacted {
		warnings = append(warnings, cmp.Or(p.Machine.Notice, "no GPU is visible")+"; use --gpu H100 or --gpu-memory 80GiB to plan for one")
	}
	if err := p.checkGPUMetrics(); err != nil {
		warnings = append(warnings, err.Error())
	}
	if realGPUs {
		for _, gpu := range p.BusyGPUs(pool) {
			warnings = append(warnings, "other processes use "+humanize.IBytes(*gpu.MemoryUsedBytes)+" of the memory of "+gpu.UUID)
		}
	}
	return warnings
}

func (p *Plan) checked() *Checked {
	config, command, checker := p.Baseline.Config, p.Baseline.Command, feasibility.New(p.Sizing)
	if p.Engine != nil {
		command = p.Engine.ForUser(command)
	}
	tuned, skipped := checker.Narrow(config)
	estimate := checker.Predicted(config)
	c := &Checked{
		Argv: append([]string{}, command.Args...), Env: map[string]string{}, Params: config,
		Warnings: append([]string{}, slices.Concat(p.changes, p.warnings, skipped, checker.Warnings(config), p.unjudgedParams(tuned))...),
		Estimate: Estimate{WeightsBytes: uint64(estimate.Weights), WeightsPerGPUBytes: uint64(estimate.WeightsPerGPU), KVBytesPerToken: uint64(estimate.BytesPerToken)},
		Plan:     p.Describe(&record.Snapshot{Study: p.Definition(nil)}, checker),
	}
	for _, assignment := range command.Env {
		name, value, _ := strings.Cut(assignment, "=")
		c.Env[name] = value
	}
	if estimate.Sized {
		c.Estimate.KVTokens = new(estimate.Tokens())
	}
	return c
}
