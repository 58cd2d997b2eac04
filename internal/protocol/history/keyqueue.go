package history

import (
	"encoding/binary"
	"slices"

	"github.com/tomcast/tomcast/clock"
)

// keyRecord is the first use of a key, packed because there may be tens of millions.
// The integers are little-endian:
//
//	key ID 12 | payload hash 4 | message index 7 | Lamport time 6 | process 4 | Unix seconds 4
//
// Two of 32 million keys share a 96-bit ID with a probability of 10^-14.
type keyRecord [keyRecordBytes]byte

const (
	keyRecordBytes = 37
	keysPerChunk   = 1024
)

type keyID [12]byte

func newKeyRecord(key *Key, outcome Outcome, unixMicros uint64) (r keyRecord) {
	// Each field overwrites the unused high bytes of the one before.
	binary.LittleEndian.PutUint64(r[0:], key.ID[0])
	binary.LittleEndian.PutUint32(r[8:], uint32(key.ID[1]))
	binary.LittleEndian.PutUint32(r[12:], uint32(key.Payload))
	binary.LittleEndian.PutUint64(r[16:], outcome.Index)
	binary.LittleEndian.PutUint64(r[23:], uint64(outcome.Timestamp.Time))
	binary.LittleEndian.PutUint32(r[29:], uint32(outcome.Timestamp.Process))
	binary.LittleEndian.PutUint32(r[33:], uint32((unixMicros+1e6-1)/1e6)) // rounded up, so that no key expires early
	return r
}

func (r *keyRecord) id() keyID            { return keyID(r[:12]) }
func (r *keyRecord) payload() uint32      { return binary.LittleEndian.Uint32(r[12:]) }
func (r *keyRecord) messageIndex() uint64 { return binary.LittleEndian.Uint64(r[16:]) & (1<<56 - 1) }
func (r *keyRecord) unixSeconds() uint64  { return uint64(binary.LittleEndian.Uint32(r[33:])) }

func (r *keyRecord) timestamp() clock.Timestamp {
	return clock.Timestamp{
		Time:    clock.Time(binary.LittleEndian.Uint64(r[23:]) & (1<<48 - 1)),
		Process: clock.ProcessID(binary.LittleEndian.Uint32(r[29:])),
	}
}

// keyQueue is a FIFO queue of records, addressed by how many were pushed before. A
// record is never modified or moved, so a copy of chunks is a snapshot.
type keyQueue struct {
	chunks     [][]byte // of keysPerChunk records; the first holds the one at start
	start, end uint64
}

func (q *keyQueue) len() int { return int(q.end - q.start) }

func (q *keyQueue) at(offset uint64) *keyRecord {
	chunk := q.chunks[offset/keysPerChunk-q.start/keysPerChunk]
	return (*keyRecord)(chunk[offset%keysPerChunk*keyRecordBytes:])
}

func (q *keyQueue) push(record *keyRecord) (offset uint64) {
	if q.end%keysPerChunk == 0 {
		q.chunks = append(q.chunks, nil)
	}
	last := &q.chunks[len(q.chunks)-1]
	if len(q.chunks) > 1 && *last == nil { // the first chunk grows gradually, for small groups
		*last = make([]byte, 0, keysPerChunk*keyRecordBytes)
	}
	*last = append(*last, record[:]...)
	q.end++
	return q.end - 1
}

func (q *keyQueue) pop() {
	q.start++
	if q.start%keysPerChunk == 0 {
		q.chunks[0] = nil
		q.chunks = q.chunks[1:]
	}
}

// listRuns returns the bytes of the records, in order.
func (q *keyQueue) listRuns() [][]byte {
	runs := slices.Clone(q.chunks)
	if len(runs) > 0 {
		runs[0] = runs[0][q.start%keysPerChunk*keyRecordBytes:]
	}
	return runs
}
