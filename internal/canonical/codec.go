// Package canonical encodes Go values as msgpack that decodes to values with the
// same behaviour, and refuses the types and values for which it would not.
//
// msgpack's own reflection does not serve: it silently drops unexported fields,
// writes most maps in random order, and trusts declared lengths.
//
// An encoding is an optional annotation table (see annotation.go), then the body:
//
//	struct     map from stored field name to value, sorted, without the zero fields
//	map        map sorted by encoded key, or nil
//	slice      array (bin for bytes), or nil
//	pointer    array of one value, or nil
//	time       array of seconds, nanoseconds, zone offset and optionally the zone
//	marshaler  bin
//	SortedMap  see sortedmap_codec.go
//
// Equal values thus have equal bodies, and a field that is added to a struct
// changes nothing until it is used.
//
// A pointer or map that was written before is an integer: its rank among those
// written. One that is nested deeper than deferralDepth is true, and its contents
// follow the root value, so that a long linked list needs no deep recursion.
package canonical

import (
	"fmt"
	"reflect"
	"slices"
)

const (
	// deferralDepth is the nesting depth from which pointers and maps are deferred.
	deferralDepth = 1000
	// maxDepth bounds the stack. Only slices, which are never deferred, and format 1
	// encodings can reach it.
	maxDepth = 100_000
)

var errTooDeep = fmt.Errorf("slices are nested more than %d levels deep", maxDepth)

// Codec encodes and decodes values of one type. It is safe for concurrent use.
// A decoded slice has no spare capacity.
type Codec[T any] struct {
	root    *typeCodec
	purpose purpose
}

// purpose selects what an encoding records beyond the value itself.
type purpose uint8

const (
	// purposeCopy records which times are in [time.Local].
	purposeCopy purpose = iota
	// purposeCommand records no property of the sending machine.
	purposeCommand
	// purposeState is purposeCopy, and also records the capacity of slices.
	purposeState
)

// For returns the codec for T, or an error that names the field that would not
// round-trip.
func For[T any]() (Codec[T], error) {
	t := reflect.TypeFor[T]()
	root, err := typeCodecs{}.build(t, t.String())
	return Codec[T]{root: root}, err
}

// ForCommand is [For] for values that must decode identically on every machine. A
// time in [time.Local] decodes with a fixed offset.
func ForCommand[T any]() (Codec[T], error) {
	codec, err := For[T]()
	codec.purpose = purposeCommand
	return codec, err
}

// Append appends the encoding of *value to buffer. An error names the field.
func (c Codec[T]) Append(e *Encoder, buffer []byte, value *T) ([]byte, error) {
	e.reset(c.purpose, output{buffer: buffer})
	c.root.encode(e, reflect.ValueOf(value).Elem())
	table, err := e.finish()
	encoded := e.out.buffer
	e.out = output{}
	if table != nil {
		encoded = slices.Insert(encoded, len(buffer), table...)
	}
	return encoded, err
}

// Decode replaces *value with the decoded value, which shares no memory with encoded.
func (c Codec[T]) Decode(d *Decoder, encoded []byte, value *T) error {
	*value = *new(T)
	d.in.chunk = encoded
	d.in.size = len(encoded)
	d.reset(c.purpose)
	c.root.decode(d, reflect.ValueOf(value).Elem())
	return d.finish()
}

// IsFlat reports whether assigning a T copies all of it.
func (c Codec[T]) IsFlat() bool { return c.root.isFlat }

// traversal is the state that encoding and decoding have in common.
type traversal struct {
	purpose purpose
	err     error // the first one
	depth   int
	field   *field // the innermost one being visited, or nil at the root
	// deferred holds the pointers and maps whose contents have yet to be visited.
	deferred []deferredValue
}

type deferredValue struct {
	codec *typeCodec
	value reflect.Value // a pointer or map
	field *field
}

// fail records err, unless it is nil or follows another, with the field's name.
func (t *traversal) fail(err error) {
	switch {
	case err == nil || t.err != nil:
	case t.field == nil:
		t.err = err
	default:
		t.err = fmt.Errorf("%s: %w", t.field.path, err)
	}
}

// descend reports whether to visit the next level. If so, ascend must follow.
func (t *traversal) descend() bool {
	t.depth++
	if t.depth > maxDepth {
		t.fail(errTooDeep)
	}
	return t.err == nil
}

func (t *traversal) ascend() { t.depth-- }

func (t *traversal) deferContents(codec *typeCodec, value reflect.Value) {
	// value may be a variable that the traversal reuses, so store its current contents.
	t.deferred = append(t.deferred, deferredValue{codec: codec, value: reflect.ValueOf(value.Interface()), field: t.field})
}

// visitDeferred visits the deferred values in order, including those that visit adds.
func (t *traversal) visitDeferred(visit func(*typeCodec, reflect.Value)) {
	for len(t.deferred) > 0 && t.err == nil {
		next := t.deferred[0]
		t.deferred = t.deferred[1:]
		t.field = next.field
		visit(next.codec, next.value)
	}
	t.deferred = nil
	t.field = nil
}

// maxReusedElements bounds the scratch slices that outlive one traversal.
const maxReusedElements = 1024

// truncateScratch returns an empty slice, which reuses scratch if that is small.
func truncateScratch[T any](scratch []T) []T {
	if cap(scratch) > maxReusedElements {
		return nil
	}
	clear(scratch)
	return scratch[:0]
}
