package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"autotune/internal/diagnose"
	"autotune/internal/traffic"
	"autotune/internal/workload"
	"autotune/spaces"
)

const defaultRecordTime = 10 * time.Minute

// serverFlags name running servers, whose metrics are read.
type serverFlags struct {
	urls, headers []string
	apiKey        string
}

func (f *serverFlags) register(command *cobra.Command) {
	command.Flags().StringArrayVar(&f.urls, "url", nil, "the server's `address` (repeat it for each replica)")
	f.registerAccess(command)
}

func (f *serverFlags) registerAccess(command *cobra.Command) {
	command.Flags().StringVar(&f.apiKey, "api-key", "", "the server's `key` (default: $AUTOTUNE_API_KEY, else $OPENAI_API_KEY)")
	command.Flags().StringArrayVar(&f.headers, "header", nil, "send this HTTP `header` to the server, as 'Name: value' (repeatable)")
}

// access reads the headers as a load test does, with their variables.
func (f *serverFlags) access() (traffic.Access, error) {
	access := traffic.Access{APIKey: cmp.Or(f.apiKey, os.Getenv("AUTOTUNE_API_KEY"), os.Getenv("OPENAI_API_KEY")), Headers: map[string]string{}}
	var spec workload.Spec
	for _, header := range f.headers {
		if err := spec.Set("header", header); err != nil {
			return access, badInput("%w", err)
		}
	}
	secrets := spaces.Secrets{}
	spec, err := spec.TakeSecrets(secrets)
	if err != nil {
		return access, badInput("%w", err)
	}
	for name, value := range spec.Headers {
		access.Headers[name] = secrets.Expand(value)
	}
	return access, nil
}

func (f *serverFlags) servers() ([]traffic.Server, error) {
	access, err := f.access()
	if err != nil {
		return nil, err
	}
	servers, err := traffic.NewServers(f.urls, access)
	if err != nil {
		return nil, badInput("%w", err)
	}
	return servers, nil
}

type recordFlags struct {
	serverFlags
	output
	duration time.Duration
	path     string
	trace    workload.Spec
}

func newRecordCommand() *cobra.Command {
	f := &recordFlags{}
	command := &cobra.Command{
		Use:   "record (--url URL | LOG... | SCRAPE SCRAPE) -o FILE",
		Short: "Write a workload file from a running server's metrics, or from its log",
		Long: "record describes a server's real traffic in a small file, for --workload. It sends the server no load, and keeps\n" +
			"no prompt's text. It reads /metrics for a time, two saved scrapes, or logs that have each request's sizes\n" +
			"(- for standard input).",
		Example: "  autotune record --url http://localhost:8000 --duration 10m -o traffic.yaml\n" +
			"  autotune record before.txt after.txt --duration 1h -o traffic.yaml\n" +
			"  autotune record server.log -o traffic.yaml",
		Args: cobra.ArbitraryArgs,
		RunE: f.run,
	}
	f.serverFlags.register(command)
	flags := command.Flags()
	flags.DurationVar(&f.duration, "duration", 0, "how long to record from --url (default 10m), or the time that the files cover")
	flags.StringVarP(&f.path, "output", "o", "", "write to this `file` (default: standard output)")
	for _, key := range workload.Keys() {
		if key.Name == "columns" || key.Name == "time-unit" {
			flags.Func(key.Name, key.Usage, func(value string) error { return f.trace.Set(key.Name, value) })
		}
	}
	f.output.register(command)
	return command
}

