package engine

import (
	"cmp"
	"math/bits"
	"slices"
	"time"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/protocol/membership"
	"github.com/tomcast/tomcast/internal/protocol/wire"
)

// fasterViewDelay is how long another view must be faster before it is proposed.
const fasterViewDelay = 3 * time.Second

// checkStall acts on a wait that has lasted well beyond the usual time. With held
// acks it does nothing, since a healthy member may withhold an ack for a slow one.
func (e *Engine) checkStall() {
	e.throttle.expire(e.now)
	if !e.cfg.Rule.PostDate {
		return
	}
	switch e.phase {
	case wire.PhaseActive:
		e.checkOrderingStall()
		e.checkWindowStall()
	case wire.PhaseViewChange:
		e.checkViewChangeStall()
	case wire.PhaseNoView:
		e.checkUpstreamStall()
	}
}

func (e *Engine) checkOrderingStall() {
	d, core, view := &e.stalls, e.activeView.core, &e.state.Installed
	if d.watching && d.target.IsZero() {
		if core.Len() == 0 {
			return
		}
		d.stopWatching()
	}
	if d.watching && !e.metadata.Timestamp.Before(d.target) {
		d.usual.add(cmp.Or(d.quorumAt, e.now)-d.startedAt, percentile95)
		d.stopWatching()
	}
	if !d.watching {
		if core.Len() == 0 || len(view.Members) == 1 {
			return
		}
		d.startWatching(e.now)
		d.target = core.Last()
	}
	acked := d.progress
	for i, member := range view.Members {
		if acked&(1<<i) == 0 && core.HasAcknowledged(member.Process, d.target) {
			acked |= 1 << i
		}
	}
	d.recordProgress(acked, e.now)
	if d.quorumAt == 0 && bits.OnesCount64(acked) >= view.Voters.MajoritySize() {
		d.quorumAt = e.now
	}
	if d.isDue(e.now) && d.confirmStall(e.now, e.computeStallThreshold()) {
		e.excludeAllBut(view.Members.Filter(func(member membership.Voter) bool { return core.HasAcknowledged(member.Process, d.target) }))
	}
}

// checkWindowStall times a full send window once nothing is left to order. The members
// that count as responsive have applied nearly everything, so that a member is excluded
// only if it is a whole window behind them.
func (e *Engine) checkWindowStall() {
	d := &e.stalls
	if e.phase != wire.PhaseActive || e.activeView.core.Len() > 0 {
		return
	}
	if !e.activeView.isWindowFull || e.canIssue() {
		d.stopWatching()
		return
	}
	if !d.watching {
		d.startWatching(e.now)
		d.target = clock.Timestamp{}
	}
	responsive := e.state.Installed.Members.Filter(func(member membership.Voter) bool {
		if member == e.state.Self {
			return e.applied.Entries >= e.metadata.Entries
		}
		status := e.peers.get(member.Process).status
		return status.ProcessedBytes+e.cfg.WindowBytes/4 >= e.metadata.Bytes && status.AppliedEntries+maxInFlight/4 >= e.metadata.Entries
	})
	d.recordProgress(uint64(len(responsive)), e.now)
	if d.isDue(e.now) && d.confirmStall(e.now, 2*e.computeStallThreshold()) {
		e.excludeAllBut(responsive)
	}
}

// computeStallThreshold allows for the round trip to the nearest quorum, which is known
// before any update has been timed.
func (e *Engine) computeStallThreshold() time.Duration {
	view, _ := e.latestView()
	roundTrips := []time.Duration{0}
	for p := range e.peers.viewCandidates() {
		roundTrips = append(roundTrips, p.speed.roundTrip())
	}
	slices.Sort(roundTrips)
	return e.stalls.threshold(roundTrips[min(view.Voters.MajoritySize(), len(roundTrips))-1])
}

// excludeAllBut proposes a view without the members that this node has waited for,
// if a faster quorum exists. The links stay up, and they continue as followers.
func (e *Engine) excludeAllBut(responsive membership.VoterSet) {
	if !e.canPromise() || e.ticks < e.proposer.retryAt {
		return
	}
	view, established := e.latestView()
	proposal, ok := e.newPlanner(e.buildStatus()).planWithout(view, established, responsive, e.now-e.stalls.startedAt)
	if ok {
		e.stalls.supersededCount++
		e.prepare(proposal)
	}
}

