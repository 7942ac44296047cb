package cli

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"autotune/internal/daemon"
	"autotune/internal/daemon/queue"
	"autotune/internal/plan"
	"autotune/internal/termtext"
)

// clientFlags say which daemon a command is for.
type clientFlags struct{ target daemon.Target }

func (c *clientFlags) register(command *cobra.Command) {
	flags := command.Flags()
	flags.StringVar(&c.target.Server, "server", "", "the daemon's `URL` (default: $"+queue.ServerVariable+", else the address stored in --dir)")
	flags.StringVar(&c.target.Dir, "dir", daemon.DefaultDir(), "the daemon's `folder`, which holds its address and token")
	flags.StringVar(&c.target.CA, "ca", "", "trust the certificates in this PEM `file` (default: $"+queue.CAVariable+", else the system's)")
}

func (c *clientFlags) resolve(command *cobra.Command) daemon.Target {
	target := c.target
	if !command.Flags().Changed("dir") {
		target.Server = cmp.Or(target.Server, os.Getenv(queue.ServerVariable))
	}
	target.CA = cmp.Or(target.CA, os.Getenv(queue.CAVariable))
	return target
}

func (c *clientFlags) connect(command *cobra.Command) (*daemon.Client, error) {
	return daemon.Connect(c.resolve(command))
}

func newStateCommands() []*cobra.Command {
	return []*cobra.Command{
		newStateCommand("pause", "Stop a submitted study and free its GPUs, until it is resumed", queue.Queued, queue.Running),
		newStateCommand("resume", "Put a paused study back in the queue, or a failed one after you fix the cause", queue.Paused),
		newStateCommand("cancel", "Cancel a submitted study permanently, and keep its results", queue.Queued, queue.Running, queue.Paused),
	}
}

func newStateCommand(action, summary string, from ...queue.State) *cobra.Command {
	var c clientFlags
	var o output
	command := &cobra.Command{Use: action + " ID", Short: summary, Args: studyID(1), ValidArgsFunction: c.completeID(from)}
	command.RunE = func(command *cobra.Command, args []string) error {
		client, err := c.connect(command)
		if err != nil {
			return err
		}
		study, err := client.ChangeState(command.Context(), args[0], action)
		if err != nil {
			return err
		}
		if action == "resume" && study.Note != "" {
			fmt.Fprintln(command.ErrOrStderr(), termtext.Printable(study.Note))
		}
		return o.write(command, study, func(w io.Writer) { fmt.Fprintf(w, "study %s is %s\n", study.ID, study.State) })
	}
	c.register(command)
	o.register(command)
	return command
}

// studyID takes one ID, or none if least is 0.
func studyID(least int) cobra.PositionalArgs {
	return func(command *cobra.Command, args []string) error {
		if len(args) < least {
			return badInput("give a study's ID; autotune status lists them")
		}
		return noArguments(command, args[min(len(args), 1):])
	}
}

func (c *clientFlags) completeID(states []queue.State) cobra.CompletionFunc {
	return func(command *cobra.Command, args []string, _ string) (ids []string, _ cobra.ShellCompDirective) {
		if client, err := c.connect(command); err == nil && len(args) == 0 {
			studies, _ := client.Studies(command.Context()) // no daemon, no suggestions
			for _, study := range studies {
				if slices.Contains(states, study.State) || study.Resumable && slices.Contains(states, queue.Paused) {
					ids = append(ids, cobra.CompletionWithDesc(study.ID, string(study.State)+", "+study.Objective))
				}
			}
		}
		return ids, cobra.ShellCompDirectiveNoFileComp
	}
}

// alsoAskDaemon lets status report on the daemon's studies: when asked to, or when there is a daemon and no study here.
func alsoAskDaemon(status *cobra.Command) *cobra.Command {
	var c clientFlags
	readFolder := status.RunE
	status.Use, status.Args, status.ValidArgsFunction = "status [ID | --study FOLDER]", studyID(0), c.completeID(queue.States)
	status.RunE = func(command *cobra.Command, args []string) error {
		given := command.Flags().Changed
		explicit := len(args) > 0 || given("server") || given("dir")
		if _, err := os.Stat(plan.DefaultRoot); !explicit && (given("study") || err == nil || !c.resolve(command).Found()) {
			return readFolder(command, args)
		} else if given("study") {
			return badInput("give either --study or the daemon's options, not both")
		}
		return c.writeStatus(command, args)
	}
	c.register(status)
	return status
}

func (c *clientFlags) writeStatus(command *cobra.Command, ids []string) error {
	var o output
	o.json, _ = command.Flags().GetBool("json")
	client, err := c.connect(command)
	if err != nil {
		return err
	}
	if len(ids) == 0 {
		studies, err := client.Studies(command.Context())
		if err != nil {
			return err
		}
		return o.write(command, studies, func(w io.Writer) { daemon.WriteQueue(w, studies) })
	}
	study, err := client.Study(command.Context(), ids[0])
	if err != nil {
		return err
	}
	return o.write(command, study, func(w io.Writer) { daemon.WriteStudy(w, study) })
}
