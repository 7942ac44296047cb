package process

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"

	"autotune/internal/record"
	"autotune/internal/trial"
	"autotune/internal/worker"
	"autotune/probe"
)

// Session is the [worker.Session] of every backend, which sets the exported fields before it hands it out.
type Session struct {
	// Slot is the path of the trial's lock file on its host.
	Slot string
	// Finish stops the process. If the trial was lost, it also stops what that left behind.
	Finish func(lost bool) error
	// HitTimeLimit reports whether the reason for a loss is a job's time limit. It may be nil.
	HitTimeLimit func(why string) bool

	process    *Process
	allocation *worker.Allocation
	where      record.Where
	finishOnce sync.Once
}

// NewSession takes a process that has sent its hello, and the host and GPUs that it turned out to have.
func NewSession(p *Process, a *worker.Allocation, host string, gpus []probe.GPU) *Session {
	s := &Session{process: p, allocation: a, where: record.Where{Host: host, Cores: a.Cores}}
	for _, gpu := range gpus {
		s.where.GPUs = append(s.where.GPUs, record.GPU{Index: gpu.Index, UUID: gpu.UUID, Name: gpu.Name})
	}
	return s
}

// Where says where the trial runs.
func (s *Session) Where() *record.Where { return &s.where }

// Close ends a session that was not run.
func (s *Session) Close() { _ = s.finish(false) } // only the clean-up after a loss can fail

func (s *Session) finish(lost bool) (err error) {
	s.finishOnce.Do(func() { err = s.Finish(lost) })
	return err
}

// Run returns when the trial has ended and its processes are gone.
func (s *Session) Run(ctx context.Context, spec trial.Spec, report func(trial.Progress)) (trial.Result, error) {
	spec = s.allocation.Apply(spec, s.where)
	spec.Slot = s.Slot
	logs := receivedLogs{dir: spec.LogDir}
	var result trial.Result
	var err error
	if s.allocation.Host.Remote {
		spec.LogDir = ""
		if spec.Workload.File, err = s.upload(ctx, spec.Workload.File); err != nil && !errors.Is(err, worker.ErrLost) {
			s.Close()
			return trial.Result{Error: "sending the workload's file: " + err.Error()}, nil
		}
	}
	if err == nil {
		result, err = s.process.run(ctx, spec, report, logs.write)
	}
	if err := s.finish(err != nil); err != nil {
		return trial.Result{}, err
	}
	if err != nil || result.Interrupted {
		lost, why := worker.ErrLost, cmp.Or(s.process.Stderr(), "it was told to stop")
		if err != nil {
			why = s.process.explain(err)
		}
		if s.HitTimeLimit != nil && s.HitTimeLimit(why) {
			lost = worker.ErrTimeLimit
		}
		return trial.Result{}, fmt.Errorf("%w: %s", lost, spec.Secrets.Masker(os.Environ()).Replace(why))
	}
	if logs.err != nil {
		result.Warnings = append(result.Warnings, "the trial's log is incomplete: "+logs.err.Error())
	}
	return result, nil
}

// upload returns a file's name on the other machine, after sending it if it is not there.
func (s *Session) upload(ctx context.Context, name string) (string, error) {
	if name == "" {
		return "", nil
	}
	file, err := os.Open(name)
	if err != nil {
		return "", err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return "", err
	}
	answer, err := s.process.Ask(ctx, trial.Question{Has: &trial.File{Path: name, Size: info.Size()}})
	if err != nil || answer.Path != "" {
		return answer.Path, err
	}
	for buffer := make([]byte, 1<<20); ; {
		n, err := file.Read(buffer)
		if errors.Is(err, io.EOF) {
			return answer.Path, nil
		} else if err != nil {
			return "", err
		}
		if answer, err = s.process.Ask(ctx, trial.Question{Keep: &trial.Chunk{Name: name, Data: buffer[:n]}}); err != nil {
			return "", err
		}
	}
}

// receivedLogs writes the logs that a trial sends, which it has masked.
type receivedLogs struct {
	dir string
	err error
}

func (l *receivedLogs) write(chunk trial.Chunk) {
	if l.err == nil {
		l.err = trial.MakeLogDir(l.dir)
	}
	if l.err == nil {
		l.err = chunk.AppendTo(filepath.Join(l.dir, filepath.Base(chunk.Name)), 0o644)
	}
}
