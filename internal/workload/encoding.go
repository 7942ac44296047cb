package workload

import (
	"errors"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"
)

// asUTF8 reads text that is not UTF-8 as Windows-1252, which is what spreadsheets save in Western locales.
func asUTF8(text string) string {
	if utf8.ValidString(text) {
		return text
	}
	decoded, _ := charmap.Windows1252.NewDecoder().String(text) // it maps every byte
	return decoded
}

var errEncoding = errors.New("the text is neither UTF-8, UTF-16 nor Windows-1252; save the file as UTF-8, as with iconv -f ENCODING -t UTF-8")

// garbled matches what other encodings look like when read as Windows-1252: a run of accents and signs, a sign inside a word,
// a control code or one that it lacks, or the pairs of UTF-8.
var garbled = regexp.MustCompile(`[^\x00-\x7f]{4}|[\x01-\x08\x0e-\x19\x{fffd}\x{80}-\x{9f}ƒ]|\pL[³¹¿¾¥£¯¼±¶]\pL|[ÃÂ][\x{a0}-\x{bf}]|â€`)

// westernAlphabets are the accented letters of languages that are written in Windows-1252, related ones together.
// In another Latin code page, a word soon has letters that no one of them has.
var westernAlphabets = []string{"àâæçéèêëîïôœùûüÿ", "äöüßåéèëïšžõ", "áéíóúüñàèòïç", "áàâãçéêíóôõúü", "àèéìíîòóùú", "æøåéèêóòôäö", "áðéíóúýþæöø"}

func isWestern(word string) bool {
	accented := strings.Map(func(r rune) rune {
		if r < 'À' {
			return -1
		}
		return unicode.ToLower(r)
	}, word)
	return slices.ContainsFunc(westernAlphabets, func(alphabet string) bool { return strings.Trim(accented, alphabet) == "" })
}

// checkRecoded refuses an entry whose text asUTF8 has garbled.
func (e entry) checkRecoded() error {
	text := e.text() + " " + string(e.options["tools"])
	for word := range strings.FieldsFuncSeq(text, func(r rune) bool { return !unicode.IsLetter(r) || r > 'ž' }) {
		if !isWestern(word) {
			return errEncoding
		}
	}
	if garbled.MatchString(text) {
		return errEncoding
	}
	return nil
}
