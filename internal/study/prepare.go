package study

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
	"autotune/internal/record"
	"autotune/internal/trial"
	"autotune/internal/worker"
	"autotune/internal/workload"
	"autotune/probe"
	"autotune/spaces"
)

// DefaultRoot holds the studies that were given no folder.
const DefaultRoot = "autotune-studies"

// keeper is where trials are saved.
type keeper interface {
	Save(*record.Study, ...*record.Trial) error
	Close()
}

// Study is a checked study that holds its store.
type Study struct {
	options  Options
	space    *spaces.Space
	goal     goal
	workload workload.Spec
	engine   *engine.Installed // nil when no server is launched
	notes    []string          // how the space was fitted to the engine

	pool *worker.Pool
	// machine is the first host's, and reader this machine's if trials run here.
	machine   trial.Machine
	firstHost string
	reader    *probe.Reader
	unvisited bool // the workers are other machines, which a mere check does not reach
	sizing    sizing

	unnamed unnamed

	prior []*record.Trial // of the study that warms this one up

	fleet    *fleet          // while launches are under way
	setAside []spaces.Config // for this run
	// undecided says that trials have ended since the outcome was decided.
	undecided bool
	decided   time.Time
	deciding  time.Duration

	begun    time.Time
	observer Observer
	store    keeper
	state    *record.Snapshot
	log      hclog.Logger
}

// Prepare checks all that can be checked without a launch, and opens or creates the store.
func Prepare(ctx context.Context, options Options, log hclog.Logger) (*Study, error) {
	space, err := options.loadSpace()
	if err != nil {
		return nil, err
	}
	return prepare(ctx, space, options, log, nil)
}

func (o Options) loadSpace() (*spaces.Space, error) {
	if o.SpaceText != nil {
		return spaces.Parse(o.Space, o.SpaceText, os.Environ())
	}
	return spaces.Load(o.Space, os.Environ())
}

// prepare takes a comparison's second side, which it fits to the workers too.
func prepare(ctx context.Context, space *spaces.Space, options Options, log hclog.Logger, second func(worker.Host) error) (*Study, error) {
	s := &Study{options: options, log: log, space: space, begun: time.Now()}
	server, err := s.readSpace()
	if err != nil {
		return nil, err
	}
	if err = s.survey(ctx, server, second); err == nil {
		if err = s.checkGPUMetrics(); second == nil {
			err = errors.Join(err, s.checkSearchable(), s.readPrior())
		}
	}
	if err == nil {
		s.readModel()
		err = s.openStore(ctx)
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// Close releases the store and the GPU driver.
func (s *Study) Close() {
	s.reader.Close()
	if s.store != nil {
		s.store.Close()
	}
}

// Snapshot is the study as it stands. It changes while Run runs.
func (s *Study) Snapshot() *record.Snapshot { return s.state }

func (s *Study) readSpace() (server *engine.Engine, err error) {
	if server, err = engine.Of(s.space); err != nil {
		return nil, err
	}
	var goalErr, workloadErr error
	s.goal, goalErr = readGoal(s.space, s.options)
	s.workload, workloadErr = readWorkload(s.space, s.options)
	if s.goal.searchesLoad() {
		s.workload.Concurrency = 0 // a rate is what is sought
	}
	return server, errors.Join(s.fillModel(server), goalErr, workloadErr, checkSampler(s.options.Sampler))
}

func (s *Study) fillModel(server *engine.Engine) error {
	space := s.space
	space.Model = space.Secrets.Hide(cmp.Or(s.options.Model, space.Model))
	placed := space.Command.Holds(engine.ModelPlaceholder)
	switch {
	case placed && space.Model == "" && s.unnamed.checking:
		return nil
	case placed && space.Model == "":
		return inputErrorf("%s names no model: give --model MODEL, or write model: in a space file of your own", space.File)
	case !placed && s.options.Model != "" && server != nil && server.RequestModel(space) == "" && !space.Command.Holds(space.Model):
		return space.Errorf(space.CommandLine, "--model has no effect, as the command has no {model}")
	}
	space.Command = space.Command.Fill(engine.ModelPlaceholder, space.Model)
	return nil
}

// dialect is nil, as an interface, when there is no engine.
func (s *Study) dialect() spaces.Dialect {
	if s.engine == nil {
		return nil
	}
	return s.engine
}

var unsafeInFolderName = regexp.MustCompile(`[^\w.]+`)

func (s *Study) dir() string { return cmp.Or(s.options.Dir, s.defaultDir()) }

// defaultDir is readable, and ends in a digest that tells apart names that read alike.
func (s *Study) defaultDir() string {
	space, objective := filepath.Clean(s.options.Space), s.goal.String()
	if here, err := os.Getwd(); err == nil && filepath.IsAbs(space) {
		space, _ = filepath.Rel(here, space)
	}
	digest := sha256.Sum256([]byte(space + "\x00" + s.space.Model + "\x00" + objective))
	var parts []string
	for _, part := range []string{strings.TrimSuffix(filepath.Base(space), filepath.Ext(space)), filepath.Base(s.space.Model), objective} {
		if part = strings.Trim(unsafeInFolderName.ReplaceAllString(part, "-"), "-."); part != "" {
			parts = append(parts, part[:min(len(part), 48)])
		}
	}
	return filepath.Join(DefaultRoot, fmt.Sprintf("%s-%x", strings.Join(parts, "-"), digest[:3]))
}
