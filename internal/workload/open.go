package workload

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	grammar "github.com/dustin/go-humanize/english"
)

const (
	defaultEntries = 1000      // taken from a file when the Spec names no size
	maxEntries     = 200_000   // held in memory; a longer run cycles through them
	maxHeldBytes   = 512 << 20 // of their text
	maxTimes       = 1 << 17   // arrival times kept to find the busiest window
)

// Contents says what a workload's file held.
type Contents struct {
	Digest   string `json:"digest"` // SHA-256 of its bytes
	Format   string `json:"format"`
	Requests int    `json:"requests"`
	Timed    bool   `json:"timed,omitempty"`
	// LengthsOnly says that every prompt is generated from a length alone.
	LengthsOnly bool          `json:"lengths_only,omitempty"`
	HasText     bool          `json:"has_text,omitempty"` // some prompt is the file's own
	Chosen      int           `json:"chosen"`             // requests in the part that is sent
	Offset      time.Duration `json:"offset,omitempty"`   // of that part, from the first request
	Span        time.Duration `json:"span,omitempty"`     // from its first request to its last, before any speedup
	// The least and the most tokens in that part. They are estimates for a text, and 0 where the file gives none.
	PromptTokens [2]int `json:"prompt_tokens,omitzero"`
	OutputTokens [2]int `json:"output_tokens,omitzero"`
	Estimated    bool   `json:"estimated,omitempty"`
	BlockTokens  int    `json:"block_tokens,omitempty"` // for each hash ID
	ImageFiles   bool   `json:"image_files,omitempty"`  // some images are files of their own
	// Notes repeat the Workload's, for the plan.
	Notes []string `json:"-"`
}

func (s Spec) describeContents() string {
	c := s.Contents
	if c == nil {
		return ""
	}
	text := fmt.Sprintf("%s: %d of its %d requests", c.Format, c.Chosen, c.Requests)
	if c.Timed {
		text += fmt.Sprintf(", over %s from %s in", c.Span.Round(time.Millisecond), c.Offset.Round(time.Millisecond))
	}
	prompts, answers := lengths{low: c.PromptTokens[0], high: c.PromptTokens[1]}, lengths{low: c.OutputTokens[0], high: c.OutputTokens[1]}
	if c.Estimated {
		text += fmt.Sprintf(", prompts of about %s tokens", prompts)
	} else if s.PromptTokens > 0 {
		text += fmt.Sprintf(", prompts of %d tokens", s.PromptTokens)
	} else if prompts.high > 0 {
		text += fmt.Sprintf(", prompts of %s tokens", prompts)
	}
	if c.BlockTokens > 0 {
		text += fmt.Sprintf(" in blocks of %d", c.BlockTokens)
	}
	if s.OutputTokens > 0 {
		answers = exactly(s.OutputTokens)
	}
	if answers.high > 0 {
		text += fmt.Sprintf(", answers of %s", answers)
	}
	return " (" + text + ")"
}

func (s Spec) describeRecordedRate() string {
	if s.Contents == nil || s.Contents.Span == 0 {
		return ""
	}
	return " (" + describeRate(float64(s.Contents.Chosen-1)/s.Contents.Span.Seconds()*cmp.Or(s.Speedup, 1)) + ")"
}

func describeRate(perSecond float64) string {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(perSecond, 'g', 3, 64), 64) // it was a number
	return strconv.FormatFloat(rounded, 'f', -1, 64) + " requests/s"
}

// measure records the lengths of the part that is sent.
func (c *Contents) measure(entries []entry) {
	widen := func(bounds *[2]int, tokens int) {
		if tokens > 0 {
			*bounds = [2]int{min(cmp.Or(bounds[0], tokens), tokens), max(bounds[1], tokens)}
		}
	}
	history := map[int]int{}
	for _, e := range entries {
		prompt := e.estimatedPrompt()
		if e.extends {
			prompt += history[e.session]
		}
		history[e.session], c.Estimated = prompt+cmp.Or(e.outputTokens, int(presets[defaultPreset].output.median)), c.Estimated || e.messages != nil
		widen(&c.PromptTokens, prompt)
		widen(&c.OutputTokens, e.outputTokens)
		c.Span = max(c.Span, e.at+e.offset-entries[0].at)
	}
}

// Resolve checks the Spec and its whole file, and records the file's absolute path and Contents.
// A relative path is taken from dir. Call it last, after Override. A Spec without a file comes back as it is.
func (s Spec) Resolve(dir string) (Spec, error) {
	if s.File != "" && !filepath.IsAbs(s.File) {
		path, err := filepath.Abs(filepath.Join(dir, s.File))
		if err != nil {
			return s, err
		}
		s.File = path
	}
	w, err := Open(s)
	return w.Spec, err
}

