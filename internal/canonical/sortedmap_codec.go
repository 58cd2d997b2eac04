package canonical

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"reflect"
	"slices"
	"unsafe"

	"github.com/tidwall/btree"
	"github.com/vmihailenco/msgpack/v5"
)

// A SortedMap is nil, a rank, or sortedMapMarker followed by a map in key order.
// Each value in that map is a bin that holds an independent encoding.
//
// The map is not counted in the offsets of annotations, because its size is unknown
// when a state is captured.
const sortedMapMarker = 0xc2 // false

// anySortedMap is a *SortedMap with any type arguments.
type anySortedMap interface {
	entryTypes() (key, value reflect.Type)
	visitEntries(visit func(key, value reflect.Value))
	encode(e *Encoder, c *typeCodec)
	decode(d *Decoder, c *typeCodec, wrapper reflect.Value)
}

func isSortedMapWrapper(t reflect.Type) bool {
	return t.Kind() == reflect.Struct && t.NumField() == 1 && reflect.PointerTo(t.Field(0).Type).Implements(reflect.TypeFor[anySortedMap]())
}

func unwrapSortedMap(wrapper reflect.Value, declared reflect.StructField) anySortedMap {
	return exposeField(wrapper, declared).Addr().Interface().(anySortedMap)
}

func (built typeCodecs) buildSortedMap(c *typeCodec, t reflect.Type, path string) (err error) {
	declared := t.Field(0)
	unwrap := func(v reflect.Value) anySortedMap { return unwrapSortedMap(v, declared) }
	c.layout = "ordered map"
	c.encode = func(e *Encoder, v reflect.Value) { unwrap(v).encode(e, c) }
	c.decode = func(d *Decoder, v reflect.Value) { unwrap(v).decode(d, c, v) }

	keyType, valueType := unwrap(reflect.New(t).Elem()).entryTypes()
	if reflect.Zero(keyType).CanFloat() {
		return fmt.Errorf("%s has keys of type %v, and NaN has no position in their order: use an integer or a string as the key", path, keyType)
	}
	c.key, err = built.build(keyType, path+"[](key)")
	if err != nil {
		return err
	}
	c.element, err = built.build(valueType, path+"[]")
	return err
}

func (*SortedMap[K, V]) entryTypes() (key, value reflect.Type) {
	return reflect.TypeFor[K](), reflect.TypeFor[V]()
}

func (m *SortedMap[K, V]) visitEntries(visit func(key, value reflect.Value)) {
	for key, value := range m.Scan(nil, false) {
		visit(reflect.ValueOf(key), reflect.ValueOf(value))
	}
}

func (m *SortedMap[K, V]) encode(e *Encoder, c *typeCodec) {
	t := m.tree
	if t == nil {
		_ = e.msgpack.EncodeNil()
		return
	}
	if e.writeRank(identity{address: reflect.ValueOf(t).Pointer()}) {
		return
	}
	t.finishImport()
	if len(t.refused) > 0 {
		key := slices.Min(slices.Collect(maps.Keys(t.refused)))
		e.fail(fmt.Errorf("the value of key %.64v: %w", fmt.Sprint(key), t.refused[key].err))
		return
	}
	_ = e.out.WriteByte(sortedMapMarker)
	if e.out.isChunked {
		e.out.appendSegment(sortedMapSegment[K]{entries: t.entries.Copy(), key: c.key})
		return
	}
	start := e.out.offset()
	_ = sortedMapSegment[K]{entries: &t.entries, key: c.key}.writeTo(&e.out, true) // output cannot fail
	e.out.baseOffset -= e.out.offset() - start
}

// sortedMapSegment is the entries of a SortedMap, which are encoded as they are written.
type sortedMapSegment[K cmp.Ordered] struct {
	entries *btree.Map[K, string]
	key     *typeCodec
}

func (s sortedMapSegment[K]) writeTo(writer io.Writer, includeAnnotations bool) (err error) {
	e := new(Encoder)
	e.reset(purposeCopy, output{})
	flush := func() {
		_, err = writer.Write(e.out.buffer)
		e.out.buffer = e.out.buffer[:0]
	}
	keyVariable := new(K)
	keyValue := reflect.ValueOf(keyVariable).Elem()
	_ = e.msgpack.EncodeMapLen(s.entries.Len())
	s.entries.Scan(func(key K, encoded string) bool {
		*keyVariable = key
		s.key.encode(e, keyValue)
		value := unsafe.Slice(unsafe.StringData(encoded), len(encoded)) // only read
		if !includeAnnotations {
			value = trimAnnotationTable(value)
		}
		e.writeBytes(value)
		if len(e.out.buffer) >= maxChunkSize {
			flush()
		}
		return err == nil
	})
	if err == nil {
		flush()
	}
	return err
}

func (m *SortedMap[K, V]) decode(d *Decoder, c *typeCodec, wrapper reflect.Value) {
	if d.decodeNilOrRank(wrapper) {
		return
	}
	m.tree = newSortedTree[K, V]()
	reference := reflect.ValueOf(wrapper.Interface()) // a copy, since wrapper may be reused
	if d.consumeCode(sortedMapMarker) {
		d.references = append(d.references, reference)
		m.tree.decodeEntries(d, c, wrapper)
		return
	}
	rank := len(d.references)
	m.tree.importGoMap(d, c)
	d.references[rank] = reference // in place of the Go map
}

// decodeEntries encodes each value again, since its type may have changed.
func (t *sortedTree[K, V]) decodeEntries(d *Decoder, c *typeCodec, wrapper reflect.Value) {
	start := d.in.offset()
	count := d.readElementCount(wrapper, (*msgpack.Decoder).DecodeMapLen)
	key := new(K)
	keyValue := reflect.ValueOf(key).Elem()
	for range count {
		c.key.decode(d, keyValue)
		encoded := d.readBytes()
		if d.err != nil {
			return
		}
		value, err := t.decodeValue(unsafe.String(unsafe.SliceData(encoded), len(encoded))) // not retained
		d.fail(err)
		t.set(*key, value)
	}
	d.requireFit(t.entries.Len() == count, wrapper)
	d.in.baseOffset -= d.in.offset() - start
}

// importGoMap decodes a field that was stored when its type was map[K]V. The values
// are complete only after the deferred ones are decoded, so they are copied then.
func (t *sortedTree[K, V]) importGoMap(d *Decoder, c *typeCodec) {
	var stored map[K]V
	c.decodeMap(d, reflect.ValueOf(&stored).Elem())
	t.pendingImport = func() {
		for _, key := range slices.Sorted(maps.Keys(stored)) {
			t.set(key, stored[key])
		}
	}
	d.finalizers = append(d.finalizers, t.finishImport)
}

func (t *sortedTree[K, V]) finishImport() {
	pendingImport := t.pendingImport
	if pendingImport != nil {
		t.pendingImport = nil
		pendingImport()
	}
}
