package cli

import (
	"github.com/spf13/cobra"

	"autotune/internal/workload"
)

// loadFlags are the workload's settings as flags, in the order given.
type loadFlags struct{ settings [][2]string }

func (l *loadFlags) register(command *cobra.Command) {
	for _, key := range workload.Keys() {
		name := key.Name
		if name == "preset" {
			name = "workload"
		}
		command.Flags().Func(name, key.Usage, func(value string) error {
			l.settings = append(l.settings, [2]string{key.Name, value})
			return nil
		})
	}
}

func (l *loadFlags) spec() (spec workload.Spec, err error) {
	for _, setting := range l.settings {
		if err := spec.Set(setting[0], setting[1]); err != nil {
			return spec, badInput("%w", err)
		}
	}
	if err := spec.Validate(); err != nil {
		return spec, badInput("%w", err)
	}
	return spec, nil
}
