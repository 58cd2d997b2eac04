package canonical

import (
	"bytes"
	"container/heap"
	"encoding/binary"
	"io"
	"reflect"
	"strings"
	"sync"
)

// minRunsEntryCount is the size from which a map in a state is captured as runs.
const minRunsEntryCount = 4096

// runsSegment is the entries of a large Go map, as an external merge sort holds them.
// Capturing only encodes them, in any order. The first write sorts each run in place and
// every write merges the runs, so commands wait for no sort, and no memory is needed for
// each entry beyond its record:
//
//	| size of the key: varint | size of the value: varint | key | value |
type runsSegment struct {
	runs     [][]byte
	sortOnce sync.Once
}

// canEncodeAsRuns reports whether the entries of the map type c can be encoded out of
// order: they have no ranks, and distinct keys have distinct encodings.
func (c *typeCodec) canEncodeAsRuns() bool {
	return c.element.isFlat && c.key.isFlat && !c.key.containsLayout("float")
}

// containsLayout reports whether the flat type c has a part whose layout starts with prefix.
func (c *typeCodec) containsLayout(prefix string) bool {
	for _, f := range c.fields {
		if f.containsLayout(prefix) {
			return true
		}
	}
	return strings.HasPrefix(c.layout, prefix) || c.element != nil && c.element.containsLayout(prefix)
}

// encodeAsRuns reports false, having written nothing, if an entry needs an annotation,
// whose offset would depend on the order.
func (c *typeCodec) encodeAsRuns(e *Encoder, v reflect.Value) (isEncoded bool) {
	key := reflect.New(v.Type().Key()).Elem()
	value := reflect.New(v.Type().Elem()).Elem()
	annotationCount := len(e.annotations)
	segment := new(runsSegment)
	encodedSize := 0

	body := e.out
	e.out = output{}
	for entry := v.MapRange(); entry.Next() && len(e.annotations) == annotationCount; {
		key.SetIterKey(entry)
		value.SetIterValue(entry)
		e.out.buffer = e.out.buffer[:0]
		c.key.encode(e, key)
		keySize := len(e.out.buffer)
		c.element.encode(e, value)
		segment.addRecord(e.out.buffer, keySize, encodedSize)
		encodedSize += len(e.out.buffer)
	}
	e.out = body
	if len(e.annotations) > annotationCount {
		e.annotations = e.annotations[:annotationCount]
		return false
	}
	e.out.appendSegment(segment)
	e.out.baseOffset += encodedSize
	return true
}

func (s *runsSegment) addRecord(entry []byte, keySize, totalSize int) {
	maxRecordSize := 2*binary.MaxVarintLen32 + len(entry)
	last := len(s.runs) - 1
	if last < 0 || cap(s.runs[last])-len(s.runs[last]) < maxRecordSize {
		if last >= 0 && len(s.runs[last]) < cap(s.runs[last])*7/8 {
			s.runs[last] = bytes.Clone(s.runs[last])
		}
		s.runs = append(s.runs, make([]byte, 0, max(nextChunkSize(totalSize), maxRecordSize)))
		last++
	}
	run := binary.AppendUvarint(s.runs[last], uint64(keySize))
	run = binary.AppendUvarint(run, uint64(len(entry)-keySize))
	s.runs[last] = append(run, entry...)
}

// parseRecord returns offsets in the record at the start of run.
func parseRecord(run []byte) (keyStart, keyEnd, end int) {
	keySize, keySizeLength := binary.Uvarint(run)
	valueSize, valueSizeLength := binary.Uvarint(run[keySizeLength:])
	keyStart = keySizeLength + valueSizeLength
	return keyStart, keyStart + int(keySize), keyStart + int(keySize) + int(valueSize)
}

func (s *runsSegment) sortRuns() {
	var keys []sortKey // valueIndex is the offset of the record
	var unsorted []byte
	for _, run := range s.runs {
		keys = keys[:0]
		for offset := 0; offset < len(run); {
			keyStart, keyEnd, end := parseRecord(run[offset:])
			key := sortKey{start: offset + keyStart, end: offset + keyEnd, valueIndex: offset}
			copy(key.window[:], run[key.start:key.end])
			keys = append(keys, key)
			offset += end
		}
		unsorted = append(unsorted[:0], run...)
		keyBuffer(unsorted).sortKeys(keys, 0)
		for _, key := range keys {
			record := unsorted[key.valueIndex:]
			_, _, end := parseRecord(record)
			run = run[copy(run, record[:end]):]
		}
	}
}

func (s *runsSegment) writeTo(writer io.Writer, _ bool) error {
	s.sortOnce.Do(s.sortRuns)
	cursors := make(cursorHeap, len(s.runs))
	for i, run := range s.runs {
		cursors[i] = &runCursor{rest: run}
		cursors[i].advance()
	}
	heap.Init(&cursors)
	var merged []byte
	for len(cursors) > 0 {
		least := cursors[0]
		merged = append(merged, least.entry...)
		if len(least.rest) == 0 {
			heap.Pop(&cursors)
		} else {
			least.advance()
			heap.Fix(&cursors, 0)
		}
		if len(merged) >= maxChunkSize/8 || len(cursors) == 0 {
			_, err := writer.Write(merged)
			if err != nil {
				return err
			}
			merged = merged[:0]
		}
	}
	return nil
}

// runCursor is the least entry of a run that is yet to be merged.
type runCursor struct{ entry, rest []byte }

func (c *runCursor) advance() {
	keyStart, _, end := parseRecord(c.rest)
	c.entry = c.rest[keyStart:end]
	c.rest = c.rest[end:]
}

// cursorHeap compares whole entries. No key's encoding is a prefix of another's, so
// the keys decide.
type cursorHeap []*runCursor

func (h cursorHeap) Len() int           { return len(h) }
func (h cursorHeap) Less(i, j int) bool { return bytes.Compare(h[i].entry, h[j].entry) < 0 }
func (h cursorHeap) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *cursorHeap) Push(cursor any)   { *h = append(*h, cursor.(*runCursor)) }

func (h *cursorHeap) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}
