package snapshot

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// newText decodes UTF-8, or UTF-16 after its byte-order mark, and empties the lines of logs.
func newText(source io.Reader) io.Reader {
	decoded := transform.NewReader(source, unicode.BOMOverride(unicode.UTF8.NewDecoder()))
	return newLineEditor(decoded, new(logFilter).edit)
}

// line is a line of text with its line break, or a piece of a very long one.
type line struct {
	text   []byte
	number int
	// starts is false for the later pieces of a line, and last is set at the end of the text.
	starts, last bool
}

// lineEditor is a reader that passes each line through a function. A read returns at most one line.
type lineEditor struct {
	source *bufio.Reader
	edit   func(line) ([]byte, error)

	number  int
	midLine bool
	edited  []byte
	err     error
}

func newLineEditor(source io.Reader, edit func(line) ([]byte, error)) *lineEditor {
	return &lineEditor{source: bufio.NewReader(source), edit: edit}
}

func (e *lineEditor) Read(buffer []byte) (int, error) {
	for len(e.edited) == 0 {
		if e.err != nil {
			return 0, e.err
		}
		e.editNext()
	}
	n := copy(buffer, e.edited)
	e.edited = e.edited[n:]
	return n, nil
}

func (e *lineEditor) editNext() {
	text, err := e.source.ReadSlice('\n')
	starts := !e.midLine
	if starts && len(text) > 0 {
		e.number++
	}
	if e.midLine = errors.Is(err, bufio.ErrBufferFull); !e.midLine {
		e.err = err
	}
	if e.edited, err = e.edit(line{text: text, number: e.number, starts: starts, last: errors.Is(err, io.EOF)}); err != nil {
		e.edited, e.err = nil, err
	}
}

// What `kubectl cluster-info dump` prints besides objects.
var (
	logStart    = []byte("==== START logs for container ")
	logEnd      = []byte("==== END logs for container ")
	dumpTrailer = []byte("Cluster info dumped to ")
)

// logFilter empties the lines of a dump's log sections, which can hold any bytes.
type logFilter struct {
	// end is the marker that closes the open section. It follows the log at once, so it may not start a line.
	end []byte
	// recent is the end of the current line.
	recent []byte
}

func (f *logFilter) edit(l line) ([]byte, error) {
	lineBreak := l.text[len(bytes.TrimSuffix(l.text, []byte("\n"))):]
	if f.end == nil {
		if !l.starts {
			return l.text, nil
		}
		// Files that were joined keep their byte-order marks.
		text := bytes.TrimPrefix(l.text, []byte("\ufeff"))
		if container, opens := bytes.CutPrefix(text, logStart); opens {
			f.end = append(bytes.Clone(logEnd), bytes.TrimSpace(container)...)
		} else if !bytes.HasPrefix(text, dumpTrailer) {
			return text, nil
		}
		return lineBreak, nil
	}
	f.recent = append(f.recent[max(0, len(f.recent)-len(f.end)):], bytes.TrimRight(l.text, "\r\n")...)
	if bytes.HasSuffix(f.recent, f.end) {
		f.end, f.recent = nil, nil
	} else if l.last {
		return nil, errorAt(l.number, errors.New("a container's log has no END line; the file was cut short"))
	}
	return lineBreak, nil
}

func errorAt(line int, err error) error { return fmt.Errorf("line %d: %w", line, err) }

func countLines(text []byte) int { return bytes.Count(text, []byte("\n")) }
