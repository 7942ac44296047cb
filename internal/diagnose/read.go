package diagnose

import (
	"bufio"
	"context"
	"errors"
	"io"

	"golang.org/x/text/encoding/unicode"

	"autotune/internal/engine"
	"autotune/internal/textfile"
)

// ErrNotText is the error for a file that cannot be a log.
var ErrNotText = errors.New("this is not a text file; give the server's log, plain or compressed by gzip")

// ReadLog reads a whole log, in UTF-8 or UTF-16, plain or compressed by gzip.
func ReadLog(ctx context.Context, source io.Reader) (*Log, error) {
	text, err := Decode(source)
	if err != nil {
		return nil, err
	}
	log := &Log{}
	return log, engine.NewLogParser().ParseAll(ctx, text, log.Add)
}

// Decode returns a log as UTF-8. It also detects UTF-16 without a byte order mark, as in the tail of a longer log.
func Decode(source io.Reader) (io.Reader, error) {
	const sniffedBytes = 512
	source, err := textfile.Gunzip(source)
	if err != nil {
		return nil, err
	}
	text := bufio.NewReader(textfile.NewReader(source))
	head, err := text.Peek(sniffedBytes)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	var zeros [2]int // at even and odd offsets
	controls := 0
	for i, b := range head {
		if b == 0 {
			zeros[i%2]++
		} else if b < '\a' || b > '\r' && b < ' ' && b != '\x1b' {
			controls++
		}
	}
	switch many := len(head) / 4; {
	case zeros[1] > many && zeros[0] < many/8:
		return unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM).NewDecoder().Reader(text), nil
	case zeros[0] > many && zeros[1] < many/8:
		return unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM).NewDecoder().Reader(text), nil
	case controls > max(len(head)/32, 2): // zeros prove nothing: a log that was rotated in place begins with them
		return nil, ErrNotText
	}
	return text, nil
}
