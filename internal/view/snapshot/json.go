package snapshot

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"go.yaml.in/yaml/v3"
)

// jsonReader hands a decoder JSON as the nodes that YAML would give. The YAML parser cannot do that item by item.
type jsonReader struct {
	to     *decoder
	source io.Reader
	tokens *json.Decoder

	// unread is what tokens has taken from the source past offset, which is on line.
	unread bytes.Buffer
	offset int64
	line   int
	// size and parts are those of the current document or item so far.
	size, parts int
}

// readJSON reads top-level values, of which several kubectl commands in a row write several, perhaps with --- between them.
func (d *decoder) readJSON(text io.Reader) error {
	r := &jsonReader{to: d, line: 1, source: newLineEditor(text, func(l line) ([]byte, error) {
		if l.starts {
			return bytes.TrimPrefix(l.text, []byte("---")), nil
		}
		return l.text, nil
	})}
	r.tokens = json.NewDecoder(r)
	r.tokens.UseNumber()
	for r.tokens.More() {
		node, err := r.start()
		if err == nil {
			err = r.value(node, 0)
		}
		if err != nil {
			return err
		}
	}
	if _, err := r.tokens.Token(); !errors.Is(err, io.EOF) {
		return r.advance(err)
	}
	return nil
}

// Read is for tokens. It fills the buffer, because that scans leading space anew after each read.
func (r *jsonReader) Read(buffer []byte) (int, error) {
	if max(r.size, r.unread.Len()) > maxDocument {
		return 0, errorAt(r.line, errDocumentTooLarge)
	}
	n, err := io.ReadFull(r.source, buffer)
	if n == 0 {
		return 0, err
	}
	return r.unread.Write(buffer[:n])
}

// advance catches up with tokens, and adds the line to its error.
func (r *jsonReader) advance(err error) error {
	read := r.unread.Next(int(r.tokens.InputOffset() - r.offset))
	r.line, r.size, r.offset = r.line+countLines(read), r.size+len(read), r.tokens.InputOffset()
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return errorAt(r.line, errors.New("the JSON ends early; the file was cut short"))
	}
	if _, isSyntax := errors.AsType[*json.SyntaxError](err); isSyntax {
		return errorAt(r.line, err)
	}
	return err
}

// start reads a scalar, or the bracket that opens an array or object.
func (r *jsonReader) start() (*yaml.Node, error) {
	token, err := r.tokens.Token()
	err = r.advance(err)
	node := &yaml.Node{Kind: yaml.ScalarNode, Tag: nullTag, Line: r.line}
	switch token := token.(type) {
	case string:
		node.Tag, node.Value = stringTag, token
	case json.Number:
		node.Tag, node.Value = floatTag, string(token)
	case bool:
		node.Tag, node.Value = boolTag, fmt.Sprint(token)
	case json.Delim:
		if node.Kind, node.Tag = yaml.SequenceNode, ""; token == '{' {
			node.Kind = yaml.MappingNode
		}
	}
	return node, err
}

// each reads the rest of an array or object, and visits each element, or each key and then its value, once it has started.
func (r *jsonReader) each(node *yaml.Node, visit func(member *yaml.Node) error) error {
	if node.Kind == yaml.ScalarNode {
		return nil
	}
	for r.tokens.More() {
		member, err := r.start()
		if err == nil {
			err = visit(member)
		}
		if err != nil {
			return err
		}
	}
	_, err := r.tokens.Token()
	return r.advance(err)
}

// value hands on a value that has started, and keeps neither the elements of an array nor the items of a list.
func (r *jsonReader) value(node *yaml.Node, depth int) error {
	r.size, r.parts = 0, 0
	if node.Kind == yaml.SequenceNode && depth <= maxListDepth {
		return r.each(node, func(element *yaml.Node) error { return r.value(element, depth+1) })
	}
	var untyped spool
	err := r.each(node, func(member *yaml.Node) error {
		node.Content = append(node.Content, member)
		if n := len(node.Content); n%2 != 0 || node.Content[n-2].Value != "items" || member.Kind != yaml.SequenceNode {
			return r.whole(member, 1)
		}
		return r.each(member, func(item *yaml.Node) error {
			r.size, r.parts = 0, 0
			if err := r.whole(item, 1); err != nil {
				return err
			}
			return r.to.item(item, &untyped, depth)
		})
	})
	if err != nil {
		return err
	}
	return r.to.value(node, &untyped, depth)
}

func (r *jsonReader) whole(node *yaml.Node, depth int) error {
	switch r.parts++; {
	case r.parts > 2*maxParts:
		return errorAt(r.line, errTooManyParts)
	case depth > maxNesting:
		return errorAt(r.line, errTooDeep)
	}
	return r.each(node, func(member *yaml.Node) error {
		node.Content = append(node.Content, member)
		return r.whole(member, depth+1)
	})
}

// checkJSONStart returns the first syntax error in the start of a text.
func checkJSONStart(head []byte) error {
	for values := json.NewDecoder(bytes.NewReader(head)); ; {
		err := values.Decode(new(json.RawMessage))
		if syntax, isSyntax := errors.AsType[*json.SyntaxError](err); isSyntax {
			return errorAt(1+countLines(head[:max(0, syntax.Offset-1)]), err)
		} else if err != nil {
			return nil
		}
	}
}
