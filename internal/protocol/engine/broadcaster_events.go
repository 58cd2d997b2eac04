package engine

import (
	"github.com/tomcast/tomcast/internal/protocol/history"
	"github.com/tomcast/tomcast/internal/protocol/wire"
)

// maxForwardBytes is how far a follower's queue may exceed its window: by its last
// entry, and by the few entries that the protocol proposes for itself.
const maxForwardBytes = 32 << 20

// CanPropose reports whether this node has a path to the order, with free capacity.
func (e *Engine) CanPropose() bool {
	if e.phase == wire.PhaseActive {
		return (e.activeView.ownTurn || len(e.activeView.forwarders) == 0) && e.canIssue()
	}
	return e.canForward() && e.broadcaster.hasCapacity()
}

// InFlight returns how many of this node's proposals are not yet delivered.
func (e *Engine) InFlight() int { return len(e.broadcaster.pending) }

// Propose sends an entry to be ordered. It stays pending through any number of
// view changes, until it is delivered.
func (e *Engine) Propose(proposal Proposal) {
	e.broadcaster.add(proposal)
	e.sendPending()
}

func (e *Engine) canIssue() bool {
	view := e.activeView
	// With held acks, a second update in flight would only lengthen the queue.
	if !e.cfg.Rule.PostDate && view.window.undeliveredCount > 0 {
		return false
	}
	applied := e.applied.Entries
	for _, p := range view.memberPeers {
		applied = min(applied, p.status.AppliedEntries)
	}
	view.isWindowFull = !view.window.hasCapacity(applied, e.cfg.WindowBytes)
	return !view.isWindowFull && e.throttle.allows(e.metadata.Bytes, e.now)
}

// canForward reports whether this node is streamed the order by a member of the
// view that it last delivered.
func (e *Engine) canForward() bool {
	return e.phase == wire.PhaseNoView && e.catchUp.streaming &&
		e.catchUp.donor.status.Phase == wire.PhaseActive && e.catchUp.donor.status.Promised == e.metadata.View.Epoch
}

// sendPending issues or forwards the proposals that the current path has not carried.
func (e *Engine) sendPending() {
	b := &e.broadcaster
	if !b.hasUnsent() {
		return
	}
	for b.hasUnsent() && e.phase == wire.PhaseActive {
		e.issue(b.takeUnsent(e.self(), e.metadata.Entries))
		e.activeView.ownTurn = false
	}
	for b.hasUnsent() && e.canForward() {
		entry := b.takeUnsent(e.self(), e.metadata.Entries)
		e.send(e.catchUp.donor, &wire.Forward{Epoch: e.metadata.View.Epoch, Entry: &entry})
	}
}

func (e *Engine) onForward(p *peer, frame *wire.Forward) {
	// The follower resends everything once it has delivered the next view's entry.
	// Issuing these as well would put them ahead of earlier ones that were lost.
	if e.phase != wire.PhaseActive || frame.Epoch != e.state.Promised {
		return
	}
	entry := frame.Entry
	switch {
	case entry.Session.Sender != p.id || entry.Kind == history.NewView || p.status.Mode == wire.ModeObserver:
		e.rejectPeer(p, errEntryNotInView)
	case p.forwards.bytes > e.cfg.WindowBytes+maxForwardBytes:
		e.rejectPeer(p, errWindowExceeded)
	default:
		if len(p.forwards.entries) == 0 {
			e.activeView.forwarders = append(e.activeView.forwarders, p)
		}
		p.forwards.push(entry)
	}
}

// issueForwarded issues followers' entries while the window has capacity, one from
// each follower in turn.
func (e *Engine) issueForwarded() {
	view := e.activeView
	for len(view.forwarders) > 0 && e.canIssue() {
		p := view.forwarders[0]
		view.forwarders = view.forwarders[1:]
		if len(p.forwards.entries) > 0 {
			e.issue(*p.forwards.pop())
			view.ownTurn = true
		}
		if len(p.forwards.entries) > 0 {
			view.forwarders = append(view.forwarders, p)
		}
	}
}

// completeWithoutEntry reports to a sender the result of a proposal that this node
// will not see delivered.
func (e *Engine) completeWithoutEntry(completion Completion, result history.Result) {
	if completion != nil {
		e.queueDelivery(Delivery{Type: DeliverCompletion, Completion: completion, Outcome: history.Outcome{Result: result}})
	}
}
