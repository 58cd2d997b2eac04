package replica

import (
	"cmp"
	"encoding/binary"
	"iter"
	"time"

	"github.com/tomcast/tomcast/internal/canonical"
)

// Timers is a set of deadlines in replicated state, at most one for each integer or
// string key. It supplies the two methods of a [TimerHandler]. Its operations take
// logarithmic time, and it is snapshotted as an [OrderedMap] is. The zero value is empty.
type Timers[K cmp.Ordered] struct {
	index canonical.Private[timerIndex[K]]
}

// timerIndex is stored, so its field names are data.
type timerIndex[K cmp.Ordered] struct {
	ByKey        OrderedMap[K, timerRank]
	ByRank       OrderedMap[timerRank, K]
	LastSequence uint64
}

// timerRank sorts by deadline, and then by the order of the calls of Set:
//
//	| Unix seconds: 8 bytes | nanoseconds: 4 | sequence number: 8 |
type timerRank string

func newTimerRank(deadline time.Time, sequence uint64) timerRank {
	// Any earlier deadline has passed too, and the zero time would mean "none" to the node.
	seconds := max(deadline.Unix(), 1)
	rank := binary.BigEndian.AppendUint64(make([]byte, 0, 20), uint64(seconds))
	rank = binary.BigEndian.AppendUint32(rank, uint32(deadline.Nanosecond()))
	return timerRank(binary.BigEndian.AppendUint64(rank, sequence))
}

func (r timerRank) deadline() time.Time {
	seconds := binary.BigEndian.Uint64([]byte(r[:8]))
	nanoseconds := binary.BigEndian.Uint32([]byte(r[8:12]))
	return time.Unix(int64(seconds), int64(nanoseconds)).UTC()
}

func (r timerRank) sequence() uint64 { return binary.BigEndian.Uint64([]byte(r[12:])) }

// Len returns the number of timers.
func (t *Timers[K]) Len() int { return t.index.Value.ByKey.Len() }

// Set sets the deadline of key, in place of any that it has.
func (t *Timers[K]) Set(key K, deadline time.Time) {
	index := &t.index.Value
	previous, exists := index.ByKey.Get(key)
	if exists {
		index.ByRank.Delete(previous)
	}
	index.LastSequence++
	rank := newTimerRank(deadline, index.LastSequence)
	index.ByKey.Set(key, rank)
	index.ByRank.Set(rank, key)
}

// Get returns the deadline of key, in UTC.
func (t *Timers[K]) Get(key K) (deadline time.Time, exists bool) {
	rank, exists := t.index.Value.ByKey.Get(key)
	if !exists {
		return time.Time{}, false
	}
	return rank.deadline(), true
}

// Cancel removes the timer of key, and reports whether it existed.
func (t *Timers[K]) Cancel(key K) (existed bool) {
	index := &t.index.Value
	rank, existed := index.ByKey.Get(key)
	if existed {
		index.ByKey.Delete(key)
		index.ByRank.Delete(rank)
	}
	return existed
}

// NextDeadline returns the earliest deadline, or the zero time if there is none.
func (t *Timers[K]) NextDeadline() time.Time {
	rank, exists := t.index.Value.ByRank.entries.MinKey()
	if !exists {
		return time.Time{}
	}
	return rank.deadline()
}

// Expire removes each timer whose deadline is not after now, earliest first, and yields
// its key. The loop may call Set and Cancel. A timer that it sets is not yielded to it.
func (t *Timers[K]) Expire(now time.Time) iter.Seq[K] {
	return func(yield func(K) bool) {
		index := &t.index.Value
		lastSequence := index.LastSequence
		for rank, key := range index.ByRank.All() {
			if rank.deadline().After(now) {
				return
			}
			if rank.sequence() > lastSequence {
				continue
			}
			t.Cancel(key)
			if !yield(key) {
				return
			}
		}
	}
}
