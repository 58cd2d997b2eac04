package engine

import (
	"bytes"
	"slices"

	"github.com/tomcast/tomcast/internal/protocol/history"
	"github.com/tomcast/tomcast/internal/protocol/membership"
	"github.com/tomcast/tomcast/internal/protocol/wire"
)

// donorBackoffTicks is how long a donor that failed is not asked again.
const donorBackoffTicks = 4 * TimeoutTicks

// donorRank says how useful a peer is as a donor.
type donorRank int

const (
	rankIneligible donorRank = iota
	rankFallback             // it has more history, but no view
	rankMember
)

// isCaughtUp reports whether this node is a follower that keeps up with an active view.
func (e *Engine) isCaughtUp() bool { return e.canForward() && e.health.stall == wire.NotStalled }

// processedBytes returns the position up to which entries are applied and, at a
// follower, synced.
func (e *Engine) processedBytes() uint64 {
	if e.phase == wire.PhaseActive || e.cfg.InMemory {
		return e.applied.Bytes
	}
	return min(e.applied.Bytes, e.catchUp.syncedBytes)
}

func (e *Engine) fetchMore() {
	c := &e.catchUp
	donor := e.chooseDonor()
	if donor != c.donor && (donor != nil || e.phase != wire.PhaseViewChange) {
		c.setDonor(donor)
	}
	hasBacklog := c.awaitingRestore || e.metadata.Bytes > e.applied.Bytes+2*e.cfg.WindowBytes
	if donor == nil || !c.canFetch() || hasBacklog {
		return
	}
	if e.state.Group == 0 && donor.status.Group != 0 {
		e.state.Group = donor.status.Group // an empty store joins the first group whose history it takes
		e.saveState(nil)
	}
	e.send(donor, c.newFetch(e.metadata.Position, e.phase == wire.PhaseNoView))
}

func (e *Engine) chooseDonor() *peer {
	if e.phase == wire.PhaseViewChange {
		if plan := e.viewChange.plan; plan != nil && e.metadata.Entries < plan.DeliveredPrefix.Entries {
			return e.peers.get(plan.Donor)
		}
	}
	if e.phase != wire.PhaseNoView || e.leaving || len(e.peers.all) == 0 {
		return nil
	}
	best := e.catchUp.donor
	if e.rankDonor(best) == rankIneligible {
		best = nil
	} else if e.catchUp.snapshotSize > 0 {
		return best // changing donors would start the snapshot over
	}
	// Each node starts the search at another peer, which spreads the followers.
	for i := range e.peers.all {
		p := e.peers.all[(uint64(e.self())+uint64(i))%uint64(len(e.peers.all))]
		if e.isBetterDonor(p, best) {
			best = p
		}
	}
	return best
}

// isBetterDonor prefers a member of the latest view that is responsive, and then
// clearly nearer. current may be nil.
func (e *Engine) isBetterDonor(p, current *peer) bool {
	rank, currentRank := e.rankDonor(p), e.rankDonor(current)
	switch {
	case rank != rankMember || currentRank != rankMember:
		return rank > currentRank
	case p.status.Promised != current.status.Promised:
		return p.status.Promised.After(current.status.Promised)
	case (e.ticks < p.avoidUntil) != (e.ticks < current.avoidUntil):
		return e.ticks < current.avoidUntil
	}
	return p.speed.roundTrip() > 0 && meetsChangeThreshold(p.speed.roundTrip(), current.speed.roundTrip())
}

func (e *Engine) rankDonor(p *peer) donorRank {
	if !e.peers.canReplicateWith(p) || e.ticks < p.donorBackoffUntil {
		return rankIneligible
	}
	s, isCurrent := p.status, p == e.catchUp.donor
	switch {
	case s.Group == 0 || s.Stall == wire.DiskStalled && s.Phase != wire.PhaseActive:
		return rankIneligible
	case p.snapshotUnusable:
		return rankFallback // try every other member first
	case s.Phase == wire.PhaseActive && s.Promised != e.state.Installed.Epoch:
		return rankMember
	case isCurrent && s.Phase == wire.PhaseViewChange:
		return rankMember // it will be active again in a moment
	case s.Delivered.Entries <= e.metadata.Entries:
		return rankIneligible
	case e.state.Group == 0 && e.cfg.Mode == wire.ModeVoter:
		return rankIneligible // the group of a node without a view may have been recovered under a new ID
	case e.ticks < e.proposer.noViewSince+TimeoutTicks && !isCurrent:
		return rankIneligible // a view change will probably bring the same entries sooner
	}
	return rankFallback
}

func (e *Engine) onCatchUpEntry(p *peer, frame *wire.CatchUpEntry) {
	c := &e.catchUp
	if !c.isExpected(p, frame.RequestID) || c.installingSnapshot {
		return
	}
	entry := frame.Entry
	if !e.metadata.Timestamp.Before(entry.Timestamp) {
		e.rejectPeer(p, errEntryOutOfOrder)
		return
	}
	c.needsInitialState = false
	if e.undelivered.find(entry.EntryID) == nil {
		// The application gets the entry before the disk does, and may modify the payload.
		logged := *entry
		if !e.cfg.InMemory {
			logged.Body = bytes.Clone(entry.Body)
		}
		e.write(StorageOp{Entry: &logged})
	}
	e.deliver(entry, frame.FullyAcked)
	if entry.Kind == history.NewView {
		e.raisePromise(e.metadata.View.Epoch)
		e.broadcaster.markAllUnsent() // the old view dropped what it had not issued
	}
	if e.metadata.Bytes >= c.syncRequestedBytes+e.cfg.WindowBytes/4 {
		e.syncFetched(StorageOp{})
	}
}