// Open checks the Spec and reads the part of its file that will be sent. The file is streamed twice, after a look at its start: once to check
// every row and choose the window, once to take the window's rows. For a large file, what each pass finds is cached.
func Open(s Spec) (Workload, error) {
	w := Workload{Spec: s, Notes: s.recordingNotes()}
	if err := cmp.Or(s.Validate(), s.checkDependencies()); err != nil || s.File == "" {
		return w, err
	}
	cache := s.openCache()
	found, err := cache.summary(s.summarizeFile)
	switch {
	case err != nil:
		return w, err
	case s.Contents != nil && s.Contents.Digest != found.Digest:
		return w, fmt.Errorf("%s: the file has changed since the study began", s.File)
	case found.Requests == 0:
		return w, fmt.Errorf("%s: the file has no requests", s.File)
	case !found.Timed && (s.Arrival == Trace || s.Speedup > 0 || s.Window != "" || s.TimeUnit != ""):
		return w, fmt.Errorf("%s: arrival trace, speedup, window and time-unit need a column of times; specify it, as in columns time=NAME", s.File)
	}
	w.Contents, w.API = &found.Contents, cmp.Or(s.API, found.api)
	w.Notes = append(w.unitNotes(found), found.notes...)
	window := w.selectWindow(found)
	if w.entries, err = cache.entries(window, func() ([]entry, error) { return s.readSelection(window, found) }); err != nil {
		return w, err
	}
	if len(w.entries) == 0 {
		return w, fmt.Errorf("%s: there are no requests in the window at %s; the trace lasts %s", s.File, s.Window, found.last-found.first)
	}
	if s.OutputTokens == 0 && slices.ContainsFunc(w.entries, func(e entry) bool { return e.outputTokens == 0 }) {
		w.Notes = append(w.Notes, filepath.Base(s.File)+" has requests with no output length: they get the chat preset's, unless you set output-tokens")
	}
	if extension := filepath.Ext(strings.TrimSuffix(strings.ToLower(s.File), ".gz")); found.Format == plainText && !slices.Contains([]string{"", ".txt", ".text"}, extension) {
		w.Notes = append(w.Notes, filepath.Base(s.File)+" is neither a table nor JSON, so each of its lines is sent as a prompt")
	}
	imageNotes, err := w.loadImages(s.Contents)
	if err != nil {
		return w, err
	}
	if w.Notes = append(w.Notes, imageNotes...); w.API == APICompletions && slices.ContainsFunc(w.entries, func(e entry) bool { return e.options["tools"] != nil || e.hasImages() }) {
		w.Notes = append(w.Notes, "the tools and images of "+filepath.Base(s.File)+" are not sent, as the completions API cannot carry them")
	}
	found.Chosen, found.Offset = len(w.entries), w.entries[0].at-found.first
	found.measure(w.entries)
	if w.Timed() && found.Span == 0 && found.Chosen > 1 && (s.Rate > 0 || s.Speedup > 0 || found.first == found.last) {
		w.Notes = append(w.Notes, fmt.Sprintf("the %d requests in the window of %s all have the same timestamp, so they are sent at once whatever the rate or speedup; "+
			"set more requests, another window, or a rate with arrival poisson", found.Chosen, filepath.Base(s.File)))
	}
	found.Notes = w.Notes
	return w, nil
}

// fileSummary is what one pass over a file finds.
type fileSummary struct {
	Contents
	api         string
	units       units
	notes       []string
	untimed     int // requests
	first, last time.Duration
	times       []time.Duration // of every stride-th request, so that memory does not grow with the file
	stride      int
}

func (s Spec) summarizeFile() (*fileSummary, error) {
	found := &fileSummary{stride: 1}
	digest, rd, err := s.scan(found.add)
	if err != nil {
		return found, err
	}
	slices.Sort(found.times)
	found.Digest, found.units, found.BlockTokens, found.notes = digest, rd.units, rd.units.Block, rd.notes()
	switch {
	case found.Requests+found.untimed == 0 && rd.skipped != nil:
		return found, fmt.Errorf("%s:%d: %s, and the file has no requests", s.File, rd.skipped[0].line, rd.skipped[0].reason)
	case !found.Timed:
		found.Requests = found.untimed
	case found.untimed > found.Requests:
		return found, fmt.Errorf("%s: a time is given for %d of %d requests; give every row one, or remove the column", s.File, found.Requests, found.Requests+found.untimed)
	case found.untimed > 0:
		found.notes = append(found.notes, fmt.Sprintf("left out %s of %s with no time", grammar.Plural(found.untimed, "row", ""), filepath.Base(s.File)))
	}
	return found, nil
}

