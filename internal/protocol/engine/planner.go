package engine

import (
	"slices"
	"time"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/protocol/history"
	"github.com/tomcast/tomcast/internal/protocol/membership"
	"github.com/tomcast/tomcast/internal/protocol/wire"
)

// planner decides which view to propose. Its methods are pure functions of its
// fields, and none affects safety: a bad proposal only fails. The aim is that one
// node proposes, at once, a view that will last.
type planner struct {
	own         *wire.Status // this node's heartbeat
	peers       *peerTable
	state       *membership.State
	metadata    *history.Metadata
	windowBytes uint64
	now         time.Duration
	// followsSpeed is false with held acks, where a missing ack identifies no slow member.
	followsSpeed bool
}

// viewProposal is a view to prepare.
type viewProposal struct {
	members    membership.VoterSet
	voters     membership.VoterSet // nil keeps the voter set
	cause      Cause
	excludedID clock.ProcessID // the member that is left out, if any
}

// getStatus returns the heartbeat of this node, or of a peer that has sent one.
func (pl planner) getStatus(id clock.ProcessID) *wire.Status {
	if id == pl.own.Self.Process {
		return pl.own
	}
	return pl.peers.get(id).status
}

func isNotStalled(s *wire.Status) bool { return s.Stall == wire.NotStalled }

// isEligible reports whether a node, by its own account, would not hold a new view up.
func (pl planner) isEligible(s *wire.Status) bool {
	return isNotStalled(s) && !s.InBackoff && !pl.isFarBehind(s)
}

// isPreferred is isEligible for a node that has not been measured as slow either.
func (pl planner) isPreferred(s *wire.Status) bool {
	p := pl.peers.get(s.Self.Process)
	return pl.isEligible(s) && (p == nil || !pl.followsSpeed || !p.speed.isHeldDown(pl.now) && !p.speed.distant)
}

func (pl planner) isFarBehind(s *wire.Status) bool {
	furthest := pl.own.Delivered.Bytes
	for p := range pl.peers.viewCandidates() {
		furthest = max(furthest, p.status.Delivered.Bytes)
	}
	return furthest > s.Delivered.Bytes+8*pl.windowBytes
}

// hasQuorumOf reports whether the voters that satisfy accept are a fully connected
// quorum of view.
func (pl planner) hasQuorumOf(view *membership.View, established bool, accept func(*wire.Status) bool) bool {
	var voters membership.VoterSet
	add := func(s *wire.Status) {
		if accept(s) && view.IsVoter(s.Self, established) {
			voters = voters.With(s.Self)
		}
	}
	add(pl.own)
	for p := range pl.peers.viewCandidates() {
		add(p.status)
	}
	return view.HasQuorum(pl.peers.findLargestClique(voters), established)
}

// findInitialVoters returns the configured peers that are ready to bootstrap a
// group with this node, and the IDs of those that are not.
func (pl planner) findInitialVoters(configured []clock.ProcessID) (ready membership.VoterSet, missing []clock.ProcessID) {
	ready = membership.VoterSet{pl.own.Self}
	for _, id := range configured {
		p := pl.peers.get(id)
		if pl.peers.isViewCandidate(p) && p.status.Group == 0 && slices.Equal(p.status.ConfiguredPeers, configured) {
			ready = ready.With(p.status.Self)
		} else if id != pl.own.Self.Process {
			missing = append(missing, id)
		}
	}
	return ready, missing
}

// findDifferentInitialStates returns two voters whose initial states differ, or nil.
func (pl planner) findDifferentInitialStates(voters membership.VoterSet) []clock.ProcessID {
	for i, first := range voters {
		for _, second := range voters[i+1:] {
			a := pl.getStatus(first.Process).InitialDigest
			b := pl.getStatus(second.Process).InitialDigest
			if a != nil && b != nil && a.IsComparable(b) && a.Sum != b.Sum {
				return []clock.ProcessID{first.Process, second.Process}
			}
		}
	}
	return nil
}

// planBootstrap starts a group only if every configured peer is connected, empty,
// and lists the same peers. So empty nodes can never outvote one that has data.
func (pl planner) planBootstrap() (viewProposal, bool) {
	configured := pl.own.ConfiguredPeers
	if len(configured) == 0 || configured[0] != pl.own.Self.Process || pl.hasPeerInGroup() {
		return viewProposal{}, false
	}
	voters, missing := pl.findInitialVoters(configured)
	ok := missing == nil && pl.peers.isClique(voters) && pl.findDifferentInitialStates(voters) == nil
	return viewProposal{members: voters, voters: voters, cause: CauseStart}, ok
}

