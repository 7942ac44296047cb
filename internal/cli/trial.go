package cli

import (
	"github.com/spf13/cobra"

	"autotune/internal/trial"
)

const trialCommand = "trial"

func newTrialCommand() *cobra.Command {
	return &cobra.Command{Use: trialCommand, Short: "Run one trial for a study's controller", Hidden: true, RunE: func(command *cobra.Command, _ []string) error {
		return trial.Serve(command.Context(), command.Root().Version, command.InOrStdin(), command.OutOrStdout())
	}}
}
