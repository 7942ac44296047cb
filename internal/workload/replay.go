package workload

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"
)

const (
	fileClassName = "file"
	blockTokens   = 512 // of a Mooncake hash id
)

// replay is a file's requests, adapted to the server.
type replay struct {
	spec    Spec
	class   class
	entries []entry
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
	cut := 0
	for i, e := range w.entries {
		e.outputTokens = cmp.Or(w.OutputTokens, e.outputTokens, r.class.output.quantile(Stream{}.stratified(forOutputLength, i)))
		prompt := cmp.Or(w.PromptTokens, e.promptTokens)
		if e.messages != nil {
			// A quarter more than the estimate, which is rough.
			if prompt = int(r.class.correction.Overhead) + estimateTokens(Request{Messages: e.messages}.flattened())*5/4; prompt >= usable {
				continue
			}
		}
		if prompt+e.outputTokens > usable {
			cut++
			if e.messages == nil {
				prompt = max(min(prompt, usable-min(e.outputTokens, usable/2)), 1)
			}
			e.outputTokens = max(min(e.outputTokens, usable-prompt), 1)
		}
		e.promptTokens = prompt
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

// sessions returns the maker of a run's total sessions. A run longer than the entries cycles through them.
func (r *replay) sessions(st Stream, total int) func(i int) Session {
	n, first := len(r.entries), r.entries[0].at
	span := float64(r.entries[n-1].at - first)
	gap := cmp.Or(span/float64(max(n-1, 1)), float64(time.Second)) // the mean gap, which also separates the cycles
	recorded := func(i int) float64 { return float64(i/n)*(span+gap) + float64(r.entries[i%n].at-first) }
	speedup := cmp.Or(r.spec.Speedup, 1)
	if r.spec.Rate > 0 && total > 0 {
		speedup = (recorded(total-1) + gap) / float64(time.Second) * r.spec.Rate / float64(total)
	}
	return func(i int) Session {
		return Session{
			Class: fileClassName, Turns: 1, At: time.Duration(math.Round(recorded(i) / speedup)),
			Turn: func(int) Request { return r.request(st, i/n, i%n) },
		}
	}
}

func (r *replay) request(st Stream, cycle, index int) Request {
	e := r.entries[index]
	request := Request{Messages: e.messages, Options: e.options, OutputTokens: e.outputTokens}
	if cycle > 0 {
		st.Seed = st.random(forCycle, cycle).Uint64()
	}
	switch {
	case e.messages == nil:
		request.Messages = []Message{{Role: "user", Text: r.text(st, index, e)}}
	case st.Purpose != Measure || cycle > 0:
		// One prefix for the whole cycle: prompts keep their shared prefixes, but share none with the measured ones.
		request.Messages = slices.Clone(e.messages)
		request.Messages[0].Text = st.uniquePrefix(st.random(forSharedText, 0)) + " " + e.messages[0].Text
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
	perBlock := int(math.Round(blockTokens / cmp.Or(r.class.correction.Ratio, 1)))
	for i, id := range e.blocks {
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
