package explain

import (
	"bufio"
	"fmt"

	"unmoor.io/unmoor/internal/terminal"
)

const (
	lineWidth  = 100
	labelWidth = 9
)

type style string

const (
	bold   style = "1"
	red    style = "1;31"
	green  style = "1;32"
	yellow style = "1;33"
)

// printer passes everything that it prints through terminal.Line.
type printer struct {
	out    *bufio.Writer
	colour bool
}

func (p printer) styled(text string, style style) string {
	if p.colour {
		return fmt.Sprintf("\x1b[%sm%s\x1b[0m", style, terminal.Line(text))
	}
	return terminal.Line(text)
}

func (p printer) heading(subject, state string, style style) {
	fmt.Fprintf(p.out, "%s: %s\n", p.styled(subject, bold), p.styled(state, style))
}

func (p printer) endBlock() { fmt.Fprintln(p.out) }

func (p printer) row(label, text string) {
	fmt.Fprintf(p.out, "  %-*s%s\n", labelWidth, label, terminal.Line(text))
}

func (p printer) field(label, text string) {
	terminal.Wrap(p.out, fmt.Sprintf("  %-*s", labelWidth-1, label), text, lineWidth)
}

// command stays on one line, so that it can be copied.
func (p printer) command(command string) {
	if command != "" {
		p.row("Run", command)
	}
}
