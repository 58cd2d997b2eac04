package logstate

import (
	"bytes"
	"strings"
	"sync"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/tidwall/btree"

	"github.com/tomcast/tomcast/internal/httpapi"
	"github.com/tomcast/tomcast/tomcast"
)

// State is safe for concurrent use. Its answers cover every index that the node has applied.
type State struct {
	maxTopics, maxChunks int

	mu sync.RWMutex
	contents
}

// contents is what a snapshot holds. The topics are the same on every node. The index
// and the rejections depend on the node's retention, and never decide a post.
type contents struct {
	topics *btree.Map[string, topicBounds]
	// lastForgetIndex is where a topic was last forgotten.
	lastForgetIndex uint64
	// digest is the sum of the topics' hashes.
	digest uint64

	index      topicIndex
	rejections rejectionTable
	// prunedIndex is the last index whose rejection may have been dropped.
	prunedIndex uint64
}

// topicBounds are a topic's first index since it was last forgotten, and its last.
type topicBounds struct{ first, last uint64 }

func (b topicBounds) hash(name string) uint64 { return (xxhash.Sum64String(name) | 1) * b.last }

// New returns an empty state. Beyond maxIndexBytes it stops indexing the oldest messages.
func New(maxTopics int, maxIndexBytes int64) *State {
	return &State{maxTopics: maxTopics, maxChunks: int(max(maxIndexBytes/chunkBytes, 1)), contents: newContents()}
}

func newContents() contents { return contents{topics: new(btree.Map[string, topicBounds])} }

// Apply is a [tomcast.Config.Deliver]. It ignores the payloads that are not about topics.
func (s *State) Apply(m tomcast.Message) {
	if !bytes.HasPrefix(m.Payload, []byte(marker)) {
		return
	}
	if name, isForget := bytes.CutPrefix(m.Payload, []byte(forgetPrefix)); isForget {
		s.forgetTopic(string(name), m.Index)
		return
	}
	h, hasTopics := parseHeader(m.Payload)
	if hasTopics && h.count > 0 && h.count <= tomcast.MaxBatch {
		s.applyPost(&m, &h)
	}
}

func (s *State) forgetTopic(name string, index uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	bounds, existed := s.topics.Delete(name)
	if existed {
		s.digest -= bounds.hash(name)
		s.lastForgetIndex = index
	}
}

// applyPost applies all the messages of a post, whose first is m. The group delivers them together.
func (s *State) applyPost(m *tomcast.Message, h *header) {
	names := make([]string, 0, httpapi.MaxTopicsPerMessage)
	for name := range bytes.SplitSeq(h.content[:h.listBytes], []byte(",")) {
		names = append(names, string(name))
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	result, actualLastIndex := s.decidePost(names, h)
	if result != Accepted {
		s.rejections.list = append(s.rejections.list, rejection{
			index: m.Index, count: uint32(h.count), result: result, actualLastIndex: actualLastIndex,
			timeMicros: m.GroupTime.UnixMicro(), class: keyClass(h.keyClass),
		})
		return
	}
	hashes := make([]TopicHash, 0, httpapi.MaxTopicsPerMessage)
	last := m.Index + h.count - 1
	for _, name := range names {
		s.extendTopic(name, topicBounds{first: m.Index, last: last})
		hashes = append(hashes, HashTopic(name))
	}
	for index := m.Index; index <= last; index++ {
		for _, hash := range hashes {
			s.index.addPosting(hash, index)
		}
	}
	if len(s.index.chunks) > s.maxChunks {
		s.index.dropChunks(0, s.maxChunks)
	}
}

func (s *State) decidePost(names []string, h *header) (result Result, actualLastIndex uint64) {
	if h.hasCondition != 0 {
		bounds, _ := s.topics.Get(names[0])
		if bounds.last != h.lastIndex {
			return ConditionFailed, bounds.last
		}
	}
	freeSlots := s.maxTopics - s.topics.Len()
	if len(names) <= freeSlots {
		return Accepted, 0
	}
	for _, name := range names {
		_, exists := s.topics.Get(name)
		if !exists {
			freeSlots--
		}
	}
	if freeSlots < 0 {
		return TopicsFull, 0
	}
	return Accepted, 0
}

func (c *contents) extendTopic(name string, bounds topicBounds) {
	previous, exists := c.topics.Get(name)
	if exists {
		bounds.first = previous.first
	}
	c.topics.Set(name, bounds)
	c.digest += bounds.hash(name) - previous.hash(name)
}

// GetResult returns how the post with topics at index was decided, and the topic's
// last index at that point if its condition failed.
func (s *State) GetResult(index uint64, key tomcast.Key) (result Result, actualLastIndex uint64) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	r := s.rejections.find(index)
	switch {
	case r != nil:
		return r.result, r.actualLastIndex
	case index <= s.rejections.forgottenIndexes[classifyKey(key)]:
		return Forgotten, 0
	}
	return Accepted, 0
}

