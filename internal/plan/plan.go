// Package plan turns flags and a space into a Plan, checking all that can be checked without a launch.
// A study, a comparison, check and the daemon's submit all start here. It writes nothing.
package plan

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/hashicorp/go-hclog"

	"autotune/internal/engine"
	"autotune/internal/feasibility"
	"autotune/internal/record"
	"autotune/internal/trial"
	"autotune/internal/worker"
	"autotune/internal/workload"
	"autotune/spaces"
)

// DefaultRoot holds the studies that were given no folder.
const DefaultRoot = "autotune-studies"

// Plan is what a study will do. Nothing changes it once it is made, so any goroutine may read it.
type Plan struct {
	Options Options
	Dir     string // the study's folder
	Made    time.Time

	Space    *spaces.Space     // adapted to the installed engine
	Engine   *engine.Installed // nil when no server is launched
	Goal     Goal
	Quality  *Quality // nil where it is not checked
	Workload workload.Spec
	Baseline Launch          // the user's own command
	Second   *Launch         // of a comparison
	Prior    []*record.Trial // of the study that --warm-start names, its baseline first
	Tries    []spaces.Config // the changes to the baseline that --try names

	// Sizing is what was known of the model and the GPUs before any launch.
	Sizing  feasibility.Input
	Machine trial.Machine // the first host

	changes, warnings []string // for the user to read before the first launch
	workers           workers
	adapted           *engine.Adapted
	perGPU            bool    // a configuration's load is in proportion to its GPUs
	variants          []*Plan // one for each of the space's Variants
	listedAs          string  // a variant's name under the space's engines
}

// New plans a study, and returns the workers that it surveyed for it.
func New(ctx context.Context, options Options, log hclog.Logger) (*Plan, *worker.Pool, error) {
	return planner{options: options, log: log}.load(ctx)
}

// planner makes a Plan, and is the only code that writes to one.
type planner struct {
	options Options
	log     hclog.Logger
	// offline leaves other machines uncontacted. lenient makes what a check can do without a mere warning.
	offline, lenient bool
}

func (b planner) load(ctx context.Context) (*Plan, *worker.Pool, error) {
	space, err := b.options.loadSpace(os.Environ())
	if err != nil {
		return nil, nil, err
	}
	return b.search(ctx, space)
}

func (b planner) search(ctx context.Context, space *spaces.Space) (*Plan, *worker.Pool, error) {
	p, err := b.readAsBegun(space)
	if err != nil {
		return nil, nil, err
	}
	pool, err := b.survey(ctx, p)
	if err != nil {
		return nil, nil, err
	}
	metricsErr := p.checkGPUMetrics()
	if b.lenient {
		metricsErr = nil
	}
	var priorErr error
	p.Prior, priorErr = readPrior(p)
	if err := errors.Join(metricsErr, p.checkSearchable(), priorErr); err != nil {
		return nil, nil, err
	}
	for _, text := range b.options.Try {
		changes, err := p.readTry(text)
		if err != nil {
			return nil, nil, InputErrorf("--try %q: %w", text, err)
		}
		p.Tries = append(p.Tries, changes)
	}
	p.Tries = append(p.Tries, p.firstTries()...)
	return p, pool, nil
}

// read fills in what needs no machine.
func (b planner) read(space *spaces.Space) (*Plan, error) {
	server, space, err := engine.ForSpace(space)
	if err != nil {
		return nil, err
	}
	p := &Plan{Options: b.options, Made: time.Now(), Space: space}
	if server != nil {
		p.Engine = server.Defaults(os.Environ())
	}
	var goalErr, workloadErr, qualityErr error
	p.Quality, qualityErr = readQuality(space, b.options)
	p.Goal, goalErr = readGoal(space, b.options)
	p.Workload, workloadErr = readWorkload(space, b.options)
	if contents := p.Workload.Contents; contents != nil && space.Measure == "" {
		p.warnings = append(p.warnings, contents.Notes...)
	}
	if p.Goal.SearchesLoad() {
		p.Workload.Concurrency = 0 // the rate is what is sought
	}
	if err := errors.Join(b.fillModel(space, server), goalErr, workloadErr, qualityErr, checkSampler(b.options.Sampler)); err != nil {
		return nil, err
	}
	if !p.Goal.Calibration(time.Time{}).Saturate {
		p.Workload = p.Workload.AtRecordedRate()
	}
	p.Dir = cmp.Or(b.options.Dir, p.defaultDir())
	return p, nil
}

func (b planner) fillModel(space *spaces.Space, server *engine.Engine) error {
	space.Model = space.Secrets.Hide(cmp.Or(b.options.Model, space.Model))
	placed := space.Command.Holds(engine.ModelPlaceholder)
	switch {
	case placed && space.Model == "" && b.lenient:
		return nil
	case placed && space.Model == "":
		return InputErrorf("%s does not set a model: give --model MODEL, or write model: in a space file of your own", space.File)
	case !placed && b.options.Model != "" && server != nil && server.RequestModel(space) == "" && !space.Command.Holds(space.Model):
		return space.Errorf(space.CommandLine, "--model has no effect, as the command has no {model}")
	}
	space.Command = space.Command.Fill(engine.ModelPlaceholder, space.Model)
	return nil
}

var unsafeInFolderName = regexp.MustCompile(`[^\w.]+`)

// defaultDir is readable, and ends in a digest that tells apart names that read alike.
func (p *Plan) defaultDir() string {
	space, objective := filepath.Clean(p.Options.Space), p.Goal.String()
	if here, err := os.Getwd(); err == nil && filepath.IsAbs(space) {
		space, _ = filepath.Rel(here, space)
	}
	digest := sha256.Sum256([]byte(space + "\x00" + p.Space.Model + "\x00" + objective))
	var parts []string
	for _, part := range []string{strings.TrimSuffix(filepath.Base(space), filepath.Ext(space)), filepath.Base(p.Space.Model), objective} {
		if part = strings.Trim(unsafeInFolderName.ReplaceAllString(part, "-"), "-."); part != "" {
			parts = append(parts, part[:min(len(part), 48)])
		}
	}
	return filepath.Join(DefaultRoot, fmt.Sprintf("%s-%x", strings.Join(parts, "-"), digest[:3]))
}
