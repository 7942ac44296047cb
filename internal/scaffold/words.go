package scaffold

import (
	"errors"
	"os"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"autotune/internal/textfile"
	"autotune/spaces"
)

// splitWords splits a command line at spaces outside quotes, and expands nothing. Escapes are a shell's, or with
// cEscapes those of C, which systemd reads inside any quotes.
func splitWords(text string, cEscapes bool) (words []string, err error) {
	var word strings.Builder
	var quote rune
	inWord := false
	for text != "" {
		c, size := utf8.DecodeRuneInString(text)
		rest := text[size:]
		switch {
		case c == '\\' && !inWord && (rest == "" || unicode.IsSpace(rune(rest[0]))): // a continued line
		case c == '\\' && cEscapes:
			value, multibyte, tail, err := strconv.UnquoteChar(text, '"')
			switch {
			case err == nil && multibyte:
				word.WriteRune(value)
			case err == nil:
				word.WriteByte(byte(value))
			case rest != "" && strings.Contains("' ;s", rest[:1]):
				word.WriteString(strings.Replace(rest[:1], "s", " ", 1))
				tail = rest[1:]
			default:
				word.WriteByte('\\')
				tail = rest
			}
			rest, inWord = tail, true
		case c == '\\' && quote != '\'' && rest != "":
			if rest[0] != '\n' {
				word.WriteByte(rest[0])
			}
			rest, inWord = rest[1:], true
		case c == quote:
			quote = 0
		case quote == 0 && (c == '"' || c == '\''):
			quote, inWord = c, true
		case quote == 0 && unicode.IsSpace(c):
			if inWord {
				words = append(words, word.String())
			}
			word.Reset()
			inWord = false
		default:
			word.WriteString(text[:size])
			inWord = true
		}
		text = rest
	}
	if quote != 0 {
		return nil, errors.New("a quote is not closed")
	} else if inWord {
		words = append(words, word.String())
	}
	return words, nil
}

// readVariables adds the NAME=VALUE lines of a file, and reports whether it could be read.
func readVariables(defined spaces.Command, path string) (spaces.Command, bool) {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() || info.Size() > MaxInputBytes {
		return defined, false
	}
	content, err := os.ReadFile(path)
	text, _ := textfile.Decode(content)
	for line := range strings.Lines(text) {
		if !assignment.MatchString(line) {
			continue
		}
		line, _ = withoutComment(line, 0)
		name, value, _ := strings.Cut(strings.TrimPrefix(strings.TrimSpace(line), "export "), "=")
		if words, _ := splitWords(value, false); len(words) == 1 && strings.ContainsAny(value[:1], `"'`) {
			value = words[0]
		}
		defined = defined.WithEnv(strings.TrimSpace(name), value)
	}
	return defined, err == nil
}

func standInFor(name string) string { return standInOpen + name + standInClose }
