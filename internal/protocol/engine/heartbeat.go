package engine

import (
	"slices"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/protocol/membership"
	"github.com/tomcast/tomcast/internal/protocol/wire"
)

// nonVoterHeartbeatTicks is the heartbeat interval on links of nodes that do not
// vote. There may be hundreds, and no view depends on them.
const nonVoterHeartbeatTicks = 3

// heartbeatSchedule decides when the peers are sent a status.
type heartbeatSchedule struct {
	// The values last sent to the peers.
	summary        statusSummary
	applied        membership.Position
	processedBytes uint64

	dueToVoters, dueToNonVoters bool
	// mayHaveChanged asks for a heartbeat if the summary has changed.
	mayHaveChanged bool
}

func (h *heartbeatSchedule) scheduleForAll() {
	h.dueToVoters = true
	h.dueToNonVoters = true
}

func (h *heartbeatSchedule) onTick(ticks int, mode wire.Mode) {
	if ticks%nonVoterHeartbeatTicks == 0 {
		h.scheduleForAll()
	} else if mode == wire.ModeVoter {
		h.dueToVoters = true
	}
}

// statusSummary is the part of a status that peers act on at once.
type statusSummary struct {
	self                membership.Voter
	group               membership.GroupID
	promised, installed membership.Epoch
	phase               wire.Phase
	step                wire.Step
	upstream            clock.ProcessID
	linkSum             uint64

	listsPeers, established, starting, leaving, inBackoff, caughtUp bool
}

func (e *Engine) buildSummary() statusSummary {
	summary := statusSummary{
		self: e.state.Self, group: e.state.Group, promised: e.state.Promised, installed: e.state.Installed.Epoch,
		phase: e.phase, upstream: e.catchUp.activeDonorID(), listsPeers: e.listsPeers(), established: e.state.Established,
		starting: e.isStarting(), leaving: e.leaving, inBackoff: e.isInBackoff(), caughtUp: e.isCaughtUp(),
	}
	if e.phase == wire.PhaseViewChange {
		summary.step = min(e.viewChange.step, wire.StepAwaitingPlan) // peers act only on whether the promise is stored
	}
	for p := range e.peers.viewCandidates() {
		summary.linkSum += p.incarnation
	}
	return summary
}

func (e *Engine) isStarting() bool { return e.starting || e.catchUp.isStoringInitialState() }

// listsPeers reports whether the heartbeat has the configured peers, without which this node
// takes no part in a bootstrap. A directory that once held data must take none.
func (e *Engine) listsPeers() bool {
	return slices.Contains(e.cfg.ConfiguredPeers, e.self()) && (e.state.Group != 0 || !e.quarantined && !e.catchUp.awaitingRestore)
}

// buildStatus returns the part of a heartbeat that is the same for all peers.
func (e *Engine) buildStatus() *wire.Status {
	s := &wire.Status{
		Self: e.state.Self, Group: e.state.Group, Mode: e.cfg.Mode,
		Starting: e.isStarting(), Leaving: e.leaving, Corrupt: e.health.corrupt,
		Promised: e.state.Promised, Installed: e.state.Installed.Epoch, Established: e.state.Established,
		Phase: e.phase, Members: e.members(),
		Delivered: e.metadata.Position, AppliedEntries: e.applied.Entries, KnownApplied: e.knownApplied, ProcessedBytes: e.processedBytes(),
		Stall: e.health.stall, InBackoff: e.isInBackoff(), CaughtUp: e.isCaughtUp(), Upstream: e.catchUp.activeDonorID(),
		AppVersion: e.cfg.AppVersion, MinAppVersion: e.findMinAppVersion(),
		Digest: e.stateCheck.digests.latest(), DigestCost: e.stateCheck.cost(),
		WallClock: max(0, e.now+e.wallOffset), OwnJoinRejection: e.findOwnJoinRejection(),
		Timing: wire.Timing{
			SentAt: e.now, TypicalSync: e.syncs.typical.value, PeakSync: e.syncs.peakDuration(e.now), ApplyBusyPercent: e.health.busyPercent,
		},
	}
	if e.phase == wire.PhaseViewChange {
		s.Step = e.viewChange.step
	}
	if e.metadata.View.Members.Has(s.Self) {
		s.DeliveredAsMember = e.metadata.View.Epoch
	}
	if s.Group == 0 {
		s.InitialDigest = e.stateCheck.initialDigest
	}
	if e.listsPeers() {
		s.ConfiguredPeers = e.cfg.ConfiguredPeers
	}
	capacity := min(len(e.peers.all), membership.MaxVoters)
	s.Links = make([]uint64, 0, capacity)
	s.Timing.RoundTrips = make([]wire.RoundTrip, 0, capacity)
	for p := range e.peers.viewCandidates() {
		s.Links = append(s.Links, p.incarnation)
		s.Timing.RoundTrips = append(s.Timing.RoundTrips, wire.RoundTrip{Peer: p.id, Time: p.speed.roundTrip()})
	}
	return s
}