func (v *fileSummary) add(e entry) error {
	if v.Requests+v.untimed == 0 {
		v.Format, v.api, v.LengthsOnly = e.format, e.api, true
	}
	v.LengthsOnly = v.LengthsOnly && e.messages == nil && len(e.blocks) == 0 && !e.extends
	v.HasText = v.HasText || e.messages != nil
	if !e.timed {
		v.untimed++
		return nil
	}
	if !v.Timed {
		v.Timed, v.first = true, e.at
	}
	v.first, v.last = min(v.first, e.at), max(v.last, e.at+e.offset)
	if len(v.times) == maxTimes {
		for i := range maxTimes / 2 {
			v.times[i] = v.times[2*i]
		}
		v.times, v.stride = v.times[:maxTimes/2], 2*v.stride
	}
	if v.Requests%v.stride == 0 {
		v.times = append(v.times, e.at)
	}
	v.Requests++
	return nil
}

// selection is the earliest count requests from start on, within length if that is not 0.
type selection struct {
	start, length time.Duration
	count         int
}

func (s Spec) selectWindow(found *fileSummary) selection {
	p := selection{start: found.first, count: min(cmp.Or(s.Requests, defaultEntries), maxEntries)}
	switch {
	case s.Duration > 0 && s.Rate > 0:
		p.count = min(max(int(s.Rate*s.Duration.Seconds()+0.5), 1), maxEntries)
	case s.Duration > 0 && s.Timed():
		p.count, p.length = maxEntries, time.Duration(min(float64(s.Duration)*cmp.Or(s.Speedup, 1), float64(found.last-found.first+time.Second)))
	}
	if offset, err := time.ParseDuration(s.Window); err == nil {
		p.start += min(offset, found.last-found.first+1)
	} else if p.length > 0 {
		p.start = busiestByDuration(found.times, p.length)
	} else if found.Timed && p.count < found.Requests {
		p.start = busiestByCount(found.times, min((p.count+found.stride-1)/found.stride+min(found.stride-1, 1), len(found.times)))
	}
	return p
}

// busiestByDuration is the start of the window of this length that holds the most of the sorted times.
func busiestByDuration(times []time.Duration, length time.Duration) (start time.Duration) {
	most, end := 0, 0
	for i, at := range times {
		for end < len(times) && times[end]-at < length {
			end++
		}
		if end-i > most {
			most, start = end-i, at
		}
	}
	return start
}

// busiestByCount is the start of the n sorted times in a row that lie closest together.
func busiestByCount(times []time.Duration, n int) time.Duration {
	best := 0
	for i := range len(times) - n + 1 {
		if times[i+n-1]-times[i] < times[best+n-1]-times[best] {
			best = i
		}
	}
	return times[best]
}

// readSelection reads a part's requests, in order of time. Logs are often written in order of completion, or newest first.
func (s Spec) readSelection(p selection, found *fileSummary) ([]entry, error) {
	var entries []entry
	held, full, latest := 0, false, time.Duration(0)
	trim := func() {
		slices.SortStableFunc(entries, func(a, b entry) int { return cmp.Compare(a.at, b.at) })
		if full = len(entries) >= p.count; full {
			entries, latest = slices.Delete(entries, p.count, len(entries)), entries[p.count-1].at
		}
		held = 0
		for _, e := range entries {
			held += e.bytes()
		}
	}
	_, err := (&reader{Spec: s, units: found.units}).scan(func(e entry) error {
		if e.timed != found.Timed || e.at < p.start || (p.length > 0 && e.at-p.start >= p.length) || (full && e.at >= latest) {
			return nil
		}
		entries, held = append(entries, e), held+e.bytes()
		if len(entries) == 2*p.count || (!full && len(entries) == p.count) {
			trim()
		}
		if held > maxHeldBytes {
			return fmt.Errorf("the prompts up to here exceed the limit of %d MiB; set fewer requests", maxHeldBytes>>20)
		}
		return nil
	})
	trim()
	return entries, err
}

func (e entry) bytes() (n int) {
	for _, m := range e.messages {
		n += len(m.Text)
		for _, url := range m.Images {
			n += len(url)
		}
	}
	for _, option := range e.options {
		n += len(option)
	}
	return n + len(e.reply) + 24*len(e.blocks)
}

func (e entry) hasImages() bool {
	return slices.ContainsFunc(e.messages, func(m Message) bool { return len(m.Images) > 0 })
}
