package engine

import (
	"time"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/protocol/history"
	"github.com/tomcast/tomcast/internal/protocol/membership"
	"github.com/tomcast/tomcast/internal/protocol/wire"
	"github.com/tomcast/tomcast/tomcast/order"
)

// The life of an entry in an active view:
//
//  1. Propose gives it to the broadcaster, and issue stamps it, at this node or at
//     the upstream to which this node forwards it.
//  2. advanceOrdering sends it to the other members, where onOrder receives it.
//  3. Each member stores it, and acknowledges it once it is synced.
//  4. With every ack in, advanceOrdering calls deliver.

// activeView is an established view that this node has not exited.
type activeView struct {
	core          *order.Core[*history.Entry]
	otherMembers  []clock.ProcessID
	memberPeers   []*peer           // the same nodes
	otherVoters   []clock.ProcessID // members or not
	establishedAt int               // tick
	window        sendWindow
	// isWindowFull means that the window refused the last update that was to be issued.
	isWindowFull bool
	// forwarders are the followers that have entries queued here, in turn order.
	forwarders []*peer
	// ownTurn lets this node issue one update of its own before their next.
	ownTurn bool

	// head has been first in the hold-back queue since headSince, to the nearest tick.
	head      clock.Timestamp
	headSince time.Duration
}

// sampleHeadAge returns how long the head of the hold-back queue has been there. It is
// sampled at each tick, so that delivery itself does no such work.
func (v *activeView) sampleHeadAge(now time.Duration) time.Duration {
	for update := range v.core.Updates() {
		if update.Timestamp != v.head {
			v.head = update.Timestamp
			v.headSince = now
		}
		return now - v.headSince
	}
	return 0
}

// issue stamps a copy of entry, and sends it before this node's own sync, which
// then runs in parallel with the other members'.
func (e *Engine) issue(entry history.Entry) {
	view := e.activeView
	entry.UnixMicros = e.GroupTime()
	update := view.core.Issue(&entry)
	entry.EntryID = membership.EntryID{Epoch: e.state.Promised, Timestamp: update.Timestamp}
	view.window.recordIssued(entry.Size())
	e.storeUpdate(&entry, update.Number)
}

func (e *Engine) onOrder(p *peer, frame *wire.Order) {
	if frame.Epoch != e.state.Promised {
		return // whatever matters of an older view is in a later view's base
	}
	switch e.phase {
	case wire.PhaseActive:
		e.receiveOrder(p, frame)
	case wire.PhaseViewChange:
		// The sender has had every InstallAck before this node has.
		if !e.viewChange.deferOrder(p, frame) {
			e.rejectPeer(p, errWindowExceeded)
		}
	}
}

func (e *Engine) receiveOrder(p *peer, frame *wire.Order) {
	message := order.Message[*history.Entry]{From: p.id, Sent: frame.Sent, Ack: frame.Ack}
	entry := frame.Entry
	if entry != nil {
		if entry.Epoch != frame.Epoch || entry.Kind == history.NewView || !e.metadata.Timestamp.Before(entry.Timestamp) {
			e.rejectPeer(p, errEntryNotInView)
			return
		}
		message.Update = &order.Update[*history.Entry]{Timestamp: entry.Timestamp, Number: frame.Number, Body: entry}
	}
	err := e.activeView.core.Receive(message)
	if err != nil {
		e.rejectPeer(p, err)
	} else if entry != nil {
		e.storeUpdate(entry, frame.Number)
	}
}

// advanceOrdering sends and delivers all that the ordering core allows.
func (e *Engine) advanceOrdering() {
	view := e.activeView
	for progressed := true; progressed; {
		e.issueForwarded()
		for message, ok := view.core.Send(); ok; message, ok = view.core.Send() {
			frame := &wire.Order{Epoch: e.state.Promised, Sent: message.Sent, Ack: message.Ack}
			if message.Update != nil {
				frame.Number = message.Update.Number
				frame.Entry = message.Update.Body
			}
			e.multicast(view.otherMembers, frame)
		}
		progressed = false
		for update, ok := view.core.Deliver(); ok; update, ok = view.core.Deliver() {
			e.deliver(update.Body, true)
			if update.Timestamp.Process == e.self() {
				view.window.recordDelivered(e.metadata.Entries, update.Body.Size())
			}
			progressed = true // this may have released a held ack
		}
		if e.isCheckpointDue() {
			e.Propose(Proposal{Kind: history.Checkpoint})
			progressed = true
		}
	}
}

// deliver appends an entry to the history. Its log write must already be requested.
// fullyAcked says that every member of its view is known to have acknowledged it.
func (e *Engine) deliver(entry *history.Entry, fullyAcked bool) {
	if entry.Kind == history.NewView {
		e.updateAckWatermarks() // while the members of the previous view are known
	}
	if fullyAcked {
		e.consistency.recordFullyAcked(entry.EntryID)
	}
	if !e.metadata.VotersFinal || entry.Kind != history.Messages {
		e.needsEvaluation = true
	}
	delivered, outcome := e.metadata.Apply(entry)
	e.write(StorageOp{Deliver: delivered, FullyAcked: fullyAcked})
	e.consistency.recordPosition(delivered.After)
	e.groupClock.observe(microsToDuration(delivered.After.UnixMicros), e.now)
	e.streams.append(delivered, fullyAcked)
	e.stateCheck.recordDelivery(delivered, e.now)

	delivery := Delivery{Delivered: delivered, Outcome: outcome, Replay: !e.live && delivered.After.Entries <= e.knownApplied}
	if entry.Sender() == e.self() {
		delivery.Completion = e.broadcaster.recordDelivery(entry, outcome.Result)
	}
	if entry.Kind == history.Checkpoint && !delivered.Duplicate {
		delivery.Checkpoint = e.metadata.Freeze()
	}
	e.queueDelivery(delivery)
	e.trimUndelivered()
}

// trimUndelivered drops the entries that delivery has passed. The rest may be the
// last copy of an entry delivered elsewhere, until a later view is delivered.
func (e *Engine) trimUndelivered() {
	e.retired = nil
	e.undelivered = e.undelivered.after(e.metadata.Timestamp)
	if len(e.undelivered) > 0 && e.metadata.View.Epoch.After(e.state.Installed.Epoch) {
		e.undelivered = nil
	}
}
