package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"autotune/internal/report"
	"autotune/internal/store"
	"autotune/internal/study"
	"autotune/search"
)

type studyFlags struct {
	study.Options
	output
	load     loadFlags
	seed     uint64
	confirm  int
	duration time.Duration
	until    string
	verbose  bool
}

func newStudyCommand() *cobra.Command {
	f := &studyFlags{}
	command := &cobra.Command{
		Use:   "autotune --space FILE --objective METRIC",
		Short: "Find the launch command that serves a model best on this machine",
		Long: "autotune launches an inference server once for each trial, loads it, searches its flags, and prints the best\n" +
			"launch command. Run the same command again to resume a study.",
		Example: "  autotune --space vllm.yaml --objective p99-ttft --model Qwen/Qwen3-8B --until 07:00\n" +
			"  autotune --space my.yaml --objective throughput --slo 'p99-itl<80ms' --trials 30",
		RunE: f.run,
	}
	flags := command.Flags()
	flags.StringVar(&f.Space, "space", "", "a space `file`, or a shipped one: vllm.yaml, sglang.yaml, llamacpp.yaml")
	flags.StringVar(&f.Objective, "objective", "", "the `metric` to improve, such as p99-ttft or throughput")
	flags.StringVar(&f.Model, "model", "", "the `model`, where the space names none or another")
	flags.StringVar(&f.Dir, "study", "", "the study's `folder` (default: under "+study.DefaultRoot+")")
	flags.IntVar(&f.Trials, "trials", 0, "end after this many trials in all (default 40, unless there is a deadline)")
	flags.DurationVar(&f.duration, "time", 0, "end within this time, such as 8h")
	flags.StringVar(&f.until, "until", "", "end by this `time` of day, such as 07:00")
	flags.StringArrayVar(&f.SLOs, "slo", nil, "a `limit` that the winner must keep, such as 'p99-itl<80ms' (repeatable)")
	flags.BoolVar(&f.NoGuardRails, "no-guard-rails", false, "set no limits besides the SLOs")
	flags.BoolVar(&f.Lossless, "lossless", false, "leave out settings that may change the model's answers")
	flags.StringVar(&f.Sampler, "sampler", "", "how to search: "+strings.Join(search.Samplers(), ", ")+" (default: the first)")
	flags.Uint64Var(&f.seed, "seed", 1, "the seed of the search and of the requests")
	flags.IntVar(&f.confirm, "confirm", 0, "pairs of launches that confirm the winner; only 0 is supported")
	f.load.register(command)
	f.register(command)
	flags.BoolVarP(&f.verbose, "verbose", "v", false, "log every step")
	return command
}

func (f *studyFlags) check(command *cobra.Command, now time.Time) (err error) {
	given := command.Flags().Changed
	switch {
	case f.Space == "":
		return badInput("name a space, as in --space vllm.yaml (see autotune --help)")
	case given("trials") && f.Trials < 1:
		return badInput("--trials must be at least 1")
	case f.confirm != 0:
		return badInput("--confirm: this release does not confirm a winner, so it takes only 0")
	case given("time") && given("until"):
		return badInput("give --time or --until, not both")
	case given("time") && f.duration <= 0:
		return badInput("--time must be positive")
	case given("time"):
		f.Deadline = now.Add(f.duration)
	case given("until"):
		if f.Deadline, err = nextTimeOfDay(f.until, now); err != nil {
			return err
		}
	}
	if given("seed") {
		f.Seed = &f.seed
	}
	f.Sampler = strings.ToLower(f.Sampler)
	f.Workload, err = f.load.spec()
	return err
}

func nextTimeOfDay(text string, now time.Time) (time.Time, error) {
	for _, layout := range []string{"15:04", "15:04:05", "3:04PM", "3PM"} {
		clock, err := time.Parse(layout, strings.ToUpper(strings.ReplaceAll(text, " ", "")))
		if err != nil {
			continue
		}
		next := time.Date(now.Year(), now.Month(), now.Day(), clock.Hour(), clock.Minute(), clock.Second(), 0, now.Location())
		if !next.After(now) {
			next = next.AddDate(0, 0, 1)
		}
		return next, nil
	}
	return time.Time{}, badInput("--until: %q is no time of day; write it as 07:00", text)
}

func (f *studyFlags) run(command *cobra.Command, _ []string) error {
	if err := f.check(command, time.Now()); err != nil {
		return err
	}
	live := report.NewLive(command.ErrOrStderr())
	snapshot, err := f.runStudy(command.Context(), live)
	live.Close()
	if snapshot != nil && errors.Is(err, context.Canceled) {
		report.WriteSummary(command.ErrOrStderr(), snapshot)
		fmt.Fprintf(command.ErrOrStderr(), "Interrupted. The same command resumes the study in %s\n", snapshot.Dir)
	}
	if err != nil {
		return err
	}
	return f.writeBest(command, snapshot)
}

func (f *studyFlags) runStudy(ctx context.Context, live *report.Live) (*store.Snapshot, error) {
	log := newLogger(live, f.verbose)
	s, err := study.Prepare(ctx, f.Options, log)
	if err != nil {
		return nil, err
	}
	defer s.Close()
	defer alsoLogToFile(log, s.Snapshot().Dir)()
	report.WriteLabelled(live, s.Plan())
	fmt.Fprintln(live)
	return s.Snapshot(), s.Run(ctx, live)
}

// writeBest keeps a nearest miss off standard output, where a script would take it for the answer.
func (o *output) writeBest(command *cobra.Command, snapshot *store.Snapshot) error {
	if outcome := snapshot.Study.Outcome; outcome.Best == 0 && outcome.Ended == "" {
		return fmt.Errorf("the study in %s has no result yet", snapshot.Dir)
	}
	report.WriteSummary(command.ErrOrStderr(), snapshot)
	best := report.BestOf(snapshot)
	err := o.write(command, best, func(w io.Writer) {
		if best.Verdict != report.Infeasible {
			fmt.Fprintln(w, report.Result(best.Configuration))
		}
	})
	if err == nil && best.Verdict == report.Infeasible {
		return errInfeasible
	}
	return err
}
