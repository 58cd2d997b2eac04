package engine

import "github.com/tomcast/tomcast/internal/protocol/wire"

// stalledMemberTicks is how long a view change waits for a member that reports a stall.
const stalledMemberTicks = 5 * TimeoutTicks

// ReportCorruption reports that a read found corruption in this node's files. Once
// the group can do without the store, the engine halts with [ErrRebuild].
func (e *Engine) ReportCorruption() {
	if !e.health.corrupt {
		e.health.corrupt = true
		e.health.corruptSince = e.ticks
	}
}

func (e *Engine) checkHealth() {
	h := &e.health
	h.tick(e.ticks, progressSample{e.syncs.requested, e.syncs.completed, e.metadata.Entries, e.applied.Entries})
	if h.shouldWithdraw(e.ticks, h.stall != wire.NotStalled && e.hasQuorumWithoutSelf()) {
		e.emit(Event{Kind: EventWithdrew, Stall: h.stall})
		e.exitView(CauseSlow, e.self())
	}
	if e.phase == wire.PhaseViewChange {
		e.checkLaggingMembers()
	}
	if e.phase == wire.PhaseActive && e.ticks-e.activeView.establishedAt > evictionResetTicks {
		h.evictionCount = 0
	}
	// Waiting a timeout lets two corrupt nodes detect each other, so that they do
	// not both relinquish their votes.
	if h.corrupt && e.ticks > h.corruptSince+TimeoutTicks && e.canBeRefilled() {
		e.halt(ErrRebuild)
	}
}

// hasQuorumWithoutSelf reports whether this stalled node is a member, and a quorum
// without it keeps up. If not, the senders are slowed and no member leaves. Followers
// count, since the view that it delays may be unable to admit them. In a view
// change lagging nodes count too, since they cannot catch up until it ends.
func (e *Engine) hasQuorumWithoutSelf() bool {
	planner := e.newPlanner(e.buildStatus())
	view, established := e.latestView()
	switch e.phase {
	case wire.PhaseActive:
		return planner.hasQuorumOf(view, established, planner.isEligible)
	case wire.PhaseViewChange:
		return planner.hasQuorumOf(view, established, isNotStalled)
	}
	return false
}

// canBeRefilled reports whether the group would continue, and refill this node, if
// its store were replaced by an empty one.
func (e *Engine) canBeRefilled() bool {
	view, established := e.latestView()
	if e.phase != wire.PhaseActive && !e.isCaughtUp() || view.IsJoint(established) || !e.metadata.VotersFinal {
		return false
	}
	return e.cfg.Mode != wire.ModeVoter || e.newPlanner(e.buildStatus()).hasQuorumOf(view, established, func(s *wire.Status) bool {
		return !s.Corrupt && isNotStalled(s) && (s.Phase == wire.PhaseActive || s.CaughtUp)
	})
}

// checkLaggingMembers exits a view change that waits for a member to fetch a long
// history, if a better node has returned. It does the same for a stalled member
// that has not withdrawn, whose own idea of the voter set may be out of date.
func (e *Engine) checkLaggingMembers() {
	planner := e.newPlanner(e.buildStatus())
	view, established := e.latestView()
	isOverdue := e.ticks-e.viewChange.startedAt > stalledMemberTicks
	for _, member := range e.viewChange.members {
		status := planner.getStatus(member.Process)
		if planner.isFarBehind(status) && planner.hasQuorumOf(view, established, planner.isEligible) ||
			!isNotStalled(status) && isOverdue && planner.hasQuorumOf(view, established, isNotStalled) {
			e.exitView(CauseSlow, member.Process)
			return
		}
	}
}

func (e *Engine) isInBackoff() bool {
	return e.phase != wire.PhaseActive && e.ticks < e.health.backoffUntil
}
