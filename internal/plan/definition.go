package plan

import (
	"cmp"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"autotune/internal/record"
	"autotune/internal/workload"
	"autotune/search"
	"autotune/spaces"
)

// Definition is the study's record before any trial is counted. It keeps the seed and sampler of a stored study, which
// may be nil, unless a flag names others.
func (p *Plan) Definition(stored *record.Study) record.Study {
	stored = cmp.Or(stored, &record.Study{Seed: defaultSeed})
	study := record.Study{
		Space:      p.Options.Space,
		Model:      p.Space.Model,
		Timeouts:   p.Space.Timeouts,
		Confirm:    p.Options.Confirm,
		Sequential: p.Options.Sequential,
		SpaceSize:  p.spaceSize(),
		Ablates:    p.Ablates(),
		Seed:       *cmp.Or(p.Options.Seed, &stored.Seed),
		Host:       p.Machine.Host,
		Sampler:    cmp.Or(p.Options.Sampler, stored.Sampler, search.Samplers()[0]),
		Budget:     p.Options.Trials,
		Deadline:   p.Options.Deadline,
		Version:    p.Options.Release,
		Invocation: p.invocation(),
		Compared:   p.Second != nil,
		Outcome:    record.Outcome{Limits: p.Goal.SLOs},
	}
	if jobs := p.workers.jobs; jobs > 1 {
		study.Jobs = jobs
	}
	p.Goal.Store(&study)
	if p.Space.Measure != "" {
		study.SpacePath, _ = filepath.Abs(p.Space.File)
	}
	if study.Budget == 0 && study.Deadline.IsZero() {
		study.Budget = defaultBudget
	}
	study.Engine, study.ShippedSpace = p.engineLabel(), p.Options.shippedText()
	for _, side := range p.sides() {
		study.Variables = append(study.Variables, variablesOf(side.Space)...)
	}
	if p.Second != nil {
		study.Variables = append(study.Variables, variablesOf(p.Second.Space)...)
	}
	study.Variables = slices.Compact(slices.Sorted(slices.Values(study.Variables)))
	study.Identity = p.identity(study)
	return study
}

// invocation is the user's command line. Its secrets are hidden in a copy, as the space's name what commands need.
func (p *Plan) invocation() string {
	secrets := p.Options.Workers.Secrets()
	exported := secrets.Masker(nil)
	maps.Copy(secrets, p.Space.Secrets)
	var words []string
	for i, word := range p.Options.Args {
		// Its escapes could hide a secret from the masker.
		isExtraBody := func(flag string) bool { return strings.ReplaceAll(flag, "_", "-") == "--extra-body" }
		if flag, _, joined := strings.Cut(word, "="); joined && isExtraBody(flag) {
			word = flag + "=" + p.Workload.ExtraBody
		} else if i > 0 && isExtraBody(p.Options.Args[i-1]) {
			word = p.Workload.ExtraBody
		} else if header, joined := strings.CutPrefix(word, "--header="); joined {
			word = "--header=" + workload.HiddenHeader(header)
		} else if i > 0 && p.Options.Args[i-1] == "--header" {
			word = workload.HiddenHeader(word)
		}
		words = append(words, secrets.Hide(exported.Replace(p.Space.Secrets.Masker(os.Environ()).Replace(word))))
	}
	return spaces.Command{Args: words}.Shell(secrets)
}

// variablesOf names the secrets that a space's command refers to.
func variablesOf(space *spaces.Space) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(space.Secrets)), func(name string) bool { return !space.Command.Holds("${" + name + "}") })
}
