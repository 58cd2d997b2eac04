package replica

import (
	"cmp"
	"encoding/json"
	"iter"
	"maps"

	"github.com/tomcast/tomcast/internal/canonical"
)

// OrderedMap is a sorted map for replicated state, with integer or string keys. It
// iterates in the same order on every replica, and is snapshotted and compared while
// commands continue. A snapshot of a map[K]V restores into a field of this type.
//
// Values are deep-copied by Set, Get and iteration, so a change takes effect only
// when it is Set. A value that cannot be encoded (see the package documentation) is
// kept without a copy, and snapshots are refused until it is replaced or deleted.
//
// The zero value is an empty map. As with a Go map, reads may run concurrently with
// each other, and copies of a map that has been Set refer to the same entries.
type OrderedMap[K cmp.Ordered, V any] struct{ entries canonical.SortedMap[K, V] }

// Len returns the number of entries.
func (m *OrderedMap[K, V]) Len() int { return m.entries.Len() }

// Get returns a copy of the value of key, or the zero value and false.
func (m *OrderedMap[K, V]) Get(key K) (value V, exists bool) { return m.entries.Get(key) }

// Set stores a copy of value under key.
func (m *OrderedMap[K, V]) Set(key K, value V) { m.entries.Set(key, value) }

// Delete removes key, and reports whether it existed.
func (m *OrderedMap[K, V]) Delete(key K) (existed bool) { return m.entries.Delete(key) }

// All iterates in ascending order of key. The loop may call Set and Delete: each
// step continues with the next key that exists at that moment.
func (m *OrderedMap[K, V]) All() iter.Seq2[K, V] { return m.entries.Scan(nil, false) }

// From is All, starting at the first key that is not less than start.
func (m *OrderedMap[K, V]) From(start K) iter.Seq2[K, V] { return m.entries.Scan(&start, false) }

// Backward is All in descending order.
func (m *OrderedMap[K, V]) Backward() iter.Seq2[K, V] { return m.entries.Scan(nil, true) }

// MarshalJSON encodes the entries as a map[K]V would be encoded.
func (m OrderedMap[K, V]) MarshalJSON() ([]byte, error) { return json.Marshal(maps.Collect(m.All())) }

// UnmarshalJSON sets the entries of a JSON object.
func (m *OrderedMap[K, V]) UnmarshalJSON(encoded []byte) error {
	var entries map[K]V
	err := json.Unmarshal(encoded, &entries)
	if err != nil {
		return err
	}
	for key, value := range entries {
		m.Set(key, value)
	}
	return nil
}
