package snapshot

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"go.yaml.in/yaml/v3"
)

// jsonReader gives its decoder JSON as the nodes that YAML would be. The YAML parser cannot do that item by item.
type jsonReader struct {
	*decoder
	lines  *lineEditor
	tokens *json.Decoder
}

// readJSON reads top-level values, of which several kubectl commands in a row write several, perhaps with --- between them.
func (d *decoder) readJSON(text io.Reader) error {
	lines := newLineEditor(text, func(l line) ([]byte, error) {
		if l.starts {
			l.text = bytes.TrimPrefix(l.text, []byte("---"))
		}
		// encoding/json scans leading space anew after each read, so it gets no read of space alone.
		if err := d.piece.count(l); err != nil || len(bytes.TrimSpace(l.text)) == 0 {
			return nil, err
		}
		return l.text, nil
	})
	r := jsonReader{d, lines, json.NewDecoder(lines)}
	r.tokens.UseNumber()
	for r.tokens.More() {
		if err := r.next(func(node *yaml.Node) error { return r.stream(node, 0) }); err != nil {
			return err
		}
	}
	if _, err := r.tokens.Token(); !errors.Is(err, io.EOF) {
		return r.worded(err)
	}
	return nil
}

func (r jsonReader) worded(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return errorAt(r.lines.number, errors.New("the JSON ends early; the file was cut short"))
	}
	if _, isSyntax := errors.AsType[*json.SyntaxError](err); isSyntax {
		return errorAt(r.lines.number, err)
	}
	return err
}

// next visits a scalar, or an array or object of which only the bracket has been read.
func (r jsonReader) next(visit func(*yaml.Node) error) error {
	token, err := r.tokens.Token()
	if err != nil {
		return r.worded(err)
	}
	node := &yaml.Node{Kind: yaml.ScalarNode, Tag: nullTag, Line: r.lines.number}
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
	return visit(node)
}

// members visits what is left of a node: each element, or each key and then its value.
func (r jsonReader) members(node *yaml.Node, visit func(*yaml.Node) error) error {
	if node.Kind == yaml.ScalarNode {
		return nil
	}
	for r.tokens.More() {
		if err := r.next(visit); err != nil {
			return err
		}
	}
	_, err := r.tokens.Token()
	return r.worded(err)
}

func (r jsonReader) whole(node *yaml.Node, depth int) error {
	if depth > maxNesting {
		return r.errorAt(node, errTooDeep)
	}
	return r.members(node, func(member *yaml.Node) error {
		node.Content = append(node.Content, member)
		return r.whole(member, depth+1)
	})
}

// stream keeps neither the elements of an array nor the items of a list.
func (r jsonReader) stream(node *yaml.Node, depth int) error {
	defer func() { r.piece = piece{} }()
	if node.Kind == yaml.SequenceNode && depth <= maxListDepth {
		return r.members(node, func(element *yaml.Node) error { return r.stream(element, depth+1) })
	}
	var untyped spool
	err := r.members(node, func(member *yaml.Node) error {
		node.Content = append(node.Content, member)
		if n := len(node.Content); n%2 != 0 || node.Content[n-2].Value != "items" || member.Kind != yaml.SequenceNode {
			return r.whole(member, 1)
		}
		return r.members(member, func(item *yaml.Node) error {
			if err := r.whole(item, 1); err != nil {
				return err
			}
			r.piece = piece{}
			return r.item(item, &untyped, depth)
		})
	})
	if err != nil {
		return err
	}
	return r.value(node, &untyped, depth)
}

// checkJSONStart returns the first syntax error in the start of a text.
func checkJSONStart(head []byte) error {
	for values := json.NewDecoder(bytes.NewReader(head)); ; {
		err := values.Decode(new(json.RawMessage))
		if syntax, isSyntax := errors.AsType[*json.SyntaxError](err); isSyntax {
			return errorAt(1+bytes.Count(head[:max(0, syntax.Offset-1)], []byte("\n")), err)
		} else if err != nil {
			return nil
		}
	}
}
