package terminal

import (
	"bytes"
	"encoding/json"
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

func TestColourOnATerminalUnlessTurnedOff(t *testing.T) {
	pseudo, err := os.OpenFile("/dev/ptmx", os.O_RDWR, 0)
	if err != nil {
		t.Fatal(err)
	}
	t.Setenv("TERM", "xterm")
	for noColour, want := range map[string]bool{"": true, "1": false} {
		t.Setenv("NO_COLOR", noColour)
		if got := WantsColour(pseudo); got != want {
			t.Errorf("with NO_COLOR=%q: %t, want %t", noColour, got, want)
		}
	}
}

func TestJSONKeepsTheValue(t *testing.T) {
	const value = "é \x1b \u009b \u202e \U000e0041"
	encoded, _ := json.Marshal(value)
	safe := JSON(encoded)
	var decoded string
	if err := json.Unmarshal(safe, &decoded); err != nil || decoded != value || Line(string(safe)) != string(safe) {
		t.Errorf("%q decodes to %q, %v", safe, decoded, err)
	}
}
