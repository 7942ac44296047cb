package workload

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"gopkg.in/yaml.v3"

	"autotune/internal/textfile"
	"autotune/spaces"
)

const (
	recordingKey      = "autotune-recording"
	recordingFormat   = 1
	maxRecordingBytes = 1 << 20
)

var recordingMark = regexp.MustCompile(`(?m)^` + recordingKey + `:`)

// Text is the recording's file.
func (r *Recording) Text() []byte {
	var b bytes.Buffer
	fmt.Fprintf(&b, "# A server's traffic, for --workload. You may edit it.\n%s: %d\n", recordingKey, recordingFormat)
	line := func(key string, value any, comment string) {
		encoded, _ := yaml.Marshal(value) // a number or a string
		if text := strings.TrimSpace(string(encoded)); !slices.Contains([]string{"0", "0s", `""`, "null"}, text) || key == "prefix-hit-rate" && text == "0" {
			fmt.Fprintln(&b, strings.TrimSuffix(fmt.Sprintf("%-24s # %s", key+": "+text, comment), " # "))
		}
	}
	line("source", r.Source, "where it was recorded")
	line("duration", r.Duration, "of the recording")
	line("requests", r.Requests, "that were seen")
	line("replicas", r.Replicas, "every rate is that of one")
	line("rate", r.Rate, "requests a second, on average; this is what is sent")
	line("peak-rate", r.PeakRate, "in the busiest peak-window; send it with --rate")
	line("peak-window", r.PeakWindow, "")
	line("burstiness", r.Burstiness, "of the gaps between requests; 1 is Poisson")
	line("prompt-token-rate", r.PromptTokenRate, "tokens a second")
	line("output-token-rate", r.OutputTokenRate, "tokens a second")
	line("prefix-hit-rate", r.PrefixHitRate, "share of the prompt tokens that were in the cache")
	for i, l := range []Lengths{r.Prompt, r.Output} {
		if l != nil {
			fmt.Fprintf(&b, "%-24s # share of the requests, by length; the mean was %d\n", []string{"prompt-tokens:", "output-tokens:"}[i], roundedMean(l))
		}
		for _, part := range l {
			fmt.Fprintf(&b, "  %s: %s%%\n", lengths{low: part.Low, high: part.High}, strconv.FormatFloat(Significant(100*part.Share), 'f', -1, 64))
		}
	}
	if r.Notes != nil {
		notes := yaml.NewEncoder(&b)
		notes.SetIndent(2)
		_, _ = notes.Encode(map[string][]string{"notes": r.Notes}), notes.Close() // a buffer takes all
	}
	return trailingSpaces.ReplaceAll(b.Bytes(), nil)
}

var trailingSpaces = regexp.MustCompile(`(?m) +$`)

// Head returns the start of a regular file as text, decoded as a workload file is. It is empty if that fails.
func Head(path string, most int64) string {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() { // opening a pipe could block forever
		return ""
	}
	file, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer file.Close()
	text, err := decode(file)
	if err != nil {
		return ""
	}
	head, _ := io.ReadAll(io.LimitReader(text, most))
	return textfile.Normalize(string(head))
}

// IsRecording reports whether a file is one.
func IsRecording(path string) bool { return recordingMark.MatchString(Head(path, sniffBytes)) }

