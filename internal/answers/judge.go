package answers

import (
	"regexp"
	"strings"

	"autotune/internal/record"
)

const (
	// An answer whose first this many words match the baseline's passes.
	matchingPrefixWords = 8
	// Shorter texts say too little to be judged.
	minWords, minRunes = 6, 16
	// Coherent text scores well above these, and garbage well below.
	minKnownShare, minDiversity = 0.25, 0.3
)

// Judge returns what is wrong with an answer, or "" if nothing is. A rule that the baseline's second answer breaks
// against its first is skipped for this question.
func Judge(question Question, reference record.Reference, answer string) string {
	var prompt strings.Builder
	for _, message := range question.Request.Messages {
		prompt.WriteString(message.Text + "\n")
	}
	first, second := reference.Answers[0], reference.Answers[1]
	if max(diversity(first), diversity(answer)) < minDiversity {
		return "" // the baseline loops too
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
		return diversity(answer) < min(minDiversity, diversity(baseline)/2)
	}},
	{"is nonsense", isNonsense},
	{"is unrelated to the baseline's", isUnrelated},
}

// diversity is the share of a text's four-letter runs that are new: near 1 for prose, and near 0 for a loop.
func diversity(text string) float64 {
	const run = 4
	letters := []rune(text)
	if len(letters) < minRunes {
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

func commonPrefixLen(a, b []string) int {
	n := 0
	for n < min(len(a), len(b)) && a[n] == b[n] {
		n++
	}
	return n
}

const commonWords = `a about after all also an and answer are as asks at be because but by can could do does each first for from
had has have he her here his how i if in into is it its know let like me more my need no not of okay on one or other question s
she so some that the their then there these they this to two user was we were what when which who will with would you your`

// isNonsense checks the words after the prefix shared with the baseline. Coherent text mostly uses words
// from the prompt, the baseline's answer and commonWords.
func isNonsense(prompt, baseline, answer string) bool {
	words, expected := wordsOf(answer), wordsOf(baseline)
	if len(words) < minWords {
		return len(expected) >= minWords && len([]rune(answer)) >= 3*minRunes // a long run of marks, or one endless word
	}
	shared := commonPrefixLen(words, expected)
	rest := words[shared:]
	if shared >= matchingPrefixWords || len(rest) < minWords {
		return false
	}
	known := map[string]bool{}
	for _, w := range wordsOf(prompt + " " + baseline + " " + commonWords) {
		known[w] = true
	}
	knownWords := 0
	for _, w := range rest {
		if known[w] {
			knownWords++
		}
	}
	return float64(knownWords) < minKnownShare*float64(len(rest))
}

// isUnrelated catches known words in random order: the answer starts differently, and no two of its words in a row come from
// the prompt or the baseline.
func isUnrelated(prompt, baseline, answer string) bool {
	words := wordsOf(answer)
	if len(words) < matchingPrefixWords || commonPrefixLen(words, wordsOf(baseline)) > 0 {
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
