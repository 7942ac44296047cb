package plan

import (
	"os"

	"autotune/internal/perfmodel"
	"autotune/internal/record"
	"autotune/spaces"
)

// HasObjective is false for a draft that was given none.
func (p *Plan) HasObjective() bool { return !p.Options.noObjective }

// Beside drafts the plan of another space's command and workload, on the same engine, and on the same GPUs unless a
// known one is named. It runs nothing.
func (p *Plan) Beside(space *spaces.Space, gpuName string) (*Plan, error) {
	options := Options{Objective: "p99-latency", noObjective: true, Dir: p.Dir, AssumedGPUBytes: p.Options.AssumedGPUBytes, AssumedGPUName: p.Options.AssumedGPUName}
	if gpu, known := perfmodel.FindGPU(gpuName); known {
		options.AssumedGPUName, options.AssumedGPUBytes = gpu.Name, gpu.Bytes()
	} else if gpuName != "" {
		options.AssumedGPUName = gpuName
	}
	other, err := planner{options: options}.read(space)
	if err != nil {
		return nil, err
	}
	if other.Engine != nil && p.Engine != nil && other.Engine.Name == p.Engine.Name {
		other.Engine = p.Engine
	}
	other.Baseline, other.Sizing = other.baseline(), sizingOf(other, p.Sizing.GPUs)
	return other, nil
}

// SpaceOf rebuilds a stored trial's command. Its secrets stay references, as it is only read.
func SpaceOf(old *record.Snapshot, t *record.Trial) (*spaces.Space, error) {
	environ := os.Environ()
	for _, name := range old.Study.Variables {
		environ = append(environ, name+"=${"+name+"}")
	}
	return commandIn(environ, old, t.Configuration())
}
