package workload

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"
)

const (
	sampleRequests = 1000 // at the start of a file, from which its units are inferred
	mooncakeBlock  = 512
)

// units is what a file's numbers count. They are settled once for the whole file.
type units struct {
	Time        string // a key of timeUnits; empty where times are dates
	TimeGuessed bool
	TimeColumn  string
	Unordered   bool // the times go down about as often as up, as durations would
	Block       int  // tokens for each hash ID; 0 if there are none
	BlockFits   bool
}

// sample collects the evidence for a file's units. A nil one collects nothing.
type sample struct {
	times    []float64
	decimals int      // the most that a time has
	column   string   // of the times
	columns  *columns // of the first row with a time
	isJSON   bool

	blocks      [][2]int // a request's hash IDs and tokens
	statedBlock int
}

func (s *sample) addTime(r *row, f *field, text string, x float64) {
	if s == nil {
		return
	}
	if s.times = append(s.times, x); s.columns == nil {
		s.column, s.columns, s.isJSON = strings.TrimSpace(f.name), r.columns, r.format == "JSON"
	}
	if _, fraction, _ := strings.Cut(text, "."); x != math.Trunc(x) {
		s.decimals = max(s.decimals, len(fraction), 1)
	}
}

func (s *sample) addBlocks(e *entry, stated int) {
	if s != nil && e.blocks != nil {
		s.blocks, s.statedBlock = append(s.blocks, [2]int{len(e.blocks), e.promptTokens}), cmp.Or(s.statedBlock, stated)
	}
}

var errSampled = errors.New("the sample is complete")

// findUnits reads the start of the file.
func (s Spec) findUnits() (u units, _ error) {
	rd, requests := &reader{Spec: s, units: units{Time: "ns"}, sample: &sample{}}, 0
	_, err := rd.scan(func(entry) error {
		if requests++; requests == sampleRequests {
			return errSampled
		}
		return nil
	})
	if err != nil && !errors.Is(err, errSampled) {
		return u, err
	}
	u.Unordered = rd.sample.unordered()
	if u.Time, u.TimeColumn = s.TimeUnit, rd.sample.column; u.Time == "" && rd.sample.times != nil {
		u.Time, u.TimeGuessed = rd.sample.timeUnit()
	}
	if rd.sample.blocks != nil {
		u.Block = cmp.Or(s.BlockSize, rd.sample.statedBlock)
		if u.BlockFits = u.Block > 0; !u.BlockFits {
			u.Block, u.BlockFits = rd.sample.blockSize()
		}
	}
	return u, nil
}

// unordered leaves out Unix times, which are no durations however they are shuffled.
func (s *sample) unordered() bool {
	const fewest = 20
	down := 0
	for i := 1; i < len(s.times); i++ {
		if s.times[i] < s.times[i-1] {
			down++
		}
	}
	return len(s.times) >= fewest && slices.Max(s.times) < 1e9 && 3*down > len(s.times) && 3*down < 2*len(s.times)
}

var (
	wordsOfName = regexp.MustCompile(`[A-Z]?[a-zµ]+|[A-Z]+`)
	unitWords   = map[string]string{
		"s": "s", "sec": "s", "secs": "s", "seconds": "s", "ms": "ms", "msec": "ms", "millis": "ms", "milliseconds": "ms", "timems": "ms", "timestampms": "ms",
		"us": "us", "µs": "us", "usec": "us", "micros": "us", "microseconds": "us", "ns": "ns", "nano": "ns", "nanos": "ns", "nanoseconds": "ns",
	}
	finerUnits = []string{"s", "ms", "us", "ns"}
)

