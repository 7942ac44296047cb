package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"autotune/internal/loadgen"
	"autotune/internal/report"
	"autotune/internal/trial"
	"autotune/internal/workload"
	"autotune/objectives"
	"autotune/spaces"
)

type benchFlags struct {
	output
	load    loadFlags
	target  loadgen.Target
	seed    uint64
	slos    []objectives.SLO
	maxRate bool
	failOn  gate
}

func newBenchCommand() *cobra.Command {
	f := &benchFlags{}
	command := &cobra.Command{
		Use:     "bench --url URL",
		Short:   "Run only the load test, against a running server",
		Example: "  autotune bench --url http://localhost:8000 --rate 4 --duration 1m",
		RunE:    f.run,
	}
	flags := command.Flags()
	flags.StringVar(&f.target.URL, "url", "", "the server's `address`")
	flags.StringVar(&f.target.Model, "model", "", "the `model` to ask for (default: the first that the server lists)")
	flags.StringVar(&f.target.APIKey, "api-key", "", "the server's `key` (default: $AUTOTUNE_API_KEY, else $OPENAI_API_KEY)")
	flags.Uint64Var(&f.seed, "seed", 0, "the seed of the requests (default: a new one, so that no prefix is cached)")
	flags.Func("slo", "a `limit`: 'ttft<2s' on each request, for goodput, or 'p99-ttft<2s' on the run (repeatable)", f.addSLO)
	flags.BoolVar(&f.maxRate, "max-rate", false, "search for the highest rate that meets the limits")
	f.failOn.register(command, onSLO)
	f.load.register(command)
	f.register(command)
	return command
}

func (f *benchFlags) addSLO(text string) error {
	slo, err := objectives.ParseSLO(text, false)
	f.slos = append(f.slos, slo)
	return err
}

func (f *benchFlags) check(command *cobra.Command) error {
	if f.target.URL == "" {
		return badInput("--url is required, as in --url http://localhost:8000")
	}
	if _, err := f.target.APIRoot(); err != nil {
		return badInput("--url must be an address such as http://localhost:8000")
	}
	if f.maxRate && len(f.slos) == 0 {
		return badInput("--max-rate needs a limit, as in --slo 'p99-ttft<2s'")
	}
	for _, slo := range f.slos {
		needsGPU := strings.Contains(slo.Metric, "-per-")
		if needsGPU || slo.Metric == "max-rate" || slo.Metric == "goodput" && len(objectives.RequestLimits(f.slos)) == 0 {
			return badInput("--slo: this load test would not measure %s", slo.Metric)
		}
	}
	f.target.APIKey = cmp.Or(f.target.APIKey, os.Getenv("AUTOTUNE_API_KEY"), os.Getenv("OPENAI_API_KEY"))
	if !command.Flags().Changed("seed") {
		f.seed = rand.Uint64()
	}
	return nil
}

func (f *benchFlags) run(command *cobra.Command, _ []string) error {
	spec, err := f.load.spec()
	if err = cmp.Or(err, f.check(command), f.failOn.check(command), f.failOn.checkSLOs(f.slos)); err != nil {
		return err
	}
	if spec, err = spec.Resolve(""); err != nil {
		return badInput("%w", err)
	}
	secrets := spaces.Secrets{}
	hidden, err := spec.TakeSecrets(secrets)
	if err != nil {
		return badInput("%w", err)
	}
	f.target.Headers, f.target.Secrets = hidden.Headers, secrets
	secrets["API_KEY"] = cmp.Or(secrets["API_KEY"], f.target.APIKey)
	mask := secrets.Masker(nil) // a server may quote a request in its error
	log := newLogger(command.ErrOrStderr(), false)
	notes := cmp.Or(spec.Contents, &workload.Contents{}).Notes
	for _, note := range notes { // now, as a wrong unit can make the run last for days
		log.Warn(note)
	}
	result, runErr := f.measure(command.Context(), spec, command.ErrOrStderr())
	if runErr != nil && command.Context().Err() == nil {
		runErr = cmp.Or(f.failOn.judge(onSLO, "the server could not be measured: "+mask.Replace(runErr.Error())), runErr)
	}
	if result == nil {
		return runErr
	}
	result.FirstError = mask.Replace(result.FirstError)
	for _, slo := range f.slos {
		if !slo.PerRequest && !slo.Met(result.Metrics) {
			result.Warnings = append(result.Warnings, "missed the limit "+slo.String())
		}
	}
	for i, warning := range result.Warnings {
		result.Warnings[i] = mask.Replace(warning)
	}
	for _, warning := range result.Warnings {
		if !slices.Contains(notes, warning) {
			log.Warn(warning)
		}
	}
	bench := report.BenchOf(f.target.Model, result)
	if err := cmp.Or(f.write(command, bench, func(w io.Writer) { report.WriteBench(w, bench) }), runErr, f.failOn.judge(onSLO, f.whySLOMissed(result))); err != nil {
		return err
	}
	if result.OK == 0 {
		return errors.New("no request succeeded: " + result.FirstError)
	}
	return nil
}

// whySLOMissed also gives a reason for a run that would fail a trial, as its metrics cover only the requests that ended well.
func (f *benchFlags) whySLOMissed(result *loadgen.Result) string {
	_, foundRate := result.Metrics["max-rate"]
	switch {
	case result.Hung:
		return "the server stopped sending tokens"
	case result.OK == 0 || result.Failed > result.OK:
		return fmt.Sprintf("%d of %d requests failed: %s", result.Failed, result.Sent, result.FirstError)
	case f.maxRate && !foundRate:
		return "no rate met the limits"
	}
	return missedSLOs("the run", f.slos, result.Metrics)
}

func (f *benchFlags) measure(ctx context.Context, spec workload.Spec, progress io.Writer) (*loadgen.Result, error) {
	target, err := loadgen.Discover(ctx, f.target)
	if err != nil {
		return nil, cmp.Or(ctx.Err(), err)
	}
	f.target = target
	live := report.NewLive(progress)
	defer live.Close()
	options := loadgen.Options{Seed: f.seed, Limits: objectives.RequestLimits(f.slos), OnProgress: func(p loadgen.Progress) { live.Stage(trial.Progress{Stage: p.Stage, Done: p.Done, Total: p.Total}) }}
	if f.maxRate {
		return loadgen.MaxRate(ctx, target, spec, func(metrics map[string]float64) bool { return objectives.Sustained(f.slos, metrics) }, options)
	}
	return loadgen.Run(ctx, target, spec, options)
}
