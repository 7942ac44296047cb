package quality

import (
	_ "embed"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"

	"autotune/internal/workload"
)

const (
	// MaxPrompts of answerTokens give some 450 positions at an agreement of 90%, and so a standard error of 1.4 points.
	MaxPrompts   = 48
	answerTokens = 32
	// MinPrompts give a rough figure. Fewer of the user's own are topped up with ours.
	MinPrompts = 16
)

//go:embed prompts.txt
var builtIn string

// Prompt is a request for a short answer.
type Prompt struct {
	workload.Request
	ID  uint32
	Own bool
}

// Prompts returns the user's own, or else ours. contextTokens is 0 where it is unknown.
func Prompts(own []workload.Request, contextTokens int) (prompts []Prompt) {
	add := func(r workload.Request, own bool) {
		r.OutputTokens = answerTokens
		id := crc32.ChecksumIEEE(fmt.Append(nil, r.Messages))
		if !slices.ContainsFunc(prompts, func(p Prompt) bool { return p.ID == id }) {
			prompts = append(prompts, Prompt{r, id, own})
		}
	}
	for _, r := range own {
		add(r, true)
	}
	wanted := MaxPrompts
	if len(own) > 0 {
		wanted = MinPrompts
	}
	for i, text := range strings.Split(strings.TrimSpace(builtIn), "\n") {
		if len(prompts) >= wanted {
			break
		}
		if i%8 == 7 { // a quantized KV cache does its harm in a long context
			text = ledger(i, contextTokens) + text
		}
		add(workload.Request{Messages: []workload.Message{{Role: "user", Text: text}}}, false)
	}
	return prompts
}

// ledger is a list of facts that takes about 600 tokens, or a quarter of the context.
func ledger(seed, contextTokens int) string {
	const tokensPerLine = 20
	lines := 30
	if contextTokens > 0 {
		lines = min(lines, contextTokens/4/tokensPerLine)
	}
	people := strings.Fields("Amara Bruno Chen Dalia Emil Farah Goran")
	goods := strings.Fields("lamps ropes kettles maps drums")
	towns := strings.Fields("Lisbon Osaka Nairobi Quito Tallinn Perth")
	var text strings.Builder
	for i := range lines {
		n := seed + i
		fmt.Fprintf(&text, "Order %d: %s sent %d %s to %s.\n", i+1, people[n%len(people)], 2+n*n%89, goods[n%len(goods)], towns[n%len(towns)])
	}
	return text.String()
}
