package workload

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"

	"autotune/internal/textfile"
)

const (
	maxRecordBytes = 16 << 20 // one line, or one element of a JSON array
	sniffBytes     = 64 << 10
	plainText      = "text" // the format of a file with a prompt on each line
)

var errRecordTooLarge = fmt.Errorf("the record is larger than the limit of %d MiB", maxRecordBytes>>20)

type lineError struct {
	line int
	err  error
}

func (e lineError) Error() string { return fmt.Sprintf("%d: %v", e.line, e.err) }
func (e lineError) Unwrap() error { return e.err }

// scanFile streams the rows of the Spec's file to visit, and returns the digest of its bytes.
func (s Spec) scanFile(visit func(*row) error) (digest string, err error) {
	// It is read more than once, and opening a pipe could block forever.
	info, err := os.Stat(s.File)
	if err != nil {
		return "", fmt.Errorf("workload file: %w", err)
	} else if !info.Mode().IsRegular() {
		return "", fmt.Errorf("%s: a workload must be a regular file", s.File)
	}
	file, err := os.Open(s.File)
	if err != nil {
		return "", fmt.Errorf("workload file: %w", err)
	}
	defer func() { _ = file.Close() }()

	hash := sha256.New()
	var text *bufio.Reader
	if isParquet(s.File) {
		if err = scanParquet(file, info.Size(), visit); err == nil {
			_, err = io.Copy(hash, file)
		}
	} else if text, err = decode(io.TeeReader(file, hash)); err == nil {
		err = s.scanText(text, visit)
	}
	if _, located := errors.AsType[lineError](err); located {
		return "", fmt.Errorf("%s:%w", s.File, err)
	} else if err != nil {
		return "", fmt.Errorf("%s: %w", s.File, err)
	}
	return hex.EncodeToString(hash.Sum(nil)), nil
}

// decode undoes gzip, a byte order mark, UTF-16 and line ends of a lone carriage return.
func decode(raw io.Reader) (*bufio.Reader, error) {
	raw, err := textfile.Gunzip(raw)
	if err != nil {
		return nil, err
	}
	text := bufio.NewReaderSize(raw, sniffBytes)
	decoded := textfile.NewReader(text)
	switch head, _ := text.Peek(4); { // UTF-16 without a mark shows in the zero half of its first letters
	case len(head) < 4:
	case head[0] != 0 && head[1] == 0 && head[3] == 0:
		decoded = unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM).NewDecoder().Reader(text)
	case head[0] == 0 && head[1] != 0 && head[2] == 0:
		decoded = unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM).NewDecoder().Reader(text)
	}
	text = bufio.NewReaderSize(decoded, sniffBytes)
	head, err := text.Peek(sniffBytes)
	switch {
	case err != nil && !errors.Is(err, io.EOF):
		return nil, err
	case bytes.IndexByte(head, 0) >= 0:
		return nil, errors.New("it is not text in UTF-8 or UTF-16, nor Parquet; export it as CSV, JSONL or Parquet")
	case bytes.HasPrefix(head, []byte("version https://git-lfs.")):
		return nil, errors.New("it is a Git LFS pointer, not the data; fetch that with git lfs pull")
	case bytes.Contains(head, []byte("\x1b$B")): // ISO-2022-JP, whose bytes are all ASCII
		return nil, errEncoding
	case bytes.IndexByte(head, '\n') < 0 && bytes.IndexByte(head, '\r') >= 0:
		return bufio.NewReaderSize(returnsToNewlines{text}, sniffBytes), nil
	}
	return text, nil
}

type returnsToNewlines struct{ io.Reader }

func (r returnsToNewlines) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	for i, b := range p[:n] {
		if b == '\r' {
			p[i] = '\n'
		}
	}
	return n, err
}

var startsAsJSON = regexp.MustCompile(`^\s*(\{\s*["}]|\[\s*([{"\]]|\[\s*\{))`)

// scanText recognises the format by the content. The file's name only settles what the content leaves open.
func (s Spec) scanText(text *bufio.Reader, visit func(*row) error) error {
	peeked, _ := text.Peek(sniffBytes)
	head := string(peeked)
	extension := strings.ToLower(filepath.Ext(strings.TrimSuffix(s.File, ".gz")))
	if startsAsJSON.MatchString(head) || extension == ".json" || extension == ".jsonl" || extension == ".ndjson" {
		return scanJSON(text, head, s.Columns, visit)
	}
	t, err := findTable(head, s.Columns, extension == ".csv" || extension == ".tsv")
	switch {
	case err != nil:
		return err
	case t != nil:
		return t.scan(text, visit)
	}
	return scanLines(text, visit)
}

// scanLines reads one prompt from each line that is not blank.
func scanLines(text io.Reader, visit func(*row) error) error {
	lines := bufio.NewScanner(text)
	lines.Buffer(nil, maxRecordBytes)
	line := 1
	for ; lines.Scan(); line++ {
		prompt := strings.TrimSpace(asUTF8(lines.Text()))
		if prompt == "" {
			continue
		}
		r := row{format: plainText, fields: []field{{name: "prompt", value: textValue(prompt)}}, line: func() int { return line }, recoded: !utf8.Valid(lines.Bytes())}
		if err := visit(&r); err != nil {
			return lineError{line, err}
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return lineError{line, errRecordTooLarge}
	}
	return lines.Err()
}

// recordReader counts the lines that a parser has taken, and stops it from buffering a record without end.
type recordReader struct {
	source   io.Reader
	lines    int
	inRecord int // bytes read since the parser last finished a record
}

func (m *recordReader) Read(p []byte) (int, error) {
	if m.inRecord > maxRecordBytes {
		return 0, errRecordTooLarge
	}
	n, err := m.source.Read(p[:min(len(p), sniffBytes)])
	m.lines += bytes.Count(p[:n], []byte{'\n'})
	m.inRecord += n
	return n, err
}
