// Package intern lets equal values share one object, so that work on it is done once.
package intern

import "encoding/binary"

// Key is a map key under construction. Two sequences of the same calls give equal keys only for equal arguments.
type Key []byte

// Int appends a number.
func (k Key) Int(number int64) Key { return binary.AppendVarint(k, number) }

// Text appends a string.
func (k Key) Text(text string) Key { return append(k.Int(int64(len(text))), text...) }

// Bool appends a flag.
func (k Key) Bool(set bool) Key {
	if set {
		return append(k, 1)
	}
	return append(k, 0)
}

// Proto returns a string that equal API objects share. Their protobuf form is canonical, and encoding cannot fail.
func Proto(object interface{ Marshal() ([]byte, error) }) string {
	encoded, _ := object.Marshal()
	return string(encoded)
}

// Get returns the entry under the key, and builds it on first use.
func Get[K comparable, V any](entries map[K]V, key K, build func() V) V {
	entry, ok := entries[key]
	if !ok {
		entry = build()
		entries[key] = entry
	}
	return entry
}
