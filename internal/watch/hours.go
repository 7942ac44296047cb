package watch

import (
	"fmt"
	"strings"
	"time"
)

// Hours is the time of each day in which a study may run, such as 22:00-06:00. Empty is any time.
type Hours string

func (h Hours) parse() (from, to time.Time, err error) {
	first, second, _ := strings.Cut(strings.NewReplacer(" ", "", "–", "-").Replace(string(h)), "-")
	from, fromErr := time.Parse("15:04", first)
	to, toErr := time.Parse("15:04", strings.Replace(second, "24:00", "00:00", 1))
	if fromErr != nil || toErr != nil || from.Equal(to) {
		err = fmt.Errorf("%q is not a range of two times of day; write it as 22:00-06:00", h)
	}
	return from, to, err
}

// Check refuses hours that cannot be read.
func (h Hours) Check() (err error) {
	if h != "" {
		_, _, err = h.parse()
	}
	return err
}

// Allow reports whether a study may start now, by the clock of now's zone, and when it must have ended if it must.
// None starts in the last quarter of the hours, as it could not confirm a gain.
func (h Hours) Allow(now time.Time) (deadline time.Time, allowed bool) {
	from, to, err := h.parse()
	if err != nil {
		return time.Time{}, h == ""
	}
	on := func(days int, clock time.Time) time.Time {
		return time.Date(now.Year(), now.Month(), now.Day()+days, clock.Hour(), clock.Minute(), 0, 0, now.Location())
	}
	firstDay := 0
	if on(0, from).After(now) {
		firstDay = -1
	}
	lastDay := firstDay
	if to.Before(from) { // not by the instants: where the clocks go forward, the hours may be skipped altogether
		lastDay++
	}
	start, deadline := on(firstDay, from), on(lastDay, to)
	return deadline, deadline.After(now) && deadline.Sub(now) >= deadline.Sub(start)/4
}
