package canonical

import (
	"bytes"
	"errors"
	"reflect"

	"github.com/vmihailenco/msgpack/v5"
)

// Encoder is the scratch space of an encoding. The zero value is ready, and may
// be reused but not copied or shared.
type Encoder struct {
	traversal
	msgpack *msgpack.Encoder // its errors are ignored, since output cannot fail
	out     output

	ranks       rankTable
	regions     []region
	annotations []annotation
	// ancestorSlice is an enclosing slice, with which descendants are compared.
	ancestorSlice sliceVisit
}

func (e *Encoder) reset(purpose purpose, out output) {
	if e.msgpack == nil {
		e.msgpack = msgpack.NewEncoder(&e.out)
	}
	e.traversal = traversal{purpose: purpose}
	e.out = out
	e.out.baseOffset = -len(out.buffer)
	e.ancestorSlice = sliceVisit{}
}

// finish encodes the deferred values, and returns the annotation table.
func (e *Encoder) finish() (table []byte, err error) {
	e.visitDeferred(func(c *typeCodec, v reflect.Value) { c.encodeContents(e, v) })
	e.ranks.reset()
	if len(e.regions) == 0 && len(e.annotations) == 0 {
		return nil, e.err
	}
	if e.err == nil {
		e.fail(e.annotateSlices())
	}
	table = encodeAnnotations(e.annotations)
	e.regions = truncateScratch(e.regions)
	e.annotations = truncateScratch(e.annotations)
	return table, e.err
}

func (e *Encoder) encodeBool(v reflect.Value)      { _ = e.msgpack.EncodeBool(v.Bool()) }
func (e *Encoder) encodeInt(v reflect.Value)       { _ = e.msgpack.EncodeInt(v.Int()) }
func (e *Encoder) encodeUint(v reflect.Value)      { _ = e.msgpack.EncodeUint(v.Uint()) }
func (e *Encoder) encodeFloat(v reflect.Value)     { _ = e.msgpack.EncodeFloat64(v.Float()) }
func (e *Encoder) encodeString(v reflect.Value)    { _ = e.msgpack.EncodeString(v.String()) }
func (e *Encoder) encodeByteArray(v reflect.Value) { e.writeBytes(v.Bytes()) }

func (e *Encoder) writeBytes(data []byte) {
	_ = e.msgpack.EncodeBytesLen(len(data))
	e.out.append(data)
}

func (c *typeCodec) encodeStruct(e *Encoder, v reflect.Value) {
	var space [32]*field
	nonZero := space[:0]
	for i := range c.fields {
		f := &c.fields[i]
		if !f.isZero(v.Field(f.index)) {
			nonZero = append(nonZero, f)
		}
	}
	_ = e.msgpack.EncodeMapLen(len(nonZero))
	parent := e.field
	for _, f := range nonZero {
		e.field = f
		e.out.append(f.encodedName)
		f.encode(e, v.Field(f.index))
	}
	e.field = parent
}

// encodeReference encodes a pointer or a map.
func (c *typeCodec) encodeReference(e *Encoder, v reflect.Value) {
	if v.IsNil() {
		_ = e.msgpack.EncodeNil()
		return
	}
	if c.hasIdentity() {
		// A map has one identity whatever its type, and a pointer one for each element type.
		id := identity{address: v.Pointer()}
		if v.Kind() == reflect.Pointer {
			id.element = c.element
		}
		if e.writeRank(id) {
			return
		}
		if v.Kind() == reflect.Pointer {
			e.regions = append(e.regions, region{start: id.address, length: 1, capacity: 1, offset: notSlice, element: c.element, field: e.field})
		}
	}
	if e.depth >= deferralDepth {
		_ = e.msgpack.EncodeBool(true)
		e.deferContents(c, v)
		return
	}
	if v.Kind() == reflect.Pointer {
		_ = e.msgpack.EncodeArrayLen(1)
	}
	c.encodeContents(e, v)
}

// hasIdentity is false for pointers to zero-size values, which Go may or may not make equal.
func (c *typeCodec) hasIdentity() bool { return c.key != nil || c.element.size > 0 }

