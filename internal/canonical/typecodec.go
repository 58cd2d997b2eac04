package canonical

import (
	"fmt"
	"math"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/vmihailenco/msgpack/v5"
)

// typeCodec encodes and decodes one type. The values passed to it are addressable.
// A value to decode into is zero, or was already decoded through an overlapping slice.
type typeCodec struct {
	encode func(*Encoder, reflect.Value)
	decode func(*Decoder, reflect.Value)
	isZero func(reflect.Value) bool
	isFlat bool
	size   uintptr
	// layout describes the type for [computeSchema], apart from the types within it.
	layout string

	fields  []field    // of a struct, sorted by stored name; nil for other types
	key     *typeCodec // of a map
	element *typeCodec // of a pointer, slice, array or map
}

type field struct {
	*typeCodec
	storedName  string
	encodedName []byte
	goName      string
	path        string // "package.Type.Field", for errors
	index       int
}

// typeCodecs holds the codecs built so far, including incomplete ones, so that a
// type may contain itself.
type typeCodecs map[reflect.Type]*typeCodec

// build returns the codec of t. path names the value in errors.
func (built typeCodecs) build(t reflect.Type, path string) (*typeCodec, error) {
	if c := built[t]; c != nil {
		return c, nil
	}
	c := &typeCodec{isZero: reflect.Value.IsZero, size: t.Size(), layout: t.Kind().String()}
	built[t] = c
	if t == reflect.TypeFor[time.Time]() {
		c.setFlat((*Encoder).encodeTime, (*Decoder).decodeTime)
		c.layout = "time"
		return c, nil
	}
	if isSortedMapWrapper(t) {
		return c, built.buildSortedMap(c, t, path)
	}
	if isPrivateWrapper(t) {
		return c, built.buildPrivate(c, t, path)
	}
	if marshaler := findMarshaler(t); marshaler != nil {
		return c, c.setMarshaler(marshaler, path)
	}
	switch t.Kind() {
	case reflect.Bool:
		c.setFlat((*Encoder).encodeBool, (*Decoder).decodeBool)
	case reflect.String:
		c.setFlat((*Encoder).encodeString, (*Decoder).decodeString)
	case reflect.Int, reflect.Int8, reflect.Int16, reflect.Int32, reflect.Int64:
		c.setFlat((*Encoder).encodeInt, (*Decoder).decodeInt)
	case reflect.Uint, reflect.Uint8, reflect.Uint16, reflect.Uint32, reflect.Uint64:
		c.setFlat((*Encoder).encodeUint, (*Decoder).decodeUint)
	case reflect.Float32, reflect.Float64:
		c.setFlat((*Encoder).encodeFloat, (*Decoder).decodeFloat)
		c.isZero = func(v reflect.Value) bool { return math.Float64bits(v.Float()) == 0 } // false for -0
	case reflect.Struct:
		return c, built.buildStruct(c, t, path)
	case reflect.Pointer:
		return c, built.buildPointer(c, t, path)
	case reflect.Slice, reflect.Array:
		return c, built.buildSequence(c, t, path+"[]")
	case reflect.Map:
		return c, built.buildMap(c, t, path+"[]")
	case reflect.Interface:
		return nil, fmt.Errorf("%s is an interface (%v), whose dynamic type would be lost: use a concrete type, such as a string for an error", path, t)
	default:
		return nil, fmt.Errorf("%s is a %v, which cannot be stored: remove it, or tag its field `replica:\"-\"`", path, t.Kind())
	}
	return c, nil
}

func (c *typeCodec) setFlat(encode func(*Encoder, reflect.Value), decode func(*Decoder, reflect.Value)) {
	c.encode = encode
	c.decode = decode
	c.isFlat = true
}

