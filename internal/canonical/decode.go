package canonical

import (
	"bytes"
	"fmt"
	"math"
	"reflect"

	"github.com/vmihailenco/msgpack/v5"
	"github.com/vmihailenco/msgpack/v5/msgpcode"
)

// Decoder is the scratch space of a decoding. The zero value is ready, and may
// be reused but not copied or shared.
type Decoder struct {
	traversal
	msgpack     *msgpack.Decoder
	in          input
	annotations annotationReader

	// elementBudget is how many more elements the input can hold, at a byte each,
	// and capacityBudget how much more capacity its annotations may declare. They
	// bound what a false length can allocate.
	elementBudget  int
	capacityBudget int

	references   []reflect.Value       // the pointers and maps, by rank
	sharedArrays map[int]reflect.Value // by annotation.arrayID
	// finalizers run once every value is complete.
	finalizers []func()
}

// reset prepares to decode d.in.
func (d *Decoder) reset(purpose purpose) {
	if d.msgpack == nil {
		d.msgpack = msgpack.NewDecoder(&d.in)
	}
	d.traversal = traversal{purpose: purpose}
	if d.peekCode() == msgpcode.Ext32 {
		d.annotations = readAnnotationTable(&d.in)
		d.in.baseOffset = -d.in.position
	}
	d.elementBudget = d.in.remaining()
	d.capacityBudget = computeCapacityLimit(purpose, d.in.remaining())
}

// finish decodes the deferred values, and releases the input and the decoded value.
func (d *Decoder) finish() error {
	d.visitDeferred(func(c *typeCodec, v reflect.Value) { c.decodeContents(d, v) })
	if d.annotations.err != nil {
		d.err = d.annotations.err // the cause of any other error
	}
	if d.in.remaining() > 0 {
		d.fail(fmt.Errorf("%d bytes are left over", d.in.remaining()))
	}
	for _, finalize := range d.finalizers {
		if d.err == nil {
			finalize()
		}
	}
	d.finalizers = nil
	d.in = input{}
	d.annotations = annotationReader{}
	if len(d.references) > 0 {
		d.references = truncateScratch(d.references)
	}
	d.sharedArrays = nil
	return d.err
}

// peekCode returns the next msgpack code, or at the end one that msgpack never uses.
func (d *Decoder) peekCode() byte {
	if d.in.position < len(d.in.chunk) {
		return d.in.chunk[d.in.position]
	}
	return d.peekCodeInNextChunk()
}

func (d *Decoder) peekCodeInNextChunk() byte {
	buffered := d.in.buffered()
	if len(buffered) == 0 {
		return 0xc1
	}
	return buffered[0]
}

// consumeCode consumes code if it is next, and reports whether it was.
func (d *Decoder) consumeCode(code byte) bool {
	if d.peekCode() != code {
		return false
	}
	d.in.position++
	return true
}

// requireFit fails unless fits is true, and reports whether decoding can continue.
func (d *Decoder) requireFit(fits bool, v reflect.Value) bool {
	if !fits && d.err == nil {
		d.fail(fmt.Errorf("the value does not fit the type %v", v.Type()))
	}
	return d.err == nil
}

func (d *Decoder) decodeBool(v reflect.Value) {
	value, err := d.msgpack.DecodeBool()
	d.requireFit(err == nil, v)
	v.SetBool(value)
}

func (d *Decoder) decodeInt(v reflect.Value) {
	isUnsigned := d.peekCode() == msgpcode.Uint64
	value, err := d.msgpack.DecodeInt64()
	d.requireFit(err == nil && (value >= 0 || !isUnsigned) && !v.OverflowInt(value), v)
	v.SetInt(value)
}

func (d *Decoder) decodeUint(v reflect.Value) {
	isUnsigned := d.peekCode() == msgpcode.Uint64
	value, err := d.msgpack.DecodeUint64()
	d.requireFit(err == nil && (value <= math.MaxInt64 || isUnsigned) && !v.OverflowUint(value), v)
	v.SetUint(value)
}

func (d *Decoder) decodeFloat(v reflect.Value) {
	value, err := d.msgpack.DecodeFloat64()
	v.SetFloat(value)
	d.requireFit(err == nil && (v.Float() == value || math.IsNaN(value)), v)
}

// readByteCount reads the header of a string or bin. It returns 0 after an error.
func (d *Decoder) readByteCount() int {
	count, err := d.msgpack.DecodeBytesLen()
	if err != nil || count < 0 || count > d.in.remaining() {
		d.fail(fmt.Errorf("expected a string or bytes within the remaining %d bytes", d.in.remaining()))
		return 0
	}
	return count
}

// readBytes reads a string or bin. The result may alias the input.
func (d *Decoder) readBytes() []byte {
	// Most strings are short, and msgpack reads their length through an interface.
	unread := d.in.chunk[d.in.position:]
	if len(unread) > 0 && msgpcode.IsFixedString(unread[0]) {
		end := 1 + int(unread[0]&msgpcode.FixedStrMask)
		if end <= len(unread) {
			d.in.position += end
			return unread[1:end]
		}
	}
	return d.in.next(d.readByteCount())
}

