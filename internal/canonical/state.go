package canonical

import (
	"bufio"
	"bytes"
	"io"
	"reflect"
	"slices"

	"github.com/cespare/xxhash/v2"
)

// State captures and restores one long-lived value in place. Unlike a [Codec], it
// keeps the capacity of slices, and pointers to the value itself.
type State struct {
	root    reflect.Value // a pointer
	codec   *typeCodec
	schema  uint64
	initial []byte
	// initialFields is for [initialValueMarker], by position in codec.fields.
	initialFields []reflect.Value
}

// NewState records the current *value as the initial one. An error names the field
// whose type or value would not round-trip.
func NewState[T any](value *T) (*State, error) {
	t := reflect.TypeFor[T]()
	built := typeCodecs{}
	codec, err := built.build(t, t.String())
	if err != nil {
		return nil, err
	}
	s := &State{root: reflect.ValueOf(value), codec: codec, schema: computeSchema(codec, built)}
	s.initialFields = s.copySkippableFields()
	capture, err := s.Capture()
	if err != nil {
		return nil, err
	}
	var initial bytes.Buffer
	err = capture.Write(&initial)
	s.initial = initial.Bytes()
	return s, err
}

// Schema returns a fingerprint of the stored field names and kinds of the value's
// type. It depends neither on type names nor on the order of fields.
func (s *State) Schema() uint64 { return s.schema }

// Capture is the encoding of a state at one moment. It is safe for concurrent use,
// also while the state changes.
type Capture struct {
	annotationTable []byte
	body            []segment
}

// Capture encodes the value. An error names the field that would not round-trip.
func (s *State) Capture() (*Capture, error) {
	e := new(Encoder)
	e.reset(purposeState, output{isChunked: true})
	if s.codec.size > 0 {
		e.ranks.findOrAdd(identity{address: s.root.Pointer(), element: s.codec})
		e.regions = append(e.regions, region{start: s.root.Pointer(), length: 1, capacity: 1, offset: notSlice, element: s.codec})
	}
	if s.codec.fields != nil {
		s.encodeAllFields(e)
	} else {
		s.codec.encode(e, s.root.Elem())
	}
	table, err := e.finish()
	if err != nil {
		return nil, err
	}
	e.out.sealSegment()
	return &Capture{annotationTable: table, body: e.out.segments}, nil
}

// encodeAllFields writes a zero field as nil, so that Restore can distinguish it from a
// field that did not exist.
func (s *State) encodeAllFields(e *Encoder) {
	_ = e.msgpack.EncodeMapLen(len(s.codec.fields))
	for i := range s.codec.fields {
		f := &s.codec.fields[i]
		value := s.root.Elem().Field(f.index)
		e.field = f
		e.out.append(f.encodedName)
		if f.isZero(value) {
			_ = e.msgpack.EncodeNil()
			continue
		}
		if s.initialFields[i].IsValid() && s.initialFields[i].Equal(value) {
			e.out.appendSegment(initialValueSegment{})
		}
		f.encode(e, value)
	}
}

// Write writes the encoding.
func (c *Capture) Write(writer io.Writer) error {
	buffered := bufio.NewWriter(writer)
	_, _ = buffered.Write(c.annotationTable) // the error is sticky
	err := c.writeBody(buffered, true)
	if err != nil {
		return err
	}
	return buffered.Flush()
}

// Digest returns a hash of the encoding without its annotations. A restore does not change it.
func (c *Capture) Digest() uint64 {
	hash := xxhash.New()
	_ = c.writeBody(hash, false) // hashing cannot fail
	return hash.Sum64()
}

func (c *Capture) writeBody(writer io.Writer, includeAnnotations bool) error {
	for _, segment := range c.body {
		err := segment.writeTo(writer, includeAnnotations)
		if err != nil {
			return err
		}
	}
	return nil
}

// DecodeError is an encoding that is malformed, or does not fit the state's type.
type DecodeError struct{ error }

// Unwrap returns the cause.
func (e DecodeError) Unwrap() error { return e.error }

// Restore replaces the value. A top-level field that the encoding lacks returns to
// its initial value, and one that is not replicated is unchanged. An error is the
// reader's, or a [DecodeError]; the value is then incomplete.
func (s *State) Restore(reader io.Reader) error {
	s.clearReplicatedFields() // first, so that their memory can be reused
	in, err := readInput(reader)
	if err != nil {
		return err
	}
	isPresent, err := s.decodeInto(s.root.Elem(), in)
	if err != nil || !slices.Contains(isPresent, false) {
		return err
	}
	initial := reflect.New(s.root.Type().Elem()).Elem()
	_, err = s.decodeInto(initial, input{chunk: s.initial, size: len(s.initial)})
	for i, f := range s.codec.fields {
		if !isPresent[i] {
			s.root.Elem().Field(f.index).Set(initial.Field(f.index))
		}
	}
	return err
}

func (s *State) clearReplicatedFields() {
	if s.codec.fields == nil {
		s.root.Elem().SetZero()
	}
	for _, f := range s.codec.fields {
		s.root.Elem().Field(f.index).SetZero()
	}
}

// decodeInto reports which of s.codec.fields the input has.
func (s *State) decodeInto(destination reflect.Value, in input) (isPresent []bool, err error) {
	d := &Decoder{in: in}
	d.reset(purposeState)
	if s.codec.size > 0 {
		d.references = append(d.references, s.root)
	}
	if s.codec.fields != nil {
		isPresent = make([]bool, len(s.codec.fields))
		s.codec.decodeStruct(d, destination, isPresent)
	} else {
		s.codec.decode(d, destination)
	}
	err = d.finish()
	if err != nil {
		return nil, DecodeError{err}
	}
	return isPresent, nil
}
