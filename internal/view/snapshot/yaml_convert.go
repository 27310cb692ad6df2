package snapshot

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// converter writes YAML nodes as JSON. Each value stays on its line, so a position in the result is one in the file.
type converter struct {
	out  bytes.Buffer
	line int
	// lineOf turns the parser's line numbers into the file's.
	lineOf func(int) int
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
		return c.elements(node, depth)
	}
	c.scalar(node)
	return nil
}

func (c *converter) elements(sequence *yaml.Node, depth int) error {
	for i, item := range sequence.Content {
		if i > 0 {
			c.out.WriteByte(',')
		}
		if err := c.node(item, depth+1); err != nil {
			return err
		}
	}
	return nil
}

// visit moves the output to the node's line and charges the node against the limits.
func (c *converter) visit(node *yaml.Node, depth int) error {
	for line := c.lineOf(node.Line); c.line < line; c.line++ {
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
			return fmt.Errorf("line %d: a key must be plain text", c.line)
		case key.ShortTag() == "!!merge":
			merges = append(merges, value)
		case own[key.Value]:
			return c.repeated(key)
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

func (c *converter) repeated(key *yaml.Node) error {
	return fmt.Errorf("line %d: the key %q appears twice; put a line of --- between documents", c.lineOf(key.Line), key.Value)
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
			err = fmt.Errorf("line %d: only a mapping can be merged", c.lineOf(source.Line))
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
