package canonical

import (
	"bytes"
	"encoding"
	"fmt"
	"math/big"
	"reflect"
)

type binaryMarshaler interface {
	encoding.BinaryMarshaler
	encoding.BinaryUnmarshaler
}

type textMarshaler interface {
	encoding.TextMarshaler
	encoding.TextUnmarshaler
}

// marshaler encodes a struct that has unexported fields through its own methods.
type marshaler struct {
	valueType reflect.Type
	format    string
	marshal   func(pointer any) ([]byte, error)
	unmarshal func(pointer any, data []byte) error
}

// findMarshaler returns nil unless t is a struct that has unexported fields and
// marshals itself, as big.Int and netip.Addr do. Other types are encoded by their
// structure, since their text may be meant for display and omit something.
func findMarshaler(t reflect.Type) *marshaler {
	switch {
	case t == reflect.TypeFor[big.Float]():
		return newMarshaler(t, "big.Float", (*big.Float).GobEncode, unmarshalBigFloat)
	case marshalsItself(t, reflect.TypeFor[binaryMarshaler]()):
		return newMarshaler(t, "binary", binaryMarshaler.MarshalBinary, binaryMarshaler.UnmarshalBinary)
	case marshalsItself(t, reflect.TypeFor[textMarshaler]()):
		return newMarshaler(t, "text", textMarshaler.MarshalText, textMarshaler.UnmarshalText)
	}
	return nil
}

func newMarshaler[P any](t reflect.Type, format string, marshal func(P) ([]byte, error), unmarshal func(P, []byte) error) *marshaler {
	return &marshaler{
		valueType: t,
		format:    format,
		marshal: func(pointer any) (data []byte, err error) {
			defer convertPanic(&err)
			return marshal(pointer.(P))
		},
		unmarshal: func(pointer any, data []byte) (err error) {
			defer convertPanic(&err)
			return unmarshal(pointer.(P), bytes.Clone(data))
		},
	}
}

// convertPanic, when deferred, turns a panic in a value's own method into *err.
func convertPanic(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("panic: %v", cause)
	}
}

// unmarshalBigFloat reads the gob encoding, which keeps the precision and rounding
// mode, or the text of format 1. Only the former starts with a control character.
func unmarshalBigFloat(value *big.Float, data []byte) error {
	if len(data) > 0 && data[0] < ' ' {
		return value.GobDecode(data)
	}
	return value.UnmarshalText(data)
}

// marshalsItself ignores methods that may be promoted from an embedded field, which
// would encode that field alone.
func marshalsItself(t, methods reflect.Type) bool {
	if t.Kind() != reflect.Struct || !reflect.PointerTo(t).Implements(methods) {
		return false
	}
	hasUnexportedField := false
	for declared := range t.Fields() {
		if declared.Anonymous && (declared.Type.Implements(methods) || reflect.PointerTo(declared.Type).Implements(methods)) {
			return false
		}
		hasUnexportedField = hasUnexportedField || !declared.IsExported()
	}
	return hasUnexportedField
}

// isKnownExact reports whether t is a standard type whose encoding is known to be
// lossless, although equal values may differ in their fields.
func isKnownExact(t reflect.Type) bool {
	switch t.PkgPath() {
	case "math/big", "math/rand/v2", "net/netip":
		return true
	}
	return false
}

func (c *typeCodec) setMarshaler(m *marshaler, path string) error {
	for declared := range m.valueType.Fields() {
		storedName, err := parseStoredName(declared)
		if err != nil {
			return fmt.Errorf("%s.%s %w", path, declared.Name, err)
		}
		if storedName != declared.Name && storedName != omittedName {
			return fmt.Errorf("%s.%s has a stored name, but %v marshals itself: remove the tag", path, declared.Name, m.valueType)
		}
	}
	c.layout = m.format
	c.encode = m.encode
	c.decode = m.decode
	c.isZero = m.isZero
	return nil
}

func (m *marshaler) encode(e *Encoder, v reflect.Value) {
	if e.err != nil {
		return
	}
	data, err := m.marshal(v.Addr().Interface())
	if err == nil && !isKnownExact(m.valueType) {
		err = m.verifyRoundTrip(v, data, e.purpose)
	}
	e.fail(err)
	e.writeBytes(data)
}

// verifyRoundTrip checks that data, the encoding of v, decodes to an equal value.
func (m *marshaler) verifyRoundTrip(v reflect.Value, data []byte, purpose purpose) error {
	decoded := reflect.New(m.valueType)
	err := m.unmarshal(decoded.Interface(), data)
	if err != nil {
		return fmt.Errorf("%v cannot unmarshal what it marshals: %w", m.valueType, err)
	}
	err = compareValues(v, decoded.Elem())
	if err != nil {
		return fmt.Errorf("%v does not unmarshal to the value that was marshalled: %w: marshal all of it, "+
			"tag a field that does not matter `replica:\"-\"`, or give the type an Equal method", m.valueType, err)
	}
	if purpose != purposeState {
		return nil
	}
	// A digest must not change in a restore.
	remarshalled, err := m.marshal(decoded.Interface())
	if err == nil && !bytes.Equal(remarshalled, data) {
		return fmt.Errorf("%v marshals equal values to different bytes", m.valueType)
	}
	return err
}

func (m *marshaler) decode(d *Decoder, v reflect.Value) {
	data := d.readBytes()
	if d.err == nil {
		v.SetZero()
		d.fail(m.unmarshal(v.Addr().Interface(), data))
	}
}

// isZero also accepts a value that only differs internally from the zero value,
// such as a big.Int that became 0.
func (m *marshaler) isZero(v reflect.Value) bool {
	if v.IsZero() {
		return true
	}
	zero := reflect.New(m.valueType).Elem()
	return compareValues(v, zero) == nil && m.haveEqualEncodings(v, zero)
}

func (m *marshaler) haveEqualEncodings(a, b reflect.Value) bool {
	dataA, errA := m.marshal(a.Addr().Interface())
	dataB, errB := m.marshal(b.Addr().Interface())
	return errA == nil && errB == nil && bytes.Equal(dataA, dataB)
}
