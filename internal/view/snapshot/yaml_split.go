package snapshot

import (
	"bytes"
	"fmt"
	"slices"
	"unicode"
)

// continuationTag marks the documents that listSplitter makes.
const continuationTag = "!continued"

// listSplitter makes a YAML document of each item of a list, and one of the fields after them. The
// parser holds a whole document in memory, at twenty times its size, but keeps anchors between documents.
type listSplitter struct {
	state splitState
	// indent is that of the items' dashes.
	indent int
	piece  piece
	// inserted are the lines, as the parser counts them, that are not in the file.
	inserted []int
}

type splitState int

const (
	atDocumentStart splitState = iota
	beforeItems
	atItems
	inItems
	afterItems
)

func (s *listSplitter) edit(l line) ([]byte, error) {
	// The parser refuses these too, but does not name them.
	if at := bytes.IndexFunc(l.text, isControl); at >= 0 {
		return nil, errorAt(l.number, fmt.Errorf("byte %#02x is not UTF-8 text", l.text[at]))
	}
	if err := s.piece.count(l); err != nil || !l.starts || !s.splitsBefore(l.text) {
		return l.text, err
	}
	s.piece, s.inserted = piece{}, append(s.inserted, l.number+len(s.inserted))
	return append([]byte("--- "+continuationTag+"\n"), l.text...), nil
}

func isControl(r rune) bool {
	return unicode.IsControl(r) && r != '\t' && r != '\r' && r != '\n' && r != '\u0085'
}

// splitsBefore goes by indentation alone: all of an item but its closing brackets is indented further than its dash.
func (s *listSplitter) splitsBefore(text []byte) bool {
	content := bytes.TrimLeft(text, " ")
	indent := len(text) - len(content)
	content = bytes.TrimSpace(content)
	isItem := startsWithWord(content, "-")
	switch {
	case len(content) == 0 || content[0] == '#' || content[0] == '}' || content[0] == ']':
	case startsWithWord(text, "---") || startsWithWord(text, "..."):
		s.state, s.piece = atDocumentStart, piece{}
	case s.state == inItems && indent == s.indent && isItem:
		return true
	case s.state == inItems && indent == 0:
		s.state = afterItems
		return true
	case isItem && (s.state == atItems || s.state == atDocumentStart):
		underKey := s.state == atItems
		s.state, s.indent = inItems, indent
		return underKey
	case s.state == atDocumentStart && (content[0] == '{' || content[0] == '['), s.state == atItems:
		s.state = afterItems
	case s.state <= beforeItems && indent == 0 && string(content) == "items:":
		s.state = atItems
	case s.state == atDocumentStart:
		s.state = beforeItems
	}
	return false
}

func startsWithWord(text []byte, word string) bool {
	rest, found := bytes.CutPrefix(text, []byte(word))
	return found && (len(rest) == 0 || rest[0] <= ' ')
}

// lineOf turns the parser's line number into the file's.
func (s *listSplitter) lineOf(parsed int) int {
	before, _ := slices.BinarySearch(s.inserted, parsed)
	return parsed - before
}
