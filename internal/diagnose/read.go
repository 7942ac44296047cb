package diagnose

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"autotune/internal/engine"
)

const (
	// maxLineBytes holds the longest message, a dump of all settings. A longer line is read in pieces.
	maxLineBytes = 256 << 10
	sniffedBytes = 512
)

// ErrNotText is the error for a file that cannot be a log.
var ErrNotText = errors.New("this is not a text file; give the server's log, plain or compressed by gzip")

// ReadLog reads a whole log, in UTF-8 or UTF-16, plain or compressed by gzip.
func ReadLog(ctx context.Context, source io.Reader) (*Log, error) {
	text, err := decode(source)
	if err != nil {
		return nil, err
	}
	log := &Log{}
	lines := bufio.NewScanner(text)
	lines.Buffer(make([]byte, maxLineBytes), maxLineBytes)
	lines.Split(splitBlocks)
	for ctx.Err() == nil && lines.Scan() {
		log.Read(lines.Text())
	}
	return log, errors.Join(ctx.Err(), lines.Err())
}

func decode(source io.Reader) (io.Reader, error) {
	buffered := bufio.NewReader(source)
	if magic, _ := buffered.Peek(2); bytes.Equal(magic, []byte{0x1f, 0x8b}) {
		unzipped, err := gzip.NewReader(buffered)
		if err != nil {
			return nil, err
		}
		buffered = bufio.NewReader(unzipped)
	}
	head, err := buffered.Peek(sniffedBytes)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	var zeros [2]int // at even and odd places
	controls := 0
	for i, b := range head {
		if b == 0 {
			zeros[i%2]++
		} else if b < '\a' || b > '\r' && b < ' ' && b != '\x1b' {
			controls++
		}
	}
	utf16 := func(order unicode.Endianness) (io.Reader, error) {
		return transform.NewReader(buffered, unicode.UTF16(order, unicode.UseBOM).NewDecoder()), nil
	}
	switch many := len(head) / 4; {
	case bytes.HasPrefix(head, []byte{0xff, 0xfe}), zeros[1] > many && zeros[0] < many/8:
		return utf16(unicode.LittleEndian)
	case bytes.HasPrefix(head, []byte{0xfe, 0xff}), zeros[0] > many && zeros[1] < many/8:
		return utf16(unicode.BigEndian)
	case controls > max(len(head)/32, 2): // zeros prove nothing: a log that was rotated in place begins with them
		return nil, ErrNotText
	}
	return buffered, nil
}

// splitBlocks gives all the whole lines that are at hand. A line that fills the buffer is cut between two messages.
func splitBlocks(data []byte, atEOF bool) (advance int, block []byte, err error) {
	end := bytes.LastIndexByte(data, '\n') + 1
	switch {
	case atEOF:
		end = len(data)
	case end == 0 && len(data) == maxLineBytes:
		end = lastBoundary(data)
	}
	if end == 0 {
		return 0, nil, nil
	}
	return end, data[:end], nil
}

func lastBoundary(data []byte) int {
	tail := len(data) - len(data)/16
	end := 0
	for start := range engine.RecordStarts(string(data[tail:])) {
		end = start
	}
	if end == 0 {
		end = bytes.LastIndexAny(data[tail:], "\r,") + 1
	}
	if end == 0 {
		return len(data)
	}
	return tail + end
}