// hasPeerInGroup reports whether any peer has joined a group.
func (pl planner) hasPeerInGroup() bool {
	return pl.peers.contains(func(p *peer) bool { return pl.peers.canReplicateWith(p) && p.status.Group != 0 })
}

// peerSurvey is what a node without a view knows of the other voters.
type peerSurvey struct {
	available membership.VoterSet // free to join a view
	// outranked means that another node has priority as the proposer.
	outranked bool
	// eligibleBusy means that an eligible node is in a view change without this one.
	eligibleBusy bool
	// invited means that a Prepare for this node is in flight.
	invited bool
}

func (pl planner) surveyPeers() (survey peerSurvey) {
	self, installed := pl.own.Self, &pl.state.Installed
	for _, p := range pl.peers.all {
		// A member that others still reach will propose a view without this node.
		if !p.up && p.id < self.Process && pl.isReachedByOthers(p) {
			survey.outranked = true
		}
	}
	for p := range pl.peers.viewCandidates() {
		s := p.status
		switch {
		case s.Phase != wire.PhaseNoView && !s.Members.Has(self):
			survey.eligibleBusy = survey.eligibleBusy || s.Phase == wire.PhaseViewChange && pl.isEligible(s)
		case s.Phase != wire.PhaseNoView && s.Promised.After(pl.state.Promised):
			survey.invited = true
		case installed.IsVoter(s.Self, pl.state.Established):
			survey.available = survey.available.With(s.Self)
			hasPriority := s.Installed == installed.Epoch && p.id < self.Process && pl.isPreferred(s)
			survey.outranked = survey.outranked || hasPriority || s.Installed.After(installed.Epoch)
		case s.Installed.After(installed.Epoch):
			survey.outranked = true
		}
	}
	return survey
}

func (pl planner) isReachedByOthers(lost *peer) bool {
	return pl.state.Installed.Members.HasProcess(lost.id) && pl.peers.contains(func(p *peer) bool {
		return pl.peers.isViewCandidate(p) && slices.Contains(p.status.Links, lost.incarnation)
	})
}

// planReplacement returns the largest fully connected quorum, for a node without a
// view. If mayDefer is set, it leaves the proposing to a node with higher priority.
func (pl planner) planReplacement(mayDefer bool) (viewProposal, bool) {
	self, installed, established := pl.own.Self, &pl.state.Installed, pl.state.Established
	survey := pl.surveyPeers()
	if survey.invited || survey.outranked && mayDefer {
		return viewProposal{}, false
	}
	// Take slow and lagging nodes only if they are needed, and stalled ones last of all.
	tiers := []func(*wire.Status) bool{pl.isPreferred, pl.isEligible, isNotStalled, func(*wire.Status) bool { return true }}
	for tier, accept := range tiers {
		candidates := survey.available.Filter(func(voter membership.Voter) bool { return accept(pl.getStatus(voter.Process)) })
		if !accept(pl.own) && installed.HasQuorum(pl.peers.findLargestClique(candidates), established) {
			break // the others can do without this node
		}
		candidates = candidates.Filter(func(voter membership.Voter) bool { return pl.peers.areLinked(self.Process, voter.Process) })
		members := pl.peers.findLargestClique(candidates).With(self)
		if _, ok := membership.NextView(*installed, established, members, nil); ok {
			return viewProposal{members: members}, true
		}
		if survey.eligibleBusy && tier > 0 {
			break // waiting for that node is better than taking an ineligible one now
		}
	}
	return viewProposal{}, false
}

// votingMembers returns the members of the installed view that are in its voter set.
func (pl planner) votingMembers() membership.VoterSet {
	return pl.state.Installed.Members.Filter(pl.state.Installed.Voters.Has)
}

// isFeasible reports whether this node can change the active view to a proposal.
func (pl planner) isFeasible(proposal viewProposal) bool {
	_, ok := membership.NextView(pl.state.Installed, true, proposal.members, proposal.voters)
	return ok && proposal.members.Has(pl.own.Self) && pl.peers.isClique(proposal.members)
}

