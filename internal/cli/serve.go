package cli

import (
	"cmp"
	"fmt"
	"os"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"autotune/internal/daemon"
	"autotune/internal/daemon/queue"
)

func newServeCommand() *cobra.Command {
	var options daemon.Options
	var tolerance string
	var verbose bool
	command := &cobra.Command{
		Use:   "serve",
		Short: "Run the daemon: a queue of studies, its API and its dashboard",
		Long: "The daemon runs submitted studies as their GPUs come free, and resumes them after a crash or a reboot. It prints\n" +
			"its URL. Its token is $" + queue.TokenVariable + ", or else a generated one, saved in the file named token in its folder.",
		RunE: func(command *cobra.Command, _ []string) (err error) {
			if options.Tolerance, err = humanize.ParseBytes(tolerance); err != nil {
				return badInput("--tolerate: %q is not a valid size; write it as 2GiB", tolerance)
			}
			options.Version, options.Hooks = buildVersion(), withWebhookVariable(options.Hooks)
			log := newLogger(command.ErrOrStderr(), verbose)
			return daemon.Serve(command.Context(), options, log, func(url string) {
				log.Info("listening on " + url)
				fmt.Fprintln(command.OutOrStdout(), url)
			})
		},
	}
	flags := command.Flags()
	flags.StringVar(&options.Dir, "dir", daemon.DefaultDir(), "the `folder` of the queue and its studies")
	flags.StringVar(&options.Listen, "listen", daemon.DefaultListen, "the `address` to listen on; port 0 takes a free one")
	flags.StringVar(&options.TLSCert, "tls-cert", "", "serve HTTPS with the certificate in this PEM `file`")
	flags.StringVar(&options.TLSKey, "tls-key", "", "the PEM `file` of its key")
	flags.StringArrayVar(&options.AllowedHosts, "allow-host", nil, "another host `name` that clients may use, such as a proxy's (repeatable)")
	flags.StringVar(&tolerance, "tolerate", "1GiB", "treat a GPU as free while other processes use at most this `size` of its memory")
	registerHooks(command, &options.Hooks, "any study that does not set its own")
	flags.BoolVarP(&verbose, "verbose", "v", false, "log every step")
	return command
}

func registerHooks(command *cobra.Command, hooks *queue.Hooks, which string) {
	flags := command.Flags()
	flags.StringVar(&hooks.Webhook, "webhook", "", "POST JSON to this `URL` at the end of "+which+" (default: $"+queue.WebhookVariable+")")
	flags.StringVar(&hooks.OnEnd, "on-end", "", "run this shell `command` at the end of "+which)
}

func withWebhookVariable(hooks queue.Hooks) queue.Hooks {
	hooks.Webhook = cmp.Or(hooks.Webhook, os.Getenv(queue.WebhookVariable))
	return hooks
}
