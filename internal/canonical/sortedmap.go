package canonical

import (
	"cmp"
	"fmt"
	"iter"
	"reflect"
	"sync"

	"github.com/tidwall/btree"
)

// SortedMap implements replica.OrderedMap, which documents its methods. The codec
// recognises a struct whose only field is a SortedMap.
//
// Values are held encoded, and so are immutable. Capturing the map is therefore a
// constant-time copy of a copy-on-write B-tree.
type SortedMap[K cmp.Ordered, V any] struct{ tree *sortedTree[K, V] }

type sortedTree[K cmp.Ordered, V any] struct {
	entries btree.Map[K, string]
	// refused holds the values that could not be encoded. Their keys are in entries
	// too, with the empty string, which is no value's encoding.
	refused map[K]refusedValue[V]
	// mutationCount signals to an iteration that its position in entries is stale.
	mutationCount uint64
	coders        *sync.Pool // of *valueCoder[V]
	// pendingImport adds the entries of a stored Go map, once they are decoded.
	pendingImport func()
}

type refusedValue[V any] struct {
	value V
	err   error
}

func newSortedTree[K cmp.Ordered, V any]() *sortedTree[K, V] {
	return &sortedTree[K, V]{coders: getValueCoders[V]()}
}

// valueCoder is the scratch space for encoding and decoding one value at a time.
type valueCoder[V any] struct {
	codec    Codec[V]
	codecErr error
	encoder  Encoder
	decoder  Decoder
	buffer   []byte
	value    V
}

// valueCoderPools maps a reflect.Type V to a *sync.Pool of *valueCoder[V].
var valueCoderPools sync.Map

func getValueCoders[V any]() *sync.Pool {
	pool, exists := valueCoderPools.Load(reflect.TypeFor[V]())
	if !exists {
		codec, err := For[V]()
		newCoder := func() any { return &valueCoder[V]{codec: codec, codecErr: err} }
		pool, _ = valueCoderPools.LoadOrStore(reflect.TypeFor[V](), &sync.Pool{New: newCoder})
	}
	return pool.(*sync.Pool)
}

func (t *sortedTree[K, V]) releaseCoder(coder *valueCoder[V]) {
	coder.value = *new(V)
	if cap(coder.buffer) > maxChunkSize {
		coder.buffer = nil
	}
	t.coders.Put(coder)
}

func (t *sortedTree[K, V]) encodeValue(value V) (encoded string, err error) {
	coder := t.coders.Get().(*valueCoder[V])
	defer t.releaseCoder(coder)
	if coder.codecErr != nil {
		return "", coder.codecErr
	}
	coder.value = value
	coder.buffer, err = coder.codec.Append(&coder.encoder, coder.buffer[:0], &coder.value)
	if err != nil {
		return "", err
	}
	return string(coder.buffer), nil
}

func (t *sortedTree[K, V]) decodeValue(encoded string) (V, error) {
	coder := t.coders.Get().(*valueCoder[V])
	defer t.releaseCoder(coder)
	coder.buffer = append(coder.buffer[:0], encoded...)
	err := coder.codec.Decode(&coder.decoder, coder.buffer, &coder.value)
	return coder.value, err
}

// loadValue returns a copy of the value of an entry.
func (t *sortedTree[K, V]) loadValue(key K, encoded string) V {
	if encoded == "" {
		return t.refused[key].value
	}
	value, err := t.decodeValue(encoded)
	if err != nil {
		// Set verified the encoding, so the value's own Unmarshal method is not deterministic.
		panic(fmt.Errorf("replica.OrderedMap cannot decode the value of key %v: %w", key, err))
	}
	return value
}

func (t *sortedTree[K, V]) set(key K, value V) {
	encoded, err := t.encodeValue(value)
	t.mutationCount++
	t.entries.Set(key, encoded)
	if err == nil {
		delete(t.refused, key)
		return
	}
	if t.refused == nil {
		t.refused = map[K]refusedValue[V]{}
	}
	t.refused[key] = refusedValue[V]{value: value, err: err}
}

// Len returns the number of entries.
func (m *SortedMap[K, V]) Len() int {
	if m.tree == nil {
		return 0
	}
	return m.tree.entries.Len()
}

// Get returns a copy of the value of key.
func (m *SortedMap[K, V]) Get(key K) (value V, exists bool) {
	if m.tree == nil {
		return value, false
	}
	encoded, exists := m.tree.entries.Get(key)
	if !exists {
		return value, false
	}
	return m.tree.loadValue(key, encoded), true
}

// MinKey returns the least key.
func (m *SortedMap[K, V]) MinKey() (key K, exists bool) {
	if m.tree != nil {
		key, _, exists = m.tree.entries.Min()
	}
	return key, exists
}

// Set stores a copy of value.
func (m *SortedMap[K, V]) Set(key K, value V) {
	if m.tree == nil {
		m.tree = newSortedTree[K, V]()
	}
	m.tree.set(key, value)
}

// Delete removes key, and reports whether it existed.
func (m *SortedMap[K, V]) Delete(key K) (existed bool) {
	if m.tree == nil {
		return false
	}
	m.tree.mutationCount++
	delete(m.tree.refused, key)
	_, existed = m.tree.entries.Delete(key)
	return existed
}

// Scan iterates from *start, or from the first or last key if start is nil.
func (m *SortedMap[K, V]) Scan(start *K, isDescending bool) iter.Seq2[K, V] {
	return func(yield func(K, V) bool) {
		if m.tree != nil {
			m.tree.scan(start, isDescending, yield)
		}
	}
}

// scan seeks again whenever yield has modified the tree.
func (t *sortedTree[K, V]) scan(start *K, isDescending bool, yield func(K, V) bool) {
	scanAll, scanFrom := t.entries.Scan, t.entries.Ascend
	if isDescending {
		scanAll, scanFrom = t.entries.Reverse, t.entries.Descend
	}
	var lastKey K
	var hasYielded, mustSeek bool
	visit := func(key K, encoded string) bool {
		if hasYielded && key == lastKey {
			return true
		}
		hasYielded = true
		lastKey = key
		mutationCount := t.mutationCount
		shouldContinue := yield(key, t.loadValue(key, encoded))
		mustSeek = shouldContinue && t.mutationCount != mutationCount
		return shouldContinue && !mustSeek
	}
	if start == nil {
		scanAll(visit)
	} else {
		scanFrom(*start, visit)
	}
	for mustSeek {
		mustSeek = false
		scanFrom(lastKey, visit)
	}
}
