package evidence

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"mvdan.cc/sh/v3/syntax"

	"autotune/internal/record"
	"autotune/probe"
	"autotune/spaces"
)

// Setup is what it takes to repeat a study. What an earlier release did not record is absent.
type Setup struct {
	Invocation string `json:"invocation,omitempty"`
	// Repeat is the invocation as it would make the study anew. A re-ranking has none, as that would have the old goal.
	Repeat  string     `json:"repeat,omitempty"`
	Version string     `json:"version,omitempty"`
	Started time.Time  `json:"started,omitzero"`
	Host    probe.Host `json:"host"`
	// Workload is the load as calibration fixed it.
	Workload string `json:"workload,omitempty"`
	Sampler  string `json:"sampler"`
	Confirm  int    `json:"confirm"`
	// Sequential says that pairs ran until the answer was clear. Confirm is then only what was planned for.
	Sequential bool `json:"sequential,omitempty"`
	// Variables are the secrets that its commands refer to.
	Variables []string `json:"variables,omitempty"`
	// Identity is all that a resume compares: engine, model, GPUs, seed, limits, space and workload.
	Identity map[string]string `json:"identity"`
}

func setupOf(s *record.Snapshot) Setup {
	study := s.Study
	setup := Setup{
		Invocation: study.Invocation, Version: study.Version, Host: study.Host,
		Sampler: study.Sampler, Confirm: study.Confirm, Sequential: study.Sequential, Variables: study.Variables, Identity: study.Identity,
	}
	if first := s.Trial(study.FirstTrial); first != nil {
		setup.Started = first.Started
	}
	if baseline := s.Trial(study.Outcome.Baseline); baseline != nil && baseline.Calibration != nil {
		setup.Workload = baseline.Calibration.Spec.String()
	}
	if !study.Outcome.Reranked {
		setup.Repeat = repeatCommand(s, setup.Started)
	}
	return setup
}

// repeatCommand is the invocation with a new folder, as the old one would resume, and with --until turned into --time.
// It adds what a resumed study took from its store.
func repeatCommand(s *record.Snapshot, started time.Time) string {
	line := s.Study.Invocation
	var words []string // as written, with their quotes
	for word, err := range syntax.NewParser().WordsSeq(strings.NewReader(line)) {
		if err != nil {
			return ""
		}
		words = append(words, line[word.Pos().Offset():word.End().Offset()])
	}
	if len(words) < 2 || words[1] == "compare" || s.Study.Compared { // each comparison is made afresh
		return line
	}
	var kept []string
	for i := 0; i < len(words); i++ {
		flag, value, joined := strings.Cut(strings.Trim(words[i], "'"), "=")
		if !joined && i+1 < len(words) {
			value = strings.Trim(words[i+1], "'")
		}
		_, noInstant := time.Parse(time.RFC3339, strings.ToUpper(value))
		if flag == "--until" && noInstant == nil && !started.IsZero() {
			kept = append(kept, "--time="+s.Study.Deadline.Sub(started).Round(time.Second).String())
		} else if !slices.Contains([]string{"--study", "--seed", "--sampler"}, flag) {
			kept = append(kept, words[i])
			continue
		}
		if !joined {
			i++
		}
	}
	folder, _ := filepath.Abs(s.Dir) // it may be "."
	added := []string{"--sampler", s.Study.Sampler, "--seed", fmt.Sprint(s.Study.Seed), "--study", filepath.Base(folder) + "-again"}
	return strings.Join(kept, " ") + " " + spaces.Command{Args: added}.Shell(nil)
}
