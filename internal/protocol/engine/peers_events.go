package engine

import "github.com/tomcast/tomcast/internal/protocol/wire"

func (e *Engine) onPeerLost(p *peer, cause Cause) {
	if e.members().HasProcess(p.id) {
		e.exitView(cause, p.id)
	}
	if e.catchUp.donor == p {
		e.catchUp.setDonor(nil)
	}
	p.up = false
	p.fetch = nil
	p.stream = nil
	p.forwards = forwardQueue{}
	p.read = followerRead{}
	e.updateCommonCapabilities()
	e.needsEvaluation = true
}

// closeLink is also how a timeout is handled: the connection that follows
// replaces a half-open one.
func (e *Engine) closeLink(p *peer, cause Cause) {
	if p.up {
		e.out.CloseLinks = append(e.out.CloseLinks, p.id)
		e.onPeerLost(p, cause)
	}
}

// rejectPeer closes the link to a peer whose frame no correct node would send.
func (e *Engine) rejectPeer(p *peer, err error) {
	e.emit(Event{Kind: EventInvalidFrame, Peer: p.id, Err: err})
	e.closeLink(p, CauseFault)
}

func (e *Engine) onStatus(p *peer, status *wire.Status) {
	if status.Self.Process != p.id {
		e.rejectPeer(p, errStatusSender)
		return
	}
	isFirst := p.status == nil
	wasOtherGroup := !isFirst && e.peers.isOtherGroup(p)
	p.status = status
	p.speed.recordHeartbeat(status, e.now, p.timeout/TimeoutTicks)
	p.wallOffset = status.WallClock - e.now
	if capabilities := status.Capabilities; capabilities != nil {
		p.capabilities = capabilities.Own
		p.commonCapabilities = capabilities.Common
	}
	if isFirst {
		e.updateCommonCapabilities()
	}
	// Evaluating for each heartbeat of each non-voter would take quadratic time.
	if isFirst || status.Mode == wire.ModeVoter {
		e.needsEvaluation = true
	}
	if status.Upstream != e.self() {
		p.stream = nil
	}
	if !e.peers.isOtherGroup(p) {
		e.onGroupStatus(p)
	} else if !wasOtherGroup {
		e.emit(Event{Kind: EventOtherGroup, Peer: p.id})
	}
	e.checkMember(p)
}

// onGroupStatus handles a heartbeat from a node of this node's group.
func (e *Engine) onGroupStatus(p *peer) {
	status := p.status
	e.checkOwnStore(p)
	e.checkHistory(p)
	e.onPeerDigest(p)
	if status.CaughtUp && !p.hasCaughtUp {
		p.hasCaughtUp = true
		e.stateCheck.changed = true // its state has yet to be compared, even in an idle group
	}
	if !p.forked {
		e.knownApplied = max(e.knownApplied, status.KnownApplied)
	}
	if status.Phase == wire.PhaseActive && status.Installed.After(e.state.Installed.Epoch) {
		e.health.recordNewerView(e.ticks)
	}
	if e.phase == wire.PhaseNoView && status.Installed == e.state.Installed.Epoch && status.Established {
		e.state.Established = true
	}
}

// checkMember exits the view or view change if p is a member that has left it.
func (e *Engine) checkMember(p *peer) {
	voter, isMember := e.members().Find(p.id)
	if !isMember {
		return
	}
	status := p.status
	hasExited := status.Promised.After(e.state.Promised) || status.Promised == e.state.Promised && status.Phase == wire.PhaseNoView
	switch {
	case status.Leaving:
		e.exitView(CauseLeft, p.id)
	case !e.peers.reaches(voter):
		e.exitView(CauseFault, p.id)
	case hasExited && status.InBackoff:
		e.exitView(CauseSlow, p.id)
	case hasExited:
		e.exitView(CauseSuperseded, p.id)
	}
}
