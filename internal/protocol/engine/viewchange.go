package engine

import (
	"slices"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/protocol/history"
	"github.com/tomcast/tomcast/internal/protocol/membership"
	"github.com/tomcast/tomcast/internal/protocol/wire"
)

// maxDeferredOrders bounds the frames kept for a view that this node has yet to
// establish: every member's window, and every member's ack of each update.
const maxDeferredOrders = membership.MaxVoters * membership.MaxVoters * maxInFlight

// viewChange is one attempt at a view, from this node's promise until every
// member has installed it. Its step advances through [wire.Step] in order. It
// ends early when a member exits it or loses a link, or is superseded.
type viewChange struct {
	members       membership.VoterSet
	changesVoters bool
	startedAt     int // tick
	step          wire.Step

	// Set only at the proposer.
	proposal *membership.Proposal
	promises []membership.Promise

	plan *membership.Plan
	// base holds the entries of plan.Undelivered, with nil for each missing one.
	base          entryList
	missingCount  int
	receivedBytes map[clock.ProcessID]uint64 // since each member's last EntryRequest

	installAcks    membership.VoterSet
	deferredOrders []deferredOrder
}

type deferredOrder struct {
	from  *peer
	frame *wire.Order
}

func (c *viewChange) isProposer() bool { return c.proposal != nil }

// addPromise reports whether promise was the last one missing.
func (c *viewChange) addPromise(promise membership.Promise) bool {
	if slices.ContainsFunc(c.promises, func(other membership.Promise) bool { return other.From == promise.From }) {
		return false
	}
	c.promises = append(c.promises, promise)
	return len(c.promises) == len(c.members)
}

func (c *viewChange) setPlan(plan *membership.Plan) {
	c.plan = plan
	c.step = wire.StepFetchingPrefix
}

// beginBase fills the base with the entries that this node holds.
func (c *viewChange) beginBase(held entryList) {
	c.step = wire.StepFetchingBase
	c.base = make(entryList, len(c.plan.Undelivered))
	c.receivedBytes = map[clock.ProcessID]uint64{}
	for i, source := range c.plan.Undelivered {
		c.base[i] = held.find(source.EntryID)
		if c.base[i] == nil {
			c.missingCount++
		}
	}
}

// beginRequest returns the missing entries that a member holds.
func (c *viewChange) beginRequest(holder clock.ProcessID) (ids []membership.EntryID) {
	c.receivedBytes[holder] = 0
	for i, source := range c.plan.Undelivered {
		if c.base[i] == nil && source.Holder == holder {
			ids = append(ids, source.EntryID)
		}
	}
	return ids
}

// addBaseEntry reports whether the entry was missing from the base.
func (c *viewChange) addBaseEntry(from clock.ProcessID, entry *history.Entry) bool {
	if c.step != wire.StepFetchingBase {
		return false
	}
	i, found := slices.BinarySearchFunc(c.plan.Undelivered, entry.Timestamp, func(source membership.EntrySource, timestamp clock.Timestamp) int {
		return source.Timestamp.Compare(timestamp)
	})
	if !found || c.plan.Undelivered[i].EntryID != entry.EntryID || c.base[i] != nil {
		return false
	}
	c.base[i] = entry
	c.missingCount--
	c.receivedBytes[from] += entry.Size()
	return true
}

// addInstallAck reports whether every member has now installed the view.
func (c *viewChange) addInstallAck(member membership.Voter) bool {
	c.installAcks = c.installAcks.With(member)
	return len(c.installAcks) == len(c.members)
}

// deferOrder keeps a frame until the view is established. It reports false at the limit.
func (c *viewChange) deferOrder(from *peer, frame *wire.Order) bool {
	if len(c.deferredOrders) >= maxDeferredOrders {
		return false
	}
	c.deferredOrders = append(c.deferredOrders, deferredOrder{from, frame})
	return true
}
