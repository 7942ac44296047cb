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
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/hashicorp/go-hclog"

	"autotune/internal/engine"
	"autotune/internal/store"
	"autotune/internal/worker"
	"autotune/internal/workload"
	"autotune/launcher"
	"autotune/probe"
	"autotune/spaces"
)

// DefaultRoot holds the studies that were given no folder.
const DefaultRoot = "autotune-studies"

// Study is a checked study that holds its store.
type Study struct {
	options  Options
	space    *spaces.Space
	goal     goal
	workload workload.Spec
	engine   *engine.Installed // nil when no server is launched
	notes    []string          // how the space was fitted to the engine

	host   probe.Host
	reader *probe.Reader
	gpus   []probe.GPU // all of the machine's

	worker worker.Local
	store  *store.Store
	state  *store.Snapshot
	log    hclog.Logger
}

// Prepare checks all that can be checked without a launch, and opens or creates the store.
func Prepare(ctx context.Context, options Options, log hclog.Logger) (*Study, error) {
	s := &Study{options: options, log: log}
	server, err := s.readSpace()
	if err != nil {
		return nil, err
	}
	if s.worker.Supervisor, err = launcher.NewSupervisor(); err != nil {
		return nil, err
	}
	s.host = probe.ReadHost(ctx)
	if err := s.inspect(ctx, server); err != nil {
		return nil, err
	}
	s.reader = probe.Open()
	s.gpus = s.reader.GPUs()
	if err = s.checkSearchable(); err == nil {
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
func (s *Study) Snapshot() *store.Snapshot { return s.state }

func (s *Study) readSpace() (server *engine.Engine, err error) {
	if s.space, err = spaces.Load(s.options.Space, os.Environ()); err != nil {
		return nil, err
	}
	if server, err = engine.Of(s.space); err != nil {
		return nil, err
	}
	var goalErr, workloadErr error
	s.goal, goalErr = readGoal(s.space, s.options)
	s.workload, workloadErr = readWorkload(s.space, s.options.Workload)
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
	case placed && space.Model == "":
		return inputErrorf("%s names no model: give --model MODEL, or write model: in a space file of your own", space.File)
	case !placed && s.options.Model != "" && server != nil && server.RequestModel(space) == "" && !space.Command.Holds(space.Model):
		return space.Errorf(space.CommandLine, "--model has no effect, as the command has no {model}")
	}
	space.Command = space.Command.Fill(engine.ModelPlaceholder, space.Model)
	return nil
}

func (s *Study) inspect(ctx context.Context, server *engine.Engine) (err error) {
	if server == nil {
		return nil
	}
	machine := engine.Machine{Environ: os.Environ(), Host: s.host, Supervisor: s.worker.Supervisor, Log: s.log}
	if cache, err := os.UserCacheDir(); err == nil {
		machine.CacheDir = filepath.Join(cache, "autotune")
	}
	s.engine, s.notes, err = server.Inspect(ctx, s.space, machine)
	return err
}

// dialect is nil, as an interface, when there is no engine.
func (s *Study) dialect() spaces.Dialect {
	if s.engine == nil {
		return nil
	}
	return s.engine
}

// gpusFor returns the GPUs that a command will use.
func (s *Study) gpusFor(command spaces.Command) []probe.GPU {
	devices, isSet := spaces.Command{Env: slices.Concat(command.Env, os.Environ())}.Getenv("CUDA_VISIBLE_DEVICES")
	visible := probe.Visible(s.gpus, devices, isSet)
	if s.engine == nil {
		return visible
	}
	return visible[:s.engine.GPUCount(command, len(visible))]
}

func (s *Study) baselineGPUs() []probe.GPU {
	command, _ := s.space.Baseline(s.dialect())
	return s.gpusFor(command)
}

// checkGPUMetrics refuses a goal that this machine cannot measure.
func (s *Study) checkGPUMetrics() error {
	uuids := uuidsOf(s.baselineGPUs())
	for _, metric := range []string{"throughput-per-gpu", "max-rate-per-gpu", "tokens-per-joule"} {
		if s.goal.uses(metric) && len(uuids) == 0 {
			return inputErrorf("%s needs a GPU that NVML can see: %s", metric, cmp.Or(s.reader.Notice(), "none is visible"))
		}
	}
	noCounter := func(uuid string) bool { return !s.reader.CountsEnergy(uuid) }
	if s.goal.uses("tokens-per-joule") && slices.ContainsFunc(uuids, noCounter) {
		return inputErrorf("tokens-per-joule needs NVML's energy counter, which this GPU or its driver lacks")
	}
	return nil
}

func uuidsOf(gpus []probe.GPU) []string {
	var uuids []string
	for _, gpu := range gpus {
		uuids = append(uuids, gpu.UUID)
	}
	return uuids
}

// warnOfGPUs is called once an earlier run's server is surely gone, so that all memory in use is a stranger's.
func (s *Study) warnOfGPUs() {
	const idleBytes = 1 << 30 // a driver and a display take less
	s.gpus = s.reader.GPUs()
	for _, gpu := range s.baselineGPUs() {
		if used := gpu.MemoryUsedBytes; used != nil && *used > idleBytes {
			s.log.Warn("others are using this GPU, so trials may run out of memory and timings may vary", "gpu", gpu.Index, "in_use", humanize.IBytes(*used))
		}
	}
	order, _ := spaces.Command{Env: slices.Concat(s.space.Command.Env, os.Environ())}.Getenv("CUDA_DEVICE_ORDER")
	if order != "PCI_BUS_ID" && slices.ContainsFunc(s.gpus, func(gpu probe.GPU) bool { return gpu.Name != s.gpus[0].Name }) {
		s.log.Warn("this machine has unlike GPUs, which CUDA may number differently; set CUDA_DEVICE_ORDER=PCI_BUS_ID so that the right ones are read")
	}
}

var unsafeInFolderName = regexp.MustCompile(`[^\w.]+`)

// defaultDir is readable, and ends in a digest that tells apart names that read alike.
func (s *Study) defaultDir() string {
	space, objective := filepath.Clean(s.options.Space), s.goal.objective.String()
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
