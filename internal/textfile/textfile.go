// Package textfile turns the bytes of a user's file into text. It assumes UTF-8
// unless a byte order mark says UTF-16, and never guesses an encoding.
package textfile

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"io"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// NewReader decodes r as its byte order mark says, and drops the mark. Without one, the bytes pass unchanged.
func NewReader(r io.Reader) io.Reader {
	return transform.NewReader(r, unicode.BOMOverride(transform.Nop))
}

// Gunzip decompresses r if it is gzip data. Otherwise the bytes pass unchanged.
func Gunzip(r io.Reader) (io.Reader, error) {
	buffered := bufio.NewReader(r)
	if magic, _ := buffered.Peek(2); string(magic) == "\x1f\x8b" {
		return gzip.NewReader(buffered)
	}
	return buffered, nil
}

var pastedSpaces = strings.NewReplacer("\r\r\n", "\n", "\r\n", "\n", "\r", "\n", "\u00a0", " ", "\u202f", " ", "\u200b", "", "\ufeff", "", "\x1a", "")

// Normalize turns line ends into \n and no-break spaces into spaces, and drops invisible characters.
func Normalize(text string) string { return pastedSpaces.Replace(text) }

// Decode returns a whole file as normalized text.
// badLine is the first line that is not UTF-8 text, from 1, or 0 if there is none.
func Decode(data []byte) (text string, badLine int) {
	data, _ = io.ReadAll(NewReader(bytes.NewReader(data))) // the decoder replaces what it cannot read
	for i, line := range bytes.Split(data, []byte("\n")) {
		if !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0 {
			return "", i + 1
		}
	}
	return Normalize(string(data)), 0
}