// setFile reads a recording at once, as it is small enough to travel in the Spec.
func (s *Spec) setFile(path string) (err error) {
	if !IsRecording(path) {
		return into(&s.File, nonEmpty)(path)
	}
	text := Head(path, 2*maxRecordingBytes)
	if len(text) > maxRecordingBytes {
		return fmt.Errorf("%s: the recording is larger than the limit of %d MiB", path, maxRecordingBytes>>20)
	}
	if s.Recording, err = parseRecording(text); errors.As(err, new(lineError)) {
		return fmt.Errorf("%s:%w", path, err)
	} else if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

func parseRecording(text string) (*Recording, error) {
	var document yaml.Node
	if err := yaml.Unmarshal([]byte(text), &document); err != nil {
		return nil, err
	}
	r := &Recording{}
	scalar := func(set func(string) error) func(*yaml.Node) error {
		return func(n *yaml.Node) error { return set(n.Value) }
	}
	anyDuration := func(value string) (time.Duration, error) { return time.ParseDuration(value) }
	keys := map[string]func(*yaml.Node) error{
		recordingKey: func(n *yaml.Node) error {
			if n.Value != strconv.Itoa(recordingFormat) {
				return fmt.Errorf("it has format %s, and this autotune reads %d; upgrade autotune", n.Value, recordingFormat)
			}
			return nil
		},
		"source":            scalar(into(&r.Source, nonEmpty)),
		"duration":          scalar(into(&r.Duration, anyDuration)),
		"requests":          scalar(into(&r.Requests, wholeNumber(0, math.MaxInt))),
		"replicas":          scalar(into(&r.Replicas, wholeNumber(1, maxConcurrency))),
		"rate":              scalar(into(&r.Rate, number(minRate, maxRate))),
		"peak-rate":         scalar(into(&r.PeakRate, number(0, math.MaxInt32))),
		"peak-window":       scalar(into(&r.PeakWindow, anyDuration)),
		"burstiness":        scalar(into(&r.Burstiness, number(0.1, 5))),
		"prompt-token-rate": scalar(into(&r.PromptTokenRate, number(0, math.MaxInt32))),
		"output-token-rate": scalar(into(&r.OutputTokenRate, number(0, math.MaxInt32))),
		"prefix-hit-rate": scalar(into(&r.PrefixHitRate, func(value string) (*float64, error) {
			rate, err := share(value)
			return &rate, err
		})),
		"prompt-tokens": r.Prompt.parse,
		"output-tokens": r.Output.parse,
		"notes":         func(n *yaml.Node) error { return n.Decode(&r.Notes) },
	}
	if len(document.Content) == 0 || document.Content[0].Kind != yaml.MappingNode {
		return nil, errors.New("a recording must be a YAML mapping")
	}
	seen := map[string]bool{}
	for pair := range slices.Chunk(document.Content[0].Content, 2) {
		key, line := normalize(pair[0].Value), pair[0].Line
		if keys[key] == nil {
			return nil, lineError{line, fmt.Errorf("unknown key %q%s", key, spaces.DidYouMean(key, slices.Sorted(maps.Keys(keys))))}
		} else if seen[key] {
			return nil, lineError{line, fmt.Errorf("%s is listed twice", key)}
		}
		seen[key] = true
		if err := keys[key](pair[1]); errors.As(err, new(lineError)) {
			return nil, err
		} else if err != nil {
			return nil, lineError{line, fmt.Errorf("%s: %w", key, err)}
		}
	}
	if r.Prompt == nil && r.Output == nil && r.Rate == 0 && r.OutputTokenRate == 0 {
		return nil, errors.New("the recording has neither lengths nor a rate")
	}
	return r, nil
}

// parse reads one length, or lines such as "100-200: 40%".
func (l *Lengths) parse(n *yaml.Node) error {
	pairs := n.Content
	if n.Kind == yaml.ScalarNode {
		pairs = []*yaml.Node{n, {Value: "100%"}}
	} else if n.Kind != yaml.MappingNode {
		return errors.New(`write one length, or lines such as "100-200: 40%"`)
	}
	for pair := range slices.Chunk(pairs, 2) {
		from, to, _ := strings.Cut(pair[0].Value, "-")
		low, lowErr := wholeNumber(1, maxTokens)(strings.TrimSpace(from))
		high, highErr := wholeNumber(max(low, 1), maxTokens)(strings.TrimSpace(cmp.Or(to, from)))
		part, shareErr := share(pair[1].Value)
		if err := cmp.Or(lowErr, highErr, shareErr); err != nil {
			return lineError{pair[0].Line, err}
		}
		*l = append(*l, Range{low, high, part})
	}
	if total := l.total(); math.Abs(total-1) > 0.02 {
		return fmt.Errorf("the shares add up to %.4g%%, not 100%%", 100*total)
	}
	return nil
}

// share reads 0.4 or 40%.
func share(value string) (float64, error) {
	if percent, found := strings.CutSuffix(value, "%"); found {
		x, err := number(0, 100)(strings.TrimSpace(percent))
		return x / 100, err
	}
	return number(0, 1)(value)
}
