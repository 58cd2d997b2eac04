package statemachine

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"math/bits"
	"slices"
	"sync"
	"time"

	"github.com/tomcast/tomcast/tomcast"
)

// MaxResultBytes bounds the total size of the stored results of keyed commands,
// including about two bytes of framing for each.
const MaxResultBytes = 64 << 20

const (
	// resultPageSize bounds a page of small results, which a lookup scans.
	resultPageSize = 512
	// maxEvictedBytes bounds the evicted results that a resultQueue still references.
	maxEvictedBytes = MaxResultBytes / 16
	// ttlClassCount covers the TTLs from the default to 24 hours, doubling each time.
	ttlClassCount = 11
)

// keyedResultLog holds the results of keyed commands for as long as the node holds
// their keys: until the TTL has passed and [tomcast.KeyWindow] newer keys are used.
// The node knows the index at which each key was first used, so results are looked up
// by index.
//
// Each class of TTLs has its own queue. Past MaxResultBytes the largest queue loses its
// oldest results, so a burst of short-lived keys does not evict a few long-lived ones.
//
// Stored bytes and sealed pages are never modified, not even on eviction. A snapshot
// can therefore capture the log in constant time, by copying the slice headers.
type keyedResultLog struct {
	mu sync.Mutex
	keyedResults
}

type keyedResults struct {
	addedCount uint64
	queues     [ttlClassCount]resultQueue
}

type resultQueue struct {
	sealed      []resultPage // in ascending order of index
	open        resultPage
	storedBytes int
	// evictedBytes counts the results before sealed[0] in its backing array.
	evictedBytes int
}

// resultPage is the unit of eviction. A record is the difference between its index and
// firstIndex, the size of its result, both as varints, and the result.
type resultPage struct {
	firstIndex uint64
	// addedCount is the log's after the last record, and expiresAt the latest of the
	// records' expiry times, in Unix seconds.
	addedCount uint64
	expiresAt  uint64
	records    []byte
}

func classifyTTL(ttl time.Duration) int {
	return min(bits.Len64(uint64((ttl-1)/tomcast.DefaultKeyTTL)), ttlClassCount-1)
}

func toUnixSeconds(t time.Time) uint64 { return uint64(max(t.Unix(), 0)) }

// add stores a copy of encoded, for a key that was used at group time now.
func (l *keyedResultLog) add(index uint64, encoded []byte, now time.Time, ttl time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.addedCount++
	if len(encoded) > MaxResultBytes-2*binary.MaxVarintLen64 {
		return
	}
	ttl = max(ttl, tomcast.DefaultKeyTTL)
	queue := &l.queues[classifyTTL(ttl)]
	if len(queue.open.records)+len(encoded) > resultPageSize-2*binary.MaxVarintLen32 {
		queue.sealPage()
	}
	startsPage := queue.open.records == nil
	queue.appendRecord(index, encoded)
	queue.open.addedCount = l.addedCount
	queue.open.expiresAt = max(queue.open.expiresAt, toUnixSeconds(now.Add(ttl)))
	if len(queue.open.records) >= resultPageSize {
		queue.sealPage()
	}
	if startsPage {
		l.evictPages(toUnixSeconds(now))
	}
}

func (q *resultQueue) appendRecord(index uint64, encoded []byte) {
	page := &q.open
	if page.records == nil {
		page.firstIndex = index
		page.records = make([]byte, 0, max(resultPageSize, len(encoded)+2*binary.MaxVarintLen32))
	}
	previousSize := len(page.records)
	page.records = binary.AppendUvarint(page.records, index-page.firstIndex)
	page.records = binary.AppendUvarint(page.records, uint64(len(encoded)))
	page.records = append(page.records, encoded...)
	q.storedBytes += len(page.records) - previousSize
}

func (q *resultQueue) sealPage() {
	if q.open.records == nil {
		return
	}
	if len(q.open.records) < cap(q.open.records)*3/4 {
		q.open.records = bytes.Clone(q.open.records)
	}
	if len(q.sealed) == cap(q.sealed) {
		q.evictedBytes = 0 // append moves the live pages to a new array
	}
	q.sealed = append(q.sealed, q.open)
	q.open = resultPage{}
}

func (q *resultQueue) evictOldestPage() {
	size := len(q.sealed[0].records)
	q.storedBytes -= size
	q.evictedBytes += size
	q.sealed = q.sealed[1:]
	if q.evictedBytes > maxEvictedBytes {
		q.sealed = slices.Clone(q.sealed)
		q.evictedBytes = 0
	}
}

// evictPages reserves capacity for the open pages to fill.
func (r *keyedResults) evictPages(nowSeconds uint64) {
	isExpired := func(page *resultPage) bool {
		return page.expiresAt < nowSeconds && r.addedCount-page.addedCount >= tomcast.KeyWindow
	}
	for {
		storedBytes := 0
		largest := &r.queues[0]
		for i := range r.queues {
			queue := &r.queues[i]
			for len(queue.sealed) > 0 && isExpired(&queue.sealed[0]) {
				queue.evictOldestPage()
			}
			storedBytes += queue.storedBytes
			if queue.storedBytes > largest.storedBytes {
				largest = queue
			}
		}
		if storedBytes <= MaxResultBytes-ttlClassCount*resultPageSize || len(largest.sealed) == 0 {
			return
		}
		largest.evictOldestPage()
	}
}

// find returns bytes that the caller must not modify.
func (l *keyedResultLog) find(index uint64) (encoded []byte, isStored bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for i := 0; i < len(l.queues) && !isStored; i++ {
		encoded, isStored = l.queues[i].findPage(index).find(index)
	}
	return encoded, isStored
}

// findPage returns the only page that may hold index.
func (q *resultQueue) findPage(index uint64) *resultPage {
	if len(q.sealed) == 0 || q.open.records != nil && q.open.firstIndex <= index {
		return &q.open
	}
	position, isFirstInPage := slices.BinarySearchFunc(q.sealed, index, func(page resultPage, index uint64) int {
		return cmp.Compare(page.firstIndex, index)
	})
	if !isFirstInPage {
		position = max(position-1, 0)
	}
	return &q.sealed[position]
}

// find stops at a malformed record, since a restored page is not validated.
func (p *resultPage) find(index uint64) (encoded []byte, isStored bool) {
	for rest := p.records; len(rest) > 0; {
		indexDelta, deltaLength := binary.Uvarint(rest)
		size, sizeLength := binary.Uvarint(rest[max(deltaLength, 0):])
		if deltaLength <= 0 || sizeLength <= 0 || size > uint64(len(rest)-deltaLength-sizeLength) {
			break
		}
		rest = rest[deltaLength+sizeLength:]
		if p.firstIndex+indexDelta == index {
			return rest[:size:size], true
		}
		rest = rest[size:]
	}
	return nil, false
}

// capture returns the current results, which the caller must not modify.
func (l *keyedResultLog) capture() keyedResults {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.keyedResults
}

// replace takes ownership of results, whose byte counts it computes.
func (l *keyedResultLog) replace(results keyedResults) {
	for i := range results.queues {
		queue := &results.queues[i]
		queue.storedBytes = len(queue.open.records)
		for _, page := range queue.sealed {
			queue.storedBytes += len(page.records)
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.keyedResults = results
}
