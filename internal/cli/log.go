package cli

import (
	"io"
	"os"
	"path/filepath"

	"github.com/hashicorp/go-hclog"
)

func newLogger(out io.Writer, verbose bool) hclog.InterceptLogger {
	level := hclog.Info
	if verbose {
		level = hclog.Debug
	}
	return hclog.NewInterceptLogger(&hclog.LoggerOptions{Output: out, Level: level, TimeFormat: "15:04:05"})
}

// alsoLogToFile keeps every step in the study's folder, until the function that it returns is called.
func alsoLogToFile(log hclog.InterceptLogger, dir string) (stop func()) {
	file, err := os.OpenFile(filepath.Join(dir, "autotune.log"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o644)
	if err != nil {
		log.Warn("cannot write the log file", "error", err)
		return func() {}
	}
	sink := hclog.NewSinkAdapter(&hclog.LoggerOptions{Output: file, Level: hclog.Debug})
	log.RegisterSink(sink)
	return func() {
		log.DeregisterSink(sink)
		file.Close()
	}
}
