package cli

import (
	"testing"
	"time"
)

func TestUntilIsTheNextSuchTime(t *testing.T) {
	evening := time.Date(2030, 1, 31, 22, 30, 0, 0, time.UTC)
	for text, want := range map[string]time.Duration{"07:00": 510 * time.Minute, "7 am": 510 * time.Minute, "23:00": 30 * time.Minute, "22:30": 24 * time.Hour} {
		if got, err := nextTimeOfDay(text, evening); err != nil || got.Sub(evening) != want {
			t.Errorf("%s gave %v, %v", text, got, err)
		}
	}
}