// timeUnit goes by the size of a Unix time, the column's name, the format's definition, and last by the rate that would result.
func (s *sample) timeUnit() (unit string, guessed bool) {
	slices.Sort(s.times)
	low, high := s.times[len(s.times)/4], s.times[len(s.times)-1]
	for _, unit := range finerUnits {
		if perSecond := float64(time.Second / timeUnits[unit]); low/perSecond > 1e9 && high/perSecond < 4e9 { // the years 2001 to 2096
			return unit, false
		}
	}
	if words := wordsOfName.FindAllString(s.column, -1); words != nil && unitWords[strings.ToLower(words[len(words)-1])] != "" {
		return unitWords[strings.ToLower(words[len(words)-1])], false
	}
	c, name := s.columns, ownName(s.column)
	gap := (high - s.times[0]) / float64(max(len(s.times)-1, 1))
	switch {
	case low > 42_000 && high < 55_000 && s.decimals >= 3 && gap < 0.02:
		// A spreadsheet's days since 1900, from 2015 to 2050. As seconds, they would be over 50 requests in each.
		return "d", true
	case c.hasName("parentchatid", "requesttokens"), slices.Contains([]string{"t", "arrivedat", "relativetimestamp"}, name): // Bailian, BurstGPT, WEKA, Vidur, GuideLLM
		return "s", false
	case name == "timestamp" && s.isJSON && c.hasName("text", "texts", "textinput", "payload", "delay"), c.has(roleBlocks), c.hasName("inputlength"):
		// Mooncake and AIPerf write milliseconds under the names that GuideLLM uses for seconds.
		if gap > 0 && (gap <= 2 || s.decimals > 0 && gap < 20) {
			return "s", true
		}
		block, fits := s.blockSize()
		return "ms", !fits || block != mooncakeBlock || s.decimals > 0 || gap > 0 && gap < 20
	}
	for _, unit = range finerUnits {
		if gap*float64(timeUnits[unit]) < float64(time.Hour) && high*float64(timeUnits[unit]) < math.MaxInt64/2 {
			break
		}
	}
	return unit, true
}

// blockSize is the size at which the hash IDs cover the prompts. Some traces give a last, partial block an ID, and some do not.
func (s *sample) blockSize() (tokens int, fits bool) {
	if s.blocks == nil {
		return 0, false
	}
	longest := slices.MaxFunc(s.blocks, func(a, b [2]int) int { return a[0] - b[0] })
	candidates := [][]int{{mooncakeBlock, 16, 64, 32, 128, 256, 1024, 2048, 4096, 8, 4, 2, 1}}
	if longest[0] >= 8 { // with fewer, some odd size always fits
		candidates = append(candidates, []int{max(longest[1]/longest[0], 1), (longest[1] + longest[0] - 1) / longest[0]})
	}
	holds := func(test func(ids, tokens int) bool) bool {
		failed := 0
		for _, b := range s.blocks {
			if !test(b[0], b[1]) {
				failed++
			}
		}
		return failed <= len(s.blocks)/10
	}
	for _, sizes := range candidates {
		for _, partial := range []int{1, 0} {
			fitting := slices.DeleteFunc(slices.Clone(sizes), func(size int) bool {
				return !holds(func(ids, tokens int) bool { return (tokens+partial*(size-1))/size == ids })
			})
			if len(fitting) > 0 {
				return fitting[0], fitting[0] == mooncakeBlock || len(fitting) == 1 || longest[0] >= 8
			}
		}
	}
	// The IDs cover only a prefix, at a size that must leave room for all of them.
	tokens = mooncakeBlock
	for tokens > 1 && !holds(func(ids, length int) bool { return (ids-1)*tokens < length }) {
		tokens /= 2
	}
	return tokens, false
}

var unitNames = map[string]string{"d": "a spreadsheet's dates, in days", "s": "seconds", "ms": "milliseconds", "us": "microseconds", "ns": "nanoseconds"}

// unitNotes say which units are a guess, or give a rate that few servers see.
func (s Spec) unitNotes(found *fileSummary) (notes []string) {
	name, u := filepath.Base(s.File), found.units
	if span := found.last - found.first; u.Time != "" && s.TimeUnit == "" && span > 0 && s.Timed() {
		rate := float64(found.Requests-1) / span.Seconds()
		if u.TimeGuessed || rate > 2000 || rate < 1.0/86400 {
			notes = append(notes, fmt.Sprintf("%s of %s is read as %s, so its %d requests take %s (%s); if that is wrong, set time-unit to s, ms, us, ns or d",
				u.TimeColumn, name, unitNames[u.Time], found.Requests, span.Round(time.Millisecond), describeRate(rate)))
		}
	}
	if u.Unordered && s.Timed() && s.Columns["time"] == "" {
		notes = append(notes, fmt.Sprintf("%s of %s is taken for the time of arrival, but is in no order; if it is a duration, set columns time=NAME, or a rate", u.TimeColumn, name))
	}
	if u.Block > 0 && !u.BlockFits {
		notes = append(notes, fmt.Sprintf("the hash IDs of %s do not show their block size, so it is taken to be %d tokens; if that is wrong, set block-size", name, u.Block))
	}
	return notes
}
