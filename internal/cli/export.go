package cli

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/user"
	"strings"

	"github.com/spf13/cobra"

	"autotune/internal/deploy"
	"autotune/internal/record"
	"autotune/internal/report"
	"autotune/internal/termtext"
)

type exportFlags struct {
	deploy.Choice
	deploy.Options
	format string
	force  bool
}

func newExportCommand() *cobra.Command {
	f := &exportFlags{}
	command := newRankCommand("export", "Write a study's best command as a file that deploys it, or its trials as CSV", f.run)
	command.Example = "  autotune export --study D -o serve.sh\n  autotune export --study D --format kubernetes --lossless"
	flags := command.Flags()
	flags.StringVar(&f.format, "format", "", "the `format`: "+strings.Join(deploy.Formats(), ", ")+" (default: by the file's name, else shell)")
	flags.StringVarP(&f.Path, "output", "o", "", "write to this `file` (default: standard output)")
	flags.BoolVar(&f.force, "force", false, "replace the file even if it is not an earlier export")
	flags.IntVar(&f.Trial, "trial", 0, "export the command of trial `N` instead of the best")
	flags.BoolVar(&f.Lossless, "lossless", false, "export the best command that has no lossy setting")
	flags.StringVar(&f.Image, "image", "", "the container's `image`, for compose and kubernetes (default: the command's, or the engine's own)")
	_ = command.RegisterFlagCompletionFunc("format", cobra.FixedCompletions(deploy.Formats(), cobra.ShellCompDirectiveNoFileComp)) // the flag exists
	return command
}

// check returns the format, which is empty for JSON.
func (f *exportFlags) check(command *cobra.Command, asJSON bool) (format deploy.Format, err error) {
	if !asJSON {
		if format, err = deploy.FormatOf(f.format, f.Path); err != nil {
			return "", badInput("--format: %w", err)
		}
	}
	switch hasTrial := command.Flags().Changed("trial"); {
	case asJSON && f.format != "":
		return "", badInput("give --json or --format, not both")
	case hasTrial && f.Trial < 1:
		return "", badInput("--trial: trials are numbered from 1")
	case hasTrial && f.Lossless:
		return "", badInput("give --trial or --lossless, not both")
	case format == deploy.CSV && (hasTrial || f.Lossless):
		return "", badInput("the CSV holds every trial, so it takes neither --trial nor --lossless")
	case f.Image != "" && format != deploy.Compose && format != deploy.Kubernetes:
		return "", badInput("--image is for the formats %s and %s", deploy.Compose, deploy.Kubernetes)
	}
	return format, nil
}

func (f *exportFlags) run(o *output, command *cobra.Command, s *record.Snapshot) error {
	if f.Path == "-" {
		f.Path = ""
	}
	if !deploy.HasCommand(s) && !o.json && f.format == "" && f.Path == "" {
		f.format = string(deploy.CSV)
	}
	format, err := f.check(command, o.json)
	if err != nil {
		return err
	}
	file, err := f.render(s, format)
	switch {
	case errors.Is(err, deploy.ErrInfeasible):
		fmt.Fprintln(command.ErrOrStderr(), "autotune:", err)
		return errInfeasible
	case errors.Is(err, deploy.ErrNoResult):
		return err
	case err != nil:
		return badInput("%s: %w", s.Dir, err)
	case f.Path == "":
		_, err = command.OutOrStdout().Write(file.Text)
	default:
		err = f.save(file.Text, format == deploy.Shell)
	}
	if err != nil {
		return err
	}
	for _, note := range file.Notes {
		fmt.Fprintf(command.ErrOrStderr(), "Note: %s.\n", termtext.Printable(note))
	}
	if file.Run != "" {
		fmt.Fprintln(command.ErrOrStderr(), "Run:", file.Run)
	}
	return nil
}

func (f *exportFlags) render(s *record.Snapshot, format deploy.Format) (deploy.File, error) {
	if format == deploy.CSV {
		return deploy.Trials(s)
	}
	launch, err := deploy.Choose(s, f.Choice)
	if err != nil {
		return deploy.File{}, err
	}
	if format == "" {
		var text bytes.Buffer
		err := report.WriteJSON(&text, launch)
		return deploy.File{Text: text.Bytes(), Notes: launch.Notes}, err
	}
	if me, err := user.Current(); err == nil {
		f.User = me.Username
	}
	if f.Dir, err = os.Getwd(); err != nil {
		return deploy.File{}, err
	}
	return launch.Write(format, f.Options)
}

// save replaces an earlier export, but not a file that someone wrote: compose.yaml may be all that they have.
func (f *exportFlags) save(text []byte, executable bool) error {
	info, err := os.Stat(f.Path)
	if err == nil && info.Mode().IsRegular() && info.Size() > 0 && !f.force && !isExport(f.Path) {
		return badInput("%s exists and is not an earlier export; choose another file, or give --force to replace it", f.Path)
	}
	mode := fs.FileMode(0o644)
	if executable {
		mode = 0o755
	}
	file, err := os.OpenFile(f.Path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, mode)
	if err != nil {
		return badInput("%w", err)
	}
	if executable && info != nil && info.Mode().IsRegular() {
		_ = file.Chmod(info.Mode() | 0o100) // another's file still runs with sh
	}
	_, err = file.Write(text)
	return errors.Join(err, file.Close())
}

func isExport(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	start, _ := io.ReadAll(io.LimitReader(file, 1<<10))
	return deploy.IsExport(start)
}
