package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"autotune/internal/record"
	"autotune/internal/trial"
	"autotune/probe"
)

// Session is a trial's process that has started and waits for its spec.
type Session interface {
	Where() *record.Where
	// Run returns when the trial has ended and its processes are gone. Ending ctx asks the trial to stop.
	Run(ctx context.Context, spec trial.Spec, report func(trial.Progress)) (trial.Result, error)
	// Close ends a session that was not run.
	Close()
}

type session struct {
	*process
	place *Allocation
	where record.Where
	gpus  []probe.GPU
	slot  string
	// remote says that the trial has neither our files nor the study's folder.
	remote bool
	// finish ends the process. After a loss it also ends what the trial left.
	finish func(lost bool) error
	once   sync.Once
}

func newSession(p *process, place *Allocation, host string, gpus []probe.GPU) *session {
	s := &session{process: p, place: place, gpus: gpus, where: record.Where{Host: host, Cores: place.cores}}
	for _, gpu := range gpus {
		s.where.GPUs = append(s.where.GPUs, record.GPU{Index: gpu.Index, UUID: gpu.UUID, Name: gpu.Name})
	}
	return s
}

func (s *session) Where() *record.Where { return &s.where }

func (s *session) Close() { _ = s.close(false) } // only tidying can fail

func (s *session) close(lost bool) (err error) {
	s.once.Do(func() { err = s.finish(lost) })
	return err
}

func (s *session) Run(ctx context.Context, spec trial.Spec, report func(trial.Progress)) (trial.Result, error) {
	spec = s.place.fit(spec, s.where)
	spec.Slot, spec.GPUs = s.slot, nil
	for _, gpu := range s.gpus {
		spec.GPUs = append(spec.GPUs, gpu.UUID)
	}
	logs := receivedLogs{dir: spec.LogDir}
	var result trial.Result
	var err error
	if s.remote {
		spec.LogDir = ""
		if spec.Workload.File, err = s.bring(ctx, spec.Workload.File); err != nil && !errors.Is(err, ErrLost) {
			s.Close()
			return trial.Result{Error: "sending the workload's file: " + err.Error()}, nil
		}
	}
	if err == nil {
		result, err = s.run(ctx, spec, report, logs.keep)
	}
	if err := s.close(err != nil); err != nil {
		return trial.Result{}, err
	}
	if err != nil || result.Interrupted {
		lost, why := ErrLost, cmp.Or(s.stderr.String(), "it was told to stop")
		if err != nil {
			why = s.explain(err)
		}
		if strings.Contains(why, "DUE TO TIME LIMIT") { // Slurm's words
			lost = ErrTimeLimit
		}
		return trial.Result{}, fmt.Errorf("%w: %s", lost, spec.Secrets.Masker(os.Environ()).Replace(why))
	}
	if logs.err != nil {
		result.Warnings = append(result.Warnings, "the trial's log is incomplete: "+logs.err.Error())
	}
	return result, nil
}

// bring returns a file's name on the other machine, after sending it if it is not there.
func (s *session) bring(ctx context.Context, name string) (string, error) {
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
	answer, err := s.ask(ctx, trial.Question{Has: &trial.File{Path: name, Size: info.Size()}})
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
		if answer, err = s.ask(ctx, trial.Question{Keep: &trial.Chunk{Name: name, Data: buffer[:n]}}); err != nil {
			return "", err
		}
	}
}

// receivedLogs writes the logs that a trial sends, which it has masked.
type receivedLogs struct {
	dir string
	err error
}

func (l *receivedLogs) keep(chunk trial.Chunk) {
	if l.err == nil {
		l.err = os.MkdirAll(l.dir, 0o755)
	}
	if l.err == nil {
		l.err = chunk.AppendTo(filepath.Join(l.dir, filepath.Base(chunk.Name)), 0o644)
	}
}
