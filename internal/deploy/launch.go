package deploy

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"autotune/internal/engine"
	"autotune/internal/record"
	"autotune/internal/report"
	"autotune/objectives"
	"autotune/spaces"
)

// The reasons for which a study has no launch to give, other than a wrong choice.
var (
	ErrNoResult   = errors.New("the study has no result yet")
	ErrInfeasible = errors.New("there is no launch to export")
)

// Choice picks a study's command. The zero Choice is the best.
type Choice struct {
	Trial    int
	Lossless bool
}

// Launch is one command of a study. Its JSON is a promise to other programs.
type Launch struct {
	Argv    []string          `json:"argv"`
	Env     map[string]string `json:"env"`
	Secrets []string          `json:"secrets"` // the variables that stand as ${NAME} in both
	record.Configuration
	Verdict record.Verdict `json:"verdict"`
	Gain    *report.Gain   `json:"gain,omitempty"`
	Trial   int            `json:"trial,omitempty"`
	Lossy   []string       `json:"lossy,omitempty"`
	Notes   []string       `json:"notes,omitempty"`

	command spaces.Command
	secrets spaces.Secrets
	flags   engine.Flags
	gpus    int
	about   []string
}

// HasCommand is false for a study that launches no server. Its launch has parameters alone, and no file.
func HasCommand(s *record.Snapshot) bool { return len(s.Trials) == 0 || s.Trials[0].Command != "" }

// Choose returns the launch that is asked for.
func Choose(s *record.Snapshot, choice Choice) (*Launch, error) {
	l, err := choose(s, choice)
	if err != nil {
		return nil, err
	}
	if !HasCommand(s) {
		l.Argv, l.Env, l.Secrets = []string{}, map[string]string{}, []string{}
		return l, nil
	}
	if l.command, l.secrets, err = readCommand(l.Command); err != nil {
		return nil, fmt.Errorf("the stored command cannot be read: %w", err)
	}
	l.Argv, l.Env, l.Secrets = l.command.Args, map[string]string{}, append([]string{}, slices.Sorted(maps.Keys(l.secrets))...)
	for _, assignment := range l.command.Env {
		name, value, _ := strings.Cut(assignment, "=")
		l.Env[name] = value
	}
	l.flags = engine.Recorded(s.Study.Engine, l.command).Read(l.command)
	// A comparison records the version of its first command alone.
	if first, _, err := readCommand(s.Trials[0].Command); err == nil && first.Args[0] != l.Argv[0] {
		l.flags.Version = ""
	}
	context := 0
	for _, t := range s.Trials {
		if t.Command == l.Command {
			l.gpus, context = max(l.gpus, len(t.GPUs)), t.Context
		}
	}
	if context > 0 {
		l.Notes = append(l.Notes, fmt.Sprintf("the context length was lowered to %d tokens so that the server starts", context))
	}
	if len(l.Lossy) > 0 {
		l.Notes = append(l.Notes, "this is lossy, and may change the model's answers: "+strings.Join(l.Lossy, ", "))
	}
	l.about = slices.Insert(l.about, 0, fmt.Sprintf("%s for %s, from the study in %s.", mark, l.flags.Label(), s.Dir))
	return l, nil
}

func choose(s *record.Snapshot, choice Choice) (*Launch, error) {
	best, outcome := report.BestOf(s), s.Study.Outcome
	switch {
	case choice.Trial != 0 && s.Trial(choice.Trial) == nil:
		return nil, fmt.Errorf("there is no trial %d: the study has %d", choice.Trial, len(s.Trials))
	case choice.Trial != 0:
		return ofTrial(s, s.Trial(choice.Trial), "as asked for"), nil
	case !s.HasResult():
		return nil, ErrNoResult
	case best.Verdict == record.Infeasible:
		return nil, fmt.Errorf("nothing started or met the limits, so %w", ErrInfeasible)
	case choice.Lossless && len(best.Lossy) > 0:
		t := s.Lossless()
		if t == nil || len(t.Lossy) > 0 || t.Role == nil && objectives.Unmet(outcome.Limits, t.Metrics) != nil {
			return nil, fmt.Errorf("no lossless trial met the limits, so %w", ErrInfeasible)
		}
		l := ofTrial(s, t, "the best with no lossy setting")
		l.Configuration = *best.Lossless
		return l, nil
	}
	l := ofBest(best)
	if outcome.Ended == "" {
		l.Notes = append(l.Notes, "the study has not ended, so this is the best so far")
	}
	return l, nil
}

func ofBest(best report.Best) *Launch {
	l := &Launch{Configuration: best.Configuration, Verdict: best.Verdict, Gain: &best.Gain, Trial: best.Trial, Lossy: best.Lossy}
	conclusion := report.Conclusion(best)
	switch best.Verdict {
	case record.KeepBaseline:
		l.Gain, conclusion = nil, string(best.Verdict)+"; this is the baseline, as nothing was shown to beat it on "+best.Objective
	case record.Unconfirmed:
		if best.Gain.Pairs < 2 && best.Gain.Estimate > 0 {
			conclusion += fmt.Sprintf("; gain on %s %.3fx, with too few fresh launches to confirm it", best.Objective, best.Gain.Estimate)
		}
	case record.Regressed, record.NoDifference:
		l.Notes = append(l.Notes, "this is the second command, which was not shown to be better; the first is trial 1")
	}
	if best.Unmet != nil {
		l.Notes = append(l.Notes, "it fails "+strings.Join(best.Unmet, " and "))
	}
	l.about = []string{"Verdict: " + conclusion + "."}
	return l
}

// ofTrial claims nothing of the study's confirmation, which is about another command or other launches.
func ofTrial(s *record.Snapshot, t *record.Trial, why string) *Launch {
	l := &Launch{Configuration: report.TrialsOf(s)[t.Number-1].Configuration, Verdict: record.Unconfirmed, Trial: t.Number, Lossy: t.Lossy}
	conclusion := fmt.Sprintf("Verdict: %s; this is trial %d, %s", l.Verdict, t.Number, why)
	if gain, ok := s.Study.Objective.Gain(s.Trial(s.Study.Outcome.Baseline).Configuration().Metrics, t.Metrics); ok {
		l.Gain = &report.Gain{Estimate: gain}
		conclusion += fmt.Sprintf("; gain on %s %.3fx, from one launch", s.Study.Objective, gain)
	}
	l.about = []string{conclusion + "."}
	switch unmet := objectives.Unmet(s.Study.Outcome.Limits, t.Metrics); {
	case t.Failure != nil:
		l.Notes = append(l.Notes, fmt.Sprintf("this trial failed (%s)", t.Failure.Code))
	case t.State != record.OK:
		l.Notes = append(l.Notes, fmt.Sprintf("this trial was not measured to the end (%s)", t.State))
	case unmet != nil:
		l.Notes = append(l.Notes, "this trial fails "+strings.Join(unmet, " and "))
	}
	return l
}
