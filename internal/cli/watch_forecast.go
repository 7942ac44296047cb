package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/hashicorp/go-hclog"

	"autotune/internal/capacity"
	"autotune/internal/daemon/queue"
	"autotune/internal/plan"
	"autotune/internal/predict"
	"autotune/objectives"
)

// forecast answers a watch's question about the study that these options describe.
func forecast(ctx context.Context, options plan.Options, question queue.Question) (answer queue.Forecast) {
	options.AssumedGPUName, options.AssumedGPUBytes = question.GPU, question.GPUBytes
	// A histogram's mean is exact, and its percentiles are not. The rates say only how much the server was asked for.
	observed := maps.Clone(question.Observed)
	maps.DeleteFunc(observed, func(metric string, value float64) bool { return !strings.HasPrefix(metric, "mean-") || value <= 0 })
	var err error
	if answer.MaxRate, err = predictMaxRate(ctx, options, observed); err != nil {
		answer.Unknown = err.Error()
	} else if question.Rank {
		if err := predictGain(ctx, options, observed, &answer); err != nil {
			answer.Unranked = err.Error()
		}
	}
	return answer
}

func predictMaxRate(ctx context.Context, options plan.Options, observed objectives.Metrics) (float64, error) {
	options.Objective, options.WarmStart = "mean-latency", "" // any latency keeps the load at the recorded rate
	draft, err := plan.Draft(ctx, options, hclog.NewNullLogger())
	if err != nil {
		return 0, err
	}
	draft.Space.Params = nil // so that nothing is ranked
	f, err := predict.Make(draft, predict.Evidence{Observed: observed}, capacity.Demand{TargetRate: draft.Workload.Rate})
	if err != nil {
		return 0, err
	} else if f.Capacity == nil {
		return 0, errors.New("the recorded traffic has no rate")
	}
	// A calibration takes a reading that is far off for an outlier, and would describe some other server.
	const farOff = 2
	for _, metric := range slices.Sorted(maps.Keys(observed)) {
		if seen, predicted := observed[metric], f.Metrics[metric]; predicted > 0 && max(seen/predicted, predicted/seen) > farOff {
			return 0, fmt.Errorf("the server's %s is %s where %s is predicted; check that the space has its command, and that its GPU is %s",
				metric, objectives.Format(metric, seen), objectives.Format(metric, predicted), f.GPU)
		}
	}
	return f.Capacity.MaxRate, nil
}

func predictGain(ctx context.Context, options plan.Options, observed objectives.Metrics, answer *queue.Forecast) error {
	const hopeless = 1.25 // times an SLO's limit; a nearer miss may be the model's error
	draft, err := plan.Draft(ctx, options, hclog.NewNullLogger())
	if err != nil {
		return err
	} else if !predict.KnowsAParam(draft) {
		return errors.New("it knows the effect of none of the space's parameters")
	}
	if !draft.Workload.HasLoad() { // the study would saturate the server, which is not what was observed
		observed = nil
	}
	f, err := predict.Make(draft, predict.Evidence{Observed: observed}, capacity.Demand{})
	if err != nil {
		return err
	} else if len(f.Ranking) == 0 {
		return errors.New("it predicts that no configuration would start")
	}
	best := f.Ranking[0].Metrics
	for _, objective := range draft.Goal.Objectives {
		gain, _ := objective.Gain(f.Metrics, best)
		answer.Gain = max(answer.Gain, gain)
	}
	misses := func(metrics objectives.Metrics, by float64) bool {
		return slices.ContainsFunc(draft.Goal.SLOs, func(slo objectives.SLO) bool {
			excess := slo.Excess(metrics)
			return excess > math.Log(by) && !math.IsInf(excess, 1) // that is a metric which is not predicted
		})
	}
	answer.MeetsSLOs, answer.Overloaded = misses(f.Metrics, 1) && !misses(best, 1), misses(best, hopeless)
	return nil
}
