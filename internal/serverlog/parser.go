// Package serverlog parses an inference server's log into typed events, for trials and for diagnose.
//
// It knows no engine: a [Parser] is built from each engine's [Format], and applies them all, since a script or a pasted
// log does not say which engine runs. A log may be of any size and may have been mangled by collectors, terminals and
// web pages. It is read in constant memory, and regular expressions run only on lines that hold a known phrase, as they
// would take minutes over a gigabyte.
//
// An entry is the text from one timestamp or line break to the next. It holds one message, unless both were lost.
package serverlog

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"autotune/internal/record"
)

// Parser turns the text of one log into events. Only Parse and ParseAll change it, and they must not run concurrently.
type Parser struct {
	// Settings turns on the events [Setting], [CacheSize] and [SlotSize], which cost time on most lines.
	Settings bool

	formats      []*Format // by falling HintRank
	messages     []message
	details      []Detail
	anchors      [256]bool // the bytes at which a stamp is looked for
	stamps       []anchoredStamp
	prefix       *regexp.Regexp
	symptoms     map[record.Symptom][]string
	explanations []Explanation
	exits        map[ExitCause][]string

	requestLogs, relays, harmless []string

	identified bool
	event      Event // reused, which saves an allocation a line
}

type message struct {
	Message
	format *Format
}

// NewParser returns a parser for these formats, and for what any server may write.
func NewParser(formats ...Format) *Parser {
	p := &Parser{symptoms: map[record.Symptom][]string{}, exits: map[ExitCause][]string{}}
	p.anchors[':'] = true
	var prefixes []string
	for _, f := range slices.Concat(formats, []Format{common}) {
		var source *Format
		if f.Engine != "" {
			source = &f
			p.formats = append(p.formats, source)
		}
		for _, m := range f.Messages {
			p.messages = append(p.messages, message{m, source})
		}
		if at := strings.IndexFunc(f.Stamp.Shape, func(r rune) bool { return r != '0' && r != ' ' }); at >= 0 {
			p.stamps, p.anchors[f.Stamp.Shape[at]] = append(p.stamps, anchoredStamp{f.Stamp, at}), true
		}
		if f.Prefix != "" {
			prefixes = append(prefixes, f.Prefix)
		}
		for symptom, phrases := range f.Symptoms {
			p.symptoms[symptom] = append(p.symptoms[symptom], phrases...)
		}
		for cause, phrases := range f.Exits {
			p.exits[cause] = append(p.exits[cause], phrases...)
		}
		p.details = append(p.details, f.Details...)
		p.explanations = append(p.explanations, f.Explanations...)
		p.requestLogs = append(p.requestLogs, f.RequestLogs...)
		p.relays = append(p.relays, f.Relays...)
		p.harmless = append(p.harmless, f.Harmless...)
	}
	slices.SortStableFunc(p.formats, func(a, b *Format) int { return cmp.Compare(b.HintRank, a.HintRank) })
	slices.SortStableFunc(p.messages, func(a, b message) int { return cmp.Compare(a.Kind, b.Kind) })
	p.prefix = regexp.MustCompile(`^((?:\([\w: ]+ pid=\d+\) *)*)(?:` + strings.Join(prefixes, "|") + `)?`)
	return p
}

// Parse takes the next line of the log, or several. An event is valid only until emit returns.
func (p *Parser) Parse(text string, emit func(*Event)) {
	p.splitEntries(text, func(entry string) { p.parseEntry(entry, emit) })
}

// longestMessage is above the length of every message that has fields. A longer entry may be several messages that
// lost their stamps and line breaks.
const longestMessage = 400

var otherMessage message

func (p *Parser) parseEntry(entry string, emit func(*Event)) {
	const headBytes = 100
	if !p.identified {
		if i := slices.IndexFunc(p.formats, func(f *Format) bool { return containsAny(entry, f.Hints) }); i >= 0 {
			p.identified, p.event = true, Event{Kind: EngineHint, Format: p.formats[i], Text: entry}
			emit(&p.event)
		}
	}
	if containsAny(entry[:min(len(entry), headBytes)], p.requestLogs) {
		return
	}
	if len(entry) <= longestMessage {
		for i := range p.messages {
			if strings.Contains(entry, p.messages[i].Phrase) {
				p.parseMessage(&p.messages[i], entry, emit)
				return
			}
		}
		p.parseMessage(&otherMessage, entry, emit)
		return
	}
	found := p.findMessages(entry)
	if len(found) == 0 || found[0].start > 0 {
		found = slices.Insert(found, 0, messageAt{0, &otherMessage})
	}
	for i, here := range found {
		end := len(entry)
		if i+1 < len(found) {
			end = found[i+1].start
		}
		p.parseMessage(here.message, entry[here.start:end], emit)
	}
}

type messageAt struct {
	start int
	*message
}

// findMessages locates the messages in a long entry. Some begin a few words before their phrase, with a field.
func (p *Parser) findMessages(entry string) []messageAt {
	const wordsBefore, longestStamp = 3, 100
	var found []messageAt
	for i := range p.messages {
		for from := 0; ; {
			at := strings.Index(entry[from:], p.messages[i].Phrase)
			if at < 0 {
				break
			}
			found, from = append(found, messageAt{from + at, &p.messages[i]}), from+at+1
		}
	}
	slices.SortFunc(found, func(a, b messageAt) int { return a.start - b.start })
	for i := range found {
		floor := 0
		if i > 0 {
			floor = found[i-1].start
		} else if found[i].start < longestStamp {
			found[i].start = 0
		}
		if kind := found[i].Kind; kind == Response || kind == LayersOnCPU || kind == Config {
			for range wordsBefore {
				found[i].start = floor + max(strings.LastIndexByte(entry[floor:found[i].start], ' '), 0)
			}
		}
	}
	return found
}

func (p *Parser) parseMessage(m *message, text string, emit func(*Event)) {
	e := &p.event
	*e = Event{Kind: m.Kind, Format: m.format, Text: text, HitRate: Absent, KVUsage: Absent, AcceptLength: Absent}
	e.Routine = strings.HasPrefix(text, "INFO") || p.hasRoutineLevel(text)
	if m.Read != nil {
		m.Read(e)
	}
	// A very long message may have swallowed an error. A preemption is none, although some engines call it "out of memory".
	if e.Kind == Other || len(text) > longestFault && e.Kind != Preemption {
		e.Fault = p.findFault(text)
	}
	p.identified = p.identified || m.format != nil
	emit(e)
	if e.Kind == Other || e.Kind == Config {
		p.parseDetails(text, emit)
	}
}

func (p *Parser) parseDetails(text string, emit func(*Event)) {
	for i := range p.details {
		detail := &p.details[i]
		if detail.Kind >= Setting && !p.Settings || !strings.Contains(text, detail.Phrase) {
			continue
		}
		p.event = Event{Kind: detail.Kind, Text: text, Flag: detail.Flag, Value: detail.Value}
		if detail.Pattern != nil {
			match := detail.Pattern.FindStringSubmatch(text)
			if match == nil {
				continue
			}
			p.event.Value = match[1]
		}
		emit(&p.event)
	}
}