func (e *Engine) onSnapshotChunk(p *peer, frame *wire.SnapshotChunk) {
	c := &e.catchUp
	if !c.isExpected(p, frame.RequestID) || c.installingSnapshot {
		return
	}
	if !c.addChunk(frame) {
		e.rejectPeer(p, errChunkOutOfOrder)
		return
	}
	if c.installingSnapshot && e.stateCheck.recordPeerSnapshot(frame.Confirmed) {
		e.saveState(nil) // first, so that a crash cannot leave the snapshot without it
	}
	e.syncFetched(StorageOp{Chunk: frame})
}

// syncFetched syncs what has been fetched so far, which lets more be sent.
func (e *Engine) syncFetched(op StorageOp) {
	c, position := &e.catchUp, e.metadata.Bytes
	c.unsyncedResponses++
	c.syncRequestedBytes = position
	e.writeAndSync(op, func() {
		c.unsyncedResponses--
		c.syncedBytes = position
		e.reportProgress()
		e.needsEvaluation = e.needsEvaluation || !c.streaming
	})
}

// syncFollowedEntries runs at each tick. An idle voter also syncs periodically,
// so that the members can see when a slow disk has recovered.
func (e *Engine) syncFollowedEntries() {
	c := &e.catchUp
	isProbeDue := e.cfg.Mode == wire.ModeVoter && e.ticks%TimeoutTicks == 0
	if c.streaming && c.unsyncedResponses == 0 && (e.metadata.Bytes > c.syncRequestedBytes || isProbeDue) {
		e.syncFetched(StorageOp{})
	}
}

func (e *Engine) onFetchDone(p *peer, frame *wire.FetchDone) {
	c := &e.catchUp
	if !c.isExpected(p, frame.RequestID) {
		return
	}
	e.needsEvaluation = true
	c.streaming = frame.Result == wire.FetchStreaming
	c.outstanding = c.streaming
	switch {
	case frame.Result == wire.FetchForked && (e.phase == wire.PhaseViewChange || p.status.Phase == wire.PhaseActive):
		e.haltForked(p.id)
	case frame.Result == wire.FetchForked:
		e.markForked(p)
	case frame.Result == wire.FetchFailed:
		e.backOffDonor(p, errDonorRead)
	case c.snapshotSize == 0:
		e.syncFetched(StorageOp{})
	}
	if c.streaming {
		// Whatever the previous stream carried may be lost.
		e.broadcaster.markAllUnsent()
		e.reads.restart()
		e.stalls.stopWatching()
		if !e.live && e.cfg.HasAppliedMessages {
			e.reads.caughtUpRound = e.reads.request() // the upstream may lack what other members have delivered
		}
		e.live = true
	}
}

func (e *Engine) backOffDonor(p *peer, err error) {
	e.emit(Event{Kind: EventDonorFailed, Peer: p.id, Err: err})
	p.donorBackoffUntil = e.ticks + donorBackoffTicks
	e.catchUp.setDonor(nil)
	e.exitView(CauseFault, p.id)
}

func (e *Engine) onSnapshotInstalled(result WriteResult) {
	c := &e.catchUp
	c.installingSnapshot = false
	c.resetSnapshot()
	e.needsEvaluation = true
	if result.Rejected != nil {
		if c.donor != nil {
			e.onSnapshotRejected(c.donor, result)
		}
		return
	}
	e.updateAckWatermarks()
	e.metadata = result.Installed
	c.needsInitialState = false
	c.installedEntries = e.metadata.Entries
	c.awaitingRestore = true
	e.consistency.recordPosition(e.metadata.Position)
	e.groupClock.observe(microsToDuration(e.metadata.UnixMicros), e.now)
	e.streams.reset(e.metadata.Position)
	e.trimUndelivered()
	e.raisePromise(e.metadata.View.Epoch)
	e.stateCheck.recordInstalledSnapshot(e.metadata.Entries)
	e.saveState(nil)
	e.queueDelivery(Delivery{Type: DeliverSnapshot})
	e.broadcaster.recordSnapshot(e.self(), e.metadata, e.completeWithoutEntry)
}

// onSnapshotRejected tries another donor, and halts once no member has a usable snapshot.
func (e *Engine) onSnapshotRejected(donor *peer, result WriteResult) {
	donor.snapshotUnusable = result.Unusable
	e.backOffDonor(donor, result.Rejected)
	isUntried := func(member membership.Voter) bool {
		p := e.peers.get(member.Process)
		return p == nil || !p.snapshotUnusable
	}
	if donor.status.Phase == wire.PhaseActive && !slices.ContainsFunc(donor.status.Members, isUntried) {
		e.halt(result.Rejected)
	}
}
