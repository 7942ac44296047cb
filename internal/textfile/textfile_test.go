package textfile

import (
	"bytes"
	"compress/gzip"
	"io"
	"testing"
)

func TestDecode(t *testing.T) {
	for _, c := range []struct {
		data, text string
		badLine    int
	}{
		{"", "", 0},
		{"é\n", "é\n", 0},
		{"\ufeffa\r\nb\rc\r\r\n", "a\nb\nc\n", 0},
		{"\xff\xfea\x00\xe9\x00", "aé", 0},
		{"\xfe\xff\x00a\x00\xe9", "aé", 0},
		{"a\u00a0b\u200b\x1a", "a b", 0},
		{"a\n\xe9\n", "", 2},
		{"a\x00b\x00", "", 1},
	} {
		if text, badLine := Decode([]byte(c.data)); text != c.text || badLine != c.badLine {
			t.Errorf("Decode(%q) = %q, %d; want %q, %d", c.data, text, badLine, c.text, c.badLine)
		}
	}
}

func TestGunzip(t *testing.T) {
	var zipped bytes.Buffer
	w := gzip.NewWriter(&zipped)
	_, _ = w.Write([]byte("text"))
	_ = w.Close()
	for _, data := range [][]byte{zipped.Bytes(), []byte("text")} {
		r, err := Gunzip(bytes.NewReader(data))
		if err != nil {
			t.Fatal(err)
		}
		if got, err := io.ReadAll(r); string(got) != "text" || err != nil {
			t.Errorf("Gunzip(%q) reads %q, %v", data, got, err)
		}
	}
}
