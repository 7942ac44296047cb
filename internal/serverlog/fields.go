package serverlog

import (
	"strconv"
	"strings"
)

// Number is the number after the first of the names that the text has, or [Absent]. Fields are found by name, as
// versions add others between them.
func Number(text string, names ...string) float64 {
	for _, name := range names {
		_, rest, found := strings.Cut(text, name)
		if !found {
			continue
		}
		rest = strings.TrimLeft(rest, " ")
		end := 0
		for HasShape(rest, end, "0") || HasShape(rest, end, ".0") {
			end++
		}
		if end == 0 {
			continue
		}
		if value, err := strconv.ParseFloat(rest[:end], 64); err == nil {
			return value
		}
	}
	return Absent
}

// Percent is the percentage after a name, as a fraction, or [Absent].
func Percent(text, name string) float64 {
	if value := Number(text, name); value != Absent {
		return value / 100
	}
	return Absent
}

// HasShape reports whether the text has the shape at that index. A 0 in the shape stands for any digit.
func HasShape(text string, at int, shape string) bool {
	if at < 0 || at+len(shape) > len(text) {
		return false
	}
	for i := range len(shape) {
		if c := text[at+i]; c != shape[i] && (shape[i] != '0' || c < '0' || c > '9') {
			return false
		}
	}
	return true
}
