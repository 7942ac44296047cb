package watcher

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"autotune/internal/daemon/queue"
	"autotune/internal/perfmodel"
	"autotune/internal/record"
	"autotune/internal/watch"
	"autotune/internal/workload"
)

const (
	// clearGain is the least predicted gain that is worth a study. Less is within the model's error, and hard to confirm.
	clearGain  = 1.1
	keptRounds = 100
)

// step does whatever is due: it takes up causes, queues a study, or predicts the headroom.
func (w *watcher) step(ctx context.Context, now time.Time) {
	w.deciding.Lock()
	defer w.deciding.Unlock()
	own := w.ownStudies()
	w.adopt(own)
	if !slices.ContainsFunc(own, func(s queue.Study) bool { return !s.State.Final() }) {
		w.decide(ctx, now)
		w.submit(ctx, now, own)
	}
	// The model takes a core for seconds, which would disturb a measurement.
	view := w.view()
	isStale := view.Headroom == nil || now.Sub(view.Headroom.At) >= max(2*view.Sustain.Duration(), time.Minute)
	if isStale && view.State != Stopped && view.State != Unreachable && !slices.ContainsFunc(w.queue.Studies(), func(s queue.Study) bool { return s.State == queue.Running }) {
		w.forecast(ctx, now, false)
	}
}

// waiting returns the last round, if its study is still to be queued. The caller holds mu.
func (w *watcher) waiting() *Round {
	if last := len(w.Rounds) - 1; last >= 0 && w.Rounds[last].Tune && w.Rounds[last].Study == "" && w.isActive() {
		return &w.Rounds[last]
	}
	return nil
}

// adopt makes the last round agree with the queue: a daemon may have been killed just after it queued the study, and a
// study whose hours ended while it waited, for its GPUs or for the daemon, is queued again.
func (w *watcher) adopt(own []queue.Study) {
	rounds := w.view().Rounds
	if len(rounds) == 0 || len(own) == 0 || own[len(own)-1].Watch.Round != rounds[len(rounds)-1].Number {
		return
	}
	study := own[len(own)-1]
	if study.State == queue.Expired {
		study.ID = ""
	}
	if study.ID != rounds[len(rounds)-1].Study {
		_ = w.update(func() { w.Rounds[len(w.Rounds)-1].Study = study.ID })
	}
}

// decide asks the model about the causes that are due, and records a round.
func (w *watcher) decide(ctx context.Context, now time.Time) {
	w.mu.Lock()
	causes, isRecheck, joins := slices.Clone(w.Due), false, w.waiting() != nil
	if len(causes) == 0 && w.Recheck != nil && !now.Before(w.RecheckAt) {
		causes, isRecheck = w.Recheck, true
	}
	w.mu.Unlock()
	if len(causes) == 0 {
		return
	}
	round := Round{At: now, Causes: causes}
	if !joins {
		forecast, asked := w.forecast(ctx, now, true)
		if !asked {
			return
		}
		round.Tune, round.Decision = judge(forecast)
	}
	_ = w.update(func() {
		w.Due, w.Recheck = slices.DeleteFunc(w.Due, func(c watch.Cause) bool { return slices.Contains(causes, c) }), nil
		if waiting := w.waiting(); waiting != nil {
			waiting.Causes = append(slices.Clone(waiting.Causes), causes...)
			return
		}
		if round.Tune {
			w.Detector.Studied(now)
		} else if !isRecheck { // what is harmless at night may not be at the day's peak
			w.Recheck, w.RecheckAt = causes, now.Add(24*time.Hour)
			round.Decision += " It is asked once more after a day."
		}
		if round.Number = 1; len(w.Rounds) > 0 {
			round.Number = w.Rounds[len(w.Rounds)-1].Number + 1
		}
		w.Rounds = append(w.Rounds[max(len(w.Rounds)+1-keptRounds, 0):], round)
		w.log.Info("watch " + w.ID + ": " + round.Decision)
	})
}

// judge leaves to a study what the model cannot tell: a stale command costs more than a night of a spare GPU.
func judge(f queue.Forecast) (tune bool, decision string) {
	switch unknown := cmp.Or(f.Unknown, f.Unranked); {
	case unknown != "":
		return true, "The performance model cannot tell whether other flags would do better (" + unknown + "), so a study has to."
	case f.Overloaded:
		return false, "No flags are predicted to meet the SLOs under this traffic, so no study is queued: the server needs more GPUs or replicas."
	case f.MeetsSLOs:
		return true, "Other flags are predicted to meet the SLOs, which the command misses."
	case f.Gain >= clearGain:
		return true, fmt.Sprintf("Other flags are predicted to do %.2f times as well.", f.Gain)
	}
	return false, fmt.Sprintf("No other flags are predicted to do clearly better (%.2f times at best), so no study is queued.", max(f.Gain, 1))
}

