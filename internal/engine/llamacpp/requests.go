package llamacpp

import (
	"regexp"
	"strconv"
	"strings"
	"time"

	"autotune/internal/engine"
	"autotune/internal/serverlog"
)

var (
	timingLine  = regexp.MustCompile(`(prompt )?eval time += *([\d.]+) ms / *(\d+) (?:tokens|runs)`)
	uptimeStamp = regexp.MustCompile(`^(\d+)\.(\d\d)\.(\d{3})\.(\d{3}) `)
)

// newRequestReader reads the lines that follow each other at a request's end: the tokens of its prompt that were
// computed, those of its answer, and, as its slot is released, all but the last token of both.
func newRequestReader(emit func(engine.LoggedRequest)) engine.RequestReader {
	var request engine.LoggedRequest
	var stamped string
	flush := func() {
		if request.Prompt > 0 && request.Output > 0 {
			emit(request)
		}
		request = engine.LoggedRequest{}
	}
	return func(entry string) {
		if strings.Contains(entry, "print_timing") {
			stamped = entry
		}
		switch {
		case entry == "":
			flush()
		case strings.Contains(entry, "stop processing:"):
			if held := int(serverlog.Number(entry, "n_tokens =", "n_past =")); held > 0 {
				request.Cached = max(held+1-request.Output-request.Prompt, 0)
				request.Prompt += request.Cached
			}
			flush()
		case strings.Contains(entry, "eval time"):
			for _, match := range timingLine.FindAllStringSubmatch(entry, -1) {
				milliseconds, _ := strconv.ParseFloat(match[2], 64)
				tokens, _ := strconv.Atoi(match[3])
				if match[1] != "" {
					flush()
					request = engine.LoggedRequest{Prompt: tokens, Cached: -1, Uptime: uptime(stamped)}
				} else {
					request.Output = tokens
				}
				request.Took += time.Duration(milliseconds * float64(time.Millisecond))
			}
		}
	}
}

// uptime is 0 for an entry without a stamp.
func uptime(entry string) time.Duration {
	parts := uptimeStamp.FindStringSubmatch(entry)
	if parts == nil {
		return 0
	}
	d, _ := time.ParseDuration(parts[1] + "m" + parts[2] + "s" + parts[3] + "ms" + parts[4] + "us")
	return d
}
