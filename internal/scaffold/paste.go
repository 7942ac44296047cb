package scaffold

import (
	"regexp"
	"strings"

	"autotune/internal/termtext"
	"autotune/internal/textfile"
)

var (
	fence = regexp.MustCompile("(?m)^[ \t]*```\\w*[ \t]*$")

	// A lone # is a comment; it is root's prompt only after a user and host.
	prompt = regexp.MustCompile(`^\s*(\([\w./ -]+\) *)*(\[?[\w.-]+@[\w.-]+([: ][^$#%]*)?[$#%]|(ba)?sh-[\d.]+[$#]|PS [^>]*>|(~[\w./-]* ?)?[$%❯])( +|$)`)
	// notebookEscape is how a notebook cell runs a command.
	notebookEscape = regexp.MustCompile(`^!(\w)`)
	// Besides \, Windows shells continue a line with ^ or a backquote.
	continuation = regexp.MustCompile("(\\\\|\\s[\\^`])\\s*$")
	assignment   = regexp.MustCompile(`^\s*(export +)?[A-Za-z_]\w*=`)
	flagLine     = regexp.MustCompile(`^\s*--?[A-Za-z]`)
)

// decode returns the input as plain text, with its lines where they were.
func (r *reader) decode(input []byte) (string, error) {
	if len(input) > MaxInputBytes {
		return "", r.errorf(0, "it is larger than the limit of 1 MiB")
	}
	text, badLine := textfile.Decode(input)
	if badLine > 0 {
		return "", r.errorf(badLine, "this is not UTF-8 text; save it as UTF-8")
	}
	return fence.ReplaceAllString(termtext.StripEscapes(text), ""), nil
}

// stripPrompts makes a shell script of what was copied from a terminal or a page. Lines keep their numbers.
func stripPrompts(text string) string {
	lines := strings.Split(text, "\n")
	var prompted, continued bool
	var quote byte
	for i, line := range lines {
		// "> " is a redirection too, but no one prompts for a flag with that.
		if rest, ok := strings.CutPrefix(line, "> "); ok && (prompted && (continued || quote != 0) || quote == 0 && flagLine.MatchString(rest)) {
			line = rest
		} else if quote == 0 && !continued {
			if shown := prompt.FindString(line); shown != "" {
				line, prompted = line[len(shown):], true
			} else if prompted && !assignment.MatchString(line) && !flagLine.MatchString(line) {
				line = "" // what a command printed
			}
			line = notebookEscape.ReplaceAllString(line, "$1")
		}
		wasQuoted := quote != 0
		if line, quote = withoutComment(line, quote); quote != 0 {
			lines[i] = line
			continue
		}
		switch {
		case continued && !wasQuoted && strings.TrimSpace(line) == "":
			// A commented-out flag, or a page's double spacing, is not meant to end the command.
			if continued = strings.TrimSpace(lines[i]) != "" || i+1 < len(lines) && isContinuation(lines[i+1]); continued {
				line = ` \`
			}
		default:
			continued = continuation.MatchString(line)
			line = continuation.ReplaceAllStringFunc(line, func(mark string) string { return strings.TrimSuffix(mark[:1], `\`) + `\` })
		}
		lines[i] = line
	}
	return strings.Join(lines, "\n") + "\n\n"
}

func isContinuation(line string) bool {
	return strings.TrimSpace(line) == "" || line[0] == ' ' || line[0] == '\t' || flagLine.MatchString(line) || continuation.MatchString(line)
}

// withoutComment takes the quote that is open before a line, and returns the one that is open after it.
// Unlike a shell it sees a comment after "\ ", which people write to explain a flag.
func withoutComment(line string, quote byte) (string, byte) {
	for i := 0; i < len(line); i++ {
		switch c := line[i]; {
		case c == '\\' && quote != '\'':
			i++
		case c == quote:
			quote = 0
		case quote != 0:
		case c == '\'' || c == '"':
			quote = c
		case c == '#' && (i == 0 || line[i-1] == ' ' || line[i-1] == '\t'):
			return line[:i], 0
		}
	}
	return line, quote
}
