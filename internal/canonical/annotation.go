package canonical

import (
	"cmp"
	"encoding/binary"
	"errors"
	"math"
	"slices"

	"github.com/vmihailenco/msgpack/v5/msgpcode"
)

// The annotation table records what a decoded value needs in order to behave as
// the original, but what may differ between correct replicas: append chooses
// capacities, and thereby which slices overlap, differently in different builds,
// and format 1 snapshots record no annotations. A digest therefore omits the table.
//
// The table is a msgpack ext32 value, which starts no body. It is absent if empty.
//
//	| 0xc9 | size: 4 bytes | annotationTableType | entries, in order of offset |
//
// An entry is a sequence of uvarints: the distance from the previous entry's
// offset, the kind, and the parameters of that kind.
const (
	annotationTableType  = 1
	annotationHeaderSize = 6
)

type annotationKind int

const (
	annotationNone annotationKind = iota
	// annotationLocalTime marks a time in [time.Local].
	annotationLocalTime
	// annotationCapacity marks a slice with spare capacity.
	annotationCapacity
	// annotationSharedArray marks a slice that shares its array with another.
	annotationSharedArray
)

type annotation struct {
	offset int // of the value in the body
	kind   annotationKind

	capacity                         int
	arrayID, arrayLength, arrayIndex int
}

var errMalformedAnnotation = errors.New("the annotation table is malformed")

// parameters returns the stored parameters of a.kind in order, followed by nils.
func (a *annotation) parameters() [4]*int {
	switch a.kind {
	case annotationCapacity:
		return [4]*int{&a.capacity}
	case annotationSharedArray:
		return [4]*int{&a.capacity, &a.arrayID, &a.arrayLength, &a.arrayIndex}
	}
	return [4]*int{}
}

func encodeAnnotations(annotations []annotation) []byte {
	if len(annotations) == 0 {
		return nil
	}
	slices.SortFunc(annotations, func(a, b annotation) int { return cmp.Compare(a.offset, b.offset) })
	table := make([]byte, annotationHeaderSize, annotationHeaderSize+4*len(annotations))
	previousOffset := 0
	for i := range annotations {
		a := &annotations[i]
		table = binary.AppendUvarint(table, uint64(a.offset-previousOffset))
		table = binary.AppendUvarint(table, uint64(a.kind))
		for _, parameter := range a.parameters() {
			if parameter != nil {
				table = binary.AppendUvarint(table, uint64(*parameter))
			}
		}
		previousOffset = a.offset
	}
	table[0] = msgpcode.Ext32
	binary.BigEndian.PutUint32(table[1:], uint32(len(table)-annotationHeaderSize))
	table[5] = annotationTableType
	return table
}

// trimAnnotationTable returns the body of a well-formed encoding.
func trimAnnotationTable(encoded []byte) []byte {
	if encoded[0] != msgpcode.Ext32 {
		return encoded
	}
	return encoded[annotationHeaderSize+binary.BigEndian.Uint32(encoded[1:]):]
}

// annotationReader reads a table's entries as decoding reaches their offsets.
type annotationReader struct {
	entries []byte
	current annotation
	err     error
}

// readAnnotationTable consumes the table at the start of in.
func readAnnotationTable(in *input) annotationReader {
	if in.remaining() < annotationHeaderSize {
		return annotationReader{err: errMalformedAnnotation}
	}
	header := in.next(annotationHeaderSize)
	size := binary.BigEndian.Uint32(header[1:])
	if header[5] != annotationTableType || uint64(size) > uint64(in.remaining()) {
		return annotationReader{err: errMalformedAnnotation}
	}
	return annotationReader{entries: in.next(int(size))}
}

// find returns the annotation at offset, or a zero one. Offsets must ascend.
func (r *annotationReader) find(offset int) annotation {
	for len(r.entries) > 0 && r.err == nil && (r.current.kind == annotationNone || r.current.offset < offset) {
		r.readEntry()
	}
	if r.current.offset != offset || r.err != nil {
		return annotation{}
	}
	return r.current
}

func (r *annotationReader) readEntry() {
	r.current = annotation{offset: r.current.offset + r.readNumber()}
	r.current.kind = annotationKind(r.readNumber())
	if r.current.kind == annotationNone || r.current.kind > annotationSharedArray {
		r.err = errMalformedAnnotation
	}
	for _, parameter := range r.current.parameters() {
		if parameter != nil {
			*parameter = r.readNumber()
		}
	}
}

func (r *annotationReader) readNumber() int {
	number, size := binary.Uvarint(r.entries)
	if size <= 0 || number > math.MaxInt/2 {
		r.err = errMalformedAnnotation
		return 0
	}
	r.entries = r.entries[size:]
	return int(number)
}
