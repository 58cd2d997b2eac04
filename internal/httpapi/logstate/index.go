package logstate

import (
	"math"
	"slices"
	"sort"

	"github.com/cespare/xxhash/v2"
)

// A posting says that a message has a topic. It is the high 40 bits of the name's
// hash, and the message's offset from its chunk's base in the low 24. Names may
// share a hash, so a reader checks the topics of what it finds.
const (
	offsetMask    = 1<<24 - 1
	chunkPostings = 16 << 10
	chunkBytes    = 8 * chunkPostings

	// maxSpan is how many indexes are cheaper to read through than to seek over.
	maxSpan = 1024
)

// TopicHash identifies a topic in the index. It is stored data.
type TopicHash uint64

// HashTopic returns the hash of a name.
func HashTopic(name string) TopicHash { return TopicHash(xxhash.Sum64String(name) &^ offsetMask) }

// chunk has the postings of the indexes from base to last.
type chunk struct {
	base, last uint64
	postings   []uint64
	// isSealed means that postings is sorted. Until then it is in order of offset.
	isSealed bool
}

// topicIndex finds the messages of a topic. It costs 8 bytes for each topic of each
// message and nothing for each topic, so a forgotten topic stays readable.
//
// Chunks are in order of index, and only the last may be unsealed. A posting is
// never overwritten, so a copy of the chunks slice is a snapshot.
type topicIndex struct {
	chunks []chunk
	// indexedAfter is the last index whose postings have been dropped.
	indexedAfter uint64
}

func (x *topicIndex) addPosting(hash TopicHash, index uint64) {
	if len(x.chunks) == 0 {
		x.chunks = append(x.chunks, chunk{base: index})
	}
	c := &x.chunks[len(x.chunks)-1]
	if len(c.postings) == chunkPostings || index-c.base > offsetMask {
		c.postings = slices.Clone(c.postings)
		slices.Sort(c.postings)
		c.isSealed = true
		x.chunks = append(x.chunks, chunk{base: index, postings: make([]uint64, 0, chunkPostings)})
		c = &x.chunks[len(x.chunks)-1]
	}
	c.postings = append(c.postings, uint64(hash)|(index-c.base))
	c.last = index
}

// dropChunks drops those that end at or before droppedIndex, and the oldest beyond maxChunks.
func (x *topicIndex) dropChunks(droppedIndex uint64, maxChunks int) {
	count := max(x.searchChunk(droppedIndex+1), len(x.chunks)-maxChunks)
	if count > 0 {
		x.indexedAfter = x.chunks[count-1].last
		x.chunks = slices.Delete(x.chunks, 0, count)
	}
}

// searchChunk returns the position of the first chunk that ends at or after index.
func (x *topicIndex) searchChunk(index uint64) int {
	return sort.Search(len(x.chunks), func(i int) bool { return x.chunks[i].last >= index })
}

// findSpan implements [State.FindSpan].
func (x *topicIndex) findSpan(hashes []TopicHash, after, end uint64) (first, last uint64, found bool) {
	if after < x.indexedAfter {
		return after + 1, min(x.indexedAfter, end), true
	}
	for _, c := range x.chunks[x.searchChunk(after+1):] {
		if c.base > end {
			break
		}
		first, _, found = c.findBounds(hashes, after+1, end)
		if found {
			_, last, _ = c.findBounds(hashes, first, min(first+maxSpan, end))
			return first, last, true
		}
	}
	return 0, 0, false
}

// findLast implements [State.FindLast].
func (x *topicIndex) findLast(hashes []TopicHash, end uint64) uint64 {
	for _, c := range slices.Backward(x.chunks) {
		_, last, found := c.findBounds(hashes, 0, end)
		if found {
			return last
		}
	}
	return min(x.indexedAfter, end)
}

// findBounds returns the lowest and the highest index from low to high that has one of the hashes.
func (c *chunk) findBounds(hashes []TopicHash, low, high uint64) (first, last uint64, found bool) {
	low = max(low, c.base)
	high = min(high, c.last)
	if low > high {
		return 0, 0, false
	}
	low -= c.base
	high -= c.base
	first = math.MaxUint64
	include := func(posting uint64) {
		first = min(first, posting&offsetMask)
		last = max(last, posting&offsetMask)
		found = true
	}
	if c.isSealed {
		for _, hash := range hashes {
			start, _ := slices.BinarySearch(c.postings, uint64(hash)|low)
			matches := c.postings[start:]
			if len(matches) > 0 && matches[0] <= uint64(hash)|high {
				include(matches[0])
				include(matches[sort.Search(len(matches), func(i int) bool { return matches[i] > uint64(hash)|high })-1])
			}
		}
		return c.base + first, c.base + last, found
	}
	start := sort.Search(len(c.postings), func(i int) bool { return c.postings[i]&offsetMask >= low })
	for _, posting := range c.postings[start:] {
		offset := posting & offsetMask
		if offset > high {
			break
		}
		if slices.Contains(hashes, TopicHash(posting-offset)) {
			include(posting)
		}
	}
	return c.base + first, c.base + last, found
}