// writeRank writes the rank of id if it was written before, and reports whether it was.
func (e *Encoder) writeRank(id identity) bool {
	rank, isRepeat := e.ranks.findOrAdd(id)
	if isRepeat {
		_ = e.msgpack.EncodeUint(uint64(rank))
	}
	return isRepeat
}

// encodeContents encodes what a pointer or map refers to.
func (c *typeCodec) encodeContents(e *Encoder, v reflect.Value) {
	if !e.descend() {
		return
	}
	if v.Kind() == reflect.Pointer {
		c.element.encode(e, v.Elem())
	} else {
		c.encodeEntries(e, v)
	}
	e.ascend()
}

func (c *typeCodec) encodeEntries(e *Encoder, v reflect.Value) {
	count := v.Len()
	_ = e.msgpack.EncodeMapLen(count)
	if count == 0 {
		return
	}
	if e.out.isChunked && count >= minRunsEntryCount && c.canEncodeAsRuns() {
		isEncoded := c.encodeAsRuns(e, v)
		if isEncoded {
			return
		}
	}
	keys := make([]sortKey, count)
	key := reflect.New(v.Type().Key()).Elem()
	values := reflect.MakeSlice(reflect.SliceOf(v.Type().Elem()), count, count)

	body := e.out
	e.out = output{buffer: make([]byte, 0, count*windowSize)}
	for i, entry := 0, v.MapRange(); entry.Next(); i++ {
		key.SetIterKey(entry)
		values.Index(i).SetIterValue(entry)
		start := len(e.out.buffer)
		c.key.encode(e, key)
		keys[i] = sortKey{start: start, end: len(e.out.buffer), valueIndex: i}
		copy(keys[i].window[:], e.out.buffer[start:])
	}
	encodedKeys := keyBuffer(e.out.buffer)
	e.out = body
	if e.err != nil {
		return // a key may be truncated, which sorting does not allow for
	}

	encodedKeys.sortKeys(keys, 0)
	var previousKey []byte
	for i := range keys {
		encodedKey := encodedKeys.getKeyBytes(&keys[i])
		if bytes.Equal(encodedKey, previousKey) {
			e.fail(errors.New("two keys of the map have the same encoding, as NaNs do"))
		}
		previousKey = encodedKey
		e.out.append(encodedKey)
		c.element.encode(e, values.Index(keys[i].valueIndex))
	}
}

// beginSlice writes a nil slice, or records the memory of any other. It reports
// whether the elements must follow.
func (c *typeCodec) beginSlice(e *Encoder, v reflect.Value) bool {
	if v.IsNil() {
		_ = e.msgpack.EncodeNil()
		return false
	}
	if v.Cap() > 0 && c.element.size > 0 {
		e.regions = append(e.regions, region{start: v.Pointer(), length: v.Len(), capacity: v.Cap(), offset: e.out.offset(), element: c.element, field: e.field})
	}
	return true
}

func (c *typeCodec) encodeByteSlice(e *Encoder, v reflect.Value) {
	if c.beginSlice(e, v) {
		e.writeBytes(v.Bytes())
	}
}

// sliceVisit identifies one visit to a slice. If a visit equals an enclosing one,
// no new pointer or map lies between them, so the recursion would never end.
type sliceVisit struct {
	identity
	length    int
	rankCount int
}

func (c *typeCodec) encodeSlice(e *Encoder, v reflect.Value) {
	if !c.beginSlice(e, v) || !e.descend() {
		return
	}
	visit := sliceVisit{identity: identity{address: v.Pointer(), element: c.element}, length: v.Len(), rankCount: e.ranks.count()}
	ancestor := e.ancestorSlice
	if visit == ancestor {
		e.fail(errors.New("the slice contains itself: make the cycle with a pointer"))
		return
	}
	// Brent's cycle detection: compare with the ancestor at the last power-of-two depth.
	if e.depth&(e.depth-1) == 0 {
		e.ancestorSlice = visit
	}
	c.encodeElements(e, v)
	e.ancestorSlice = ancestor
	e.ascend()
}

func (c *typeCodec) encodeElements(e *Encoder, v reflect.Value) {
	_ = e.msgpack.EncodeArrayLen(v.Len())
	for i := range v.Len() {
		c.element.encode(e, v.Index(i))
	}
}
