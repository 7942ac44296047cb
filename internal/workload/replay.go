package workload

import (
	"cmp"
	"fmt"
	"math"
	"strings"
	"time"
)

const fileClassName = "file"

// replay is a file's requests, adapted to the server.
type replay struct {
	spec    Spec
	class   class
	entries []entry
	turns   [][]int // the entries of each session
	notes   []string
}

// fileClass describes a file's requests where text must be generated: in probes, and for rows that are only lengths.
func (w Workload) fileClass() class {
	c := presets[defaultPreset]
	c.prompt.high = c.prompt.low
	for _, e := range w.entries {
		c.prompt.high = max(c.prompt.high, e.promptTokens)
	}
	return w.applySettings(fileClassName, c)
}

// replay gives every entry its final lengths. Generated prompts that exceed the context are truncated,
// and the user's own are skipped.
func (w Workload) replay() (*replay, error) {
	r := &replay{spec: w.Spec, class: w.fileClass()}
	usable, context := math.MaxInt, 0
	if w.Adaptation != nil && w.Adaptation.ContextTokens > 0 {
		usable, context = r.class.usableTokens(w.Adaptation.ContextTokens), w.Adaptation.ContextTokens
	}
	cut, history, sessions := 0, map[int]int{}, map[int]int{}
	for i, e := range w.entries {
		e.outputTokens = cmp.Or(w.OutputTokens, e.outputTokens, r.class.output.quantile(Stream{}.stratified(forOutputLength, i)))
		prompt := cmp.Or(w.PromptTokens, e.promptTokens)
		if e.messages != nil {
			// A quarter more than the estimate, which is rough.
			prompt = int(r.class.correction.Overhead) + e.estimatedPrompt()*5/4
		}
		before := 0
		if e.extends {
			before = history[e.session]
		}
		history[e.session] = before + prompt + max(e.outputTokens, estimateTokens(e.reply)*5/4)
		usable := usable - before
		if prompt >= usable && (e.messages != nil || e.extends) {
			continue
		}
		if prompt+e.outputTokens > usable {
			cut++
			if e.messages == nil {
				prompt = max(min(prompt, usable-min(e.outputTokens, usable/2)), 1)
			}
			e.outputTokens = max(min(e.outputTokens, usable-prompt), 1)
		}
		e.promptTokens = prompt
		if _, begun := sessions[e.session]; !begun || !e.follows {
			sessions[e.session], r.turns = len(r.turns), append(r.turns, nil)
		}
		r.turns[sessions[e.session]] = append(r.turns[sessions[e.session]], len(r.entries))
		r.entries = append(r.entries, e)
	}
	if len(r.entries) == 0 {
		return nil, fmt.Errorf("%s: no prompt fits the server's context of %d tokens", w.File, context)
	}
	if cut > 0 {
		r.notes = append(r.notes, fmt.Sprintf("shortened %d of %d requests to the context of %d tokens", cut, len(w.entries), context))
	}
	if left := len(w.entries) - len(r.entries); left > 0 {
		r.notes = append(r.notes, fmt.Sprintf("left out %d of %d prompts that seem too long for the context of %d tokens", left, len(w.entries), context))
	}
	return r, nil
}

// sessions returns the maker of the sessions of a run of total requests. A run longer than the entries cycles through them.
func (r *replay) sessions(st Stream, total int) func(i int) Session {
	n, first := len(r.turns), r.entries[0].at
	start := func(session int) time.Duration { return r.entries[r.turns[session][0]].at - first }
	span := float64(start(n - 1))
	gap := cmp.Or(span/float64(max(n-1, 1)), float64(time.Second)) // the mean gap, which also separates the cycles
	recorded := func(i int) float64 { return float64(i/n)*(span+gap) + float64(start(i%n)) }
	speedup := cmp.Or(r.spec.Speedup, 1)
	if r.spec.Rate > 0 && total > 0 {
		speedup = (recorded((total*n-1)/len(r.entries)) + gap) / float64(time.Second) * r.spec.Rate / float64(total)
	}
	return func(i int) Session {
		turns := r.turns[i%n]
		return Session{
			Class: fileClassName, Turns: len(turns), At: time.Duration(math.Round(recorded(i) / speedup)),
			Lengths: func(turn int) (int, int) { return r.entries[turns[turn]].lengths() },
			Turn: func(turn int) Request {
				request, e := r.request(st, i/n, turns[:turn+1]), r.entries[turns[turn]]
				if request.Think = e.pause; r.spec.Timed() {
					request.Think, request.NotBefore = time.Duration(float64(e.pause)/speedup), time.Duration(float64(e.offset)/speedup)
				}
				return request
			},
		}
	}
}

// request is the last of a session's turns so far. Replies in its history are the file's or generated, not the model's own,
// so that every server gets the same requests.
func (r *replay) request(st Stream, cycle int, turns []int) Request {
	if cycle > 0 {
		st.Seed = st.random(forCycle, cycle).Uint64()
	}
	from := len(turns) - 1
	last := r.entries[turns[from]]
	for from > 0 && r.entries[turns[from]].extends {
		from--
	}
	request := Request{Options: last.options, OutputTokens: last.outputTokens}
	for _, index := range turns[from:] {
		e := r.entries[index]
		if request.Messages = append(request.Messages, e.messages...); e.messages == nil {
			request.Messages = append(request.Messages, Message{Role: "user", Text: r.text(st, index, e)})
		}
		if index == turns[len(turns)-1] {
			break
		}
		if e.reply == "" {
			pieces := float64(e.outputTokens) / cmp.Or(r.class.correction.Ratio, 1)
			e.reply = r.class.language.text(st.random(forReply, index), max(int(pieces), 1))
		}
		request.Messages = append(request.Messages, Message{Role: "assistant", Text: e.reply})
	}
	if r.entries[turns[from]].messages != nil && (st.Purpose != Measure || cycle > 0) {
		// One prefix for the whole cycle: prompts keep their shared prefixes, but share none with the measured ones.
		request.Messages[0].Text = st.uniquePrefix(st.random(forSharedText, 0)) + " " + request.Messages[0].Text
	}
	return request
}

// text writes a prompt of the entry's length, in which equal blocks are equal text.
func (r *replay) text(st Stream, index int, e entry) string {
	own, left := st.random(forText, index), r.class.pieces(e.promptTokens)
	if len(e.blocks) == 0 {
		return st.uniquePrefix(own) + r.class.language.prompt(own, left)
	}
	var text strings.Builder
	pieces := float64(cmp.Or(r.spec.Contents.BlockTokens, mooncakeBlock)) / cmp.Or(r.class.correction.Ratio, 1)
	for i, id := range e.blocks {
		perBlock := int(math.Round(float64(i+1)*pieces) - math.Round(float64(i)*pieces)) // rounding does not add up
		block := st.random(forSharedText, hashName(id))
		if i == 0 {
			text.WriteString(st.uniquePrefix(block))
		}
		text.WriteString(r.class.language.text(block, min(perBlock, left)))
		if left -= min(perBlock, left); left == 0 {
			break
		}
	}
	return text.String() + r.class.language.text(own, left)
}
