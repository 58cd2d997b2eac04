package order

import (
	"slices"

	"github.com/tomcast/tomcast/clock"
)

// member is this process's record of one member: its updates, and its acks.
type member struct {
	delivered uint64 // count of its updates that are delivered
	received  uint64 // count received without a gap
	stored    uint64 // count on disk
	slots     []slot // its updates from number delivered+1; zero until received
	acks      ackTracker
}

// slot is this process's ack decision for one undelivered update.
type slot struct {
	timestamp clock.Timestamp
	condition Condition
	withheld  bool
}

func (m *member) slot(number uint64) *slot { return &m.slots[number-m.delivered-1] }

func (m *member) hasReceived(number uint64) bool {
	return number <= m.received || number-m.delivered <= uint64(len(m.slots)) && !m.slot(number).timestamp.IsZero()
}

func (m *member) canAccept(number uint64) bool {
	return !m.hasReceived(number) && number-m.delivered <= MaxAhead
}

func (m *member) recordUpdate(number uint64, t clock.Timestamp) {
	for uint64(len(m.slots)) < number-m.delivered {
		m.slots = append(m.slots, slot{})
	}
	m.slot(number).timestamp = t
	for m.hasReceived(m.received + 1) {
		m.received++
	}
}

func (m *member) removeDelivered() {
	m.delivered++
	m.slots = m.slots[1:]
}

// findEarliestExcept returns the member's earliest undelivered update other than t.
func (m *member) findEarliestExcept(t clock.Timestamp) clock.Timestamp {
	for _, s := range m.slots {
		if s.timestamp != t {
			return s.timestamp
		}
	}
	return clock.Timestamp{}
}

// ackTracker holds one member's acks. Being counts, they can arrive before the
// updates that they cover.
type ackTracker struct {
	counts []uint64 // effective acks, by the sender's index
	// early holds post-dated acks that name updates not yet received.
	// All are kept: letting each displace the last could starve the head.
	early []*Ack
}

// add records an ack, which may be nil, and makes effective every ack that
// names no more than the updates received from this member.
func (t *ackTracker) add(ack *Ack, received uint64) {
	if ack != nil {
		t.early = append(t.early, ack)
	}
	t.early = slices.DeleteFunc(t.early, func(a *Ack) bool {
		if a.Issued > received {
			return false
		}
		for i, n := range a.Counts {
			t.counts[i] = max(t.counts[i], n)
		}
		return true
	})
}

func (t *ackTracker) covers(sender int, number uint64) bool { return t.counts[sender] >= number }

func (t *ackTracker) coversWhenEffective(sender int, number uint64) bool {
	return slices.ContainsFunc(t.early, func(a *Ack) bool { return a.Counts[sender] >= number })
}