// readElementCount reads the header of a map or array. It returns 0 after an error.
func (d *Decoder) readElementCount(v reflect.Value, readHeader func(*msgpack.Decoder) (int, error)) int {
	count, err := readHeader(d.msgpack)
	if !d.requireFit(err == nil && count >= 0 && count <= d.elementBudget, v) {
		return 0
	}
	d.elementBudget -= count
	return count
}

func (d *Decoder) decodeString(v reflect.Value) { v.SetString(string(d.readBytes())) }

func (d *Decoder) decodeByteArray(v reflect.Value) {
	if d.requireFit(d.readByteCount() == v.Len(), v) {
		d.in.fill(v.Bytes())
	}
}

func (d *Decoder) decodeByteSlice(v reflect.Value) {
	if d.consumeCode(msgpcode.Nil) {
		return
	}
	annotation := d.annotations.find(d.in.offset())
	length := d.readByteCount()
	if annotation.kind == annotationNone {
		v.SetBytes(make([]byte, length)) // one allocation fewer than reflect.MakeSlice
	} else {
		d.allocateSlice(v, length, annotation)
	}
	if d.err == nil {
		d.in.fill(v.Bytes())
	}
}

func (c *typeCodec) decodeSlice(d *Decoder, v reflect.Value) {
	if d.consumeCode(msgpcode.Nil) || !d.descend() {
		return
	}
	annotation := d.annotations.find(d.in.offset())
	length := d.readElementCount(v, (*msgpack.Decoder).DecodeArrayLen)
	d.allocateSlice(v, length, annotation)
	c.decodeElements(d, v)
	d.ascend()
}

// allocateSlice sets v to a slice of the given length, in the array that a describes.
func (d *Decoder) allocateSlice(v reflect.Value, length int, a annotation) {
	switch a.kind {
	case annotationCapacity:
		if d.requireFit(length <= a.capacity, v) && d.reserveCapacity(a.capacity) {
			v.Set(reflect.MakeSlice(v.Type(), length, a.capacity))
		}
	case annotationSharedArray:
		array := d.findSharedArray(v.Type(), a)
		if d.err == nil && d.requireFit(array.Type().Elem() == v.Type().Elem() && length <= a.capacity && a.arrayIndex+a.capacity <= array.Len(), v) {
			v.Set(array.Slice3(a.arrayIndex, a.arrayIndex+length, a.arrayIndex+a.capacity).Convert(v.Type()))
		}
	default:
		v.Set(reflect.MakeSlice(v.Type(), length, length))
	}
}

func (d *Decoder) reserveCapacity(capacity int) bool {
	if capacity > d.capacityBudget {
		d.fail(errMalformedAnnotation)
		return false
	}
	d.capacityBudget -= capacity
	return true
}

// findSharedArray returns a slice of the whole array, and allocates it on first use.
func (d *Decoder) findSharedArray(sliceType reflect.Type, a annotation) reflect.Value {
	array, exists := d.sharedArrays[a.arrayID]
	if exists || !d.reserveCapacity(a.arrayLength) {
		return array
	}
	if d.sharedArrays == nil {
		d.sharedArrays = map[int]reflect.Value{}
	}
	array = reflect.MakeSlice(sliceType, a.arrayLength, a.arrayLength)
	d.sharedArrays[a.arrayID] = array
	return array
}

func (c *typeCodec) decodeArray(d *Decoder, v reflect.Value) {
	length := d.readElementCount(v, (*msgpack.Decoder).DecodeArrayLen)
	d.requireFit(length == v.Len(), v)
	c.decodeElements(d, v)
}

func (c *typeCodec) decodeElements(d *Decoder, v reflect.Value) {
	for i := 0; i < v.Len() && d.err == nil; i++ {
		c.element.decode(d, v.Index(i))
	}
}

// decodeStruct sets isPresent[i], unless isPresent is nil, if the input has c.fields[i].
func (c *typeCodec) decodeStruct(d *Decoder, v reflect.Value, isPresent []bool) {
	parent := d.field
	position := 0
	for count := d.readElementCount(v, (*msgpack.Decoder).DecodeMapLen); count > 0 && d.err == nil; count-- {
		found := c.consumeFieldName(d, position)
		if found < 0 {
			name := d.readBytes()
			found = c.findField(name)
			if found < 0 {
				d.skipUnknownField(v, name)
				continue
			}
		}
		if isPresent != nil {
			isPresent[found] = true
			d.consumeInitialValueMarker()
		}
		position = found + 1
		f := &c.fields[found]
		if !d.consumeCode(msgpcode.Nil) {
			d.field = f
			f.decode(d, v.Field(f.index))
			d.field = parent
		}
	}
}

