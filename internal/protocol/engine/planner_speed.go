package engine

import (
	"cmp"
	"slices"
	"time"

	"github.com/tomcast/tomcast/internal/protocol/membership"
	"github.com/tomcast/tomcast/internal/protocol/wire"
)

const (
	// A member's application is the bottleneck if it is busy for at least
	// saturatedPercent of the time while a quorum's are for at most idlePercent.
	saturatedPercent = 90
	idlePercent      = 50
)

// planWithout returns a view of the responsive nodes, this one among them, which
// have waited for the other members for the duration waited. If they are no quorum, it adds
// followers that would have been at least twice as fast.
func (pl planner) planWithout(view *membership.View, established bool, responsive membership.VoterSet, waited time.Duration) (viewProposal, bool) {
	proposal := viewProposal{cause: CauseSlow}
	for _, member := range pl.own.Members {
		if !responsive.Has(member) {
			proposal.excludedID = member.Process
		}
	}
	var followers []*peer
	for p := range pl.peers.viewCandidates() {
		isFree := !pl.own.Members.Has(p.status.Self) && view.IsVoter(p.status.Self, established)
		isClose := pl.own.Delivered.Bytes <= p.status.ProcessedBytes+4*pl.windowBytes
		if isFree && isClose && pl.isEligible(p.status) && 2*pl.estimatePeakLatency(p) < waited {
			followers = append(followers, p)
		}
	}
	slices.SortStableFunc(followers, func(a, b *peer) int { return cmp.Compare(pl.estimatePeakLatency(a), pl.estimatePeakLatency(b)) })

	proposal.members = responsive.Filter(func(voter membership.Voter) bool { return view.IsVoter(voter, established) })
	for ; !view.HasQuorum(proposal.members, established) && len(followers) > 0; followers = followers[1:] {
		proposal.members = proposal.members.With(followers[0].status.Self)
	}
	_, ok := membership.NextView(*view, established, proposal.members, nil)
	return proposal, ok && proposal.excludedID != 0 && proposal.members.Has(pl.own.Self) && pl.peers.isClique(proposal.members)
}

// estimatePeakLatency estimates the longest that a peer would recently have taken to
// acknowledge an update.
func (pl planner) estimatePeakLatency(p *peer) time.Duration {
	return p.speed.roundTrip() + p.speed.peakDelay(pl.now, p.timeout/TimeoutTicks) + p.status.Timing.PeakSync
}

// planWithoutSlowApply excludes the members whose applications are about to close
// the send windows, if a quorum's applications are mostly idle.
func (pl planner) planWithoutSlowApply() (viewProposal, bool) {
	isBottleneck := func(s *wire.Status) bool {
		isBehind := s.Delivered.Entries >= s.AppliedEntries+maxInFlight/4 || s.Delivered.Bytes >= s.ProcessedBytes+pl.windowBytes/2
		return isBehind && s.Timing.ApplyBusyPercent >= saturatedPercent
	}
	responsive := pl.own.Members.Filter(func(member membership.Voter) bool { return !isBottleneck(pl.getStatus(member.Process)) })
	if len(responsive) == len(pl.own.Members) {
		return viewProposal{}, false
	}
	proposal, ok := pl.planWithout(&pl.state.Installed, true, responsive, speedWindow)
	isBusy := func(member membership.Voter) bool {
		return pl.getStatus(member.Process).Timing.ApplyBusyPercent > idlePercent
	}
	return proposal, ok && !slices.ContainsFunc(proposal.members, isBusy)
}

// findSlowness says why a follower would delay the active view, which usually
// waits no longer than threshold for a quorum.
func (pl planner) findSlowness(p *peer, threshold time.Duration) Exclusion {
	var memberDelay, memberSync time.Duration
	var memberBusyPercent uint8
	for _, member := range pl.own.Members {
		timing := &pl.getStatus(member.Process).Timing
		memberSync = max(memberSync, timing.PeakSync)
		memberBusyPercent = max(memberBusyPercent, timing.ApplyBusyPercent)
		if other := pl.peers.get(member.Process); other != nil {
			memberDelay = max(memberDelay, other.speed.peakDelay(pl.now, other.timeout/TimeoutTicks))
		}
	}
	s := p.status
	switch {
	case p.speed.peakDelay(pl.now, p.timeout/TimeoutTicks) > threshold+2*memberDelay:
		return ExcludedUnresponsive
	case s.Stall == wire.DiskStalled || s.Timing.PeakSync > threshold+2*memberSync:
		return ExcludedSlowDisk
	case s.Stall == wire.ApplyStalled || s.Timing.ApplyBusyPercent >= saturatedPercent && memberBusyPercent <= idlePercent:
		return ExcludedSlowApply
	case !s.CaughtUp:
		return ExcludedLagging
	}
	return NotExcluded
}

// buildLatencyModel describes the voters that this node reaches.
func (pl planner) buildLatencyModel() latencyModel {
	var statuses []*wire.Status
	for _, voter := range pl.state.Installed.Voters.Filter(pl.peers.reaches) {
		statuses = append(statuses, pl.getStatus(voter.Process))
	}
	return newLatencyModel(statuses)
}

// isDistant reports whether admitting a follower would raise the senders' latency.
func (pl planner) isDistant(follower membership.Voter) bool {
	model, members := pl.buildLatencyModel(), pl.votingMembers()
	return meetsExclusionThreshold(model.estimateMeanLatency(members), model.estimateMeanLatency(members.With(follower)))
}

// planFasterView returns a view with a clearly lower latency than the active one.
// It is for the first member that would remain to propose.
func (pl planner) planFasterView() (viewProposal, bool) {
	view, members := &pl.state.Installed, pl.votingMembers()
	candidates := pl.withFollowers(members).Filter(func(voter membership.Voter) bool {
		return members.Has(voter) || pl.isEligible(pl.getStatus(voter.Process)) && !pl.peers.get(voter.Process).speed.isHeldDown(pl.now)
	})
	model := pl.buildLatencyModel()
	proposal := viewProposal{members: model.findFastestMembers(candidates, view.Voters.MajoritySize()), cause: CauseDistance}
	remaining := members.Filter(proposal.members.Has)
	if len(remaining) == 0 || remaining[0] != pl.own.Self || !meetsChangeThreshold(model.estimateMeanLatency(proposal.members), model.estimateMeanLatency(members)) {
		return viewProposal{}, false
	}
	for _, member := range members {
		if !remaining.Has(member) {
			proposal.excludedID = member.Process
		}
	}
	return proposal, pl.isFeasible(proposal)
}
