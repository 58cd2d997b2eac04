package logstore

import (
	"io"
	"sort"
	"sync"

	"github.com/tomcast/tomcast/internal/protocol/history"
	"github.com/tomcast/tomcast/internal/protocol/membership"
	"github.com/tomcast/tomcast/internal/storage/wal"
	"github.com/tomcast/tomcast/internal/xslices"
)

const (
	// indexIntervalBytes is the most log that a reader scans to find a position.
	indexIntervalBytes = 128 << 10
	// A cursor takes at most this many entries, or bytes, from the cache at once.
	maxBatchEntries = 256
	maxBatchBytes   = 1 << 20
)

// historyIndex maps positions in the history to the cache or to the log. It does
// no I/O, and is safe for concurrent use. The zero value is an empty history.
//
// The cache holds the entries from cacheStart to the end. Those from base to
// cacheStart are in the log, after the first index entry.
type historyIndex struct {
	mu         sync.Mutex
	base       membership.Position
	entries    []indexEntry // sparse, oldest first
	cacheStart membership.Position
	cache      []history.Delivered
}

// indexEntry locates a commit record, from which a reader can scan forward.
type indexEntry struct {
	before   membership.Position
	location wal.Location
	// oldestSegment is the oldest that this or any later commit record can refer to.
	oldestSegment uint64
}

func (x *historyIndex) bounds() (base, end membership.Position) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if len(x.cache) == 0 {
		return x.base, x.cacheStart
	}
	return x.base, x.cache[len(x.cache)-1].After
}

// reset makes the history empty, from position on.
func (x *historyIndex) reset(position membership.Position) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.base, x.cacheStart = position, position
	x.entries, x.cache = nil, nil
}

// addCommit indexes the commit record at location, unless the previous index
// entry is near. When it does, it also prunes pending.
func (x *historyIndex) addCommit(commit *commitRecord, location wal.Location, pending pendingEntries) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if len(x.entries) > 0 {
		previous := x.entries[len(x.entries)-1].location
		if previous.Segment == location.Segment && location.Offset-previous.Offset < indexIntervalBytes {
			return
		}
	}
	pending.pruneThrough(commit.after)
	oldestSegment := location.Segment
	for _, logged := range pending {
		oldestSegment = min(oldestSegment, logged.location.Segment)
	}
	for _, item := range commit.items {
		oldestSegment = min(oldestSegment, item.location.Segment)
	}
	x.entries = append(x.entries, indexEntry{commit.before, location, oldestSegment})
}

// findEntry returns the last index entry at or before entryCount entries.
func (x *historyIndex) findEntry(entryCount uint64) (indexEntry, bool) {
	x.mu.Lock()
	defer x.mu.Unlock()
	i := x.searchLocked(entryCount)
	if i < 0 {
		return indexEntry{}, false
	}
	return x.entries[i], true
}

func (x *historyIndex) searchLocked(entryCount uint64) int {
	return sort.Search(len(x.entries), func(i int) bool { return x.entries[i].before.Entries > entryCount }) - 1
}

// setBase makes the history before base unreadable.
func (x *historyIndex) setBase(base membership.Position) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.base = base
	x.entries = x.entries[max(0, x.searchLocked(base.Entries)):]
}

// seek returns an entry count from which to scan for the first entry whose
// After position is not skipped.
func (x *historyIndex) seek(skip func(membership.Position) bool) uint64 {
	x.mu.Lock()
	defer x.mu.Unlock()
	if skip(x.cacheStart) {
		skipped := sort.Search(len(x.cache), func(i int) bool { return !skip(x.cache[i].After) })
		return max(x.base.Entries, x.cacheStart.Entries+uint64(skipped))
	}
	skipped := sort.Search(len(x.entries), func(i int) bool { return !skip(x.entries[i].before) })
	if skipped == 0 {
		return x.base.Entries
	}
	return max(x.base.Entries, x.entries[skipped-1].before.Entries)
}

func (x *historyIndex) appendToCache(delivery history.Delivered) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.cache = xslices.AppendDoubling(x.cache, delivery)
}

// evictWhile removes the oldest cached entries while isExpired holds for their After position.
func (x *historyIndex) evictWhile(isExpired func(membership.Position) bool) {
	x.mu.Lock()
	defer x.mu.Unlock()
	for len(x.cache) > 0 && isExpired(x.cache[0].After) {
		x.cacheStart = x.cache[0].After
		x.cache[0] = history.Delivered{}
		x.cache = x.cache[1:]
	}
}

// readCache appends to batch some of the entries after the first entryCount. It
// appends none if the next entry is only in the log. It returns [ErrDropped]
// before the base, and io.EOF at the end.
func (x *historyIndex) readCache(batch []history.Delivered, entryCount uint64) ([]history.Delivered, error) {
	x.mu.Lock()
	defer x.mu.Unlock()
	switch {
	case entryCount < x.base.Entries:
		return batch, ErrDropped
	case entryCount < x.cacheStart.Entries:
		return batch, nil
	case entryCount-x.cacheStart.Entries >= uint64(len(x.cache)):
		return batch, io.EOF
	}
	remaining := x.cache[entryCount-x.cacheStart.Entries:]
	for _, delivery := range remaining[:min(len(remaining), maxBatchEntries)] {
		batch = append(batch, delivery)
		if delivery.After.Bytes-remaining[0].After.Bytes > maxBatchBytes {
			break
		}
	}
	return batch, nil
}

// finishRecovery sets the bounds of a history that is entirely in the log.
func (x *historyIndex) finishRecovery(base, end membership.Position) {
	x.setBase(base)
	x.mu.Lock()
	defer x.mu.Unlock()
	x.cacheStart = end
}
