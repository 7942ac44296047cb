package study

import (
	"cmp"
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/go-hclog"
	"mvdan.cc/sh/v3/expand"

	"autotune/internal/engine"
	"autotune/internal/record"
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

// Check validates a study and plans it. It starts no server and writes no study, and what this machine lacks is only
// a warning. A gpuBytes above 0 stands for each GPU's memory, in place of this machine's GPUs.
func Check(ctx context.Context, options Options, gpuBytes uint64, log hclog.Logger) (*Checked, error) {
	space, unset, err := loadWithoutSecrets(options.Space)
	if err != nil {
		return nil, err
	}
	s := &Study{options: options, log: log, space: space, begun: time.Now(), sizing: sizing{supposedSize: gpuBytes}}
	s.unnamed = unnamed{checking: true, objective: options.Objective == "" && space.Objective.Value == ""}
	if s.unnamed.objective {
		s.options.Objective = "p99-latency" // any would do, to check the SLOs by
	}
	server, err := s.readSpace()
	if err != nil {
		return nil, err
	}
	defer s.Close()
	if err := s.survey(ctx, server, nil); err != nil {
		return nil, err
	}
	if err := s.checkSearchable(); err != nil {
		return nil, err
	}
	s.readModel()
	s.state = &record.Snapshot{Study: s.definition(record.Study{Seed: defaultSeed})}
	s.decide()
	s.notes = append(s.notes, s.absences()...)
	for _, name := range unset {
		s.notes = append(s.notes, engine.WarningPrefix+"the secret "+name+" is not set: export it before a study")
	}
	return s.checked(), nil
}

// loadWithoutSecrets reads a space whose secrets need not be set, as a check only shows their names. It lists those that are not.
func loadWithoutSecrets(path string) (space *spaces.Space, unset []string, err error) {
	environ := os.Environ()
	failures := map[string]error{}
	for {
		space, err = spaces.Load(path, environ)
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

// unnamed is what a check goes without, and a study could not.
type unnamed struct{ checking, objective bool }

func (s *Study) absences() (notes []string) {
	warn := func(text string) { notes = append(notes, engine.WarningPrefix+text) }
	if s.unnamed.objective {
		warn("no objective is named: a study needs one, such as --objective p99-ttft")
	}
	if s.space.Command.Holds(engine.ModelPlaceholder) {
		warn("no model is named: a study needs --model")
	} else if s.sizing.noModel != nil {
		warn("memory is not estimated: " + s.sizing.noModel.Error())
	}
	if s.engine != nil && len(s.baselineGPUs()) == 0 && s.sizing.supposedSize == 0 && !s.unvisited {
		warn(cmp.Or(s.machine.Notice, "no GPU is visible") + "; --gpu-memory 80GiB plans for one")
	}
	if err := s.checkGPUMetrics(); err != nil {
		warn(err.Error())
	}
	if s.sizing.supposedSize == 0 {
		for _, gpu := range s.sharedGPUs() {
			warn("others hold " + size(float64(*gpu.MemoryUsedBytes)) + " of the memory of " + gpu.UUID)
		}
	}
	return notes
}

func (s *Study) checked() *Checked {
	own, f := s.ownCommand(0), s.fit()
	c := &Checked{Argv: []string{}, Env: map[string]string{}, Params: own.config, Warnings: []string{}, Plan: s.Plan()}
	command := own.command
	if s.engine != nil {
		command = s.engine.ForUser(command)
	}
	c.Argv = append(c.Argv, command.Args...)
	for _, assignment := range command.Env {
		name, value, _ := strings.Cut(assignment, "=")
		c.Env[name] = value
	}
	_, skipped := f.narrowed(s.space.Params, own.config)
	for _, note := range slices.Concat(s.notes, skipped, f.doubts(own.config)) {
		c.Warnings = append(c.Warnings, strings.TrimPrefix(note, engine.WarningPrefix))
	}
	if f != nil && f.model != nil {
		demand := f.demand(own.config)
		estimate := f.estimate(own.config, demand)
		c.Estimate = Estimate{WeightsBytes: uint64(estimate.Weights), WeightsPerGPUBytes: uint64(estimate.WeightsPerGPU), KVBytesPerToken: uint64(estimate.BytesPerToken)}
		if estimate.Sized {
			c.Estimate.KVTokens = new(estimate.Tokens())
		}
	}
	return c
}
