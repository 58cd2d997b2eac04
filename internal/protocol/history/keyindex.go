package history

import "encoding/binary"

const (
	// keyShardCount keeps each rehash short, since delivery waits for it.
	keyShardCount = 1024
	keyOffsetBits = 28
	keyOffsetMask = 1<<keyOffsetBits - 1
)

// keyRef locates a record: its class plus one, and the low bits of its offset. 0 is none.
type keyRef uint32

func newKeyRef(class int, offset uint64) keyRef {
	return keyRef(class+1)<<keyOffsetBits | keyRef(offset&keyOffsetMask)
}

func (t *keyTable) resolve(ref keyRef) *keyRecord {
	queue := &t.queues[ref>>keyOffsetBits-1]
	return queue.at(queue.start + (uint64(ref)-queue.start)&keyOffsetMask)
}

// keyIndex finds records by key ID, in open-addressing tables of four bytes a slot.
// A Go map would need several times the records' own size.
type keyIndex struct{ shards []keyShard }

// keyShard uses linear probing, and is at most three quarters full.
type keyShard struct {
	slots []keyRef
	count int
}

// An ID is part of a SHA-256, so its bytes serve as hashes.
func (x *keyIndex) selectShard(id keyID) *keyShard {
	return &x.shards[binary.LittleEndian.Uint16(id[:])%keyShardCount]
}

func (s *keyShard) computeHomeSlot(id keyID) int {
	return int(uint64(binary.LittleEndian.Uint32(id[2:])) * uint64(len(s.slots)) >> 32)
}

func (s *keyShard) nextSlot(slot int) int {
	if slot+1 == len(s.slots) {
		return 0
	}
	return slot + 1
}

// find returns nil if there is no record with the ID.
func (x *keyIndex) find(table *keyTable, id keyID) *keyRecord {
	if x.shards == nil || x.selectShard(id).count == 0 {
		return nil
	}
	shard := x.selectShard(id)
	for slot := shard.computeHomeSlot(id); shard.slots[slot] != 0; slot = shard.nextSlot(slot) {
		if record := table.resolve(shard.slots[slot]); record.id() == id {
			return record
		}
	}
	return nil
}

func (x *keyIndex) add(table *keyTable, ref keyRef) {
	if x.shards == nil {
		x.shards = make([]keyShard, keyShardCount)
	}
	shard := x.selectShard(table.resolve(ref).id())
	shard.count++
	if 4*shard.count > 3*len(shard.slots) {
		shard.resize(table)
	}
	shard.insert(table, ref)
}

func (s *keyShard) insert(table *keyTable, ref keyRef) {
	slot := s.computeHomeSlot(table.resolve(ref).id())
	for s.slots[slot] != 0 {
		slot = s.nextSlot(slot)
	}
	s.slots[slot] = ref
}

// resize leaves the shard half full.
func (s *keyShard) resize(table *keyTable) {
	old := s.slots
	s.slots = make([]keyRef, 2*s.count+2)
	for _, ref := range old {
		if ref != 0 {
			s.insert(table, ref)
		}
	}
}

// remove must be called while the record is still in its queue.
func (x *keyIndex) remove(table *keyTable, ref keyRef) {
	id := table.resolve(ref).id()
	shard := x.selectShard(id)
	slot := shard.computeHomeSlot(id)
	for shard.slots[slot] != ref {
		slot = shard.nextSlot(slot)
	}
	shard.slots[slot] = 0
	shard.count--
	// Reinserting the rest of the run closes the gap, at which a probe would stop.
	for slot = shard.nextSlot(slot); shard.slots[slot] != 0; slot = shard.nextSlot(slot) {
		moved := shard.slots[slot]
		shard.slots[slot] = 0
		shard.insert(table, moved)
	}
	if 8*shard.count < len(shard.slots) {
		shard.resize(table)
	}
}
