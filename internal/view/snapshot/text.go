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
	return newLineEditor(transform.NewReader(source, unicode.BOMOverride(unicode.UTF8.NewDecoder())), new(logFilter).edit)
}

// line is a line of text with its line break, or a piece of a very long one.
type line struct {
	text   []byte
	number int
	// starts is false for the later pieces of a line, and last is set at the end of the text.
	starts, last bool
}

// lineEditor is a reader that passes each line through a function. A read returns at most one line, so a parser is on the latest.
type lineEditor struct {
	line
	source *bufio.Reader
	edit   func(line) ([]byte, error)
	edited []byte
	err    error
}

func newLineEditor(source io.Reader, edit func(line) ([]byte, error)) *lineEditor {
	return &lineEditor{source: bufio.NewReader(source), edit: edit}
}

func (e *lineEditor) Read(buffer []byte) (int, error) {
	for len(e.edited) == 0 {
		if e.starts = e.err == nil; !e.starts && !errors.Is(e.err, bufio.ErrBufferFull) {
			return 0, e.err
		}
		if e.text, e.err = e.source.ReadSlice('\n'); e.starts && len(e.text) > 0 {
			e.number++
		}
		e.last = errors.Is(e.err, io.EOF)
		var err error
		if e.edited, err = e.edit(e.line); err != nil {
			e.edited, e.err = nil, err
		}
	}
	n := copy(buffer, e.edited)
	e.edited = e.edited[n:]
	return n, nil
}

// logFilter empties what `kubectl cluster-info dump` prints besides objects. Its log sections can hold any bytes.
type logFilter struct {
	// end is the marker that closes the open section. It follows the log at once, so it may not start a line.
	end []byte
	// recent is the end of the current line.
	recent []byte
}

func (f *logFilter) edit(l line) ([]byte, error) {
	// Files that were joined keep their byte-order marks.
	text := bytes.TrimPrefix(l.text, []byte("\ufeff"))
	switch container, opens := bytes.CutPrefix(text, []byte("==== START logs for container ")); {
	case f.end != nil:
		f.recent = append(f.recent[max(0, len(f.recent)-len(f.end)):], bytes.TrimRight(l.text, "\r\n")...)
		if bytes.HasSuffix(f.recent, f.end) {
			f.end, f.recent = nil, nil
		} else if l.last {
			return nil, errorAt(l.number, errors.New("a container's log has no END line; the file was cut short"))
		}
	case l.starts && opens:
		f.end = append([]byte("==== END logs for container "), bytes.TrimSpace(container)...)
	case !l.starts || !bytes.HasPrefix(text, []byte("Cluster info dumped to ")):
		return text, nil
	}
	return text[len(bytes.TrimSuffix(text, []byte("\n"))):], nil
}

func errorAt(line int, err error) error { return fmt.Errorf("line %d: %w", line, err) }
