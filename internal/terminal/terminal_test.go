package terminal

import (
	"bytes"
	"os"
	"testing"
)

func TestLine(t *testing.T) {
	for text, want := range map[string]string{
		"plain café → 東京":     "plain café → 東京",
		"two\nlines\r\tmore":  "two lines  more",
		"\x1b]0;title\a":      `\x1b]0;title\a`,
		"\u009b31m":           `\u009b31m`,
		"right\u202eto left":  `right\u202eto left`,
		"raw \x9b byte":       "raw \ufffd byte",
		"back\bspace del\x7f": `back\bspace del\x7f`,
	} {
		if got := Line(text); got != want {
			t.Errorf("Line(%q) = %q, want %q", text, got, want)
		}
	}
}

func TestNoColourOffATerminal(t *testing.T) {
	file, err := os.CreateTemp(t.TempDir(), "out")
	if err != nil {
		t.Fatal(err)
	}
	if WantsColour(file) || WantsColour(&bytes.Buffer{}) {
		t.Error("a file or a buffer got colour")
	}
}
