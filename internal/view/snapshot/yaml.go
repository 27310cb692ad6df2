package snapshot

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"go.yaml.in/yaml/v3"
)

// yamlToJSON reads YAML documents as a stream of JSON values. It joins again the lists that listSplitter cuts.
type yamlToJSON struct {
	lines     *lineEditor
	splitter  *listSplitter
	documents *yaml.Decoder
	converter converter
	err       error

	// listKeys are those of the list whose items are being written, or nil.
	listKeys map[string]bool
	hasItem  bool
}

// yamlSyntaxError is an error of the parser's.
type yamlSyntaxError struct{ error }

func newYAMLToJSON(text io.Reader) *yamlToJSON {
	splitter := &listSplitter{}
	lines := newLineEditor(text, splitter.edit)
	return &yamlToJSON{lines: lines, splitter: splitter, documents: yaml.NewDecoder(lines), converter: converter{line: 1, lineOf: splitter.lineOf}}
}

func (y *yamlToJSON) Read(buffer []byte) (int, error) {
	out := &y.converter.out
	for out.Len() == 0 {
		if y.err != nil {
			return 0, y.err
		}
		if y.err = y.next(); y.err != nil && !errors.Is(y.err, io.EOF) {
			out.Reset()
		}
	}
	return out.Read(buffer)
}

func (y *yamlToJSON) next() error {
	var document yaml.Node
	if err := y.documents.Decode(&document); errors.Is(err, io.EOF) {
		y.closeList()
		return io.EOF
	} else if err != nil {
		return y.syntaxError(err)
	}
	root := document.Content[0]
	switch continues := root.Tag == continuationTag && y.listKeys != nil; {
	case continues && root.Kind == yaml.SequenceNode:
		if y.hasItem {
			y.converter.out.WriteByte(',')
		}
		y.hasItem = true
		return y.converter.elements(root, 1)
	case continues && root.Kind == yaml.MappingNode:
		return y.finishList(root)
	}
	y.closeList()
	if endsWithEmptyItems(root) {
		return y.openList(root)
	}
	defer y.converter.out.WriteByte(' ')
	return y.converter.node(root, 0)
}

func endsWithEmptyItems(root *yaml.Node) bool {
	n := len(root.Content)
	return root.Kind == yaml.MappingNode && n > 0 && root.Content[n-2].Value == "items" && root.Content[n-1].ShortTag() == "!!null"
}

// openList writes the fields before the items.
func (y *yamlToJSON) openList(head *yaml.Node) error {
	out := &y.converter.out
	y.listKeys, y.hasItem = map[string]bool{}, false
	if err := y.converter.visit(head, 0); err != nil {
		return err
	}
	out.WriteByte('{')
	if err := y.converter.fields(&yaml.Node{Content: head.Content[:len(head.Content)-2]}, y.listKeys, 0); err != nil {
		return err
	}
	if y.listKeys["items"] {
		return y.converter.repeated(head.Content[len(head.Content)-2])
	}
	if len(y.listKeys) > 0 {
		out.WriteByte(',')
	}
	y.listKeys["items"] = true
	out.WriteString(`"items":[`)
	return nil
}

// finishList writes the fields after the items.
func (y *yamlToJSON) finishList(tail *yaml.Node) error {
	keys := y.listKeys
	y.listKeys = nil
	for i := 0; i < len(tail.Content); i += 2 {
		if keys[tail.Content[i].Value] {
			return y.converter.repeated(tail.Content[i])
		}
	}
	y.converter.out.WriteByte(']')
	defer y.converter.out.WriteByte('}')
	return y.converter.fields(tail, keys, 0)
}

// closeList ends a list that has no fields after its items.
func (y *yamlToJSON) closeList() {
	if y.listKeys != nil {
		y.converter.out.WriteString("]}")
		y.listKeys = nil
	}
}

// syntaxError gives the file's line, and for the errors that name none, the line that was read last.
func (y *yamlToJSON) syntaxError(err error) error {
	if strings.HasPrefix(err.Error(), "yaml: input error") {
		return y.lines.err
	}
	message, line := strings.TrimPrefix(err.Error(), "yaml: "), y.lines.number
	if _, err := fmt.Sscanf(message, "line %d:", &line); err == nil {
		_, message, _ = strings.Cut(message, ": ")
		line = y.splitter.lineOf(line)
	}
	if strings.HasSuffix(message, "cannot start any token") {
		message += ", such as a tab as indentation or the backticks of Markdown"
	}
	return yamlSyntaxError{errorAt(line, errors.New(message))}
}
