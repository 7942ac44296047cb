package cli

import (
	"io"

	"github.com/spf13/cobra"

	"autotune/internal/report"
	"autotune/probe"
)

func newProbeCommand() *cobra.Command {
	var o output
	command := &cobra.Command{Use: "probe", Short: "Show the GPUs and the host, as the tuner sees them", RunE: func(command *cobra.Command, _ []string) error {
		reader := probe.Open()
		defer reader.Close()
		machine := report.Machine{GPUs: reader.GPUs(), Host: probe.ReadHost(command.Context()), Driver: reader.DriverVersion(), Notice: reader.Notice()}
		if o.json && machine.Notice != "" {
			newLogger(command.ErrOrStderr(), false).Info(machine.Notice)
		}
		return o.write(command, machine, func(w io.Writer) { report.WriteMachine(w, machine) })
	}}
	o.register(command)
	return command
}