func (built typeCodecs) buildStruct(c *typeCodec, t reflect.Type, path string) error {
	fields := []field{}
	isFlat := true
	for declared := range t.Fields() {
		fieldPath := path + "." + declared.Name
		storedName, err := parseStoredName(declared)
		if err != nil {
			return fmt.Errorf("%s %w", fieldPath, err)
		}
		if storedName == omittedName {
			isFlat = false
			continue
		}
		if !declared.IsExported() {
			return fmt.Errorf("%s is unexported: export it, or tag it `replica:\"-\"` to leave it out", fieldPath)
		}
		duplicate := slices.IndexFunc(fields, func(f field) bool { return f.storedName == storedName })
		if duplicate >= 0 {
			return fmt.Errorf("%s has the same stored name as %s, %q: change one of the tags", fieldPath, fields[duplicate].goName, storedName)
		}
		fieldCodec, err := built.build(declared.Type, fieldPath)
		if err != nil {
			return err
		}
		if t.Name() != "" {
			fieldPath = t.String() + "." + declared.Name // t may occur under several paths
		}
		encodedName, _ := msgpack.Marshal(storedName) // a string always encodes
		fields = append(fields, field{
			typeCodec: fieldCodec, storedName: storedName, encodedName: encodedName,
			goName: declared.Name, path: fieldPath, index: declared.Index[0],
		})
		isFlat = isFlat && fieldCodec.isFlat
	}
	slices.SortFunc(fields, func(a, b field) int { return strings.Compare(a.storedName, b.storedName) })
	c.fields = fields
	c.isFlat = isFlat
	c.encode = c.encodeStruct
	c.decode = func(d *Decoder, v reflect.Value) { c.decodeStruct(d, v, nil) }
	c.isZero = c.isZeroStruct
	return nil
}

func (c *typeCodec) isZeroStruct(v reflect.Value) bool {
	for i := range c.fields {
		if !c.fields[i].isZero(v.Field(c.fields[i].index)) {
			return false
		}
	}
	return true
}

func (built typeCodecs) buildPointer(c *typeCodec, t reflect.Type, path string) (err error) {
	c.encode = c.encodeReference
	c.decode = c.decodePointer
	c.element, err = built.build(t.Elem(), path)
	return err
}

func (built typeCodecs) buildSequence(c *typeCodec, t reflect.Type, path string) (err error) {
	c.element, err = built.build(t.Elem(), path)
	if err != nil {
		return err
	}
	hasBytes := t.Elem() == reflect.TypeFor[byte]()
	switch {
	case t.Kind() == reflect.Slice && hasBytes:
		c.encode, c.decode = c.encodeByteSlice, (*Decoder).decodeByteSlice
	case t.Kind() == reflect.Slice:
		c.encode, c.decode = c.encodeSlice, c.decodeSlice
	case hasBytes:
		c.encode, c.decode = (*Encoder).encodeByteArray, (*Decoder).decodeByteArray
	default:
		c.encode, c.decode = c.encodeElements, c.decodeArray
	}
	if t.Kind() == reflect.Array {
		c.layout = fmt.Sprint("array ", t.Len())
		c.isFlat = c.element.isFlat
		c.isZero = c.isZeroArray
	}
	return nil
}

func (c *typeCodec) isZeroArray(v reflect.Value) bool {
	for i := range v.Len() {
		if !c.element.isZero(v.Index(i)) {
			return false
		}
	}
	return true
}

func (built typeCodecs) buildMap(c *typeCodec, t reflect.Type, path string) (err error) {
	c.encode = c.encodeReference
	c.decode = c.decodeMap
	c.element, err = built.build(t.Elem(), path)
	if err != nil {
		return err
	}
	c.key, err = built.build(t.Key(), path+"(key)")
	if err != nil {
		return err
	}
	if !isValidKey(t.Key()) {
		return fmt.Errorf("%s has keys (%v) that compare by address or hold fields that are left out: use a number or a string as the key", path, t.Key())
	}
	return nil
}

// isValidKey reports whether a decoded key of type t is == to the encoded one. A
// time is not, since it points to its zone. The pointer in a netip.Addr is interned.
func isValidKey(t reflect.Type) bool {
	switch t.Kind() {
	case reflect.Pointer, reflect.Interface, reflect.Chan, reflect.UnsafePointer:
		return false
	case reflect.Array:
		return isValidKey(t.Elem())
	case reflect.Struct:
		if t.PkgPath() == "unique" {
			return true
		}
		for declared := range t.Fields() {
			if declared.Name != "_" && (isOmitted(declared) || !isValidKey(declared.Type)) {
				return false
			}
		}
	}
	return true
}
