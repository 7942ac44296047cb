package trial

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"autotune/internal/container"
	"autotune/internal/device"
	"autotune/internal/engine"
	"autotune/internal/record"
	"autotune/launcher"
	"autotune/probe"
	"autotune/spaces"
)

const (
	sampleInterval = 250 * time.Millisecond
	// shortGrace is the time that a server gets to exit when its trial is interrupted, or it hangs.
	shortGrace = 3 * time.Second
	// The driver frees memory after a process has gone, and on some machines not at all.
	memoryWait = time.Minute
	// firstStartFactor is how many times the start limit a worker's first launch may take.
	firstStartFactor = 8
	// signalSkew is how long after the server a trial may get the signal that ends them both.
	signalSkew = time.Second
)

// run launches the server, measures it and stops it. When it returns, nothing that it started is left.
func run(ctx context.Context, spec Spec, queue *sendQueue) Result {
	if err := setAffinity(spec.Cores); err != nil {
		return Result{Error: "pinning the trial to its CPU cores: " + err.Error()}
	}
	r := &runner{spec: spec, queue: queue, report: queue.report, mask: maskerFor(spec)}
	err := r.run(ctx)
	if spec.Preemptible && r.hasErrors() {
		select {
		case <-ctx.Done():
		case <-time.After(signalSkew):
		}
	}
	return r.result(ctx, err)
}

func maskerFor(spec Spec) *strings.Replacer {
	secrets := spaces.Secrets{"AUTOTUNE_API_KEY": spec.APIKey}
	if e, err := engine.Named(spec.Engine); err == nil { // the files may be on this machine only, or have changed
		maps.Copy(secrets, e.Defaults(os.Environ()).SecretsInFiles(spec.Command))
	}
	for name, value := range spec.Secrets {
		if secrets[name] = value; value == spec.APIKey && name != "AUTOTUNE_API_KEY" {
			delete(secrets, "AUTOTUNE_API_KEY")
		}
	}
	return secrets.Masker(os.Environ())
}

type runner struct {
	spec   Spec
	queue  *sendQueue
	report func(Progress)
	mask   *strings.Replacer

	engine     *engine.Engine
	supervisor *launcher.Supervisor
	processes  *processTracker
	gpuWatch   *probe.Watch
	sampler    *metricsSampler
	env        []string
	url        string
	server     *launcher.Process
	launched   time.Time
	container  *container.Owned
	serverLog  *logFile
	measure    *measureRun

	reading    record.Reading
	evidence   evidence
	stressTest string // the one under way
	measured   bool   // the load test ran to its end

	sharesHostMemory bool // its GPU has none of its own
	daemonized       bool // the command succeeded, and left processes behind
}

// run returns an error only for what is not the configuration's fault.
func (r *runner) run(ctx context.Context) (err error) {
	held, err := lockSlot(ctx, r.spec, r.report)
	if err != nil {
		return err
	}
	defer held.release()
	if r.supervisor, err = launcher.NewSupervisor(); err != nil {
		return err
	}
	r.processes = trackProcesses(r.supervisor, r.spec.Slot)

	gpus := &probe.Reader{}
	if len(r.spec.GPUs) > 0 {
		gpus = probe.Open()
		defer gpus.Close()
	}
	before := probe.Visible(gpus.GPUs(), strings.Join(r.spec.GPUs, ","), true)
	r.sharesHostMemory = slices.ContainsFunc(before, device.SharesHostMemory)
	r.gpuWatch = gpus.Watch(r.spec.GPUs, sampleInterval, r.processes.has)

	err = r.launchAndMeasure(ctx)
	r.endMeasurement(ctx)
	if stopErr := r.stop(ctx); stopErr != nil {
		return errors.Join(err, stopErr)
	}
	if ctx.Err() == nil && r.server != nil {
		waitCtx, cancel := context.WithTimeout(ctx, memoryWait)
		defer cancel()
		if err := gpus.WaitFree(waitCtx, before); err != nil {
			r.reading.Warnings = append(r.reading.Warnings, err.Error())
		}
	}
	return err
}

func (r *runner) launchAndMeasure(ctx context.Context) error {
	port, reservation, err := reservePort()
	if err != nil {
		return err
	}
	defer reservation.Close()
	command := r.spec.Command.Fill(engine.PortPlaceholder, strconv.Itoa(port)).Reveal(r.spec.Secrets)
	r.env = append(os.Environ(), command.Env...)
	if r.spec.Engine != "" {
		r.url = fmt.Sprintf("http://127.0.0.1:%d", port)
		if command, err = r.nameContainer(command); err != nil {
			return err
		}
		if err := r.launch(ctx, command.Args); err != nil || r.reading.Failure != nil {
			return err
		}
		var cancel context.CancelFunc
		ctx, cancel = r.server.WhileRunning(ctx)
		defer cancel()
	}
	if r.spec.Measure != "" {
		err = r.runMeasureCommand(ctx)
	} else {
		err = r.runLoad(ctx)
	}
	if r.server != nil && r.serverDied() {
		r.fail(record.Crashed, fmt.Sprintf("the server exited under %s, with %s", cmp.Or(r.stressTest, "load"), r.server.Ending()))
		r.daemonized = r.leftProcesses() && r.engine.Ready(context.WithoutCancel(ctx), r.url, r.spec.APIKey)
		return nil
	}
	return err
}

