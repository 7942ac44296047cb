package trial

import (
	"context"
	"fmt"
	"slices"

	"autotune/internal/answers"
	"autotune/internal/loadgen"
	"autotune/internal/record"
	"autotune/internal/workload"
)

// A busy server may turn a request away, which says nothing about its answers.
const askAttempts = 2

// checkOutput records the baseline's answers, or compares this server's with them. It follows the measurement, so
// that it neither warms the server up nor counts.
func (r *runner) checkOutput(ctx context.Context, target loadgen.Target, load workload.Spec) error {
	check := r.spec.OutputCheck
	if check == nil {
		return nil
	}
	r.endMeasurement(ctx)
	r.report(Progress{Stage: StageCheck})
	r.measured = false // a reading that was not checked must not be kept
	if check.Record {
		r.reading.Answers = &record.Answers{ContextTokens: target.ContextTokens}
		check = &OutputCheck{Record: true, Answers: *r.reading.Answers}
	}
	answered := false // after one answer, a timeout only means a slow machine and a long prompt
	for _, question := range answers.Questions(check.ContextTokens) {
		i := slices.IndexFunc(check.References, func(reference record.Reference) bool { return reference.Question == question.Name })
		if !check.Record && i < 0 {
			continue
		}
		answer, timedOut, err := r.ask(ctx, target, load, question)
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case timedOut && !answered && !check.Record:
			r.failHung()
		case err != nil:
			r.reading.Warnings = append(r.reading.Warnings, fmt.Sprintf("the answer to %s could not be checked: %s", question.Name, shorten(err.Error())))
		case check.Record:
			if again, _, err := r.ask(ctx, target, load, question); err == nil {
				reference := record.Reference{Question: question.Name, Answers: [2]string{r.mask.Replace(answer), r.mask.Replace(again)}}
				r.reading.Answers.References = append(r.reading.Answers.References, reference)
			}
		default:
			if fault := answers.Judge(question, check.References[i], answer); fault != "" {
				r.fail(record.BadOutput, fmt.Sprintf("its answer to %s %s: %.160q, where the baseline said %.160q", question.Name, fault, answer, check.References[i].Answers[0]))
			}
		}
		if answered = true; timedOut || r.reading.Failure != nil {
			break
		}
	}
	r.measured = ctx.Err() == nil
	return ctx.Err()
}

// ask reports whether the server sent nothing within the stall timeout.
func (r *runner) ask(ctx context.Context, target loadgen.Target, load workload.Spec, question answers.Question) (answer string, timedOut bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, r.spec.Stall)
	defer cancel()
	for range askAttempts {
		if answer, err = loadgen.Ask(ctx, target, load, question.Request); err == nil || ctx.Err() != nil {
			break
		}
	}
	return answer, err != nil && ctx.Err() != nil, err
}
