package snapshot

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
)

// value is a JSON value and the line of its file that it starts on.
type value struct {
	raw  json.RawMessage
	line int
}

// jsonStream reads JSON a token or a value at a time, and knows which line it is on.
type jsonStream struct {
	decoder *json.Decoder
	source  io.Reader

	// unread is what the decoder has taken from the source past offset, which is on line.
	unread bytes.Buffer
	offset int64
	line   int
}

func newJSONStream(source io.Reader, firstLine int) *jsonStream {
	s := &jsonStream{source: source, line: firstLine}
	s.decoder = json.NewDecoder(s)
	s.decoder.UseNumber()
	return s
}

func (v value) stream() *jsonStream { return newJSONStream(bytes.NewReader(v.raw), v.line) }

// Read is for the decoder. It fills the buffer, because the decoder scans leading space anew after each read.
func (s *jsonStream) Read(buffer []byte) (int, error) {
	if s.unread.Len() > maxDocument {
		return 0, errorAt(s.line, errDocumentTooLarge)
	}
	n, err := io.ReadFull(s.source, buffer)
	if n == 0 {
		return 0, err
	}
	return s.unread.Write(buffer[:n])
}

// more reports whether the current array or object has another member.
func (s *jsonStream) more() bool { return s.decoder.More() }

// first returns the first token of the next top-level value, or io.EOF.
func (s *jsonStream) first() (json.Token, error) {
	token, err := s.decoder.Token()
	if errors.Is(err, io.EOF) {
		return nil, io.EOF
	}
	return token, s.advance(err)
}

func (s *jsonStream) token() (json.Token, error) {
	token, err := s.decoder.Token()
	return token, s.advance(err)
}

// end reads the bracket that closes an array or object.
func (s *jsonStream) end() error {
	_, err := s.token()
	return err
}

func (s *jsonStream) value() (value, error) {
	var raw json.RawMessage
	err := s.advance(s.decoder.Decode(&raw))
	return value{raw: raw, line: s.line - countLines(raw)}, err
}

func (s *jsonStream) key() (string, error) {
	token, err := s.token()
	key, _ := token.(string)
	return key, err
}

// members visits what is left of the array or object that opened with the bracket. An element has no key.
func (s *jsonStream) members(bracket json.Token, visit func(key string, member value) error) (err error) {
	for s.more() {
		var key string
		if bracket == json.Delim('{') {
			if key, err = s.key(); err != nil {
				return err
			}
		}
		member, err := s.value()
		if err == nil {
			err = visit(key, member)
		}
		if err != nil {
			return err
		}
	}
	return s.end()
}

// advance catches up with the decoder, and adds the line to its error.
func (s *jsonStream) advance(err error) error {
	s.line += countLines(s.unread.Next(int(s.decoder.InputOffset() - s.offset)))
	s.offset = s.decoder.InputOffset()
	rest := s.unread.Bytes()
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return errorAt(s.line+countLines(bytes.TrimSpace(rest)), errors.New("the JSON ends early; the file was cut short"))
	}
	if _, isSyntax := errors.AsType[*json.SyntaxError](err); !isSyntax {
		return err
	}
	// The decoder's own offset leaves out the tokens, so the value that failed is scanned again.
	if again, found := errors.AsType[*json.SyntaxError](json.Unmarshal(rest, new(json.RawMessage))); found && again.Error() == err.Error() {
		return errorAt(s.line+countLines(rest[:again.Offset-1]), err)
	}
	return errorAt(s.line, err)
}

// jsonWriter writes each value on the line that it came from, so that later errors can name that line.
type jsonWriter struct {
	out  io.Writer
	line int
}

func (w *jsonWriter) write(v value) {
	fmt.Fprintf(w.out, "%s%s", bytes.Repeat([]byte("\n"), max(0, v.line-w.line)), v.raw)
	w.line = max(w.line, v.line) + countLines(v.raw)
}

// checkJSONStart returns the first syntax error in the start of a text.
func checkJSONStart(head []byte) error {
	for s := (value{raw: head, line: 1}).stream(); ; {
		if _, err := s.value(); err != nil {
			if _, isSyntax := errors.AsType[*json.SyntaxError](err); isSyntax {
				return err
			}
			return nil
		}
	}
}

// withoutSeparators drops the --- lines that people put between JSON documents.
func withoutSeparators(text io.Reader) io.Reader {
	return newLineEditor(text, func(l line) ([]byte, error) {
		if l.starts {
			return bytes.TrimPrefix(l.text, documentStart), nil
		}
		return l.text, nil
	})
}
