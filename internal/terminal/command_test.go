package terminal

import (
	"os/exec"
	"strings"
	"testing"
)

func TestAShellReadsBackTheWordsOfACommand(t *testing.T) {
	words := []string{"pv-1", "", "two words", "it's", `{"a":"$HOME"}`, "a;b", "*", "a,b", `end\`, `\'`, "=ls", "line\n"}
	out, err := exec.CommandContext(t.Context(), "sh", "-c", `printf '%s\n' `+Command(words...)).Output()
	if want := strings.Join(words, "\n") + "\n"; err != nil || string(out) != want {
		t.Errorf("got %q, %v; want %q", out, err, want)
	}
}
