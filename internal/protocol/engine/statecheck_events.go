package engine

import (
	"cmp"
	"time"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/protocol/membership"
	"github.com/tomcast/tomcast/internal/protocol/wire"
)

// Capture describes the application's state at a Checkpoint or StateCheck entry.
type Capture struct {
	Position membership.Position
	// SnapshotBytes is the size of the snapshot that was stored, or 0 if none was.
	SnapshotBytes uint64
	// Digest has only Schema and Sum set. It is nil if the application gives none.
	Digest *wire.StateDigest
	// Cost is the time that a StateCheck takes, or 0 if this was not measured.
	Cost time.Duration
}

// RequestCheckpoint has this node propose a Checkpoint once it is a member.
func (e *Engine) RequestCheckpoint() {
	e.stateCheck.checkpointRequested = true
	e.needsEvaluation = true
}

// InitialStateStored reports the digest, which may be nil, of the state that the
// application was opened with. It must precede Restored.
func (e *Engine) InitialStateStored(digest *wire.StateDigest) {
	if digest != nil {
		digest.AppVersion = e.cfg.AppVersion
	}
	e.stateCheck.initialDigest = digest
	e.state.Verification.HasDigests = digest != nil
}

// Verification returns the result of the state comparisons so far.
func (e *Engine) Verification() membership.Verification { return e.state.Verification }

// StateCaptured reports a snapshot or a state check.
func (e *Engine) StateCaptured(capture Capture) {
	c, entries := &e.stateCheck, capture.Position.Entries
	if entries < e.catchUp.installedEntries {
		return // a peer's snapshot has replaced that state
	}
	if capture.Cost > 0 {
		c.costs = [2]time.Duration{cmp.Or(c.costs[1], capture.Cost), capture.Cost}
	}
	if capture.SnapshotBytes > 0 {
		c.snapshotBytes = capture.SnapshotBytes
		if c.isSeedPending() {
			c.verification.MinSeedEntries = entries
			e.saveState(nil)
		}
	}
	c.verification.HasDigests = capture.Digest != nil
	if capture.Digest == nil {
		e.confirmState(entries, capture.Position.Index)
		return
	}
	own := *capture.Digest
	own.Entries = entries
	own.Index = capture.Position.Index
	own.AppVersion = e.cfg.AppVersion
	own.Derived = c.verification.Derived
	c.digests = c.digests.with(&own)
	e.heartbeat.scheduleForAll()
	e.evaluateDigests(&own)
}

func (e *Engine) onPeerDigest(p *peer) {
	digest, latest := p.status.Digest, p.digests.latest()
	if digest == nil || p.forked || p.status.Mode != wire.ModeVoter || latest != nil && *latest == *digest {
		return
	}
	p.digests = p.digests.with(digest)
	if own := e.stateCheck.digests.findComparable(digest); own != nil {
		e.evaluateDigests(own)
	}
}

func (e *Engine) evaluateDigests(own *wire.StateDigest) {
	if own.Entries < e.state.Verification.ConfirmedEntries {
		return
	}
	voters := e.metadata.View.Voters
	reports := map[clock.ProcessID]*wire.StateDigest{}
	for _, voter := range voters {
		p := e.peers.get(voter.Process)
		if voter == e.state.Self {
			reports[voter.Process] = own
		} else if p != nil && p.status != nil && p.status.Self == voter && p.digests.findComparable(own) != nil {
			reports[p.id] = p.digests.findComparable(own)
			if reports[p.id].Sum != own.Sum {
				e.emit(Event{Kind: EventStateDiffers, Peer: p.id, Index: own.Index})
			}
		}
	}
	result, majority := compareDigests(own, reports, voters)
	switch {
	case result == digestConfirmed:
		e.confirmState(own.Entries, own.Index)
	case result == digestPending || own.Entries == e.state.Verification.ConfirmedEntries:
	default:
		e.state.Verification.Outvoted = result == digestOutvoted
		if e.stateCheck.recordDispute(own.Entries) || result != digestDisputed {
			e.saveState(nil)
		}
		if result != digestDisputed {
			e.halt(&DivergedError{Index: own.Index, Majority: majority})
		}
	}
}

func (e *Engine) confirmState(entries, index uint64) {
	before := e.state.Verification
	if e.stateCheck.recordConfirmation(entries) {
		e.emit(Event{Kind: EventStateConfirmed, Index: index})
	}
	if e.state.Verification != before {
		e.write(e.buildStateOp())
	}
}
