package main

import (
	"fmt"
	"io"
	"regexp"
	"strings"
	"text/tabwriter"

	corev1 "k8s.io/api/core/v1"

	"unmoor.io/unmoor/internal/terminal"
)

const width = 118

type screen struct {
	out  io.Writer
	bold bool
}

func newScreen(out io.Writer) *screen { return &screen{out: out, bold: terminal.WantsColour(out)} }

func (s *screen) line(text string) { fmt.Fprintln(s.out, text) }

func (s *screen) heading(text string) {
	if s.bold {
		text = "\x1b[1m" + text + "\x1b[0m"
	}
	s.line("\n" + text + "\n")
}

// wrapped prints text to the right of a margin, on as many lines as it takes.
func (s *screen) wrapped(margin, text string) {
	line := margin
	for word := range strings.FieldsSeq(terminal.Line(text)) {
		if len(line) > len(margin) && len(line)+1+len(word) > width {
			s.line(line)
			line = strings.Repeat(" ", len(margin))
		}
		line += " " + word
	}
	s.line(line)
}

func (s *screen) table(rows [][]string) error {
	table := tabwriter.NewWriter(s.out, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		fmt.Fprintln(table, strings.Join(row, "\t"))
	}
	return table.Flush()
}

func describePods(pods []corev1.Pod) string {
	if len(pods) == 1 {
		return "pod " + pods[0].Name
	}
	return fmt.Sprintf("%d pods", len(pods))
}

var uuidTail = regexp.MustCompile(`(-[0-9a-f]{4}){3}-[0-9a-f]{12}`)

// shorten cuts the UUIDs in volume names down to their first part.
func shorten(text string) string { return uuidTail.ReplaceAllString(text, "") }
