package cli

import (
	"cmp"

	"github.com/spf13/cobra"

	"autotune/internal/traffic"
	"autotune/internal/workload"
)

// loadFlags are the workload's settings as flags, in the order given.
type loadFlags struct{ settings [][2]string }

func (l *loadFlags) register(command *cobra.Command) {
	for _, key := range workload.Keys() {
		name, usage := key.Name, key.Usage
		switch name {
		case "file":
			continue
		case "preset":
			name, usage = "workload", "a file of your own prompts, a trace or a recording, or a "+usage
		}
		command.Flags().Func(name, usage, func(value string) error {
			l.settings = append(l.settings, [2]string{name, value})
			return nil
		})
	}
}

func (l *loadFlags) spec() (spec workload.Spec, err error) {
	for _, setting := range l.settings {
		if setting[0] == "workload" {
			err = spec.Choose(setting[1])
		} else {
			err = spec.Set(setting[0], setting[1])
		}
		if err != nil {
			return spec, badInput("%w", err)
		}
	}
	if err := cmp.Or(spec.Validate(), traffic.CheckWorkload(spec)); err != nil {
		return spec, badInput("%w", err)
	}
	return spec, nil
}