// findMinAppVersion returns the lowest version among this node and its connected peers.
func (e *Engine) findMinAppVersion() uint32 {
	version := e.cfg.AppVersion
	for _, p := range e.peers.all {
		if e.peers.canReplicateWith(p) {
			version = min(version, p.status.AppVersion)
		}
	}
	return version
}

// reportProgress schedules a heartbeat in time to reopen the windows that depend
// on this node: the members' send windows, and its upstream's stream.
func (e *Engine) reportProgress() {
	h := &e.heartbeat
	step := e.cfg.WindowBytes / 4
	if e.applied.Bytes >= h.applied.Bytes+step || e.applied.Entries >= h.applied.Entries+maxInFlight/4 || e.processedBytes() >= h.processedBytes+step {
		h.dueToVoters = true
	}
}

// isCaughtUpAsAnnounced reports whether this is a follower whose progress needs no decision.
func (e *Engine) isCaughtUpAsAnnounced() bool { return e.heartbeat.summary.caughtUp && e.isCaughtUp() }

func (e *Engine) sendHeartbeats() {
	h := &e.heartbeat
	if !h.dueToVoters && !h.mayHaveChanged {
		return
	}
	if summary := e.buildSummary(); summary != h.summary {
		h.summary = summary
		h.scheduleForAll()
	}
	if h.dueToVoters {
		status := e.buildStatus()
		h.applied = e.applied
		h.processedBytes = status.ProcessedBytes
		for _, p := range e.peers.all {
			if p.up && (h.dueToNonVoters || p.status == nil || p.status.Mode == wire.ModeVoter) {
				e.sendStatus(p, status)
			}
		}
	}
	h.dueToVoters = false
	h.dueToNonVoters = false
	h.mayHaveChanged = false
}

// sendStatus adds what this node knows about the receiver.
func (e *Engine) sendStatus(p *peer, common *wire.Status) {
	status := *common
	status.AckWatermark = e.findAckWatermark(p.id)
	status.Forked = p.forked
	status.EchoSentAt = p.speed.takeEcho(e.now)
	if !p.hasOwnCapabilities {
		p.hasOwnCapabilities = true
		status.Capabilities = &wire.Capabilities{Own: e.cfg.Capabilities, Common: e.commonCapabilities}
	}
	if p.status != nil {
		status.JoinRejection = e.newPlanner(common).findJoinRejection(p)
		status.Exclusion = string(e.explainExclusion(p))
		// Until the voter change is final, the store may still be needed for it.
		voter, view := p.status.Self, &e.metadata.View
		former, found := e.metadata.FindFormerVoter(voter)
		if found && e.metadata.VotersFinal && !view.Voters.Has(voter) && !view.Members.Has(voter) {
			status.FormerVoter = new(former)
		}
	}
	e.send(p, &status)
}