// planReconfiguration changes an active view to remove a node or to admit one. A
// Prepare stops the view, so one member proposes, and only what will succeed.
func (pl planner) planReconfiguration() (viewProposal, bool) {
	view, members := &pl.state.Installed, pl.votingMembers()
	proposerIndex := max(0, slices.IndexFunc(members, func(member membership.Voter) bool { return !pl.metadata.IsRemoved(member) }))
	if !pl.metadata.VotersFinal || members[proposerIndex] != pl.own.Self {
		return viewProposal{}, false
	}
	var proposals []viewProposal
	if len(members) < len(view.Members) {
		proposals = append(proposals, viewProposal{members: members, cause: CauseRemove})
	}
	for _, removed := range view.Voters.Filter(pl.metadata.IsRemoved) {
		voters := view.Voters.Without(removed.Process)
		// It stays for one more view if a majority of the old voter set needs it.
		proposals = append(proposals,
			viewProposal{members: members.Without(removed.Process), voters: voters, cause: CauseRemove},
			viewProposal{members: members, voters: voters, cause: CauseRemove},
			viewProposal{members: pl.withFollowers(members), voters: voters, cause: CauseRemove})
	}
	for p := range pl.peers.viewCandidates() {
		if voter := p.status.Self; pl.isAdmissible(p) {
			proposal := viewProposal{members: members.With(voter), voters: view.Voters.With(voter), cause: CauseAdmit}
			proposals = append(proposals, proposal)
			if !view.Voters.Has(voter) {
				// The members may be too few for a majority of the new voter set.
				proposal.members = pl.withFollowers(members).With(voter)
				proposals = append(proposals, proposal)
			}
		}
	}
	if i := slices.IndexFunc(proposals, pl.isFeasible); i >= 0 {
		return proposals[i], true
	}
	return viewProposal{}, false
}

// withFollowers adds the voters that follow the view and have caught up.
func (pl planner) withFollowers(members membership.VoterSet) membership.VoterSet {
	for p := range pl.peers.viewCandidates() {
		if p.status.CaughtUp && pl.state.Installed.Voters.Has(p.status.Self) {
			members = members.With(p.status.Self)
		}
	}
	return members
}

// isAdmissible reports whether a follower should become a member now.
func (pl planner) isAdmissible(p *peer) bool {
	s, view := p.status, &pl.state.Installed
	isClose := pl.own.Delivered.Bytes <= s.ProcessedBytes+2*pl.windowBytes
	if !s.CaughtUp || !isClose || view.Members.Has(s.Self) || pl.findJoinRejection(p).Reason != wire.JoinAllowed {
		return false
	}
	if !view.Voters.Has(s.Self) {
		return true // a store gets its vote only as a member, so its speed is ignored
	}
	return !s.InBackoff && (!pl.followsSpeed || !p.speed.isHeldDown(pl.now) && !pl.isDistant(s.Self))
}

// findJoinRejection says why a member cannot admit a node that has caught up.
func (pl planner) findJoinRejection(p *peer) wire.JoinRejection {
	view, joiner := &pl.state.Installed, p.status.Self
	if pl.own.Phase != wire.PhaseActive || !pl.peers.isViewCandidate(p) || !p.status.CaughtUp || view.Members.Has(joiner) {
		return wire.JoinRejection{}
	}
	if _, isFormer := pl.metadata.FindFormerVoter(joiner); isFormer && !view.Voters.Has(joiner) {
		return wire.JoinRejection{Reason: wire.JoinFormerVoter}
	}
	members := pl.votingMembers()
	for _, member := range members {
		if !pl.peers.areLinked(p.id, member.Process) {
			return wire.JoinRejection{Reason: wire.JoinMissingLink, Node: member.Process}
		}
	}
	voters := view.Voters.With(joiner)
	if len(voters) == len(view.Voters) {
		return wire.JoinRejection{}
	}
	if len(voters) > membership.MaxVoters {
		return wire.JoinRejection{Reason: wire.JoinVoterSetFull}
	}
	// A node that lists only a minority could, once wiped, bootstrap a rival group.
	for _, voter := range pl.withFollowers(members).With(joiner) {
		configured := pl.getStatus(voter.Process).ConfiguredPeers
		listed := voters.Filter(func(other membership.Voter) bool { return slices.Contains(configured, other.Process) })
		if configured != nil && !voters.HasMajorityIn(listed) {
			return wire.JoinRejection{Reason: wire.JoinPeerListTooShort, Node: voter.Process}
		}
	}
	return wire.JoinRejection{}
}
