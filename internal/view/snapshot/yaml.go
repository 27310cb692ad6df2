package snapshot

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"go.yaml.in/yaml/v3"
)

const nullTag, boolTag, intTag, floatTag, stringTag, mergeTag = "!!null", "!!bool", "!!int", "!!float", "!!str", "!!merge"

// yamlSyntaxError is an error of the parser's.
type yamlSyntaxError struct{ error }

// readYAML reads documents, and joins again the lists that listSplitter cuts.
func (d *decoder) readYAML(text io.Reader) error {
	lines := newLineEditor(text, d.edit)
	// open is the last document, which the next ones may continue.
	open, untyped := &yaml.Node{Tag: nullTag}, &spool{}
	for documents := yaml.NewDecoder(lines); ; {
		var document yaml.Node
		unparsed := documents.Decode(&document)
		var err error
		switch {
		case unparsed != nil && !errors.Is(unparsed, io.EOF):
			// The objects before the error decide whether it matters.
			_ = d.document(open, untyped)
			return d.syntaxError(unparsed, lines)
		case unparsed != nil:
			return d.document(open, untyped)
		case open.Kind != yaml.MappingNode || document.Content[0].Tag != continuationTag:
			err = d.document(open, untyped)
			open, untyped = document.Content[0], &spool{}
		case document.Content[0].Kind == yaml.MappingNode:
			open.Content = append(open.Content, document.Content[0].Content...)
		default:
			if err = d.resolve(document.Content[0], 0, false); err == nil {
				err = d.items(document.Content[0], untyped, 0)
			}
		}
		if err != nil {
			return err
		}
	}
}

func (d *decoder) document(root *yaml.Node, untyped *spool) error {
	if err := d.resolve(root, 0, false); err != nil {
		return err
	}
	return d.value(root, untyped, 0)
}

// resolve replaces aliases and merge keys with what they stand for.
func (d *decoder) resolve(node *yaml.Node, depth int, aliased bool) error {
	if node.Kind == yaml.AliasNode {
		*node, aliased = *node.Alias, true
	}
	if aliased {
		d.expanded += max(len(node.Value), maxAliasExpansion/maxParts)
	}
	switch {
	case d.expanded > maxAliasExpansion:
		return d.errorAt(node, fmt.Errorf("aliases expand to more than the limit of %d MiB", maxAliasExpansion/mebibyte))
	case depth > maxNesting:
		return d.errorAt(node, errTooDeep)
	}
	for _, member := range node.Content {
		if err := d.resolve(member, depth+1, aliased); err != nil {
			return err
		}
	}
	if node.Kind == yaml.MappingNode {
		return d.merge(node)
	}
	return nil
}

// merge gives a mapping the fields of its << that it lacks, and refuses a repeated key.
func (d *decoder) merge(mapping *yaml.Node) error {
	var sources []*yaml.Node
	merged, has := make([]*yaml.Node, 0, len(mapping.Content)), map[string]bool{}
	for key, value := range fields(mapping) {
		switch {
		case key.Kind != yaml.ScalarNode:
			return d.errorAt(key, errors.New("a key must be plain text"))
		case key.Tag == mergeTag && value.Kind == yaml.SequenceNode:
			sources = append(sources, value.Content...)
		case key.Tag == mergeTag:
			sources = append(sources, value)
		case has[key.Value]:
			return d.errorAt(key, fmt.Errorf("the key %q appears twice; put a line of --- between documents", key.Value))
		default:
			merged, has[key.Value] = append(merged, key, value), true
		}
	}
	for _, source := range sources {
		if source.Kind != yaml.MappingNode {
			return d.errorAt(source, errors.New("only a mapping can be merged"))
		}
		for key, value := range fields(source) {
			if !has[key.Value] {
				merged, has[key.Value] = append(merged, key, value), true
			}
		}
	}
	mapping.Content = merged
	return nil
}

// syntaxError gives the file's line, and for the errors that name none, the line that was read last.
func (d *decoder) syntaxError(err error, lines *lineEditor) error {
	if strings.HasPrefix(err.Error(), "yaml: input error") {
		return lines.err
	}
	message, line := strings.TrimPrefix(err.Error(), "yaml: "), lines.number
	if _, err := fmt.Sscanf(message, "line %d:", &line); err == nil {
		_, message, _ = strings.Cut(message, ": ")
		line = d.lineOf(line)
	}
	message += map[string]string{
		"found character that cannot start any token":    ", such as a tab as indentation or the backticks of Markdown",
		"mapping values are not allowed in this context": "; here or just above, look for a second colon, a no-break space or a // comment",
	}[message]
	return yamlSyntaxError{errorAt(line, errors.New(message))}
}
