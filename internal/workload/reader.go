package workload

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	grammar "github.com/dustin/go-humanize/english"
	"github.com/tidwall/gjson"

	"autotune/internal/termtext"
)

const (
	maxLayouts  = 256 // sets of column names that are remembered
	maxReported = 100 // fields left out, and reasons for leaving out a row
)

// noRequest is why a row that is well formed holds nothing to send. It costs the row, not the file.
type noRequest string

func (n noRequest) Error() string { return string(n) }

// skippedRows are the rows that were left out for one reason.
type skippedRows struct {
	reason      string
	count, line int // of the first
}

// reader turns the rows of one pass over a file into entries, and keeps account of what it leaves out.
type reader struct {
	Spec
	units  units
	sample *sample // set in the pass that finds the units
	visit  func(entry) error

	layouts  map[string]*columns
	latest   *columns
	sessions map[string]entry  // the first turns of those that later rows may continue
	calls    map[string]string // the name of the span that first showed each
	begun    int               // sessions

	skipped      []skippedRows
	leftOut      []string
	recoded      bool
	previews     int    // texts that are far shorter than the count in ...
	previewCount string // ... this column
}

// scan settles the file's units, and streams its requests to visit. The reader then knows what was left out.
func (s Spec) scan(visit func(entry) error) (digest string, rd *reader, err error) {
	rd = &reader{Spec: s}
	if rd.units, err = s.findUnits(); err == nil {
		digest, err = rd.scan(visit)
	}
	return digest, rd, err
}

func (rd *reader) scan(visit func(entry) error) (digest string, err error) {
	rd.visit, rd.layouts, rd.sessions = visit, map[string]*columns{}, map[string]entry{}
	return rd.scanFile(func(r *row) error { return rd.read(r, 0) })
}

// match finds the roles of a row's fields.
func (rd *reader) match(r *row) {
	r.fields = flatten(r.fields, rd.Columns)
	if rd.latest == nil || !slices.EqualFunc(rd.latest.names, r.fields, func(name string, f field) bool { return name == f.name }) {
		names := namesOf(r.fields)
		key := strings.Join(names, "\x00")
		if rd.latest = rd.layouts[key]; rd.latest == nil {
			if rd.latest = matchColumns(names, rd.Columns); len(rd.layouts) < maxLayouts {
				rd.layouts[key] = rd.latest
			}
		}
	}
	r.columns = rd.latest
}

func (rd *reader) read(r *row, depth int) error {
	if r.unread != "" {
		rd.leaveOut(r.unread)
		return nil
	}
	if i := slices.IndexFunc(r.fields, func(f field) bool { return f.name == "requests" }); i >= 0 && depth < maxNesting {
		if list := structured(r.fields[i].value); list.IsArray() && (list.Get("0").IsObject() || isEmpty(list)) {
			return rd.readWithin(r, list, depth)
		}
	}
	rd.match(r)
	turns, err := rd.turns(r)
	if reason, skips := errors.AsType[noRequest](err); skips {
		rd.skip(r, string(reason))
		return nil
	} else if err != nil {
		return err
	}
	rd.join(r, turns)
	rd.noteUnused(r)
	for _, e := range turns {
		if r.recoded {
			if err := e.checkRecoded(); err != nil {
				return err
			}
			rd.recoded = rd.recoded || e.messages != nil
		}
		e.format = cmp.Or(r.log, e.format, r.format)
		if err := rd.visit(e); err != nil {
			return err
		}
	}
	return nil
}

// readWithin reads the requests of one of WEKA's conversations, or of a subagent within it.
func (rd *reader) readWithin(outer *row, list gjson.Result, depth int) error {
	start := 0.0
	if i := slices.IndexFunc(outer.fields, func(f field) bool { return f.name == "t" }); i >= 0 {
		start = outer.fields[i].value.Float()
	}
	for _, request := range list.Array() {
		r := *outer
		r.fields = fieldsOf("", request)
		r.inherit(outer.fields)
		for i, f := range r.fields {
			if f.name == "t" && f.value.Float() < start { // it counts from the subagent's start
				r.fields[i].value = textValue(fmt.Sprint(start + f.value.Float()))
			}
		}
		if err := rd.read(&r, depth+1); err != nil {
			return err
		}
	}
	return nil
}

