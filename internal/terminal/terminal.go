// Package terminal prints text from a cluster without letting it control the terminal.
package terminal

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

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

// JSON escapes the control and direction characters that encoding/json lets through. The value stays the same.
func JSON(encoded []byte) []byte {
	safe := make([]byte, 0, len(encoded))
	for _, r := range string(encoded) {
		if r == '\n' || unicode.IsGraphic(r) {
			safe = utf8.AppendRune(safe, r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			safe = fmt.Appendf(safe, `\u%04x`, unit)
		}
	}
	return safe
}

// WantsColour reports whether out is a terminal whose user has not turned colour off.
func WantsColour(out io.Writer) bool {
	file, isFile := out.(*os.File)
	return isFile && term.IsTerminal(int(file.Fd())) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"
}

// WriteJSON writes a command's answer for a program.
func WriteJSON[T any](out io.Writer, answer T) error {
	encoded, err := json.MarshalIndent(answer, "", "  ")
	if err == nil {
		_, err = out.Write(append(JSON(encoded), '\n'))
	}
	return err
}

// Wrap prints text to the right of a margin, and breaks it between words to keep to the width.
func Wrap(out io.Writer, margin, text string, width int) {
	line := margin
	for word := range strings.FieldsSeq(Line(text)) {
		if len(line) > len(margin) && len(line)+1+len(word) > width {
			fmt.Fprintln(out, line)
			line = strings.Repeat(" ", len(margin))
		}
		line += " " + word
	}
	fmt.Fprintln(out, line)
}