func (r *runner) launch(ctx context.Context, args []string) error {
	var err error
	if r.engine, err = engine.Named(r.spec.Engine); err != nil {
		return err
	}
	if r.serverLog, err = r.createLog("server.log"); err != nil {
		return err
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	r.report(Progress{Stage: StageStart})
	r.launched = time.Now()
	// Unbuffered, so that a Python server's last lines reach the log when it is killed.
	env := append([]string{"PYTHONUNBUFFERED=1"}, r.env...)
	if r.server, err = r.supervisor.Start(launcher.Spec{Args: args, Env: env, Stdout: r.serverLog}); err != nil {
		return fmt.Errorf("starting the server: %w", err)
	}
	switch err := r.waitReady(ctx); {
	case ctx.Err() != nil:
		return ctx.Err()
	case errors.Is(err, launcher.ErrExited):
		r.fail(record.Crashed, "the server exited before it was ready, with "+r.server.Ending())
		r.daemonized = r.leftProcesses()
	case err != nil:
		r.fail(record.StartTimeout, fmt.Sprintf("the server was not ready after %v", max(r.startDeadline().Sub(r.launched).Truncate(time.Second), r.spec.Timeouts.Start)))
	default:
		r.reading.StartSeconds = time.Since(r.launched).Seconds()
		r.serverLog.resetCause()
		r.evidence.queried = r.engine.QueryApplied(ctx, r.url, r.spec.APIKey, r.spec.Asked)
		r.processes.scan()
	}
	return nil
}

func (r *runner) waitReady(ctx context.Context) error {
	for {
		limited, cancel := context.WithDeadline(ctx, r.startDeadline())
		err := r.server.WaitReady(limited, func(ctx context.Context) bool { return r.engine.Ready(ctx, r.url, r.spec.APIKey) })
		cancel()
		if ctx.Err() != nil || !errors.Is(err, context.DeadlineExceeded) || !time.Now().Before(r.startDeadline()) {
			return err
		}
	}
}

// startDeadline moves on with the log of a worker's first launch, whose downloads and compilation are kept for the rest.
func (r *runner) startDeadline() time.Time {
	var advancing time.Duration
	if r.spec.FirstLaunch {
		advancing = max(r.serverLog.lastAdvance().Sub(r.launched), 0)
	}
	limit := r.spec.Timeouts.Start
	return r.launched.Add(min(advancing+limit, firstStartFactor*limit))
}

func (r *runner) leftProcesses() bool {
	return r.server.ExitCode() == 0 && len(r.supervisor.Descendants()) > 0
}

// beginMeasurement separates what is measured from the start, the warm-up and any measurement before it.
func (r *runner) beginMeasurement(ctx context.Context) {
	if r.sampler != nil {
		r.sampler.stop(ctx)
	}
	if r.server != nil {
		r.sampler = sampleMetrics(ctx, r.scrapeMetrics)
	}
	r.beginEvidence()
	r.gpuWatch.Mark()
}

// endMeasurement keeps what follows out of the readings. Calling it again changes nothing.
func (r *runner) endMeasurement(ctx context.Context) {
	r.reading.GPUs = r.gpuWatch.Stop()
	r.addGPUMetrics()
	if r.sampler != nil {
		r.reading.Engine, r.sampler = r.sampler.stop(ctx), nil
	}
}

// serverDied allows a moment after failed requests, as a dying server drops its connections before it exits.
func (r *runner) serverDied() bool {
	select {
	case <-r.server.Exited():
		return true
	default:
	}
	if !r.hasErrors() {
		return false
	}
	select {
	case <-r.server.Exited():
		return true
	case <-time.After(200 * time.Millisecond):
		return false
	}
}

func (r *runner) hasErrors() bool {
	return r.reading.Failure != nil || r.reading.Requests != nil && r.reading.Requests.Failed > 0
}

func (r *runner) stop(ctx context.Context) error {
	grace := r.spec.Timeouts.Stop
	// A server that hangs will not answer SIGTERM either.
	if failure := r.reading.Failure; ctx.Err() != nil || failure != nil && (failure.Code == record.Hung || failure.Code == record.StartTimeout) {
		grace = min(grace, shortGrace)
	}
	r.report(Progress{Stage: StageStop})
	r.processes.scan()
	if failure := r.reading.Failure; r.serverLog != nil && (failure == nil || failure.Code != record.Crashed) {
		r.serverLog.ignoreShutdown()
	}
	defer context.AfterFunc(ctx, func() { time.AfterFunc(shortGrace, r.processes.kill) })()
	r.stopContainer(ctx, grace)
	err := errors.Join(r.supervisor.Stop(grace), removeContainer(r.spec.Slot)) // last, as a living client could still create it
	r.reading.PeakResidentBytes = r.processes.finish(err == nil)
	return err
}

func (r *runner) fail(code record.Code, message string) {
	r.reading.Failure = &record.Failure{Code: code, Message: message}
}
