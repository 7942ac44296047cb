// Package answers checks that a configuration still answers as the baseline did.
//
// Two correct configurations differ in rounding, so their greedy answers diverge at some token.
// The check therefore only requires an answer to be coherent where the baseline's was: it catches
// garbage and loops, in every trial and on any server. Package quality measures a smaller loss, by token probabilities.
package answers

import (
	"fmt"
	"strings"

	"autotune/internal/workload"
)

const (
	answerTokens = 32
	// The long question has many lines of about 16 tokens, within half of the context.
	maxLines, tokensPerLine = 48, 16
)

// Question is a fixed request whose prompt nearly determines its answer.
type Question struct {
	Name    string
	Request workload.Request
}

// Questions take different paths through a server: a short prompt, a system message, and many blocks of cache.
// contextTokens is 0 where it is unknown.
func Questions(contextTokens int) []Question {
	ask := func(name string, messages ...workload.Message) Question {
		return Question{name, workload.Request{Messages: messages, OutputTokens: answerTokens}}
	}
	user := func(text string) workload.Message { return workload.Message{Role: "user", Text: text} }
	return []Question{
		ask("a short prompt", user("What is the capital of France, and which river flows through that city?")),
		ask("a prompt with a system message",
			workload.Message{Role: "system", Text: "You are a helpful assistant. You answer in plain English, in one or two full sentences."},
			user("What are the seven days of the week, in order?")),
		ask("a long prompt", user(longPrompt(contextTokens)+"\nWhat does this list say about the baker and the farmer? Answer in full sentences.")),
	}
}

func longPrompt(contextTokens int) string {
	people := strings.Fields("baker farmer doctor teacher sailor painter miller")
	things := strings.Fields("apples candles letters baskets horses")
	places := strings.Fields("market harbour village garden station bridge")
	lines := maxLines
	if contextTokens > 0 {
		lines = min(lines, contextTokens/2/tokensPerLine)
	}
	var text strings.Builder
	for i := range lines {
		fmt.Fprintf(&text, "On day %d the %s took some %s to the %s.\n", i+1, people[i%len(people)], things[i%len(things)], places[i%len(places)])
	}
	return text.String()
}
