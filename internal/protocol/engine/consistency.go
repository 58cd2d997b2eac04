package engine

import (
	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/protocol/membership"
)

// recentPositionCount is how many positions are kept to compare peers' with.
const recentPositionCount = 1024

// consistencyChecker holds the evidence for two things that the protocol assumes
// cannot happen: a store that has been rolled back, and histories that differ.
type consistencyChecker struct {
	// fullyAcked is the latest entry that every member of its view is known to hold.
	fullyAcked membership.EntryID
	positions  [recentPositionCount]membership.Position
}

func (c *consistencyChecker) recordFullyAcked(id membership.EntryID) { c.fullyAcked = id }

func (c *consistencyChecker) recordPosition(position membership.Position) {
	c.positions[position.Entries%recentPositionCount] = position
}

// contradicts reports whether this node recently had another history of that length.
func (c *consistencyChecker) contradicts(position membership.Position) bool {
	own := c.positions[position.Entries%recentPositionCount]
	return position.Entries > 0 && own.Entries == position.Entries && own != position
}

// findAckWatermark returns the evidence of how far a process's store has progressed: from
// whichever of views the fully acked entry belongs to, or else from stored.
func (c *consistencyChecker) findAckWatermark(id clock.ProcessID, stored []membership.AckWatermark, views ...*membership.View) membership.AckWatermark {
	for _, view := range views {
		if member, isMember := view.Members.Find(id); isMember && view.Epoch == c.fullyAcked.Epoch {
			return membership.AckWatermark{Voter: member, EntryID: c.fullyAcked}
		}
	}
	for _, watermark := range stored {
		if watermark.Voter.Process == id {
			return watermark
		}
	}
	return membership.AckWatermark{}
}

// isRolledBack reports whether a store, with the given installed epoch and latest
// timestamp, holds less than it was seen to acknowledge.
func isRolledBack(watermark membership.AckWatermark, installed membership.Epoch, latest clock.Timestamp) bool {
	return watermark.Epoch.After(installed) || watermark.Epoch == installed && latest.Before(watermark.Timestamp)
}
