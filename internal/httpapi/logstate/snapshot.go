package logstate

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"

	"github.com/tomcast/tomcast/internal/httpapi"
	"github.com/tomcast/tomcast/tomcast"
)

// A snapshot is streamed, because it may be hundreds of megabytes. Numbers are uvarints:
//
//	format | lastForgetIndex | prunedIndex | indexedAfter
//	count | { size, name, first, last }                                    topics, by name
//	count | { index, actualLastIndex, time, count, result, keyClass }      rejections
//	the forgotten index of each key class
//	count | { base, last, count, postings as little-endian u64 }           chunks
//
// No bytes at all are the empty state, which is that of a snapshot from before there were topics.
const snapshotFormat = 1

// TakeSnapshot is a [tomcast.Config.Snapshot]. It copies no topic and no posting.
func (s *State) TakeSnapshot() (tomcast.Snapshot, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	frozen := s.contents
	frozen.topics = s.topics.Copy()
	frozen.index.chunks = slices.Clone(s.index.chunks)
	return tomcast.Snapshot{Write: frozen.write, Digest: func() uint64 { return frozen.digest }, DigestWithoutWrite: true}, nil
}

func (c *contents) write(destination io.Writer) error {
	w := bufio.NewWriterSize(destination, 2*chunkBytes) // Flush returns its first error
	writeNumbers := func(numbers ...uint64) {
		for _, number := range numbers {
			_, _ = w.Write(binary.AppendUvarint(w.AvailableBuffer(), number))
		}
	}
	writeNumbers(snapshotFormat, c.lastForgetIndex, c.prunedIndex, c.index.indexedAfter, uint64(c.topics.Len()))
	c.topics.Scan(func(name string, bounds topicBounds) bool {
		writeNumbers(uint64(len(name)))
		_, _ = w.WriteString(name)
		writeNumbers(bounds.first, bounds.last)
		return true
	})
	writeNumbers(uint64(len(c.rejections.list)))
	for _, r := range c.rejections.list {
		writeNumbers(r.index, r.actualLastIndex, uint64(r.timeMicros), uint64(r.count), uint64(r.result), uint64(r.class))
	}
	writeNumbers(c.rejections.forgottenIndexes[:]...)
	writeNumbers(uint64(len(c.index.chunks)))
	var encoded []byte
	for _, chunk := range c.index.chunks {
		writeNumbers(chunk.base, chunk.last, uint64(len(chunk.postings)))
		encoded, _ = binary.Append(encoded[:0], binary.LittleEndian, chunk.postings) // it accepts this type
		_, _ = w.Write(encoded)
	}
	return w.Flush()
}

// Restore is a [tomcast.Config.Restore]. After an error the state is unchanged.
func (s *State) Restore(source io.Reader) error {
	d := snapshotDecoder{reader: bufio.NewReaderSize(source, 2*chunkBytes)}
	restored := newContents()
	_, err := d.reader.Peek(1)
	if !errors.Is(err, io.EOF) {
		d.readContents(&restored)
	}
	if d.err != nil {
		return fmt.Errorf("reading the topics: %w", d.err)
	}
	restored.index.dropChunks(0, s.maxChunks)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.contents = restored
	return nil
}

// snapshotDecoder returns zeros after its first error.
type snapshotDecoder struct {
	reader *bufio.Reader
	err    error
}

func (d *snapshotDecoder) readNumber(field string, maxValue uint64) uint64 {
	if d.err != nil {
		return 0
	}
	value, err := binary.ReadUvarint(d.reader)
	if err == nil && value > maxValue {
		err = fmt.Errorf("it is %d, expected at most %d", value, maxValue)
	}
	if err != nil {
		d.err = fmt.Errorf("%s: %w", field, err)
		return 0
	}
	return value
}

func (d *snapshotDecoder) readIndex() uint64 { return d.readNumber("index", math.MaxUint64) }

// readList calls readElement for each element, until there is an error.
func (d *snapshotDecoder) readList(readElement func()) {
	count := d.readNumber("list length", math.MaxUint64)
	for ; count > 0 && d.err == nil; count-- {
		readElement()
	}
}

func (d *snapshotDecoder) readContents(c *contents) {
	d.readNumber("format", snapshotFormat)
	c.lastForgetIndex = d.readIndex()
	c.prunedIndex = d.readIndex()
	c.index.indexedAfter = d.readIndex()
	d.readList(func() {
		name := make([]byte, d.readNumber("name size", httpapi.MaxTopicNameBytes))
		if d.err == nil {
			_, d.err = io.ReadFull(d.reader, name)
		}
		bounds := topicBounds{first: d.readIndex(), last: d.readIndex()}
		c.topics.Load(string(name), bounds)
		c.digest += bounds.hash(string(name))
	})
	d.readList(func() {
		c.rejections.list = append(c.rejections.list, rejection{
			index:           d.readIndex(),
			actualLastIndex: d.readIndex(),
			timeMicros:      int64(d.readNumber("time", math.MaxUint64)),
			count:           uint32(d.readNumber("message count", tomcast.MaxBatch)),
			result:          Result(d.readNumber("result", uint64(TopicsFull))),
			class:           keyClass(d.readNumber("key class", maxKeyClass)),
		})
	})
	for class := range c.rejections.forgottenIndexes {
		c.rejections.forgottenIndexes[class] = d.readIndex()
	}
	d.readList(func() {
		next := chunk{base: d.readIndex(), last: d.readIndex(), isSealed: true}
		next.postings = make([]uint64, d.readNumber("posting count", chunkPostings))
		if d.err == nil {
			d.err = binary.Read(d.reader, binary.LittleEndian, next.postings)
		}
		c.index.chunks = append(c.index.chunks, next)
	})
	if len(c.index.chunks) > 0 {
		c.index.chunks[len(c.index.chunks)-1].isSealed = false
	}
}
