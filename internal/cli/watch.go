package cli

import (
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"autotune/internal/daemon"
	"autotune/internal/daemon/watcher"
	"autotune/internal/watch"
)

type watchFlags struct {
	submitFlags
	server  serverFlags
	hours   string
	gpu     string
	sustain time.Duration
	stop    string
}

func newWatchCommand(studyCommand *cobra.Command) *cobra.Command {
	f := &watchFlags{}
	command := &cobra.Command{
		Use:   "watch [--url URL --space FILE --objective METRIC | ID | --stop ID]",
		Short: "Have the daemon watch a server, and tune again when that is due",
		Long: "The daemon reads the server's /metrics. When the traffic has moved, the engine's version has changed or an SLO is\n" +
			"being missed, and other flags are predicted to do clearly better, it queues a study on the recorded traffic.\n" +
			"A confirmed gain goes to the hooks. The server itself is never loaded, restarted or reconfigured.\n" +
			"With no arguments, this lists the watches.",
		Example: "  autotune watch --url http://prod:8000 --space my.yaml --objective p99-ttft --slo 'p99-ttft<2s' --gpus 1 --hours 22:00-06:00",
		Args: func(command *cobra.Command, args []string) error {
			return noArguments(command, args[min(len(args), 1):])
		},
		RunE: f.run,

		ValidArgsFunction: cobra.NoFileCompletions,
	}
	f.server.register(command)
	flags := command.Flags()
	flags.SortFlags = false
	flags.StringVar(&f.hours, "hours", "", "run studies only in this `range` of each day, such as 22:00-06:00, by the daemon's clock (default: at any time)")
	flags.DurationVar(&f.sustain, "sustain", watcher.DefaultSustain, "ignore a change that lasts no longer than this")
	flags.StringVar(&f.gpu, "gpu", "", "predict for GPUs of this `name`, such as H100 (default: those of the daemon's machine)")
	flags.StringVar(&f.stop, "stop", "", "stop the watch with this `ID`")
	f.register(command, studyCommand, "a study that confirms a gain", append([]string{"header"}, watcher.OwnFlags...)...)
	return command
}

func (f *watchFlags) run(command *cobra.Command, ids []string) error {
	given := command.Flags().Changed
	adds := len(f.server.urls) > 0 || len(f.submission.Args) > 0 || slices.ContainsFunc([]string{"hours", "sustain", "gpu", "webhook", "on-end"}, given)
	switch {
	case adds && (len(ids) > 0 || given("stop")) || len(ids) > 0 && given("stop"):
		return badInput("give --url and --space to start a watch, an ID to see one, or --stop ID")
	case adds && len(f.server.urls) == 0:
		return badInput("--url is required, as in --url http://localhost:8000")
	case given("stop"):
		ids = []string{f.stop}
	}
	client, err := f.connect(command)
	if err != nil {
		return err
	} else if adds {
		return f.add(command, client)
	} else if len(ids) == 0 {
		watches, err := client.Watches(command.Context())
		if err != nil {
			return err
		}
		return f.write(command, watches, func(w io.Writer) { daemon.WriteWatches(w, watches) })
	}
	shown, err := client.Watch(command.Context(), ids[0], given("stop"))
	if err != nil {
		return err
	}
	return f.write(command, shown, func(w io.Writer) { daemon.WriteWatch(w, shown) })
}

func (f *watchFlags) add(command *cobra.Command, client *daemon.Client) error {
	submission, err := f.complete(command)
	if err != nil {
		return err
	}
	access, err := f.server.access()
	if err != nil {
		return err
	}
	added, err := client.AddWatch(command.Context(), watcher.Request{
		URLs: f.server.urls, Access: access, Hours: watch.Hours(f.hours), Sustain: f.sustain.String(), GPU: f.gpu, Submission: submission,
	})
	if err != nil {
		return err
	}
	if added.Warning != "" {
		newLogger(command.ErrOrStderr(), false).Warn(added.Warning)
	}
	if added.Hours != "" {
		fmt.Fprintf(command.ErrOrStderr(), "Studies may run within %s.\n", added.AllowedHours())
	}
	fmt.Fprintf(command.ErrOrStderr(), "Watching %s. %s Its page is %s\n", added.Engine, added.Summary(), client.PageOf(added))
	return f.write(command, added, func(w io.Writer) { fmt.Fprintln(w, added.ID) })
}