// consumeFieldName consumes the name of one of c.fields[start:] if it is next in the
// current chunk, and returns its position or -1. The input is sorted too, so this is
// the usual case.
func (c *typeCodec) consumeFieldName(d *Decoder, start int) int {
	unread := d.in.chunk[d.in.position:]
	for i := start; i < len(c.fields); i++ {
		if bytes.HasPrefix(unread, c.fields[i].encodedName) {
			d.in.position += len(c.fields[i].encodedName)
			return i
		}
	}
	return -1
}

// findField returns the position of a field in c.fields, or -1.
func (c *typeCodec) findField(name []byte) int {
	// Format 1 ignored the name in a tag, and stored the Go name.
	fallback := -1
	for i := range c.fields {
		if c.fields[i].storedName == string(name) {
			return i
		}
		if c.fields[i].goName == string(name) {
			fallback = i
		}
	}
	return fallback
}

// skipUnknownField skips a field of another version of a type, if it is empty or has
// its initial value. In a command, even an empty slice or map may have a meaning.
func (d *Decoder) skipUnknownField(v reflect.Value, name []byte) {
	if d.purpose == purposeState && d.consumeInitialValueMarker() {
		d.skipFlatValue(v)
		return
	}
	if d.purpose == purposeCommand || !d.skipEmptyValue() {
		d.fail(fmt.Errorf("%v has no field %.64q", v.Type(), name))
	}
}

func (d *Decoder) skipEmptyValue() bool {
	switch {
	case d.consumeCode(msgpcode.Nil), d.consumeCode(msgpcode.FixedArrayLow):
		return true
	case d.consumeCode(msgpcode.Bin8):
		return d.consumeCode(0)
	case d.consumeCode(sortedMapMarker):
		d.in.baseOffset-- // offsets do not count the map that follows
	}
	d.references = append(d.references, reflect.ValueOf(0)) // a map has a rank
	return d.consumeCode(msgpcode.FixedMapLow)
}

// decodeNilOrRank decodes a pointer or map that is nil or was decoded before, and
// reports whether it was.
func (d *Decoder) decodeNilOrRank(v reflect.Value) bool {
	code := d.peekCode()
	isUint := code <= msgpcode.PosFixedNumHigh || msgpcode.Uint8 <= code && code <= msgpcode.Uint64
	if !isUint {
		return d.consumeCode(msgpcode.Nil)
	}
	rank, err := d.msgpack.DecodeUint64()
	if !d.requireFit(err == nil && rank < uint64(len(d.references)), v) {
		return true
	}
	reference := d.references[rank]
	if d.requireFit(reference.Kind() == v.Kind() && reference.CanConvert(v.Type()), v) {
		v.Set(reference.Convert(v.Type()))
	}
	return true
}

func (c *typeCodec) decodePointer(d *Decoder, v reflect.Value) {
	if d.decodeNilOrRank(v) {
		return
	}
	isDeferred := d.consumeCode(msgpcode.True)
	if !isDeferred && !d.requireFit(d.readElementCount(v, (*msgpack.Decoder).DecodeArrayLen) == 1, v) {
		return
	}
	pointer := reflect.New(v.Type().Elem())
	v.Set(pointer.Convert(v.Type()))
	if c.hasIdentity() {
		d.references = append(d.references, pointer)
	}
	if isDeferred {
		d.deferContents(c, pointer)
	} else {
		c.decodeContents(d, pointer)
	}
}

func (c *typeCodec) decodeMap(d *Decoder, v reflect.Value) {
	if d.decodeNilOrRank(v) {
		return
	}
	isDeferred := d.consumeCode(msgpcode.True)
	count := 0
	if !isDeferred {
		count = d.readElementCount(v, (*msgpack.Decoder).DecodeMapLen)
	}
	entries := reflect.MakeMapWithSize(v.Type(), count)
	v.Set(entries)
	d.references = append(d.references, entries)
	if isDeferred {
		d.deferContents(c, entries)
	} else {
		c.decodeEntries(d, entries, count)
	}
}

// decodeContents decodes what a new pointer or map refers to.
func (c *typeCodec) decodeContents(d *Decoder, v reflect.Value) {
	if v.Kind() == reflect.Map {
		c.decodeEntries(d, v, d.readElementCount(v, (*msgpack.Decoder).DecodeMapLen))
	} else if d.descend() {
		c.element.decode(d, v.Elem())
		d.ascend()
	}
}

func (c *typeCodec) decodeEntries(d *Decoder, entries reflect.Value, count int) {
	if count == 0 || !d.descend() {
		return
	}
	key := reflect.New(entries.Type().Key()).Elem()
	value := reflect.New(entries.Type().Elem()).Elem()
	for i := 0; i < count && d.err == nil; i++ {
		key.SetZero()
		value.SetZero()
		c.key.decode(d, key)
		c.element.decode(d, value)
		entries.SetMapIndex(key, value)
	}
	d.requireFit(entries.Len() == count, entries)
	d.ascend()
}
