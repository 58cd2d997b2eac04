package messages

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"slices"
	"unsafe"

	"github.com/tomcast/tomcast/internal/httpapi"
	"github.com/tomcast/tomcast/internal/httpapi/logstate"
	"github.com/tomcast/tomcast/tomcast"
)

// pageBytes is the amount of history after which a page is complete.
const pageBytes = 1 << 20

// page is an immutable copy of consecutive messages. A [tomcast.Reader]'s payloads
// keep an unknown amount of other memory alive; a copy's size is exact.
type page struct {
	after   uint64 // the index before the first record
	records []record
	data    []byte
}

type record struct {
	index  uint64
	origin httpapi.Origin
	// The page's data has the comma-separated topics from start, and the message from messageStart to end.
	start, messageStart, end uint32
	isHidden                 bool // a command, or a rejected post
}

const recordBytes = int(unsafe.Sizeof(record{}))

func (r *record) getTopics(data []byte) []byte { return data[r.start:r.messageStart] }

func (r *record) getMessage(data []byte) []byte { return data[r.messageStart:r.end] }

// pageReader reads pages from a node's history. It is not safe for concurrent use.
type pageReader struct {
	log replicatedLog
	// reader is kept between pages, so that a sequential read does not seek.
	reader *tomcast.Reader
	after  uint64
	// records and contents are scratch space, so that a page is allocated once, at its final size.
	records  []record
	contents [][]byte
}

// readPage returns the page after the given index, or nil at the end of the history. The
// page ends at the applied index through, or earlier. It returns an error only if no message precedes it.
func (r *pageReader) readPage(after, through uint64) (*page, error) {
	if r.reader == nil || r.after != after {
		r.reader = r.log.node.History(after)
	}
	err := r.scanMessages(through)
	defer func() { clear(r.contents) }()
	if prunedIndex := r.log.state.PrunedIndex(); after < prunedIndex {
		r.reader = nil
		return nil, &tomcast.DroppedError{After: after, Resume: prunedIndex}
	}
	if len(r.records) == 0 {
		r.reader = nil
		if errors.Is(err, io.EOF) {
			return nil, nil
		}
		return nil, err
	}
	p := &page{after: after, records: slices.Clone(r.records), data: bytes.Join(r.contents, nil)}
	r.after = p.lastIndex()
	if err != nil {
		r.reader = nil
	}
	return p, nil
}

// scanMessages fills the scratch space with up to a page.
func (r *pageReader) scanMessages(through uint64) error {
	r.records = r.records[:0]
	r.contents = r.contents[:0]
	var offset uint32
	for scannedBytes := 0; scannedBytes < pageBytes; {
		message, err := r.reader.Next()
		if err != nil {
			return err
		}
		if message.Index > through && message.Index > r.log.node.AppliedIndex() {
			return io.EOF // the index jumped at a recovery, to a message that the state has yet to decide
		}
		scannedBytes += len(message.Payload) + recordBytes
		content, topicBytes, isPosted := logstate.Unframe(message.Payload)
		origin := httpapi.NewOrigin(message.Timestamp, message.GroupTime, message.Sender)
		next := record{index: message.Index, origin: origin, start: offset, messageStart: offset}
		next.isHidden = !isPosted || topicBytes > 0 && r.log.state.IsRejected(message.Index)
		if !next.isHidden {
			r.contents = append(r.contents, content)
			next.messageStart += uint32(topicBytes)
			offset += uint32(len(content))
		}
		next.end = offset
		r.records = append(r.records, next)
		if message.Index >= through {
			break
		}
	}
	return nil
}

func (p *page) lastIndex() uint64 { return p.records[len(p.records)-1].index }

func (p *page) sizeBytes() int { return cap(p.data) + cap(p.records)*recordBytes }

// findRecordsAfter returns nil unless the page has the message that follows after.
// An index between two records was lost in a recovery, which a reader must report.
func (p *page) findRecordsAfter(after uint64) []record {
	if after == p.after {
		return p.records
	}
	if after < p.after || after >= p.lastIndex() {
		return nil
	}
	position, found := slices.BinarySearchFunc(p.records, after, func(r record, index uint64) int { return cmp.Compare(r.index, index) })
	if !found {
		return nil
	}
	return p.records[position+1:]
}
