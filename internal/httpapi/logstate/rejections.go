package logstate

import (
	"slices"
	"sort"
	"time"

	"github.com/tomcast/tomcast/tomcast"
)

// Result is how a post with topics was decided. Its values are stored data.
type Result uint8

// The results.
const (
	Accepted Result = iota
	ConditionFailed
	TopicsFull
	// Forgotten means that retention has dropped the result, and that its key, if any, is past its TTL.
	Forgotten
)

// keyClass is 0 for a post without a key. Otherwise the key's TTL is at most the class's.
type keyClass uint8

const maxKeyClass = 11

// This fails to compile unless the last class covers every TTL.
const _ = uint64(tomcast.DefaultKeyTTL<<(maxKeyClass-1) - tomcast.MaxKeyTTL)

func classifyKey(key tomcast.Key) keyClass {
	if key.Name == "" {
		return 0
	}
	class := keyClass(1)
	for class < maxKeyClass && class.getTTL() < key.TTL {
		class++
	}
	return class
}

func (c keyClass) getTTL() time.Duration { return tomcast.DefaultKeyTTL << (c - 1) }

// rejection is a post that has its indexes in the log, but that readers are not shown.
type rejection struct {
	index uint64
	// actualLastIndex is the topic's, if the condition failed.
	actualLastIndex uint64
	timeMicros      int64
	count           uint32
	result          Result
	class           keyClass
}

// rejectionTable keeps a rejection while the log has it, and while the group promises to
// retain its key. Elements of list are never overwritten, so a copy of the struct is a snapshot.
type rejectionTable struct {
	list []rejection // in order of index
	// forgottenIndexes is, for each class, the highest index whose rejection has been dropped. The
	// keys of a class expire in order, so any earlier one that the group still knows has expired too.
	forgottenIndexes [maxKeyClass + 1]uint64
}

// find returns the rejection that includes index, or nil.
func (t *rejectionTable) find(index uint64) *rejection {
	position := sort.Search(len(t.list), func(i int) bool { return t.list[i].index > index }) - 1
	if position < 0 || index-t.list[position].index >= uint64(t.list[position].count) {
		return nil
	}
	return &t.list[position]
}

// prune drops the rejections that neither a reader nor a retry needs.
func (t *rejectionTable) prune(droppedIndex uint64, now time.Time) {
	var kept []rejection
	keyedCount := 0
	for _, r := range slices.Backward(t.list) {
		isNeeded := r.index+uint64(r.count)-1 > droppedIndex
		if r.class != 0 {
			keyedCount++
			isNeeded = isNeeded || keyedCount <= tomcast.KeyWindow || now.Sub(time.UnixMicro(r.timeMicros)) <= r.class.getTTL()
		}
		if isNeeded {
			kept = append(kept, r)
		} else {
			t.forgottenIndexes[r.class] = max(t.forgottenIndexes[r.class], r.index)
		}
	}
	slices.Reverse(kept)
	t.list = kept
}
