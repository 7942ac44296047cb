package cli

import (
	"fmt"
	"io"
	"os"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"autotune/internal/daemon/queue"
	"autotune/spaces"
)

type submitFlags struct {
	clientFlags
	output
	submission queue.Submission
}

// newSubmitCommand takes whatever flags the study command has, and passes them on as they were written.
func newSubmitCommand(studyCommand *cobra.Command) *cobra.Command {
	f := &submitFlags{}
	command := &cobra.Command{
		Use:   "submit --space FILE --objective METRIC",
		Short: "Queue a study with the daemon, and print its ID",
		Long: "The study is checked now, and later runs in this folder, with this environment and the space file as it is now.\n" +
			"--time counts from its first start.",
		Example: "  autotune submit --space vllm.yaml --objective p99-ttft --model Qwen/Qwen3-8B --until 07:00",
		RunE:    f.submit,
	}
	f.register(command, studyCommand, "the study")
	return command
}

// register adds the study's flags but for those left out, and the daemon's.
func (f *submitFlags) register(command, studyCommand *cobra.Command, which string, leftOut ...string) {
	studyCommand.Flags().SortFlags = false
	studyCommand.Flags().VisitAll(func(flag *pflag.Flag) {
		if flag.Hidden || flag.Name == "json" || slices.Contains(leftOut, flag.Name) {
			return
		}
		passed := *flag
		passed.Value, passed.Hidden = recordedValue{flag.Value, flag.Name, &f.submission.Args}, flag.Name == "study" // to be refused with a reason
		if slices.Contains([]string{"0s", "[]"}, passed.DefValue) {
			passed.DefValue = ""
		}
		command.Flags().AddFlag(&passed)
	})
	registerHooks(command, &f.submission.Hooks, which)
	command.Flags().StringVar(&f.submission.Dir, "remote-dir", "", "run in this `folder` of the daemon's machine, with the daemon's environment")
	f.clientFlags.register(command)
	f.output.register(command)
}

// recordedValue records each use of a flag, to pass it on.
type recordedValue struct {
	pflag.Value
	name string
	args *[]string
}

func (v recordedValue) Set(text string) error {
	if v.name == "until" { // by the submitter's clock
		if instant, err := parseUntil(text, time.Now()); err == nil {
			text = instant.Format(time.RFC3339Nano)
		}
	}
	*v.args = append(*v.args, "--"+v.name+"="+text)
	return v.Value.Set(text)
}

// complete adds what the daemon needs of this shell: its folder, its environment and the space.
func (f *submitFlags) complete(command *cobra.Command) (s queue.Submission, err error) {
	s = f.submission
	s.Hooks = withWebhookVariable(s.Hooks)
	if s.Dir == "" {
		if s.Dir, err = os.Getwd(); err != nil {
			return s, err
		}
		s.Env = queue.SubmittedEnv(os.Environ())
		// The space may be a pipe, which only we can read. The daemon reports a file that cannot be read.
		if text, err := spaces.Read(command.Flag("space").Value.String()); err == nil && utf8.Valid(text) {
			s.SpaceText = string(text)
		}
	}
	return s, nil
}

func (f *submitFlags) submit(command *cobra.Command, _ []string) error {
	s, err := f.complete(command)
	if err != nil {
		return err
	}
	client, err := f.connect(command)
	if err != nil {
		return err
	}
	study, err := client.Submit(command.Context(), s)
	if err != nil {
		return err
	}
	fmt.Fprintf(command.ErrOrStderr(), "Queued. Its folder is %s\n", study.Folder)
	return f.write(command, study, func(w io.Writer) { fmt.Fprintln(w, study.ID) })
}