// submission is the request's, on recorded traffic, with the space as it is now: its command follows production's.
func (w *watcher) submission(recording *workload.Recording, file string) (queue.Submission, error) {
	w.mu.Lock()
	space, isCopy := w.Space, w.SpaceIsCopy
	w.mu.Unlock()
	s, path := w.request.Submission, w.folder.path(file)
	if !isCopy {
		s.SpaceText = cmp.Or(queue.CurrentSpace(s, space), s.SpaceText)
	}
	s.Args = append(slices.Clone(s.Args), "--workload="+path)
	return s, queue.WritePrivate(path, recording.Text())
}

// forecast asks the model about the busiest current traffic, and notes the headroom. It does not ask without traffic.
func (w *watcher) forecast(ctx context.Context, now time.Time, rank bool) (forecast queue.Forecast, asked bool) {
	recording, observed := w.record()
	if recording == nil {
		return forecast, false
	}
	s, err := w.submission(recording, "traffic.yaml")
	if err == nil {
		question := queue.Question{Observed: observed, Rank: rank}
		if gpu, known := perfmodel.FindGPU(w.request.GPU); known {
			question.GPU, question.GPUBytes = gpu.Name, gpu.Bytes()
		}
		forecast, err = w.queue.Forecast(ctx, s, question)
	}
	if ctx.Err() != nil {
		return forecast, false
	} else if err != nil {
		forecast.Unknown = err.Error()
	}
	forecast.Unknown, _, _ = strings.Cut(forecast.Unknown, "\n")
	forecast.Unranked, _, _ = strings.Cut(forecast.Unranked, "\n")
	headroom := &Headroom{At: now, Rate: workload.Spec{Recording: recording}.AtRecordedRate().Rate, MaxRate: forecast.MaxRate, Unknown: forecast.Unknown}
	_ = w.update(func() { w.Headroom = headroom })
	return forecast, true
}

// submit queues the study of a round that waits for one, if the hours allow.
func (w *watcher) submit(ctx context.Context, now time.Time, own []queue.Study) {
	view := w.view()
	w.mu.Lock()
	waiting := w.waiting()
	if waiting == nil || now.Before(w.retryAt) {
		w.mu.Unlock()
		return
	}
	round := *waiting
	w.mu.Unlock()

	var study queue.Study
	var outcome string
	deadline, allowed := view.Hours.Allow(now)
	if recording, _ := w.record(); !allowed {
		outcome = "The study waits for its hours, " + view.AllowedHours() + "."
	} else if recording == nil {
		outcome = "The study waits for traffic to record."
	} else if s, err := w.submission(recording, fmt.Sprintf("traffic-%d.yaml", round.Number)); err != nil {
		outcome = "The study could not be queued: " + err.Error()
	} else if study, err = w.queueWarm(ctx, queue.Origin{Watch: view.ID, Round: round.Number, Cause: round.Cause()}, s, view.Resources, deadline, own); err != nil {
		outcome, w.retryAt = "The study could not be queued, and is tried again: "+err.Error(), now.Add(view.Sustain.Duration())
	}
	if ctx.Err() == nil && (study.ID != "" || outcome != round.Outcome) {
		_ = w.update(func() { w.Rounds[len(w.Rounds)-1].Study, w.Rounds[len(w.Rounds)-1].Outcome = study.ID, outcome })
	}
}

// queueWarm starts from the watch's last study that measured anything, unless that no longer suits the space.
func (w *watcher) queueWarm(ctx context.Context, origin queue.Origin, s queue.Submission, allowed []string, deadline time.Time, own []queue.Study) (queue.Study, error) {
	for _, earlier := range slices.Backward(own) {
		if earlier.Progress != nil && earlier.Progress.Trials[record.OK] > 0 {
			warm := s
			warm.Args = append(slices.Clone(s.Args), "--warm-start="+earlier.Folder)
			if study, err := w.queue.SubmitFor(ctx, origin, warm, allowed, deadline); err == nil {
				return study, nil
			}
			break
		}
	}
	return w.queue.SubmitFor(ctx, origin, s, allowed, deadline)
}
