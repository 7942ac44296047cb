package workload

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

var timeUnits = map[string]time.Duration{"d": 24 * time.Hour, "s": time.Second, "ms": time.Millisecond, "us": time.Microsecond, "ns": time.Nanosecond}

// Only forms that cannot be misread: 01/02/2024 is not among them. A fraction of a second may follow any seconds.
var timeLayouts = []string{
	"2006-01-02 15:04:05", time.RFC3339, "2006-01-02T15:04:05", "2006-01-02 15:04:05Z07:00", "2006-01-02T15:04:05Z0700",
	"2006-01-02 15:04:05Z0700", "2006-01-02 15:04:05Z07", "2006-01-02 15:04:05 Z0700", "2006-01-02 15:04:05 Z07:00",
	"2006-01-02 15:04:05 UTC", "2006/1/2 15:04:05", "2.1.2006 15:04:05", "02/Jan/2006:15:04:05 -0700", time.RFC1123, time.RFC1123Z,
}

var decimalComma = regexp.MustCompile(`^[0-9]+,([0-9]{1,2}|[0-9]{4,})$|^(0|[0-9]{4,}),[0-9]{3}$`)

func (rd *reader) time(r *row, f *field) (time.Duration, error) {
	text := strings.TrimSpace(cellText(f.value))
	if strings.Contains(text, ":") {
		for _, layout := range timeLayouts {
			if t, err := time.Parse(layout, text); err == nil && t.Year() >= 1970 && t.Year() < 2200 {
				return time.Duration(t.UnixNano()), nil
			}
		}
	} else if strings.Contains(text, ",") && decimalComma.MatchString(text) {
		text = strings.Replace(text, ",", ".", 1)
	}
	x, err := strconv.ParseFloat(text, 64)
	unit := timeUnits[cmp.Or(rd.units.Time, "s")]
	if err == nil && x*float64(unit) >= math.MaxInt64/2 && rd.sample == nil {
		return 0, fmt.Errorf("%.40s is too large for a time in %s; set time-unit", text, unitNames[cmp.Or(rd.units.Time, "s")])
	}
	if err != nil || !(x >= 0 && x*float64(unit) < math.MaxInt64/2) {
		return 0, fmt.Errorf("%.40q is not a time: write a plain number, or a date such as 2024-01-31 18:00:00.5", text)
	}
	rd.sample.addTime(r, f, text, x)
	whole, part := math.Modf(x)
	return time.Duration(whole)*unit + time.Duration(math.Round(part*float64(unit))), nil
}