func (f *recordFlags) run(command *cobra.Command, files []string) error {
	if len(files) > 0 && !slices.ContainsFunc(files, func(file string) bool { return !isURL(file) }) {
		f.urls, files = append(f.urls, files...), nil
	}
	switch {
	case (len(f.urls) == 0) == (len(files) == 0):
		return badInput("give either --url, as in --url http://localhost:8000, or a log, or two saved scrapes")
	case command.Flags().Changed("duration") && (f.duration <= 0 || f.duration > 7*24*time.Hour):
		return badInput("--duration must be positive, and at most 168h")
	}
	if err := f.checkOutput(); err != nil {
		return err
	}
	var recording *workload.Recording
	var err error
	if len(files) == 0 {
		recording, err = f.recordServers(command)
	} else if recording, err = f.readFiles(command, files); err != nil && command.Context().Err() == nil {
		err = badInput("%w", err)
	}
	if err != nil {
		return err
	}
	return cmp.Or(f.save(command, recording), command.Context().Err())
}

// checkOutput fails before a long recording, not after it, and keeps a file that is not an earlier recording.
func (f *recordFlags) checkOutput() error {
	if f.path == "" || f.path == "-" {
		f.path = ""
		return nil
	}
	writable := f.path
	switch info, err := os.Stat(f.path); {
	case err != nil:
		writable = filepath.Dir(f.path)
	case info.IsDir():
		return badInput("%s is a folder; give a file, as in -o traffic.yaml", f.path)
	case info.Mode().IsRegular() && info.Size() > 0 && !workload.IsRecording(f.path):
		return badInput("%s exists and is not an earlier recording; choose another file", f.path)
	}
	if err := unix.Access(writable, unix.W_OK); err != nil {
		return badInput("cannot write %s: %w", f.path, err)
	}
	return nil
}

func (f *recordFlags) recordServers(command *cobra.Command) (*workload.Recording, error) {
	servers, err := f.servers()
	if err != nil {
		return nil, err
	}
	duration, log := cmp.Or(f.duration, defaultRecordTime), newLogger(command.ErrOrStderr(), false)
	start, reported, failing := time.Now(), time.Time{}, false
	return traffic.Record(command.Context(), servers, duration, func(requests int, err error) {
		switch {
		case reported.IsZero():
			reported = start
			log.Info(fmt.Sprintf("recording for %s; Ctrl-C ends it early, and keeps what was seen", duration))
		case time.Since(reported) >= max(duration/10, 30*time.Second):
			reported = time.Now()
			log.Info(fmt.Sprintf("%d requests in %s", requests, time.Since(start).Round(time.Second)))
		}
		if err != nil && !failing {
			log.Warn(err.Error() + "; still trying")
		} else if err == nil && failing {
			log.Info("the server answers again")
		}
		failing = err != nil
	})
}

func (f *recordFlags) readFiles(command *cobra.Command, files []string) (*workload.Recording, error) {
	if traffic.KindOf(files[0]) == traffic.Scrape {
		return traffic.FromScrapes(files, f.duration)
	}
	var logs traffic.Logs
	for _, path := range files {
		if workload.IsRecording(path) {
			return nil, fmt.Errorf("%s is already a recording: give it to --workload", path)
		}
		var err error
		if f.trace.Columns == nil {
			err = readSource(command.Context(), path, command.InOrStdin(), func(name string, source io.Reader) error {
				text, err := diagnose.Decode(source)
				if err != nil {
					return err
				}
				return logs.ReadServerLog(command.Context(), name, text)
			})
		}
		if f.trace.File = path; f.trace.Columns != nil || errors.Is(err, traffic.ErrNoSizes) && traffic.IsTrace(path) {
			err = logs.ReadTrace(f.trace)
		}
		if err != nil {
			return nil, err
		}
	}
	return logs.Describe(f.duration)
}

func (f *recordFlags) save(command *cobra.Command, r *workload.Recording) error {
	text := r.Text()
	if f.path == "" {
		return f.write(command, r, func(w io.Writer) { _, _ = w.Write(text) })
	}
	if err := os.WriteFile(f.path, text, 0o644); err != nil {
		return err
	}
	fmt.Fprintf(command.ErrOrStderr(), "%s\nWrote %s. Tune for it with --workload %[2]s\n", text, f.path)
	return f.write(command, r, func(io.Writer) {})
}
