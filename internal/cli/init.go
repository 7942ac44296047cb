package cli

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"autotune/internal/engine"
	"autotune/internal/plan"
	"autotune/internal/scaffold"
	"autotune/launcher"
	"autotune/objectives"
	"autotune/probe"
	"autotune/spaces"
)

type initFlags struct {
	scaffold.Options
	load           loadFlags
	model, file    string
	force, verbose bool
}

func newInitCommand() *cobra.Command {
	f := &initFlags{}
	command := &cobra.Command{
		Use:   "init [-o FILE] -- COMMAND...",
		Short: "Write a space for a launch command that you already have",
		Example: "  autotune init -o my.yaml -- vllm serve Qwen/Qwen3-8B --max-model-len 32768\n" +
			"  autotune init 'docker run --gpus all -p 8000:8000 vllm/vllm-openai Qwen/Qwen3-8B'\n" +
			"  autotune init -o my.yaml - < launch.sh    # or a Compose file, a systemd unit, a Kubernetes manifest or a config file",
		Args: cobra.ArbitraryArgs,
		RunE: f.run,
	}
	flags := command.Flags()
	flags.StringVarP(&f.file, "output", "o", "", "write the space to this `file` (default: standard output)")
	flags.BoolVar(&f.force, "force", false, "replace the file if it exists")
	flags.StringVar(&f.model, "model", "", "the `model` to serve, or several to choose between, separated by commas (overrides the command's)")
	flags.StringVar(&f.Objective, "objective", "", "the `metric` to improve (default: one that suits the command)")
	flags.StringArrayVar(&f.SLOs, "slo", nil, "a `limit` that the winner must meet, such as 'p99-ttft<2s'; repeatable")
	f.load.register(command)
	flags.Lookup("workload").Usage = "a workload `preset` or file (default: one that suits the command)"
	flags.StringVar(&f.Engine, "engine", "", "the `engine` behind a script or an image of your own")
	flags.BoolVar(&f.Inspect, "inspect", false, "run the command's wrapper or container to read the engine's help")
	flags.BoolVarP(&f.verbose, "verbose", "v", false, "log every step")
	command.SetFlagErrorFunc(func(command *cobra.Command, err error) error {
		return badInput("%w; put -- before the launch command", explainFlagError(command, err))
	})
	return command
}

func (f *initFlags) check(command *cobra.Command, args []string) error {
	if len(args) == 0 {
		return badInput("give a launch command after --, or - to read one from standard input")
	}
	if command.ArgsLenAtDash() < 0 && len(args) > 1 {
		return badInput("put -- before the launch command, so that its flags are not parsed as autotune's")
	}
	if _, err := os.Lstat(f.file); err == nil && !f.force {
		return f.errExists()
	}
	for objective := range strings.SplitSeq(f.Objective, ",") {
		if _, err := objectives.Parse(strings.TrimSpace(objective), false); err != nil && f.Objective != "" {
			return badInput("--objective: %w", err)
		}
	}
	for _, slo := range f.SLOs {
		if _, err := objectives.ParseSLO(slo, false); err != nil {
			return badInput("--slo: %w", err)
		}
	}
	var err error
	if f.Models, err = plan.SplitModels(f.model); err != nil {
		return err
	}
	return f.readLoad()
}

// readLoad checks the load flags as a study would, and names them as a space does.
func (f *initFlags) readLoad() error {
	spec, err := f.load.spec()
	if err != nil {
		return err
	}
	if spec, err = spec.Resolve(""); err != nil {
		return badInput("%w", err)
	}
	if len(spec.Hidden(spaces.Secrets{}).SecretNames()) > 0 {
		return badInput("--extra-body holds a secret, which init does not write to a file; give the flag to the study instead")
	}
	f.Load.Paced = spec.HasLoad() || spec.Timed()
	for _, setting := range f.load.settings {
		if setting[0] == "workload" {
			setting[0] = "preset" // which may name a file too
		}
		f.Load.Settings = append(f.Load.Settings, setting)
	}
	return nil
}

func (f *initFlags) errExists() error {
	return badInput("%s exists; choose another file, or give --force to replace it", f.file)
}

func readLaunchCommand(stdin io.Reader, args []string) (name string, input []byte, err error) {
	switch {
	case len(args) > 1:
		return "the command", []byte(scaffold.FromWords(args)), nil
	case args[0] == "-":
		input, err = io.ReadAll(io.LimitReader(stdin, scaffold.MaxInputBytes+1))
		return "standard input", input, err
	}
	if info, err := os.Stat(args[0]); err == nil && info.Mode().IsRegular() && info.Mode()&0o111 == 0 {
		return "", nil, badInput("%s is not a program; to read a command from it, write: autotune init - < %[1]s", args[0])
	}
	return "the command", []byte(args[0]), nil
}

func (f *initFlags) run(command *cobra.Command, args []string) error {
	if err := f.check(command, args); err != nil {
		return err
	}
	name, input, err := readLaunchCommand(command.InOrStdin(), args)
	if err != nil {
		return err
	}
	log := newLogger(command.ErrOrStderr(), f.verbose)
	supervisor, err := launcher.NewSupervisor()
	if err != nil {
		return err
	}
	f.Machine = engine.Machine{Environ: os.Environ(), Programs: engine.LocalPrograms{Supervisor: supervisor}, Log: log}
	if cache, err := os.UserCacheDir(); err == nil {
		f.Machine.CacheDir = filepath.Join(cache, "autotune")
	}
	reader := probe.Open()
	f.GPUs = reader.GPUs()
	reader.Close()

	result, err := scaffold.Write(command.Context(), name, input, f.Options)
	if err != nil {
		return err
	}
	for _, note := range result.Notes {
		log.Warn(note)
	}
	if f.file == "" || f.file == "-" {
		_, err = command.OutOrStdout().Write(result.Text)
		return err
	}
	if err := f.save(result.Text); err != nil {
		return err
	}
	next := spaces.Command{Args: []string{"autotune", "--space", f.file}}
	fmt.Fprintf(command.ErrOrStderr(), "Wrote %s. Review it, then run: %s\n", f.file, next.Shell(nil))
	return nil
}

func (f *initFlags) save(text []byte) error {
	mode := os.O_EXCL // the engine's help may have taken a minute
	if f.force {
		mode = os.O_TRUNC
	}
	file, err := os.OpenFile(f.file, os.O_WRONLY|os.O_CREATE|mode, 0o644)
	if errors.Is(err, fs.ErrExist) {
		return f.errExists()
	} else if err != nil {
		return badInput("%w", err)
	}
	_, err = file.Write(text)
	return errors.Join(err, file.Close())
}
