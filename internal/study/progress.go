package study

import (
	"fmt"
	"time"

	"autotune/internal/record"
)

// stageClock times the stages of the running trials, by trial.
type stageClock map[int]stageStart

type stageStart struct {
	stage string
	at    time.Time
}

// enter books the time of a trial's last stage, and reports whether this is another. The stage "" ends the trial.
func (c stageClock) enter(t *record.Trial, stage string) bool {
	last, running := c[t.Number]
	if last.stage == stage {
		return false
	}
	if running {
		if t.StageSeconds == nil {
			t.StageSeconds = map[string]float64{}
		}
		t.StageSeconds[last.stage] += time.Since(last.at).Seconds()
	}
	if c[t.Number] = (stageStart{stage, time.Now()}); stage == "" {
		delete(c, t.Number)
	}
	return true
}

// logForecast says what the time is expected to go to. It is news after the baseline, and for the log file after that.
func (h *history) logForecast(isNews bool) {
	now, log := time.Now(), h.log.Debug
	end, f := h.ExpectedEnd(now), h.Forecast(now)
	if isNews {
		log = h.log.Info
	}
	if !end.IsZero() && !h.Study.Compared {
		log(fmt.Sprintf("a launch takes about %s; expecting %d more search trials and %d launches to confirm, until about %s",
			h.pace().Measured.Round(time.Second), f.Search, f.Launches()-f.Search, end.Format(time.TimeOnly)))
	}
}
