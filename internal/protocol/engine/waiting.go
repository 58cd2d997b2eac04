package engine

import (
	"slices"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/protocol/wire"
)

// WaitReason is why a node is not ready. The values are shown to users.
type WaitReason string

const (
	WaitViewChange          WaitReason = "view_change"
	WaitStateDisputed       WaitReason = "state_disputed"
	WaitOtherGroup          WaitReason = "other_group"           // Peer is active in another group
	WaitJoinRejected        WaitReason = "join_rejected"         // see JoinRejection
	WaitStalled             WaitReason = "stalled"               // see Status.Stall
	WaitCatchUp             WaitReason = "catching_up"           //
	WaitInitialSnapshot     WaitReason = "initial_snapshot"      // its initial state is being stored
	WaitInitialVoters       WaitReason = "initial_voters"        // some are not running
	WaitPeerListsDiffer     WaitReason = "peer_lists_differ"     // Peer lists other nodes
	WaitInitialStatesDiffer WaitReason = "initial_states_differ" // between the two nodes in For
	WaitNoGroupFound        WaitReason = "no_group_found"        // this node cannot bootstrap one
	WaitMajority            WaitReason = "no_majority"           // some voters are unreachable
	WaitMajorityNewStores   WaitReason = "no_majority_new_disks" // and some others have lost their votes
	WaitMajorityLost        WaitReason = "majority_lost"         // all are reachable, with too few votes
	WaitEmptyStore          WaitReason = "empty_store"           // no view is active, and this node is empty
)

// Waiting explains why a node is not ready.
type Waiting struct {
	Reason        WaitReason
	For           []clock.ProcessID
	Peer          clock.ProcessID
	JoinRejection wire.JoinRejection
}

func (e *Engine) explainWait(planner planner) *Waiting {
	switch {
	case e.state.Verification.Disputed && (e.phase == wire.PhaseActive || e.isCaughtUp()):
		return &Waiting{Reason: WaitStateDisputed}
	case e.phase != wire.PhaseNoView:
		return &Waiting{Reason: WaitViewChange, For: e.otherProcesses(e.members())}
	}
	for _, p := range e.peers.all {
		if p.up && p.status != nil && p.status.Phase == wire.PhaseActive {
			if e.peers.isOtherGroup(p) {
				return &Waiting{Reason: WaitOtherGroup, Peer: p.id}
			}
			return e.explainWaitToJoin()
		}
	}
	if e.state.Group == 0 && !planner.hasPeerInGroup() {
		return e.explainWaitToBootstrap(planner)
	}
	return e.explainWaitForMajority()
}

// findOwnJoinRejection returns the members' reason not to admit this node.
func (e *Engine) findOwnJoinRejection() wire.JoinRejection {
	for p := range e.peers.viewCandidates() {
		if p.status.JoinRejection.Reason != wire.JoinAllowed {
			return p.status.JoinRejection
		}
	}
	return wire.JoinRejection{}
}

func (e *Engine) explainWaitToJoin() *Waiting {
	h := &e.health
	switch rejection := e.findOwnJoinRejection(); {
	case rejection.Reason != wire.JoinAllowed:
		return &Waiting{Reason: WaitJoinRejected, JoinRejection: rejection}
	case h.stall == wire.DiskStalled || h.applyHung || h.stall == wire.ApplyStalled && (h.withdrew || e.catchUp.streaming):
		return &Waiting{Reason: WaitStalled}
	}
	return &Waiting{Reason: WaitCatchUp}
}

func (e *Engine) explainWaitToBootstrap(planner planner) *Waiting {
	ready, missing := planner.findInitialVoters(e.cfg.ConfiguredPeers)
	if e.catchUp.isStoringInitialState() {
		return &Waiting{Reason: WaitInitialSnapshot}
	}
	if planner.own.ConfiguredPeers == nil || e.cfg.Mode != wire.ModeVoter {
		return &Waiting{Reason: WaitNoGroupFound, For: missing}
	}
	for _, id := range missing {
		if p := e.peers.get(id); e.peers.isViewCandidate(p) && p.status.ConfiguredPeers != nil {
			return &Waiting{Reason: WaitPeerListsDiffer, For: missing, Peer: id}
		}
	}
	if differing := planner.findDifferentInitialStates(ready); differing != nil {
		return &Waiting{Reason: WaitInitialStatesDiffer, For: differing}
	}
	return &Waiting{Reason: WaitInitialVoters, For: missing}
}

func (e *Engine) explainWaitForMajority() *Waiting {
	isUnreachable := func(id clock.ProcessID) bool { return id != e.self() && !e.peers.canReplicateWith(e.peers.get(id)) }
	view, established := e.latestView()
	if view.IsZero() {
		unreachable := slices.DeleteFunc(slices.Clone(e.cfg.ConfiguredPeers), func(id clock.ProcessID) bool { return !isUnreachable(id) })
		return &Waiting{Reason: WaitEmptyStore, For: unreachable}
	}
	voters := view.Voters
	if view.IsJoint(established) {
		voters = slices.Concat(voters, view.OldVoters)
	}
	w := &Waiting{Reason: WaitMajority}
	for _, voter := range voters {
		p := e.peers.get(voter.Process)
		hasNewStore := voter.Process == e.self() && voter != e.state.Self || e.peers.canReplicateWith(p) && p.status.Self != voter
		if hasNewStore {
			w.Reason = WaitMajorityNewStores
		}
		if hasNewStore || isUnreachable(voter.Process) {
			w.For = append(w.For, voter.Process)
		}
	}
	if w.Reason == WaitMajorityNewStores && !slices.ContainsFunc(w.For, isUnreachable) {
		w.Reason = WaitMajorityLost
	}
	slices.Sort(w.For)
	w.For = slices.Compact(w.For)
	return w
}
