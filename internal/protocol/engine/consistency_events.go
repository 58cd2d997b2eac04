package engine

import (
	"fmt"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/protocol/membership"
	"github.com/tomcast/tomcast/internal/protocol/wire"
)

func (e *Engine) findAckWatermark(id clock.ProcessID) membership.AckWatermark {
	return e.consistency.findAckWatermark(id, e.state.AckWatermarks, &e.state.Installed, &e.metadata.View)
}

// updateAckWatermarks copies the current view's evidence into the stored state, for
// when that view has been replaced.
func (e *Engine) updateAckWatermarks() {
	var watermarks []membership.AckWatermark
	view, _ := e.latestView()
	for _, voter := range view.Voters {
		if watermark := e.findAckWatermark(voter.Process); watermark.Voter == voter {
			watermarks = append(watermarks, watermark)
		}
	}
	e.state.AckWatermarks = watermarks
}

// checkOwnStore acts on what a peer knows about this node's store. That comes with
// the first heartbeat, and so before this node can promise the peer anything.
func (e *Engine) checkOwnStore(p *peer) {
	if former := p.status.FormerVoter; former != nil && former.Voter == e.state.Self {
		if former.Removed {
			e.halt(ErrRemoved)
		} else {
			e.resetVoterIdentity(Event{Kind: EventStoreReplaced, Peer: p.id})
		}
	}
	watermark := p.status.AckWatermark
	if watermark.Voter == e.state.Self && isRolledBack(watermark, e.state.Installed.Epoch, e.latestTimestamp()) {
		e.resetVoterIdentity(Event{Kind: EventStoreRolledBack, Peer: p.id})
	}
}

// latestTimestamp returns the latest timestamp that this node holds.
func (e *Engine) latestTimestamp() clock.Timestamp {
	switch {
	case e.phase == wire.PhaseActive && e.activeView.core.Len() > 0:
		return e.activeView.core.Last()
	case len(e.undelivered) > 0:
		return e.undelivered[len(e.undelivered)-1].Timestamp
	}
	return e.metadata.Timestamp
}

// resetVoterIdentity relinquishes this store's vote, which rests on promises that it
// may have lost. It rejoins as a new store.
func (e *Engine) resetVoterIdentity(reason Event) {
	e.emit(reason)
	e.exitView(CauseFault, e.self())
	e.state.ResetIdentity(membership.StoreID(e.newRandomID()))
	e.undelivered = nil
	e.saveState(nil)
}

// checkHistory compares a peer's history with this node's. Where they differ the
// two will not work together, and the one that the group continues without halts.
func (e *Engine) checkHistory(p *peer) {
	s := p.status
	// A later view's entry makes a history longer, unless it has lost entries.
	isLaterButNotLonger := s.Phase == wire.PhaseActive && s.Installed.After(e.metadata.View.Epoch) && s.Delivered.Entries <= e.metadata.Entries
	if s.Forked || isLaterButNotLonger || e.consistency.contradicts(s.Delivered) ||
		s.DeliveredAsMember.Counter != 0 && e.metadata.Contradicts(s.Self, s.DeliveredAsMember, s.Delivered.Entries) {
		e.markForked(p)
	}
	if p.forked && s.Phase == wire.PhaseActive && !s.Members.Has(e.state.Self) && e.phase != wire.PhaseActive {
		e.haltForked(p.id)
	}
}

func (e *Engine) markForked(p *peer) {
	if !p.forked {
		e.emit(Event{Kind: EventHistoryDiffers, Peer: p.id})
	}
	p.forked = true
}

func (e *Engine) haltForked(other clock.ProcessID) {
	e.halt(fmt.Errorf("%w: node %d does not share it up to index %d", ErrForked, other, e.metadata.Index))
}
