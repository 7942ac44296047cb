package study

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"autotune/internal/record"
	"autotune/internal/store"
	"autotune/search"
	"autotune/spaces"
)

const measureKey, gpusKey = "measure command", "GPUs"

// openStore creates the study, or takes up the stored one if it is the same.
func (s *Study) openStore(ctx context.Context) error {
	dir := s.dir()
	opened, err := store.Open(ctx, dir)
	if err != nil {
		return err
	}
	s.store = opened
	s.state, err = opened.Load()
	if errors.Is(err, store.ErrNoStudy) {
		s.state = &record.Snapshot{Dir: dir, Running: true, Study: record.Study{Seed: defaultSeed}}
	} else if err != nil {
		return err
	}
	stored := s.state.Study
	hideStoredSecrets(stored.Identity)
	wanted := s.definition(stored)
	if before := stored.Identity[gpusKey]; before != "" && s.sameGPUs(before, wanted.Identity[gpusKey]) {
		wanted.Identity[gpusKey] = before
	}
	changes := differences(stored.Identity, wanted.Identity)
	switch measured := stored.Outcome.Baseline != 0; {
	case measured && len(changes) > 0:
		return inputErrorf("cannot resume the study in %s, as its trials would not be comparable with new ones. What changed:\n  %s\nUndo that, or name a new folder with --study",
			dir, strings.Join(changes, "\n  "))
	case len(changes) > 0 || !measured && stored.Outcome.Ended != "":
		// Nothing was measured, so whatever the user has mended deserves a fresh start.
		wanted.FirstTrial = len(s.state.Trials) + 1
	default:
		wanted.FirstTrial = stored.FirstTrial
	}
	s.state.Study = wanted
	s.decide()
	if proof := stored.Outcome.Confirmation; proof != nil && (!s.options.Lossless || proof.Lossy == nil) {
		s.state.Study.Outcome.Confirmation = proof // it stands until the search goes on
	}
	return s.store.Save(&s.state.Study)
}

// definition keeps the stored seed and sampler unless a flag names others.
func (s *Study) definition(stored record.Study) record.Study {
	study := record.Study{
		Space:        s.options.Space,
		Model:        s.space.Model,
		Objective:    s.goal.first(),
		SLOs:         s.goal.slos,
		NoGuardRails: !s.goal.guardRails,
		Timeouts:     s.space.Timeouts,
		Confirm:      s.options.Confirm,
		Seed:         *cmp.Or(s.options.Seed, &stored.Seed),
		Host:         s.machine.Host,
		Sampler:      cmp.Or(s.options.Sampler, stored.Sampler, search.Samplers()[0]),
		Budget:       s.options.Trials,
		Deadline:     s.options.Deadline,
		Version:      s.options.Release,
		Invocation:   s.invocation(),
	}
	if jobs := s.pool.Jobs(); jobs > 1 {
		study.Jobs = jobs
	}
	if len(s.goal.objectives) > 1 {
		study.Second = &s.goal.objectives[1]
	}
	if s.space.Measure != "" {
		study.SpacePath, _ = filepath.Abs(s.space.File)
	}
	if study.Budget == 0 && study.Deadline.IsZero() {
		study.Budget = defaultBudget
	}
	if s.engine != nil {
		study.Engine = strings.TrimSpace(s.engine.Name + " " + s.engine.Version)
	}
	study.Variables = variablesOf(s.space)
	study.Identity = s.identity(study)
	return study
}

// invocation is the user's command line. Its secrets are hidden in a copy, as the space's name what commands need.
func (s *Study) invocation() string {
	secrets := s.options.Workers.Secrets()
	exported := secrets.Masker(nil)
	maps.Copy(secrets, s.space.Secrets)
	var words []string
	for i, word := range s.options.Args {
		// Its escapes could hide a secret from the masker.
		isExtraBody := func(flag string) bool { return strings.ReplaceAll(flag, "_", "-") == "--extra-body" }
		if flag, _, joined := strings.Cut(word, "="); joined && isExtraBody(flag) {
			word = flag + "=" + s.workload.ExtraBody
		} else if i > 0 && isExtraBody(s.options.Args[i-1]) {
			word = s.workload.ExtraBody
		}
		words = append(words, secrets.Hide(exported.Replace(s.space.Secrets.Masker(os.Environ()).Replace(word))))
	}
	return spaces.Command{Args: words}.Shell(secrets)
}

// variablesOf names the secrets that a space's command refers to.
func variablesOf(space *spaces.Space) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(space.Secrets)), func(name string) bool { return !space.Command.Holds("${" + name + "}") })
}

// identity leaves out what may change freely: the budget, the sampler, timeouts, and the values of secrets.
// Its keys and their texts are part of the store's format.
func (s *Study) identity(study record.Study) map[string]string {
	command := s.space.Command
	command.Env = slices.Sorted(slices.Values(command.Env))
	identity := map[string]string{
		"engine version": study.Engine,
		"model":          study.Model,
		"command":        command.Shell(s.space.Secrets),
		"objective":      s.goal.String(),
		"guard rails":    map[bool]string{true: "on", false: "off"}[s.goal.guardRails],
		"seed":           strconv.FormatUint(study.Seed, 10),
		gpusKey:          s.gpuIdentity(),
		"constraints":    joinSorted(s.space.Constraints()),
	}
	var slos []string
	for _, slo := range s.goal.slos {
		slos = append(slos, fmt.Sprintf("%s %s %.12g", slo.Metric, slo.Op, slo.Limit))
	}
	identity["SLOs"] = joinSorted(slos)
	for _, p := range s.space.Params {
		description := p.String()
		if p.Default != nil {
			description += ", default " + p.Default.String()
		}
		identity["space parameter "+p.Name] = description
	}
	if s.space.Measure != "" {
		// A script can hide a secret in ways that masking would miss, so only its digest is kept.
		digest := sha256.Sum256([]byte(s.space.Secrets.Masker(nil).Replace(s.space.Measure)))
		identity[measureKey] = fmt.Sprintf("digest %x", digest[:6])
	} else {
		maps.Copy(identity, s.workloadIdentity())
	}
	maps.DeleteFunc(identity, func(_, text string) bool { return text == "" })
	return identity
}

func (s *Study) workloadIdentity() map[string]string {
	load := s.workload
	load.Timeout, load.Duration, load.File, load.Contents = 0, 0, "", nil
	var fields map[string]json.RawMessage
	encoded, _ := json.Marshal(load) // a plain struct
	_ = json.Unmarshal(encoded, &fields)
	identity := map[string]string{}
	for key, value := range fields {
		identity["workload "+strings.ReplaceAll(key, "_", "-")] = strings.Trim(string(value), `"`)
	}
	if contents := s.workload.Contents; contents != nil {
		identity["workload file"] = fmt.Sprintf("%d requests with digest %.12s", contents.Requests, contents.Digest)
	}
	if s.workload.Duration > 0 {
		identity["workload duration"] = s.workload.Duration.String()
	}
	return identity
}

func joinSorted(texts []string) string {
	return strings.Join(slices.Sorted(slices.Values(texts)), "; ")
}

func differences(before, after map[string]string) []string {
	all := maps.Clone(after)
	maps.Copy(all, before)
	var changes []string
	for _, key := range slices.Sorted(maps.Keys(all)) {
		if before[key] != after[key] {
			changes = append(changes, fmt.Sprintf("%s: was %s, is now %s", key, cmp.Or(before[key], "not set"), cmp.Or(after[key], "not set")))
		}
	}
	return changes
}
