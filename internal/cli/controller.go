package cli

import (
	"io"
	"os"
	"time"

	"github.com/spf13/cobra"

	"autotune/internal/daemon/queue"
	"autotune/internal/plan"
	"autotune/internal/record"
	"autotune/internal/report"
	"autotune/spaces"
)

// registerController adds the flag by which the daemon runs a study. No later flag can unset it.
func (f *studyFlags) registerController(command *cobra.Command) {
	command.Flags().BoolFunc(queue.ControllerFlag, "run under the daemon's control", func(string) error {
		f.underDaemon = true
		return nil
	})
	command.Flags().Lookup(queue.ControllerFlag).Hidden = true
}

func (f *studyFlags) runAsController(command *cobra.Command) error {
	controller, ctx, err := queue.NewController(command.Context(), command.InOrStdin(), command.OutOrStdout())
	if err != nil {
		return err
	}
	command.SetContext(ctx)
	command.SetOut(io.Discard) // the result is in the store
	f.controller, f.Deadline = controller, controller.Deadline
	if len(controller.SpaceText) > 0 {
		f.SpaceText = controller.SpaceText
	}
	if controller.ValidateOnly {
		return f.validate(command)
	}
	return f.tune(command, nil)
}

func (f *studyFlags) validate(command *cobra.Command) (err error) {
	if command.Flags().Changed("study") {
		return badInput("the daemon chooses the study's folder: leave out --study")
	}
	if err := f.check(command, time.Now()); err != nil {
		return err
	}
	if f.SpaceText == nil {
		if info, err := os.Stat(f.Space); err == nil && !info.Mode().IsRegular() { // a pipe would be waited on for ever
			return badInput("%s is not a regular file, and nothing could be read from it", f.Space)
		}
		if f.SpaceText, err = spaces.Read(f.Space); err != nil {
			return err
		}
	}
	if question := f.controller.Question; question != nil {
		return f.controller.SendValidation(queue.Validation{Forecast: forecast(command.Context(), f.Options, *question)})
	}
	definition, resources, err := plan.Validate(command.Context(), f.Options, newLogger(command.ErrOrStderr(), false))
	if err != nil {
		return err
	}
	status := report.StatusOf(&record.Snapshot{Study: definition}, time.Now())
	validation := queue.Validation{Space: status.Space, Model: status.Model, Objective: status.Objective, SpaceText: f.SpaceText, Resources: resources, TimeLimit: f.duration}
	validation.Limits, validation.NamesGPUs = definition.SLOs, f.Workers.GPUs != "" && f.Workers.GPUs != "all"
	validation.HasMeasure = plan.HasMeasure(definition)
	for _, slo := range definition.SLOs {
		validation.SLOs = append(validation.SLOs, slo.String())
	}
	if f.duration == 0 {
		validation.Deadline = f.Deadline
	}
	return f.controller.SendValidation(validation)
}
