// Package predict applies the performance model to a plan: for the predict command, and as the search's guide.
package predict

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/dustin/go-humanize"

	"autotune/internal/feasibility"
	"autotune/internal/memory"
	"autotune/internal/perfmodel"
	"autotune/internal/plan"
)

// A server is a launch as the model sees it.
type server struct {
	perfmodel.Server
	engine      string
	share       float64 // its load, as a multiple of the baseline's
	memoryShare float64
	context     int   // the longest request, or 0
	refusal     error // why it is expected not to start
	// startsShorter says that it lacks only the cache for one request of the full context.
	startsShorter bool
}

// serverOf fails where the model knows too little of the engine, or of what it serves.
func serverOf(in feasibility.Input, launch plan.Launch) (server, error) {
	_, config := in.Space.Select(launch.Config)
	switch in = in.Of(launch.Config); {
	case launch.Engine == nil:
		return server{}, errors.New("the space launches no server")
	case launch.Engine.Speed.Scheduler == nil || in.Sizer == nil:
		return server{}, fmt.Errorf("autotune does not know the scheduler of %s", launch.Engine.Label())
	case in.Model == nil:
		return server{}, fmt.Errorf("the model's architecture is not known: %w", in.ModelErr)
	}
	size := feasibility.SizeOf(in, config)
	s := server{engine: launch.Engine.Name, share: 1, memoryShare: size.Share, context: cmp.Or(size.Context, in.Model.Context)}
	s.Server = perfmodel.Server{GPU: deviceOf(size), Work: in.Model.Work(size.Launch), Tensor: size.Tensor, Pipeline: size.Pipeline, Replicas: size.Replicas}
	flags := launch.Engine.Read(launch.Command)
	if s.Scheduler, s.refusal = launch.Engine.Speed.Scheduler(flags, size.Requirements, size.GPU); flags.Parallelism().SharedReplicas {
		s.Replicas = 1 // they step together, on the GPUs of one
	}

	estimate, reported := size.Estimate, 0
	if in.Baseline != nil && in.Baseline.Engine != nil {
		reported = in.Baseline.Engine.KVCapacityTokens
	}
	switch {
	case size.Policy == memory.WholeContext: // nothing is preempted to make room
	case !estimate.Sized:
		s.CacheBytes = float64(reported) * estimate.BytesPerToken
	case estimate.MissingBytes() > 0:
		s.startsShorter = s.refusal == nil && estimate.Tokens() > 0
		s.refusal = fmt.Errorf("it is expected to lack %s of GPU memory", humanize.IBytes(uint64(estimate.MissingBytes())))
		fallthrough
	default:
		s.CacheBytes = max(float64(estimate.Tokens()), 1) * estimate.BytesPerToken
		if reported == 0 && size.CacheBytes == 0 {
			s.CacheDoubt = memory.GiB
		}
	}
	return s, nil
}

func deviceOf(size feasibility.Size) perfmodel.GPU {
	if size.OnCPU || size.GPU.Total == 0 {
		return perfmodel.CPU
	}
	gpu, _ := perfmodel.FindGPU(size.GPU.Name)
	return gpu
}

// The usual size of an effect that the model misses, as a log ratio: of a flag whose main effect it knows, and of any other.
const (
	roughDoubt   = 0.05
	unknownDoubt = 0.12
)

// doubtOf knows only the flags of the baseline's engine, as the model is calibrated on that.
func doubtOf(baseline plan.Launch, param string) float64 {
	in, param := baseline.Engine, ownName(baseline, param)
	switch {
	case in.IsAmong(param, in.Speed.Exact):
		return 0
	case in.IsAmong(param, in.Speed.Rough):
		return roughDoubt
	}
	return unknownDoubt
}

// ownName is a parameter's name without that of the baseline's engine.
func ownName(baseline plan.Launch, param string) string {
	return strings.TrimPrefix(param, baseline.Config["engine"].String()+".")
}
