package history

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"math"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/tomcast/tomcast/internal/codec"
)

// Every node must evict a key at the same entry, so none of these is a setting.
const (
	// KeyWindow is how many of the latest keys are kept, however old they are.
	KeyWindow = 250_000
	// A key is also kept for its TTL, by group time.
	DefaultKeyTTL = 2 * time.Minute
	MaxKeyTTL     = 24 * time.Hour
	// MaxKeys bounds the keys of the default TTL. MaxLongKeys bounds those of longer
	// ones, which therefore cannot exhaust the table.
	MaxKeys     = 32_000_000
	MaxLongKeys = 4_000_000

	// SinceStart is the Key.Since of a first attempt that preceded every message.
	SinceStart = math.MaxUint64

	// maxEvictionsPerEntry spreads the work of eviction over many entries.
	maxEvictionsPerEntry = 64
)

// keyClassTTLs are the TTLs to which a key's is rounded up. The keys of one class
// expire in the order of their first use, so each class is a queue.
var keyClassTTLs = [...]time.Duration{DefaultKeyTTL, 10 * time.Minute, time.Hour, 6 * time.Hour, MaxKeyTTL}

// Key is a caller's idempotency key, in a fixed size.
type Key struct {
	ID      [2]uint64
	Payload uint64 // a hash of the batch, to detect a key reused for another payload
	// Since is an index delivered before the key was first used, SinceStart, or 0 if unknown.
	Since uint64
	// TTLSeconds is 0 for the default. It is coded in the entry's extension block.
	TTLSeconds uint32
}

// NewKey derives the key for a batch.
func NewKey(name string, since uint64, batch []byte) *Key {
	digest := sha256.Sum256([]byte(name))
	id := [2]uint64{binary.BigEndian.Uint64(digest[:]), binary.BigEndian.Uint64(digest[8:])}
	return &Key{ID: id, Payload: xxhash.Sum64(batch), Since: since}
}

// Code implements [codec.Value].
func (k *Key) Code(c *codec.Coder) {
	codec.Uint(c, &k.ID[0])
	codec.Uint(c, &k.ID[1])
	codec.Uint(c, &k.Payload)
	codec.Uint(c, &k.Since)
}

func (k *Key) class() int {
	class, _ := slices.BinarySearch(keyClassTTLs[:], time.Duration(k.TTLSeconds)*time.Second)
	return min(class, len(keyClassTTLs)-1)
}

// keyTable holds the first use of each key that has not been evicted.
type keyTable struct {
	queues [len(keyClassTTLs)]keyQueue
	index  keyIndex
	// evictedIndex is the highest message index of any evicted key.
	evictedIndex uint64
	// limits holds MaxKeys and MaxLongKeys if it is zero. Tests set smaller ones.
	limits [2]int
}

// use records a key whose entry has the outcome accepted, unless the key is known or
// cannot be kept. unixMicros is the entry's group time.
func (t *keyTable) use(key *Key, accepted Outcome, unixMicros uint64) Outcome {
	record := newKeyRecord(key, accepted, unixMicros)
	if first := t.index.find(t, record.id()); first != nil {
		if first.payload() != record.payload() {
			return Outcome{Result: KeyConflict, Index: first.messageIndex()}
		}
		return Outcome{Result: KeyRepeated, Index: first.messageIndex(), Timestamp: first.timestamp()}
	}
	if key.Since == SinceStart && t.evictedIndex > 0 || key.Since != 0 && key.Since < t.evictedIndex {
		return Outcome{Result: KeyExpired}
	}
	if t.isFull(key.class()) {
		return Outcome{Result: KeyLimit}
	}
	t.add(key.class(), &record)
	return accepted
}

func (t *keyTable) isFull(class int) bool {
	if class == 0 {
		return t.queues[0].len() >= cmp.Or(t.limits[0], MaxKeys)
	}
	return t.len()-t.queues[0].len() >= cmp.Or(t.limits[1], MaxLongKeys)
}

func (t *keyTable) len() (count int) {
	for class := range t.queues {
		count += t.queues[class].len()
	}
	return count
}

func (t *keyTable) add(class int, record *keyRecord) {
	t.index.add(t, newKeyRef(class, t.queues[class].push(record)))
}

// evictExpired runs after each entry. Each class keeps its own latest KeyWindow keys,
// and so the table keeps the latest of all.
func (t *keyTable) evictExpired(unixMicros uint64) {
	for class := range t.queues {
		queue := &t.queues[class]
		for count := 0; count < maxEvictionsPerEntry && queue.len() > KeyWindow; count++ {
			oldest := queue.at(queue.start)
			// Keys of stored format 1 have no time, and only the window keeps them.
			if usedAt := oldest.unixSeconds(); usedAt != 0 && unixMicros/1e6 < usedAt+uint64(keyClassTTLs[class].Seconds()) {
				break
			}
			t.evictedIndex = max(t.evictedIndex, oldest.messageIndex())
			t.index.remove(t, newKeyRef(class, queue.start))
			queue.pop()
		}
	}
}

// KeyStats describes the idempotency keys that a group holds.
type KeyStats struct {
	Count int
	// Every key first used after EvictedIndex is held.
	EvictedIndex uint64
	// OldestUnixSeconds is the first use of the oldest key of the default TTL, or 0.
	OldestUnixSeconds uint64
}

func (t *keyTable) stats() KeyStats {
	stats := KeyStats{Count: t.len(), EvictedIndex: t.evictedIndex}
	if queue := &t.queues[0]; queue.len() > 0 {
		stats.OldestUnixSeconds = queue.at(queue.start).unixSeconds()
	}
	return stats
}

// freeze returns a copy for encoding. It shares the records, which are never modified.
func (t *keyTable) freeze() keyTable {
	frozen := keyTable{queues: t.queues, evictedIndex: t.evictedIndex}
	for class := range frozen.queues {
		frozen.queues[class].chunks = slices.Clone(t.queues[class].chunks)
	}
	return frozen
}

// code codes the fields that stored format 1 has. Format 2 leaves its list empty.
func (t *keyTable) code(c *codec.Coder) {
	codec.Uint(c, &t.evictedIndex)
	var records []keyRecord
	codec.Slice(c, &records, KeyWindow, func(c *codec.Coder, record *keyRecord) {
		var key Key
		var outcome Outcome
		codec.Uint(c, &key.ID[0])
		codec.Uint(c, &key.ID[1])
		codec.Uint(c, &key.Payload)
		codec.Uint(c, &outcome.Index)
		c.Timestamp(&outcome.Timestamp)
		*record = newKeyRecord(&key, outcome, 0)
	})
	for i := range records {
		t.add(0, &records[i])
	}
}

func (t *keyTable) codeExtension(c *codec.Coder) {
	for class := range t.queues {
		var runs [][]byte
		if !c.Decoding() {
			runs = t.queues[class].listRuns()
		}
		codec.Slice(c, &runs, MaxKeys/keysPerChunk+2, (*codec.Coder).Bytes)
		for i := 0; c.Decoding() && i < len(runs); i++ {
			c.Require(len(runs[i])%keyRecordBytes == 0 && t.len()+len(runs[i])/keyRecordBytes <= MaxKeys+MaxLongKeys, "invalid key records")
			for rest := runs[i]; len(rest) >= keyRecordBytes; rest = rest[keyRecordBytes:] {
				t.add(class, (*keyRecord)(rest))
			}
		}
	}
}
