package config

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2/unstable"

	"github.com/gpurun/gpurun/internal/base/suggest"
)

// A locatedError is an error whose message already starts with a file and line.
type locatedError struct{ error }

// addLocation prefixes err with n.source, unless err is nil or already a locatedError.
func (n *node) addLocation(err error) error {
	if err == nil || errors.As(err, &locatedError{}) {
		return err
	}
	return locatedError{fmt.Errorf("%s: %w", n.source, err)}
}

func (n *node) isTable() bool { return n.kind == unstable.Table || n.kind == unstable.InlineTable }

// forEachField calls visitField for each field of the table n, and stops at the first error.
func (n *node) forEachField(visitField func(field *node) error) error {
	if !n.isTable() {
		return n.addLocation(fmt.Errorf("%s must be a table", n.name))
	}
	for _, field := range n.items {
		if err := visitField(field); err != nil {
			return field.addLocation(err)
		}
	}
	return nil
}

// keyReaders maps each valid key of a table to the function that reads its value.
type keyReaders map[string]func(*node) error

// decode passes each field of the table n to its entry in readers, and rejects unknown keys.
func (n *node) decode(readers keyReaders) error {
	return n.forEachField(func(field *node) error {
		readValue := readers[strings.ToLower(field.name)]
		if readValue == nil {
			return suggest.NewUnknownNameError("key", field.name, slices.Sorted(maps.Keys(readers)))
		}
		return readValue(field)
	})
}

// readScalar returns the text of a string, number or boolean.
func (n *node) readScalar() (string, error) {
	if n.isTable() || n.kind == unstable.Array {
		return "", fmt.Errorf("%s must be a single value", n.name)
	}
	return n.text, nil
}

// readList returns an array of scalars. A single scalar is read as a list of one element.
func (n *node) readList() ([]string, error) {
	items := n.items
	if n.kind != unstable.Array {
		items = []*node{n}
	}
	values := make([]string, len(items))
	for i, item := range items {
		value, err := item.readScalar()
		if err != nil {
			return nil, fmt.Errorf("%s must be a list of strings", n.name)
		}
		values[i] = value
	}
	return values, nil
}

// readNames returns a list of lowercase names, which may also be written "a, b".
func (n *node) readNames() ([]string, error) {
	values, err := n.readList()
	return SplitNames(strings.Join(values, ",")), err
}

// SplitNames splits text such as "cuda, CPU" into lowercase names.
func SplitNames(text string) []string { return splitList(strings.ToLower(text)) }

func splitList(text string) []string {
	return strings.Fields(strings.ReplaceAll(text, ",", " "))
}

// storeResult returns a reader that stores the result of readValue in destination.
func storeResult[T any](destination *T, readValue func(*node) (T, error)) func(*node) error {
	return func(n *node) (err error) {
		*destination, err = readValue(n)
		return err
	}
}

// readBoolean reads true or false. A directive without a value means true.
func (n *node) readBoolean() (bool, error) {
	text, _ := n.readScalar()
	isBareDirective := n.kind == unstable.Invalid && text == ""
	switch {
	case strings.EqualFold(text, "true"), isBareDirective:
		return true, nil
	case strings.EqualFold(text, "false"):
		return false, nil
	}
	return false, fmt.Errorf("%s must be true or false", n.name)
}
