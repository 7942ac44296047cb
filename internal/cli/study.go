package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/spf13/cobra"

	"autotune/internal/daemon/queue"
	"autotune/internal/plan"
	"autotune/internal/record"
	"autotune/internal/report"
	"autotune/internal/study"
	"autotune/internal/worker"
	"autotune/internal/worker/backend"
	"autotune/search"
)

type studyFlags struct {
	plan.Options
	output
	load     loadFlags
	seed     uint64
	duration time.Duration
	until    string
	verbose  bool

	underDaemon bool
	controller  *queue.Controller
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
		RunE: f.tune,
	}
	flags := command.Flags()
	flags.StringVar(&f.Space, "space", "", "a space `file`, or a shipped one: vllm.yaml, sglang.yaml, llamacpp.yaml")
	flags.StringVar(&f.Model, "model", "", "the `model` to serve (overrides the space's)")
	flags.StringVar(&f.Dir, "study", "", "the study's `folder` (default: under "+plan.DefaultRoot+")")
	flags.IntVar(&f.Trials, "trials", 0, "end the search after this many trials in all (default: at a deadline, else on convergence or at 40)")
	flags.DurationVar(&f.duration, "time", 0, "end within this time, such as 8h")
	flags.StringVar(&f.until, "until", "", "end by this `time` of day, such as 07:00, or by an RFC 3339 instant")
	flags.BoolVar(&f.Lossless, "lossless", false, "leave out settings that may change the model's answers")
	flags.StringVar(&f.Sampler, "sampler", "", "how to search: "+strings.Join(search.Samplers(), ", ")+" (default: the first)")
	flags.StringArrayVar(&f.Try, "try", nil, "launch these `settings` next, as in 'a=1,b=2'; other parameters keep the baseline's values (repeatable)")
	flags.StringVar(&f.WarmStart, "warm-start", "", "learn from the study in this `folder`")
	flags.BoolVar(&f.NoEarlyStop, "no-early-stop", false, "run every trial to the end, even if it can no longer win")
	flags.BoolVar(&f.NoPrediction, "no-prediction", false, "search without the performance model")
	flags.BoolVar(&f.KeepFlags, "keep-flags", false, "skip ablation: keep every flag that the winner changed")
	f.registerShared(command)
	f.registerController(command)
	return command
}

// registerShared adds the flags that a comparison has too.
func (f *studyFlags) registerShared(command *cobra.Command) {
	flags := command.Flags()
	flags.StringVar(&f.Objective, "objective", "", "the `metric` to improve, such as p99-ttft or throughput; two, with a comma, for a Pareto front")
	flags.StringArrayVar(&f.SLOs, "slo", nil, "a `limit` that the winner must meet, such as 'p99-itl<80ms' (repeatable)")
	flags.BoolVar(&f.NoGuardRails, "no-guard-rails", false, "set no limits besides the SLOs")
	flags.BoolVar(&f.NoOutputCheck, "no-output-check", false, "do not compare answers with the baseline's")
	flags.IntVar(&f.Confirm, "confirm", 0, fmt.Sprintf("run exactly this many `pairs` of fresh launches to confirm a gain (default: %d to %d, until the answer is clear)", plan.MinPairs, plan.MaxPairs))
	flags.Uint64Var(&f.seed, "seed", 1, "the seed of the search and of the requests")
	f.load.register(command)
	registerWorkers(command, &f.Workers)
	f.register(command)
	flags.BoolVarP(&f.verbose, "verbose", "v", false, "log every step")
}

func (f *studyFlags) checkShared(command *cobra.Command) (err error) {
	if f.Sequential = !command.Flags().Changed("confirm"); f.Sequential {
		f.Confirm = plan.DefaultPairs
	}
	if command.Flags().Changed("seed") {
		f.Seed = &f.seed
	}
	f.Release, f.OpenBackend = command.Root().Version, backend.Open
	f.Args = slices.DeleteFunc(append([]string{"autotune"}, os.Args[1:]...), func(arg string) bool { return arg == "--"+queue.ControllerFlag })
	f.Workload, err = f.load.spec()
	return cmp.Or(err, checkWorkers(command, f.Workers))
}

