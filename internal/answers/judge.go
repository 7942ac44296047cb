package answers

import (
	"regexp"
	"strings"

	"autotune/internal/record"
)

const (
	// An answer that begins with this many of the baseline's words has shown that it read the prompt.
	agreeingWords = 8
	// Shorter texts say too little to be judged.
	fewestWords, fewestRunes = 6, 16
	// Sense keeps well above these shares, and noise well below.
	leastFamiliar, leastVariety = 0.25, 0.3
)

// Judge returns what is wrong with an answer, or "" if nothing is. A rule that the baseline's second answer breaks
// against its first is no rule for this question.
func Judge(question Question, reference record.Reference, answer string) string {
	var prompt strings.Builder
	for _, message := range question.Request.Messages {
		prompt.WriteString(message.Text + "\n")
	}
	first, second := reference.Answers[0], reference.Answers[1]
	if max(variety(first), variety(answer)) < leastVariety {
		return "" // one loop is as good as another
	}
	for _, rule := range rules {
		if rule.broken(prompt.String(), first, answer) && rule.broken(prompt.String(), second, answer) && !rule.broken(prompt.String(), first, second) {
			return rule.fault
		}
	}
	return ""
}

var rules = []struct {
	fault  string
	broken func(prompt, baseline, answer string) bool
}{
	{"is empty", func(_, baseline, answer string) bool {
		return strings.TrimSpace(answer) == "" && strings.TrimSpace(baseline) != ""
	}},
	{"repeats itself", func(_, baseline, answer string) bool {
		return variety(answer) < min(leastVariety, variety(baseline)/2)
	}},
	{"is nonsense", isNonsense},
	{"has nothing to do with the baseline's", isUnrelated},
}

// variety is the share of a text's four-letter runs that are new: near 1 for prose, and near 0 for a loop.
func variety(text string) float64 {
	const run = 4
	letters := []rune(text)
	if len(letters) < fewestRunes {
		return 1
	}
	seen := map[string]bool{}
	for i := range len(letters) - run + 1 {
		seen[string(letters[i:i+run])] = true
	}
	return float64(len(seen)) / float64(len(letters)-run+1)
}

// word takes each Han character alone, as that script has no spaces.
var word = regexp.MustCompile(`\p{Han}|[^\P{L}\p{Han}]+|\pN+`)

func wordsOf(text string) []string { return word.FindAllString(strings.ToLower(text), -1) }

func sharedStart(a, b []string) int {
	n := 0
	for n < min(len(a), len(b)) && a[n] == b[n] {
		n++
	}
	return n
}

const commonWords = `a about after all also an and answer are as asks at be because but by can could do does each first for from
had has have he her here his how i if in into is it its know let like me more my need no not of okay on one or other question s
she so some that the their then there these they this to two user was we were what when which who will with would you your`

// isNonsense looks at what follows the words shared with the baseline: sense is made of the prompt's words, the
// baseline's and the language's small ones.
func isNonsense(prompt, baseline, answer string) bool {
	words, expected := wordsOf(answer), wordsOf(baseline)
	if len(words) < fewestWords {
		return len(expected) >= fewestWords && len([]rune(answer)) >= 3*fewestRunes // a long run of marks, or one endless word
	}
	shared := sharedStart(words, expected)
	rest := words[shared:]
	if shared >= agreeingWords || len(rest) < fewestWords {
		return false
	}
	known := map[string]bool{}
	for _, w := range wordsOf(prompt + " " + baseline + " " + commonWords) {
		known[w] = true
	}
	familiar := 0
	for _, w := range rest {
		if known[w] {
			familiar++
		}
	}
	return float64(familiar) < leastFamiliar*float64(len(rest))
}

// isUnrelated catches a salad of familiar words: it starts differently, and no two of its words in a row come from
// the prompt or the baseline.
func isUnrelated(prompt, baseline, answer string) bool {
	words := wordsOf(answer)
	if len(words) < agreeingWords || sharedStart(words, wordsOf(baseline)) > 0 {
		return false
	}
	source := " " + strings.Join(wordsOf(prompt+" "+baseline), " ") + " "
	for i := range len(words) - 1 {
		if strings.Contains(source, " "+words[i]+" "+words[i+1]+" ") {
			return false
		}
	}
	return true
}
