package order

import (
	"slices"

	"github.com/tomcast/tomcast/clock"
)

// HasAcknowledged reports whether the acks of the member id count for every queued
// update up to the given timestamp. With post-dated acks, a member for which this
// stays false is the one that delivery waits for.
func (c *Core[T]) HasAcknowledged(id clock.ProcessID, upTo clock.Timestamp) bool {
	rank, isMember := slices.BinarySearch(c.config.Members, id)
	if !isMember {
		return false
	}
	for _, q := range c.queue {
		if upTo.Before(q.Timestamp) {
			break
		}
		if !c.members[rank].acks.covers(q.sender, q.Number) {
			return false
		}
	}
	return true
}
