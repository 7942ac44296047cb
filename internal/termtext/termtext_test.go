package termtext

import "testing"

func TestPrintable(t *testing.T) {
	if got := Printable("\x1b[1;31mred\x1b[0m\x1b]0;title\a\tünï\r"); got != "red ünï " {
		t.Errorf("got %q", got)
	}
}

func TestTruncateCountsRunes(t *testing.T) {
	if got := Truncate("äöü", 3) + Truncate("äöü", 2); got != "äöüäö..." {
		t.Errorf("got %q", got)
	}
}