func (e *Engine) checkViewChangeStall() {
	d, change := &e.stalls, e.viewChange
	if change.changesVoters || e.state.Installed.IsZero() {
		return
	}
	if !d.watching {
		d.startWatching(e.now)
	}
	responsive := change.members.Filter(e.hasReachedOwnStep)
	d.recordProgress(uint64(change.step)<<32|uint64(len(responsive)), e.now)
	if !d.isDue(e.now) {
		return
	}
	threshold := e.computeStallThreshold() + 2*e.syncs.typical.value
	for _, id := range e.otherProcesses(change.members) {
		threshold = max(threshold, 2*e.peers.get(id).speed.roundTrip())
	}
	// The deadline doubles, or two slow disks would supersede each other for ever.
	// A returning member has entries to fetch first, and so gets longer.
	shift := d.supersededCount
	if len(change.members) > len(e.metadata.View.Members) {
		shift += 2
	}
	if !d.confirmStall(e.now, threshold<<min(shift, maxSupersedeShift)) {
		return
	}
	if change.step == wire.StepAwaitingPlan && len(responsive) == len(change.members) {
		responsive = responsive.Without(e.state.Promised.Proposer.Process) // it has every promise
	}
	e.excludeAllBut(responsive)
}

// hasReachedOwnStep reports whether a member has done what this node waits for in
// the view change. It is false for all while this node has work of its own to do.
func (e *Engine) hasReachedOwnStep(member membership.Voter) bool {
	switch e.viewChange.step {
	case wire.StepAwaitingPlan:
		if member == e.state.Self {
			return true
		}
		status := e.peers.get(member.Process).status
		return status.Promised == e.state.Promised && status.Step >= wire.StepAwaitingPlan
	case wire.StepAwaitingAcks:
		return e.viewChange.installAcks.Has(member)
	}
	return false
}

// checkUpstreamStall leaves an upstream that has stopped responding. If it holds
// this node's forwarded entries, no member has any reason to suspect it.
func (e *Engine) checkUpstreamStall() {
	d := &e.stalls
	progress := e.metadata.Entries + e.reads.started
	isWaiting := e.canForward() && (e.broadcaster.sentCount > 0 || e.reads.outstanding != nil)
	if d.watching && (!isWaiting || progress != d.progress) {
		d.usual.add(e.now-d.startedAt, percentile95)
		d.stopWatching()
	}
	if !isWaiting {
		return
	}
	if !d.watching {
		d.startWatching(e.now)
		d.recordProgress(progress, e.now)
	}
	upstream := e.catchUp.donor
	if d.isDue(e.now) && d.confirmStall(e.now, 2*max(e.computeStallThreshold(), d.threshold(upstream.speed.roundTrip()))) {
		upstream.avoidUntil = e.ticks + 2*TimeoutTicks
		e.needsEvaluation = true
	}
}

// checkSpeeds runs at each tick of a member. It watches the voters that follow,
// and looks for a better view than the active one.
func (e *Engine) checkSpeeds() {
	if e.phase != wire.PhaseActive || !e.cfg.Rule.PostDate {
		e.stalls.fasterViewSince = 0
		e.throttle = catchUpThrottle{}
		return
	}
	view, isSlowTick := &e.state.Installed, e.ticks%TimeoutTicks == 0
	isOfInterest := func(p *peer) bool {
		return e.peers.isViewCandidate(p) && (!view.Members.Has(p.status.Self) || p.status.Timing.ApplyBusyPercent >= saturatedPercent)
	}
	if !isSlowTick && !e.peers.contains(isOfInterest) {
		e.throttle = catchUpThrottle{}
		return
	}
	planner := e.newPlanner(e.buildStatus())
	var laggingVoter *wire.Status
	for p := range e.peers.viewCandidates() {
		if view.Members.Has(p.status.Self) {
			continue
		}
		if slowness := planner.findSlowness(p, e.computeStallThreshold()); slowness != NotExcluded {
			p.speed.recordSlowness(slowness, e.now)
		}
		if isSlowTick {
			p.speed.distant = planner.isDistant(p.status.Self)
		}
		if e.metadata.Bytes > p.status.ProcessedBytes+4*e.cfg.WindowBytes && (laggingVoter == nil || p.status.ProcessedBytes > laggingVoter.ProcessedBytes) {
			laggingVoter = p.status
		}
	}
	e.throttle.update(laggingVoter, e.metadata.Bytes, e.now)

	proposal, ok := planner.planWithoutSlowApply()
	if !ok && isSlowTick {
		proposal, ok = planner.planFasterView()
		if !ok {
			e.stalls.fasterViewSince = 0
		} else if e.stalls.fasterViewSince == 0 {
			e.stalls.fasterViewSince = e.now
		}
		ok = ok && e.now-e.stalls.fasterViewSince >= fasterViewDelay
	}
	if ok && e.metadata.VotersFinal && e.canPromise() {
		e.prepare(proposal)
	}
}
