package logstore

import (
	"errors"
	"io"
	"testing"

	"github.com/tomcast/tomcast/internal/protocol/history"
	"github.com/tomcast/tomcast/internal/protocol/membership"
	"github.com/tomcast/tomcast/internal/storage/storagetest"
	"github.com/tomcast/tomcast/internal/storage/wal"
)

func TestHistoryIndex_TracksOldestRequiredSegment(t *testing.T) {
	var index historyIndex
	undelivered := storagetest.NewEntry(testEpoch, 99, "")
	pending := pendingEntries{undelivered.EntryID: {undelivered, wal.Location{Segment: 2}}}
	index.addCommit(&commitRecord{before: newPosition(0), items: []commitItem{{location: wal.Location{Segment: 1}}}}, wal.Location{Segment: 2}, nil)
	index.addCommit(&commitRecord{before: newPosition(5)}, wal.Location{Segment: 2, Offset: 100}, nil) // too near to index
	index.addCommit(&commitRecord{before: newPosition(10)}, wal.Location{Segment: 3}, pending)
	for entryCount, expected := range map[uint64]uint64{0: 1, 9: 1, 10: 2} {
		if entry, _ := index.findEntry(entryCount); entry.oldestSegment != expected {
			t.Errorf("entry %d requires segment %d, expected %d", entryCount, entry.oldestSegment, expected)
		}
	}
}

func TestHistoryIndex_ReadCache(t *testing.T) {
	var index historyIndex
	index.reset(newPosition(2))
	for entryCount := uint64(3); entryCount <= 8; entryCount++ {
		index.appendToCache(history.Delivered{After: newPosition(entryCount)})
	}
	index.evictWhile(func(p membership.Position) bool { return p.Entries <= 5 })
	for entryCount, expected := range map[uint64]struct {
		length int
		err    error
	}{1: {0, ErrDropped}, 4: {0, nil}, 5: {3, nil}, 8: {0, io.EOF}} {
		if batch, err := index.readCache(nil, entryCount); len(batch) != expected.length || !errors.Is(err, expected.err) {
			t.Errorf("after entry %d: %d entries and error %v, expected %+v", entryCount, len(batch), err, expected)
		}
	}
}
