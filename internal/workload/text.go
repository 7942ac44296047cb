package workload

import (
	_ "embed"
	"math/rand/v2"
	"regexp"
	"strings"

	"gopkg.in/yaml.v3"
)

// language writes text from sentence patterns. Random tokens would not do: they make every speculative draft miss,
// and route a mixture of experts unlike any real prompt.
//
// Text is measured in pieces: words and marks, most of them one token in most vocabularies.
type language struct {
	sentences  [][][]string // sentence -> piece -> the words that may stand there
	question   []string     // closes a prompt, so that the model has something to answer
	spread     float64      // how much tokens per piece vary, English being 1
	worstRatio float64      // tokens per piece under an unsuited vocabulary
}

//go:embed languages.yaml
var languagesFile []byte

var (
	languages     = readLanguages()
	english, code = languages["english"], languages["code"]
)

func readLanguages() map[string]*language {
	var file map[string]struct {
		Spread     float64
		WorstRatio float64 `yaml:"worst-ratio"`
		Question   string
		Sentences  []string
		Words      map[string]string
	}
	if err := yaml.Unmarshal(languagesFile, &file); err != nil {
		panic(err) // the file is part of the program
	}
	all := map[string]*language{}
	for name, l := range file {
		all[name] = &language{compile(l.Sentences, l.Words), piecePattern.FindAllString(l.Question, -1), l.Spread, l.WorstRatio}
	}
	return all
}

// A piece is a slot such as <noun>, a word, or a single mark, with the space before it; or a line break with its indent.
var piecePattern = regexp.MustCompile(`\n[ \n]*|\s*(?:<[a-z]+>|\p{Han}{1,2}|[A-Za-z]+|\S)`)

// compile turns patterns into sentences. words gives each slot's choices, separated by spaces.
func compile(patterns []string, words map[string]string) [][][]string {
	sentences := make([][][]string, len(patterns))
	for i, pattern := range patterns {
		for _, piece := range piecePattern.FindAllString(pattern, -1) {
			choices := []string{piece}
			if space, slot, found := strings.Cut(piece, "<"); found && slot != "" {
				choices = strings.Fields(words[strings.TrimSuffix(slot, ">")])
				for j := range choices {
					choices[j] = space + choices[j]
				}
			}
			sentences[i] = append(sentences[i], choices)
		}
	}
	return sentences
}

// text writes exactly this many pieces. It uses every sentence pattern once before any again, which keeps
// tokens per piece steady from one text to the next.
func (l *language) text(r *rand.Rand, pieces int) string {
	var b strings.Builder
	b.Grow(6 * pieces)
	for pieces > 0 {
		for _, i := range r.Perm(len(l.sentences)) {
			sentence := l.sentences[i][:min(pieces, len(l.sentences[i]))]
			for _, choices := range sentence {
				if len(choices) == 1 {
					b.WriteString(choices[0])
				} else {
					b.WriteString(choices[r.IntN(len(choices))])
				}
			}
			pieces -= len(sentence)
		}
	}
	return b.String()
}

// prompt is text that ends in a question, where there is room for one.
func (l *language) prompt(r *rand.Rand, pieces int) string {
	if pieces < 3*len(l.question) {
		return l.text(r, pieces)
	}
	return l.text(r, pieces-len(l.question)) + strings.Join(l.question, "")
}
