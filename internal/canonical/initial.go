package canonical

import (
	"io"
	"reflect"

	"github.com/vmihailenco/msgpack/v5"
	"github.com/vmihailenco/msgpack/v5/msgpcode"
)

// initialValueMarker precedes a top-level field of a state that is flat and still has its
// non-zero initial value. A version that lacks the field may skip it, since the writer's
// version gives a missing field that value again. So adding a field such as a limit does not
// prevent a rollback. Like an annotation, the marker is not in digests or offsets.
const initialValueMarker = 0xc1 // msgpack never uses it

type initialValueSegment struct{}

func (initialValueSegment) writeTo(writer io.Writer, includeAnnotations bool) (err error) {
	if includeAnnotations {
		_, err = writer.Write([]byte{initialValueMarker})
	}
	return err
}

// copySkippableFields returns a copy of each top-level field that may get the marker, and
// an invalid value for each of the others.
func (s *State) copySkippableFields() []reflect.Value {
	values := make([]reflect.Value, len(s.codec.fields))
	for i, f := range s.codec.fields {
		if f.isFlat && !f.containsLayout("time") { // a time may have an annotation
			values[i] = copyToVariable(s.root.Elem().Field(f.index))
		}
	}
	return values
}

func (d *Decoder) consumeInitialValueMarker() (isConsumed bool) {
	isConsumed = d.in.remaining() > 0 && d.consumeCode(initialValueMarker)
	if isConsumed {
		d.in.baseOffset--
	}
	return isConsumed
}

// skipFlatValue skips a value that has no ranks or annotations. It does not recurse, as
// msgpack's Skip would without a limit. parent names the value in an error.
func (d *Decoder) skipFlatValue(parent reflect.Value) {
	for pendingCount := 1; pendingCount > 0 && d.err == nil; pendingCount-- {
		switch code := d.peekCode(); {
		case msgpcode.IsFixedMap(code) || code == msgpcode.Map16 || code == msgpcode.Map32:
			pendingCount += 2 * d.readElementCount(parent, (*msgpack.Decoder).DecodeMapLen)
		case msgpcode.IsFixedArray(code) || code == msgpcode.Array16 || code == msgpcode.Array32:
			pendingCount += d.readElementCount(parent, (*msgpack.Decoder).DecodeArrayLen)
		case msgpcode.IsString(code) || msgpcode.IsBin(code):
			d.readBytes()
		default:
			d.requireFit(!msgpcode.IsExt(code) && d.msgpack.Skip() == nil, parent)
		}
	}
}
