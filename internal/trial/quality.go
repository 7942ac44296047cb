package trial

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"autotune/internal/loadgen"
	"autotune/internal/quality"
	"autotune/internal/record"
	"autotune/internal/workload"
	"autotune/objectives"
)

// promptsAtOnce is few enough for a small server, and still makes batches.
const promptsAtOnce = 4

// QualityCheck says to record the baseline's quality, or to compare this server's with it.
type QualityCheck struct {
	Reference *record.QualityReference `json:"reference"` // nil to record one
	// Script is the user's own evaluation, and Score which of its numbers counts.
	Script string               `json:"script,omitempty"`
	Score  objectives.Objective `json:"score"`
	// Time bounds the script, or one pass over the prompts.
	Time time.Duration `json:"time"`
	// OnlyIf spares a trial that does not take the lead.
	OnlyIf []objectives.SLO `json:"only_if,omitempty"`
}

func (r *runner) checkQuality(ctx context.Context, target loadgen.Target, load workload.Spec) {
	check := r.spec.Quality
	if objectives.Unmet(check.OnlyIf, r.reading.Metrics) != nil {
		return
	}
	r.report(Progress{Stage: StageQuality})
	if load.API == workload.APIMessages { // which has no token probabilities
		load.API = workload.APIChat
	}
	switch {
	case check.Script != "":
		r.evaluate(ctx, target.Model)
	case check.Reference == nil:
		r.reading.QualityReference = r.recordQuality(ctx, target, load)
	default:
		r.reading.Quality = r.compareQuality(ctx, target, load)
	}
}

func (r *runner) recordQuality(ctx context.Context, target loadgen.Target, load workload.Spec) *record.QualityReference {
	reference, began := &record.QualityReference{}, time.Now()
	prompts, err := qualityPrompts(target, load, nil)
	if err == nil {
		reference.Answers, err = r.askAll(ctx, target, load, prompts, promptsAtOnce)
	}
	if reference.Seconds = time.Since(began).Seconds(); err != nil {
		reference.Unchecked = "the baseline's server gave no token probabilities: " + shorten(r.mask.Replace(err.Error()))
		return reference
	}
	// Half of them again, in another order and in other batches, as rounding depends on both.
	prompts = slices.DeleteFunc(prompts, func(p quality.Prompt) bool { return !hasAnswer(reference.Answers, p) })
	prompts = prompts[:(len(prompts)+1)/2]
	slices.Reverse(prompts)
	again, _ := r.askAll(ctx, target, load, prompts, promptsAtOnce-1) // without them, the noise is not known
	reference.Noise = quality.Match(reference.Answers, again)
	return reference
}

func (r *runner) compareQuality(ctx context.Context, target loadgen.Target, load workload.Spec) *record.Quality {
	check := r.spec.Quality
	prompts, err := qualityPrompts(target, load, check.Reference)
	var given []record.Answer
	if err == nil {
		given, err = r.askAll(ctx, target, load, prompts, promptsAtOnce)
	}
	if err != nil {
		return &record.Quality{QualityProblem: record.QualityProblem{Unchecked: "its server gave no token probabilities: " + shorten(r.mask.Replace(err.Error()))}}
	}
	return quality.Compare(check.Reference, given)
}

// qualityPrompts keeps to those that the reference answers, if there is one.
func qualityPrompts(target loadgen.Target, load workload.Spec, reference *record.QualityReference) ([]quality.Prompt, error) {
	own, err := load.OwnPrompts(quality.MaxPrompts)
	if load.Adaptation != nil { // the baseline's, so that every launch has the same prompts
		target.ContextTokens = load.Adaptation.ContextTokens
	}
	return slices.DeleteFunc(quality.Prompts(own, target.ContextTokens), func(p quality.Prompt) bool {
		return reference != nil && !hasAnswer(reference.Answers, p)
	}), err
}

func hasAnswer(all []record.Answer, p quality.Prompt) bool {
	return slices.ContainsFunc(all, func(a record.Answer) bool { return a.Prompt == p.ID })
}

// askAll returns the answers that came in time, or an error if none did.
func (r *runner) askAll(ctx context.Context, target loadgen.Target, load workload.Spec, prompts []quality.Prompt, atOnce int) ([]record.Answer, error) {
	ctx, cancel := context.WithTimeout(ctx, r.spec.Quality.Time)
	defer cancel()
	given := make([]record.Answer, len(prompts))
	ask := func(i int) error {
		body, err := loadgen.AskWhole(ctx, target, load, prompts[i].Request, quality.Fields(load.API))
		if given[i].Prompt, given[i].Own = prompts[i].ID, prompts[i].Own; err == nil {
			given[i].Positions, err = quality.Parse(body)
		}
		return err
	}
	// One at a time until one is answered, so that a server that has no probabilities is not asked for all.
	const attempts = 3
	next, err := 0, errors.New("it has none of the baseline's prompts")
	for ; err != nil && next < min(attempts, len(prompts)); next++ {
		err = ask(next)
	}
	if ctx.Err() != nil && err != nil {
		return nil, fmt.Errorf("it answered no prompt within %v", r.spec.Quality.Time.Round(time.Second))
	} else if err != nil {
		return nil, err
	}
	var group errgroup.Group
	group.SetLimit(atOnce)
	for i := next; i < len(prompts); i++ {
		group.Go(func() error { return ask(i) })
	}
	_ = group.Wait() // a prompt that failed is left out, and the result counts those that were compared
	return slices.DeleteFunc(given, func(a record.Answer) bool { return a.Positions == nil }), nil
}
