// Package terminal prints text from a cluster without letting it control the terminal.
package terminal

import (
	"io"
	"os"
	"strconv"
	"strings"
	"unicode"

	"golang.org/x/term"
)

// Line makes text safe to print on one line. White space becomes a space, and other control and
// direction characters are spelled out as escapes.
func Line(text string) string {
	var safe strings.Builder
	for _, r := range text {
		switch {
		case unicode.IsSpace(r):
			safe.WriteByte(' ')
		case unicode.IsGraphic(r):
			safe.WriteRune(r)
		default:
			safe.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		}
	}
	return safe.String()
}

// WantsColour reports whether out is a terminal whose user has not turned colour off.
func WantsColour(out io.Writer) bool {
	file, isFile := out.(*os.File)
	return isFile && term.IsTerminal(int(file.Fd())) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"
}
