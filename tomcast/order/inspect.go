package order

import (
	"encoding/binary"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/tomcast/tomcast/clock"
)

// Now reads the process's clock.
func (c *Core[T]) Now() clock.Time { return c.clock.Now() }

// Len returns the length of the hold-back queue.
func (c *Core[T]) Len() int { return len(c.queue) }

// Last returns the timestamp at the back of the queue, or zero if it is empty.
func (c *Core[T]) Last() clock.Timestamp {
	if len(c.queue) == 0 {
		return clock.Timestamp{}
	}
	return c.queue[len(c.queue)-1].Timestamp
}

// Updates yields the hold-back queue, head first.
func (c *Core[T]) Updates() iter.Seq[Update[T]] {
	return func(yield func(Update[T]) bool) {
		for _, q := range c.queue {
			if !yield(*q.Update) {
				return
			}
		}
	}
}

// Standing is the acknowledgement state of a queued update.
type Standing struct {
	Timestamp clock.Timestamp
	// Acked are the members whose acks count, Early those whose post-dated
	// acks wait for their own updates to arrive, and Missing the others.
	Acked, Early, Missing []clock.ProcessID
	// Own is the condition by which this process acknowledged, if it has.
	Own Condition
	// HeldFor is this process's pending update that withholds its ack, if any.
	HeldFor clock.Timestamp
}

// Standing describes the update at index i of the queue. Standing(0) says
// why the head is waiting. It panics unless 0 <= i < Len().
func (c *Core[T]) Standing(i int) Standing {
	q := c.queue[i]
	own := c.members[q.sender].slot(q.Number)
	s := Standing{Timestamp: q.Timestamp, Own: own.condition}
	if own.withheld {
		s.HeldFor = c.members[c.self].findEarliestExcept(q.Timestamp)
	}
	for rank, id := range c.config.Members {
		switch acks := &c.members[rank].acks; {
		case acks.covers(q.sender, q.Number):
			s.Acked = append(s.Acked, id)
		case acks.coversWhenEffective(q.sender, q.Number):
			s.Early = append(s.Early, id)
		default:
			s.Missing = append(s.Missing, id)
		}
	}
	return s
}

// String describes what the update is waiting for.
func (s Standing) String() string {
	var reasons []string
	for _, id := range s.Missing {
		if id == s.HeldFor.Process {
			reasons = append(reasons, fmt.Sprintf("P%d holds its ack until its own %v is delivered", id, s.HeldFor))
		} else {
			reasons = append(reasons, fmt.Sprintf("no ack from P%d yet", id))
		}
	}
	for _, id := range s.Early {
		reasons = append(reasons, fmt.Sprintf("P%d's ack names an update that has not arrived", id))
	}
	if reasons == nil {
		return fmt.Sprintf("%v has every ack", s.Timestamp)
	}
	return fmt.Sprintf("%v waits: %s", s.Timestamp, strings.Join(reasons, "; "))
}

// Unacknowledged returns how many of the queued updates a member has yet to
// acknowledge.
func (c *Core[T]) Unacknowledged(id clock.ProcessID) (n int) {
	if rank, ok := slices.BinarySearch(c.config.Members, id); ok {
		for _, q := range c.queue {
			if !c.members[rank].acks.covers(q.sender, q.Number) {
				n++
			}
		}
	}
	return n
}

// Clone returns an independent copy, for a search to branch from. The copy
// reports to the given trace function, which may be nil.
func (c *Core[T]) Clone(trace func(clock.Timestamp, Condition)) *Core[T] {
	clone := *c
	clone.config.Trace = trace
	clone.queue = slices.Clone(c.queue)
	clone.unsent = slices.Clone(c.unsent)
	clone.members = slices.Clone(c.members)
	for i := range clone.members {
		m := &clone.members[i]
		m.slots = slices.Clone(m.slots)
		m.acks.counts = slices.Clone(m.acks.counts)
		m.acks.early = slices.Clone(m.acks.early)
	}
	return &clone
}

// AppendState appends bytes that are equal for two cores of one Config only if
// they will behave identically, so that a search can skip states it has seen. The
// clock is left out: add [Core.Now] for as long as anyone may still issue.
func (c *Core[T]) AppendState(b []byte) []byte {
	appendValues := func(values ...uint64) {
		for _, v := range values {
			b = binary.AppendUvarint(b, v)
		}
	}
	appendValues(uint64(len(c.unsent)))
	for _, m := range c.members {
		appendValues(m.delivered, m.stored, uint64(len(m.slots)), uint64(len(m.acks.early)))
		appendValues(m.acks.counts...)
		for _, s := range m.slots {
			appendValues(uint64(s.timestamp.Time))
			if s.withheld {
				b = append(b, 1)
			} else {
				b = append(b, 0)
			}
		}
		for _, a := range m.acks.early {
			appendValues(a.Issued)
			appendValues(a.Counts...)
		}
	}
	return b
}
