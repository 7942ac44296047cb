package cli

import (
	"io"
	"strings"
	"testing"
)

func TestAPipedScrapeDoesNotPassForALog(t *testing.T) {
	for text, isLog := range map[string]bool{"# HELP up Is it?\nup 1\n": false, "# a log\n": true, "": true} {
		var got []byte
		err := readSource(t.Context(), "-", strings.NewReader(text), func(_ string, source io.Reader) (err error) {
			got, err = io.ReadAll(source)
			return err
		})
		if isLog && (err != nil || string(got) != text) || !isLog && (err == nil || !strings.Contains(err.Error(), "is a scrape")) {
			t.Errorf("%q was read as %q: %v", text, got, err)
		}
	}
}
