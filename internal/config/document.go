package config

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"
)

// A node is a TOML value with its source location. Decoding into structs would lose the line numbers that semantic
// errors need.
type node struct {
	name   string
	source string // file:line
	kind   unstable.Kind
	text   string
	items  []*node // an array's elements or a table's fields, in file order
}

func parseDocument(file string, data []byte) (*node, error) {
	// The decoder checks syntax and duplicate keys, which unstable.Parser does not fully do.
	err := toml.Unmarshal(data, &struct{}{})
	if syntaxErr, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, _ := syntaxErr.Position()
		return nil, fmt.Errorf("%s:%d: %s", file, line, strings.TrimPrefix(syntaxErr.Error(), "toml: "))
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}

	reader := documentReader{file: file, data: data}
	root := &node{source: file, kind: unstable.Table}
	table := root
	var parser unstable.Parser
	parser.Reset(data)
	for parser.NextExpression() {
		switch expression := parser.Expression(); expression.Kind {
		case unstable.Table:
			table = reader.resolveKey(root, expression)
		case unstable.ArrayTable:
			array := reader.resolveKey(root, expression)
			table = &node{name: array.name, source: reader.formatLocation(expression), kind: unstable.Table}
			array.kind = unstable.Array
			array.items = append(array.items, table)
		default:
			reader.assignValue(reader.resolveKey(table, expression), expression.Value())
		}
	}
	return root, parser.Error()
}

// A documentReader converts the parser's expressions to nodes.
type documentReader struct {
	file string
	data []byte
}

// formatLocation returns the file:line of the key of keyedNode.
func (r documentReader) formatLocation(keyedNode *unstable.Node) string {
	key := keyedNode.Key()
	key.Next()
	return fmt.Sprintf("%s:%d", r.file, 1+bytes.Count(r.data[:key.Node().Raw.Offset], []byte("\n")))
}

// resolveKey returns the node at the dotted key of keyedNode, relative to table. It creates any missing tables.
func (r documentReader) resolveKey(table *node, keyedNode *unstable.Node) *node {
	for key := keyedNode.Key(); key.Next(); {
		if table.kind == unstable.Array {
			table = table.items[len(table.items)-1]
		}
		name := string(key.Node().Data)
		index := slices.IndexFunc(table.items, func(field *node) bool { return field.name == name })
		if index < 0 {
			index = len(table.items)
			child := &node{name: name, source: r.formatLocation(keyedNode), kind: unstable.Table}
			table.items = append(table.items, child)
		}
		table = table.items[index]
	}
	return table
}

// assignValue recursively copies value into n.
func (r documentReader) assignValue(n *node, value *unstable.Node) {
	n.kind = value.Kind
	n.text = string(value.Data)
	for children := value.Children(); children.Next(); {
		child := children.Node()
		if value.Kind == unstable.InlineTable {
			r.assignValue(r.resolveKey(n, child), child.Value())
		} else {
			item := &node{name: n.name, source: n.source}
			r.assignValue(item, child)
			n.items = append(n.items, item)
		}
	}
}
