package cli

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"time"

	"github.com/spf13/cobra"

	"autotune/internal/record"
	"autotune/internal/traffic"
)

var urlShape = regexp.MustCompile(`^(https?://|[\w.\-\[\]:]+:\d+(/|$))`)

// isURL takes localhost:8000 for one too, unless a file has that name.
func isURL(argument string) bool {
	_, err := os.Stat(argument)
	return err != nil && urlShape.MatchString(argument)
}

// metricsDiagnosis is what diagnose does with a server's URL, or with a saved scrape.
type metricsDiagnosis struct {
	serverFlags
	duration time.Duration
}

func (d *metricsDiagnosis) register(command *cobra.Command) {
	command.Flags().DurationVar(&d.duration, "duration", 10*time.Second, "how long to read the metrics of a URL")
	d.registerAccess(command)
}

func hasMetrics(source string) bool { return isURL(source) || traffic.KindOf(source) == traffic.Scrape }

// readUnlessScrape refuses a scrape that comes through a pipe, where it would pass for a log with nothing in it.
func readUnlessScrape(name string, source io.Reader, read func(name string, source io.Reader) error) error {
	buffered := bufio.NewReader(source)
	if start, _ := buffered.Peek(len("# HELP ")); string(start) == "# HELP " || string(start) == "# TYPE " {
		return errors.New("it is a scrape of metrics, not a log; give the server's URL, or save the scrape to a file and give that")
	}
	return read(name, buffered)
}

func (d *metricsDiagnosis) findings(command *cobra.Command, source string) ([]record.Finding, error) {
	health, err := d.read(command, source)
	if err != nil {
		return nil, err
	}
	findings, log := append([]record.Finding{}, health.Findings()...), newLogger(command.ErrOrStderr(), false)
	if health.SinceStart {
		log.Info("the counters did not move, so they are judged over the server's whole life")
	}
	if len(findings) == 0 {
		log.Info("metrics can show KV pressure, stalled answers and ineffective speculation; the server's log shows more")
	}
	return findings, nil
}

func (d *metricsDiagnosis) read(command *cobra.Command, source string) (traffic.Health, error) {
	if !isURL(source) {
		page, err := traffic.ReadScrape(source)
		if err != nil {
			return traffic.Health{}, badInput("%w", err)
		}
		return traffic.HealthOf(page), nil
	}
	d.urls = []string{source}
	servers, err := d.servers()
	if err != nil {
		return traffic.Health{}, err
	}
	fmt.Fprintf(command.ErrOrStderr(), "Reading the metrics of %s for %s\n", servers[0], d.duration)
	return traffic.ReadHealth(command.Context(), servers[0], d.duration)
}
