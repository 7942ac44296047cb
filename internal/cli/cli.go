// Package cli is autotune's commands and flags.
// Standard output holds a command's result alone; progress and logs go to standard error.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime/debug"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"autotune/internal/plan"
	"autotune/internal/report"
	"autotune/internal/store"
	"autotune/internal/worker"
	"autotune/spaces"
)

// version is set by the Makefile.
var version string

const (
	exitFailure     = 1
	exitBadInput    = 2
	exitInfeasible  = 3
	exitGateFailed  = 4
	exitInterrupted = 130
)

// errInfeasible ends a command that has already said why.
var errInfeasible = errors.New("nothing started or met the SLOs")

func badInput(format string, args ...any) error {
	return &plan.InputError{Err: fmt.Errorf(format, args...)}
}

// Main runs autotune and returns its exit status.
func Main(args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	// Nobody cleans up after a trial, and Slurm may signal one several times.
	ctx, stop := interruptible(len(args) == 0 || args[0] != trialCommand)
	defer stop()
	root := newStudyCommand()
	root.Version = buildVersion()
	root.SetVersionTemplate("autotune {{.Version}}\n")
	root.SilenceErrors, root.SilenceUsage = true, true
	root.AddCommand(
		newInitCommand(), newCheckCommand(), newPredictCommand(), newCompareCommand(), newBenchCommand(), newDiagnoseCommand(), newProbeCommand(), newTrialCommand(),
		newBestCommand(), newTrialsCommand(), newStatusCommand(), newReportCommand(), newExportCommand(), newServeCommand(), newSubmitCommand(root),
	)
	root.AddCommand(newStateCommands()...)
	root.AddCommand(newRecordCommand(), newWatchCommand(root))
	root.SetArgs(args)
	root.SetIn(stdin)
	root.SetOut(stdout)
	root.SetErr(stderr)
	root.SetFlagErrorFunc(explainFlagError)
	root.SetGlobalNormalizationFunc(func(_ *pflag.FlagSet, name string) pflag.NormalizedName {
		return pflag.NormalizedName(strings.ReplaceAll(name, "_", "-"))
	})
	addCompletionCommand(root)
	for _, command := range append(root.Commands(), root) {
		if command.Args == nil {
			command.Args, command.ValidArgsFunction = noArguments, cobra.NoFileCompletions
		}
		completeFlags(command)
		command.Flags().SortFlags = false
	}

	err := root.ExecuteContext(ctx)
	switch {
	case err == nil:
		return 0
	case errors.Is(err, errInfeasible):
		return exitInfeasible
	case root.Context().Err() != nil && errors.Is(err, context.Canceled):
		return exitInterrupted
	}
	fmt.Fprintln(stderr, "autotune:", err)
	if errors.As(err, new(gateError)) {
		return exitGateFailed
	}
	if errors.As(err, new(*plan.InputError)) || errors.As(err, new(*spaces.Error)) || errors.As(err, new(worker.Refusal)) ||
		errors.Is(err, store.ErrNoStudy) || errors.Is(err, store.ErrDatabaseLost) {
		return exitBadInput
	}
	return exitFailure
}

// interruptible ends at the first signal. Where mayHurry, a second one ends the process at once, and leaves its trials
// to clean up by themselves. A closed pipe ends nothing: a study outlives its pager.
func interruptible(mayHurry bool) (context.Context, context.CancelFunc) {
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	signals := []os.Signal{os.Interrupt, syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) { // it is under nohup
		signals = append(signals, syscall.SIGHUP)
	}
	ctx, cancel := context.WithCancel(context.Background())
	received := make(chan os.Signal, 2)
	signal.Notify(received, signals...)
	go func() {
		<-received
		cancel()
		if <-received; mayHurry {
			os.Exit(exitInterrupted)
		}
	}()
	return ctx, cancel
}

func buildVersion() string {
	if version != "" {
		return version
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return strings.Trim(info.Main.Version, "()")
	}
	return "devel"
}

func noArguments(command *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	var names []string
	for _, subcommand := range command.Commands() {
		if !subcommand.Hidden {
			names = append(names, subcommand.Name())
		}
	}
	return badInput("unexpected argument %q (see %s --help)%s", args[0], command.CommandPath(), spaces.DidYouMean(args[0], names))
}

func explainFlagError(command *cobra.Command, err error) error {
	hint := ""
	if unknown := (*pflag.NotExistError)(nil); errors.As(err, &unknown) {
		var names []string
		command.Flags().VisitAll(func(flag *pflag.Flag) { names = append(names, "--"+flag.Name) })
		hint = spaces.DidYouMean("--"+unknown.GetSpecifiedName(), names)
	}
	return badInput("%w (see %s --help)%s", err, command.CommandPath(), hint)
}

// output is a command's --json flag.
type output struct{ json bool }

func (o *output) register(command *cobra.Command) {
	command.Flags().BoolVar(&o.json, "json", false, "write the result as JSON")
}

// write writes a result in the form asked for. It reports a failed write, which may be a full disk.
func (o *output) write(command *cobra.Command, value any, forPeople func(io.Writer)) error {
	if o.json {
		return report.WriteJSON(command.OutOrStdout(), value)
	}
	var text strings.Builder
	forPeople(&text)
	_, err := io.WriteString(command.OutOrStdout(), text.String())
	return err
}