// turns returns the requests of a row: one, or those of a conversation.
func (rd *reader) turns(r *row) ([]entry, error) {
	if f := r.find(roleOperation); f != nil && !generatesText.MatchString(f.value.Str) {
		return nil, noRequest(fmt.Sprintf("%s is %.40s", f.name, cellText(f.value)))
	}
	if f := r.find(roleCacheHit); f != nil && r.log != "" && strings.EqualFold(cellText(f.value), "true") {
		return nil, noRequest("the gateway answered from its cache")
	}
	switch {
	case r.log == openTelemetry && rd.repeatsCall(r):
		return nil, noRequest("another span of its trace shows the same call")
	case r.err == nil:
	case r.log != "" && rd.Columns == nil:
		return nil, noRequest("the record has neither a prompt nor token counts")
	case r.log != "", r.has(roleTime, roleOutputTokens, rolePromptTokens) && r.format == "JSON" && rd.begun > 0: // JSON omits an empty cell
		return nil, noRequest(strings.SplitN(r.err.Error(), ";", 2)[0])
	default:
		return nil, r.err
	}
	var parts [][]field
	extends := true
	if f := r.findList(roleTurns); f != nil && structured(f.value).IsArray() {
		parts = partsOf(f.value)
	} else if f := r.find(rolePayloads); f != nil {
		extends = false
		for _, payload := range structured(f.value).Array() {
			parts = append(parts, []field{{name: "payload", value: payload}})
		}
	} else if r.numbered {
		parts = r.numberedParts()
	}
	if parts == nil {
		return rd.entries(r)
	}
	return rd.readParts(r, parts, extends)
}

var generatesText = regexp.MustCompile(`(?i)chat|completion|generate_content|messages|responses|^llm$`)

// partsOf gives each element of a list its fields. One that is no object is a prompt.
func partsOf(list gjson.Result) (parts [][]field) {
	for _, part := range structured(list).Array() {
		if part.IsObject() {
			parts = append(parts, fieldsOf("", part))
		} else {
			parts = append(parts, []field{{name: "prompt", value: part}})
		}
	}
	return parts
}

func (r *row) numberedParts() (parts [][]field) {
	byTurn := map[int][]field{}
	for i, f := range r.fields {
		if match := turnColumn.FindStringSubmatch(f.name); match != nil && !isEmpty(f.value) {
			turn, _ := strconv.Atoi(match[2]) // a few digits
			byTurn[turn], r.fields[i].used = append(byTurn[turn], field{name: match[1], value: f.value}), true
		}
	}
	for _, turn := range slices.Sorted(maps.Keys(byTurn)) {
		parts = append(parts, byTurn[turn])
	}
	return parts
}

// readParts reads each part as a turn. The row's time and system text go to the first, and its tools and options to all.
func (rd *reader) readParts(r *row, parts [][]field, extends bool) (turns []entry, _ error) {
	var system []field
	for _, fields := range parts {
		fields = append(fields, system...)
		for _, role := range []int{roleTools, roleOption, roleOutputTokens, roleTime, roleSystem, roleImages} {
			for _, i := range r.at[role] {
				if turns == nil || role == roleTools || role == roleOption || role == roleOutputTokens {
					fields, r.fields[i].used = append(fields, field{name: r.names[i], value: r.fields[i].value}), true
				}
			}
		}
		part := &row{format: r.format, fields: fields, line: r.line}
		rd.match(part)
		read, err := rd.entries(part)
		if _, empty := errors.AsType[noRequest](err); empty && turns != nil {
			rd.leaveOut("turns without a prompt")
			continue
		} else if err != nil {
			return nil, err
		}
		e, speaker := read[0], ""
		if f := part.find(roleSpeaker); f != nil && e.messages != nil {
			speaker = usualRole(f.value.Str)
		}
		switch system = nil; {
		case speaker == "system":
			system = []field{{name: "system", value: textValue(e.text())}}
		case speaker == "assistant" && turns != nil:
			last := &turns[len(turns)-1]
			last.reply, last.outputTokens = e.text(), cmp.Or(last.outputTokens, estimateTokens(e.text()))
		default:
			if e.follows, e.extends = turns != nil, extends && turns != nil; e.follows {
				err = part.readPause(&e)
			}
			turns = append(turns, e)
		}
		if err != nil {
			return nil, err
		}
		rd.noteUnused(part)
	}
	if turns == nil {
		return nil, errNoPrompt
	}
	if len(turns) > 1 && rd.Turns == firstTurn {
		return turns[:1], nil
	}
	return turns, nil
}

