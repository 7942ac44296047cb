package workload

import (
	"cmp"
	"fmt"
	"time"
)

// Session is what one user sends: a request, or several, each after the answer to the one before.
type Session struct {
	Class string
	At    time.Duration // when it starts in an open loop
	Turns int
	Turn  func(n int) Request // makes the text only when it is needed
	// Lengths, if set, is a turn's tokens without its text. The prompt's are 0 where only the text can tell.
	Lengths func(n int) (prompt, output int)
}

const (
	agentTurns     = 8
	meanThinkTime  = time.Second // a tool's run, or a glance at its result
	assumedPerTurn = 40          // tokens that a tool call and its framing take, until the server has counted them
)

var agentTools = []Tool{
	{Name: "read_file", Description: "Read a file of the project.", Argument: "path"},
	{Name: "run", Description: "Run a shell command.", Argument: "command"},
}

// layout is the pieces of text in each part of a conversation.
type layout struct{ system, task, result int }

func (c class) systemPieces() int {
	if c.shared == 0 {
		return 0
	}
	return max(int(c.shared*float64(c.pieces(c.prompt.low))), 1)
}

// turnPieces is the cost of one more turn before any text, in pieces.
func (c class) turnPieces() int {
	if !c.correction.known() {
		return assumedPerTurn
	}
	return int(c.correction.PerTurn/c.correction.Ratio + 0.5)
}

// turns is as many as the shortest session has room for.
func (c class) turns() int {
	if !c.agent {
		return 1
	}
	return min(max((c.pieces(c.prompt.low)-c.systemPieces())/(c.turnPieces()+shortProbe), 1), agentTurns)
}

func (c class) session(st Stream, i int) Session {
	turns := c.turns()
	longest := c.prompt.quantile(st.stratified(forPromptLength, i))
	l := layout{system: c.systemPieces() + int(c.cached*float64(c.pieces(longest)))}
	own := c.pieces(longest) - l.system
	l.result = max(own/turns-c.turnPieces(), 1)
	l.task = max(own-(turns-1)*(l.result+c.turnPieces()), 1)
	lengths := func(n int) (prompt, output int) {
		prompt = longest - int(float64((turns-1-n)*(l.result+c.turnPieces()))*cmp.Or(c.correction.Ratio, 1))
		if c.images {
			prompt += cmp.Or(int(c.correction.Overhead), assumedImageTokens)
		}
		return max(prompt, 1), c.output.quantile(st.stratified(forOutputLength, i*turns+n))
	}
	return Session{Class: c.name, Turns: turns, Lengths: lengths, Turn: func(n int) Request {
		r := c.conversation(st, i, l, n)
		_, r.OutputTokens = lengths(n)
		if n > 0 {
			r.Think = time.Duration(min(st.random(forThinking, i*turns+n).ExpFloat64(), 5) * float64(meanThinkTime))
		}
		return r
	}}
}

// conversation is the prompt of session i after a number of tool calls. Each one extends the one before it.
// The calls are scripted, not the model's own answers, so that every server gets the same requests.
func (c class) conversation(st Stream, i int, l layout, calls int) Request {
	var request Request
	if l.system > 0 {
		shared := st.random(forSharedText, hashName(c.name))
		request.Messages = []Message{{Role: "system", Text: st.uniquePrefix(shared) + c.language.text(shared, l.system)}}
	}
	r := st.random(forText, i)
	task := Message{Role: "user", Text: st.uniquePrefix(r) + c.language.prompt(r, l.task)}
	if c.images {
		task.Images = []string{randomImage(st.random(forImage, i))}
	}
	request.Messages = append(request.Messages, task)
	if c.agent {
		request.Tools = agentTools
	}
	for n := range calls {
		call := ToolCall{ID: fmt.Sprintf("call%05d", n), Name: "read_file", Arguments: fmt.Sprintf(`{"path":"src/part%d.py"}`, n)}
		request.Messages = append(request.Messages,
			Message{Role: "assistant", Text: "I will read the next file.", Calls: []ToolCall{call}},
			Message{Role: "tool", CallID: call.ID, Text: c.language.text(r, l.result)})
	}
	return request
}
