package snapshot

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

const (
	// maxAliasExpansion is how much text a file's aliases may add.
	maxAliasExpansion = 16 * mebibyte
	maxNesting        = 200
)

// yamlToJSON rewrites YAML documents as a stream of JSON values. Each value stays on its line, so
// a position in the result is a position in the file.
func yamlToJSON(text []byte) ([]byte, error) {
	if len(text) > maxYAML {
		return nil, fmt.Errorf("larger than the limit of %d MiB for YAML; use `-o json`, whose limit is %d MiB", maxYAML/mebibyte, maxFile/mebibyte)
	}
	// The parser refuses these too, but does not say where they are.
	if offset := firstForbidden(text); offset >= 0 {
		return nil, errorAt(text, offset, fmt.Errorf("byte %#02x is not UTF-8 text", text[offset]))
	}
	converter := &converter{line: 1}
	documents := yaml.NewDecoder(bytes.NewReader(text))
	for {
		var document yaml.Node
		if err := documents.Decode(&document); errors.Is(err, io.EOF) {
			return converter.out.Bytes(), nil
		} else if err != nil {
			return nil, yamlError(text, err)
		}
		if err := converter.node(document.Content[0], 0); err != nil {
			return nil, err
		}
		converter.out.WriteByte(' ')
	}
}

func firstForbidden(text []byte) int {
	for offset := 0; offset < len(text); {
		r, size := utf8.DecodeRune(text[offset:])
		if r == utf8.RuneError && size == 1 || r == 0xfffe || r == 0xffff || unicode.IsControl(r) && !strings.ContainsRune("\t\r\n\u0085", r) {
			return offset
		}
		offset += size
	}
	return -1
}

// yamlError adds the position that the parser leaves out for an unknown alias and for the first line.
func yamlError(text []byte, err error) error {
	message := strings.TrimPrefix(err.Error(), "yaml: ")
	if strings.HasPrefix(message, "line ") {
		return errors.New(message)
	}
	offset := 0
	if rest, unknown := strings.CutPrefix(message, "unknown anchor '"); unknown {
		anchor, _, _ := strings.Cut(rest, "'")
		offset = max(0, bytes.Index(text, []byte("*"+anchor)))
	}
	return errorAt(text, offset, errors.New(message))
}

type converter struct {
	out  bytes.Buffer
	line int
	// aliases is how many aliases are being expanded, and expanded what all have added so far.
	aliases, expanded int
}

func (c *converter) node(node *yaml.Node, depth int) error {
	if err := c.visit(node, depth); err != nil {
		return err
	}
	switch node.Kind {
	case yaml.AliasNode:
		c.aliases++
		defer func() { c.aliases-- }()
		return c.node(node.Alias, depth+1)
	case yaml.MappingNode:
		c.out.WriteByte('{')
		defer c.out.WriteByte('}')
		return c.fields(node, map[string]bool{}, depth)
	case yaml.SequenceNode:
		c.out.WriteByte('[')
		defer c.out.WriteByte(']')
		for i, item := range node.Content {
			if i > 0 {
				c.out.WriteByte(',')
			}
			if err := c.node(item, depth+1); err != nil {
				return err
			}
		}
	default:
		c.scalar(node)
	}
	return nil
}

// visit moves the output to the node's line and charges the node against the limits.
func (c *converter) visit(node *yaml.Node, depth int) error {
	for ; c.line < node.Line; c.line++ {
		c.out.WriteByte('\n')
	}
	if c.aliases > 0 {
		c.expanded += len(node.Value) + len(`"",`)
	}
	switch {
	case c.expanded > maxAliasExpansion:
		return fmt.Errorf("line %d: aliases expand to more than the limit of %d MiB", c.line, maxAliasExpansion/mebibyte)
	case depth > maxNesting:
		return fmt.Errorf("line %d: values or aliases are nested deeper than the limit of %d", c.line, maxNesting)
	}
	return nil
}

// fields writes a mapping's own fields and then, where not yet written, those that it merges in.
func (c *converter) fields(mapping *yaml.Node, written map[string]bool, depth int) error {
	var merges []*yaml.Node
	own := map[string]bool{}
	for i := 0; i < len(mapping.Content); i += 2 {
		key, value := mapping.Content[i], mapping.Content[i+1]
		if err := c.visit(key, depth); err != nil {
			return err
		}
		switch {
		case key.Kind != yaml.ScalarNode:
			return fmt.Errorf("line %d: a key must be plain text", key.Line)
		case key.ShortTag() == "!!merge":
			merges = append(merges, value)
		case own[key.Value]:
			return fmt.Errorf("line %d: the key %q appears twice; put a line of --- between documents", key.Line, key.Value)
		case !written[key.Value]:
			if len(written) > 0 {
				c.out.WriteByte(',')
			}
			written[key.Value] = true
			c.quote(key.Value)
			c.out.WriteByte(':')
			if err := c.node(value, depth+1); err != nil {
				return err
			}
		}
		own[key.Value] = true
	}
	return c.merge(merges, written, depth+1)
}

func (c *converter) merge(sources []*yaml.Node, written map[string]bool, depth int) error {
	c.aliases++
	defer func() { c.aliases-- }()
	for _, source := range sources {
		err := c.visit(source, depth)
		switch {
		case err != nil:
		case source.Kind == yaml.AliasNode:
			err = c.merge([]*yaml.Node{source.Alias}, written, depth+1)
		case source.Kind == yaml.SequenceNode:
			err = c.merge(source.Content, written, depth+1)
		case source.Kind == yaml.MappingNode:
			err = c.fields(source, written, depth)
		default:
			err = fmt.Errorf("line %d: only a mapping can be merged", source.Line)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *converter) scalar(node *yaml.Node) {
	switch node.ShortTag() {
	case "!!null":
		c.out.WriteString("null")
	case "!!bool":
		c.out.WriteString(strconv.FormatBool(strings.EqualFold(node.Value, "true")))
	case "!!int", "!!float":
		if integer, err := strconv.ParseInt(node.Value, 0, 64); err == nil {
			c.out.WriteString(strconv.FormatInt(integer, 10))
		} else if json.Valid([]byte(node.Value)) {
			c.out.WriteString(node.Value)
		} else {
			c.quote(node.Value)
		}
	default:
		c.quote(node.Value)
	}
}

func (c *converter) quote(text string) {
	quoted, _ := json.Marshal(text)
	c.out.Write(quoted)
}