func (f *studyFlags) check(command *cobra.Command, now time.Time) (err error) {
	given := command.Flags().Changed
	switch {
	case f.Space == "":
		return badInput("--space is required, as in --space vllm.yaml (see autotune --help)")
	case given("trials") && f.Trials < 1:
		return badInput("--trials must be at least 1")
	case f.Confirm < 0:
		return badInput("--confirm must be 0 or more")
	case given("time") && given("until"):
		return badInput("give --time or --until, not both")
	case given("time") && f.duration <= 0:
		return badInput("--time must be positive")
	case !f.Deadline.IsZero(): // the daemon has fixed it
	case given("time"):
		f.Deadline = now.Add(f.duration)
	case given("until"):
		if f.Deadline, err = parseUntil(f.until, now); err != nil {
			return err
		}
	}
	f.Sampler = strings.ToLower(f.Sampler)
	return f.checkShared(command)
}

func parseUntil(text string, now time.Time) (time.Time, error) {
	instant, err := time.Parse(time.RFC3339, strings.ToUpper(text))
	switch {
	case err != nil:
		return nextTimeOfDay(text, now)
	case !instant.After(now):
		return time.Time{}, badInput("--until: %s has passed", text)
	}
	return instant.In(now.Location()), nil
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
	return time.Time{}, badInput("--until: %q is not a valid time of day; write it as 07:00, or as 2030-01-31T07:00:00+01:00", text)
}

func (f *studyFlags) tune(command *cobra.Command, _ []string) error {
	if f.underDaemon && f.controller == nil {
		return f.runAsController(command)
	}
	if err := f.check(command, time.Now()); err != nil {
		return err
	}
	snapshot, err := f.run(command, func(ctx context.Context, log hclog.Logger) (*plan.Plan, *worker.Pool, error) {
		return plan.New(ctx, f.Options, log)
	})
	if snapshot != nil && errors.Is(err, context.Canceled) {
		report.WriteSummary(command.ErrOrStderr(), snapshot)
		fmt.Fprintf(command.ErrOrStderr(), "Interrupted. The same command resumes the study in %s\n", snapshot.Dir)
	}
	if err != nil {
		return err
	}
	return f.writeBest(command, snapshot)
}

func (f *studyFlags) run(command *cobra.Command, makePlan func(context.Context, hclog.Logger) (*plan.Plan, *worker.Pool, error)) (*record.Snapshot, error) {
	live := report.NewLive(command.ErrOrStderr())
	defer live.Close()
	log := newLogger(live, f.verbose)
	p, pool, err := makePlan(command.Context(), log)
	if err != nil {
		return nil, err
	}
	s, err := study.Open(command.Context(), p, pool, log)
	if err != nil {
		return nil, err
	}
	defer s.Close()
	defer alsoLogToFile(log, s.Snapshot().Dir)()
	lines := s.Describe()
	for _, line := range lines {
		log.Debug("plan", "item", line[0], "text", line[1])
	}
	report.WriteLabelled(live, lines)
	fmt.Fprintln(live)
	hooks := study.Hooks{Observer: live}
	if f.controller != nil {
		hooks = study.Hooks{Observer: f.controller.Observe(live), Interference: f.controller.Interference}
	}
	err = s.Run(command.Context(), hooks)
	log.Debug("the run ended", "reason", s.Snapshot().Study.Outcome.Ended, "verdict", report.Conclusion(report.BestOf(s.Snapshot())), "error", err)
	return s.Snapshot(), err
}

func (o *output) writeBest(command *cobra.Command, snapshot *record.Snapshot) error {
	return o.writeResult(command, snapshot, func(w io.Writer, best report.Best) { fmt.Fprintln(w, report.Result(best.Configuration)) })
}

// writeResult keeps a nearest miss off standard output, where a script would take it for the answer.
func (o *output) writeResult(command *cobra.Command, snapshot *record.Snapshot, forPeople func(io.Writer, report.Best)) error {
	if !snapshot.HasResult() {
		return fmt.Errorf("the study in %s has no result yet", snapshot.Dir)
	}
	report.WriteSummary(command.ErrOrStderr(), snapshot)
	best := report.BestOf(snapshot)
	err := o.write(command, best, func(w io.Writer) {
		if best.Verdict != record.Infeasible {
			forPeople(w, best)
		}
	})
	if err == nil && best.Verdict == record.Infeasible {
		return errInfeasible
	}
	return err
}