// join makes a row's turns one session. A row without a time of its own continues the session that it names.
func (rd *reader) join(r *row, turns []entry) {
	id := ""
	if f := r.find(roleSession); f != nil && rd.Turns != firstTurn {
		id = cellText(f.value)
	}
	first, known := rd.sessions[id]
	if known && !turns[0].timed {
		// In AIPerf's Mooncake format such a row holds only what its turn adds.
		turns[0].follows, turns[0].extends = true, r.hasName("textinput", "inputlength") && !r.has(roleMessages, roleBody)
		if r.readPause(&turns[0]) != nil {
			rd.leaveOut("delay")
		}
	} else {
		rd.begun++
		first = entry{session: rd.begun, timed: turns[0].timed, at: turns[0].at}
		if len(rd.sessions) == maxEntries {
			clear(rd.sessions)
		}
		if id != "" {
			rd.sessions[strings.Clone(id)] = first
		}
	}
	for i := range turns {
		e := &turns[i]
		if e.timed && first.timed {
			e.offset = max(e.at-first.at, 0)
		}
		e.session, e.timed, e.at = first.session, first.timed, first.at
	}
}

func (r *row) readPause(e *entry) error {
	f := r.find(roleDelay)
	if f == nil {
		return nil
	}
	milliseconds, err := number(0, float64(maxDuration.Milliseconds()))(strings.TrimSpace(cellText(f.value)))
	if e.pause = time.Duration(milliseconds * float64(time.Millisecond)); err != nil {
		return fmt.Errorf("%s: %w", f.name, err)
	}
	return nil
}

func (rd *reader) skip(r *row, reason string) {
	if i := slices.IndexFunc(rd.skipped, func(s skippedRows) bool { return s.reason == reason }); i >= 0 || len(rd.skipped) == maxReported {
		rd.skipped[cmp.Or(i+1, maxReported)-1].count++
	} else {
		rd.skipped = append(rd.skipped, skippedRows{reason, 1, r.line()})
	}
}

var (
	// identifier matches what only labels a row.
	identifier = regexp.MustCompile(`(?i)^\s*(|.*[_ .-]id|u?u?id|idx|index|unnamed: 0|method|type|total[_ ]tokens|(.*\.)?stream(_options)?|__index_level_0__)\s*$|(?-i:[a-z]I[dD]$)`)
	// partOfRequest matches the fields of a log that held part of a request. The others describe how it went.
	partOfRequest = regexp.MustCompile(`(?i)(gen_ai\.(request|prompt|input|system_|tool)|llm\.(input|tools|invocation|request\.functions)|model_parameters\.|proxy_server_request\.|^messages$|^model$|input\.value)`)
	promptEvent   = regexp.MustCompile(`gen_ai\.(user|system|content\.prompt|input)`)
	listIndex     = regexp.MustCompile(`\.[0-9]+\..*`)
)

func (rd *reader) noteUnused(r *row) {
	for i, f := range r.fields {
		if f.used || r.noted[i] || isEmpty(f.value) {
			continue
		}
		// Token counts beside a text, and a limit beside a length, are not lost.
		counts := slices.Contains(r.at[rolePromptTokens], i) || slices.Contains(r.at[roleOutputTokens], i)
		if r.log != "" && r.own[i] == "events" && !promptEvent.MatchString(cellText(f.value)) {
			continue
		}
		if r.noted[i] = true; !counts && !identifier.MatchString(f.name) && (r.log == "" || r.own[i] == "events" || partOfRequest.MatchString(f.name)) {
			rd.leaveOut(listIndex.ReplaceAllString(strings.TrimSpace(f.name), ".*"))
		}
	}
}

func (rd *reader) leaveOut(name string) {
	if name = termtext.Truncate(termtext.Printable(name), 80); len(rd.leftOut) < maxReported && !slices.Contains(rd.leftOut, name) {
		rd.leftOut = append(rd.leftOut, name)
	}
}

// notes say what the pass left out.
func (rd *reader) notes() (notes []string) {
	name, place := filepath.Base(rd.File), "line"
	if isParquet(rd.File) {
		place = "row"
	}
	for _, s := range rd.skipped {
		notes = append(notes, fmt.Sprintf("left out %s of %s, the first at %s %d: %s", grammar.Plural(s.count, "row", ""), name, place, s.line, termtext.Printable(s.reason)))
	}
	if rd.leftOut != nil {
		notes = append(notes, fmt.Sprintf("these fields of %s are not sent: %s", name, strings.Join(rd.leftOut, ", ")))
	}
	if rd.previews > 0 {
		notes = append(notes, fmt.Sprintf("in %s of %s the text is far shorter than %s says; the text is sent, unless you set columns prompt-tokens=%[3]s",
			grammar.Plural(rd.previews, "row", ""), name, rd.previewCount))
	}
	if rd.recoded {
		notes = append(notes, name+" is not UTF-8, so it is read as Windows-1252; if it has another encoding, save it as UTF-8")
	}
	return notes
}