// IsRejected reports whether readers must not see the message with topics at index.
// The answer is valid if PrunedIndex is below index afterwards.
func (s *State) IsRejected(index uint64) bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.rejections.find(index) != nil
}

// PrunedIndex returns the last index that the state no longer describes.
func (s *State) PrunedIndex() uint64 {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.prunedIndex
}

// Prune frees what describes only the indexes up to droppedIndex, which the log no
// longer has. now is the group time.
func (s *State) Prune(droppedIndex uint64, now time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if droppedIndex > s.prunedIndex {
		s.prunedIndex = droppedIndex
		s.index.dropChunks(droppedIndex, s.maxChunks)
		s.rejections.prune(droppedIndex, now)
	}
}

// FindSpan returns the next range of indexes above after, and up to end, that may have
// messages of the topics. No such message lies between after and first. after must be below end.
func (s *State) FindSpan(hashes []TopicHash, after, end uint64) (first, last uint64, found bool) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.index.findSpan(hashes, after, end)
}

// FindLast returns the highest index up to end that may have a message of the topics, or 0.
func (s *State) FindLast(hashes []TopicHash, end uint64) uint64 {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.index.findLast(hashes, end)
}

// MayHaveMessages returns false if none of the topics had a message above after and
// up to end. It needs no index, so it also answers for a range that retention has dropped.
func (s *State) MayHaveMessages(names []string, after, end uint64) bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for _, name := range names {
		bounds, exists := s.topics.Get(name)
		endedBefore := exists && bounds.last <= after
		beganLater := s.lastForgetIndex <= after && (!exists || bounds.first > end)
		if !endedBefore && !beganLater {
			return true
		}
	}
	return false
}

// GetLastIndex returns the index of a topic's last message, or 0.
func (s *State) GetLastIndex(name string) uint64 {
	s.mu.RLock()
	defer s.mu.RUnlock()
	bounds, _ := s.topics.Get(name)
	return bounds.last
}

// TopicCount returns the number of topics that count against the limit.
func (s *State) TopicCount() int {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.topics.Len()
}

// ListTopics returns up to limit topics whose names have prefix and sort above after. limit must be positive.
func (s *State) ListTopics(prefix, after string, limit int) httpapi.TopicPage {
	s.mu.RLock()
	defer s.mu.RUnlock()
	page := httpapi.TopicPage{Topics: []httpapi.Topic{}}
	s.topics.Ascend(max(prefix, after+"\x00"), func(name string, bounds topicBounds) bool {
		if !strings.HasPrefix(name, prefix) {
			return false
		}
		if len(page.Topics) == limit {
			page.Next = page.Topics[limit-1].Name
			return false
		}
		page.Topics = append(page.Topics, httpapi.Topic{Name: name, LastIndex: bounds.last})
		return true
	})
	return page
}
