package tomcast

import (
	"fmt"
	"slices"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/protocol/engine"
	"github.com/tomcast/tomcast/internal/protocol/membership"
	"github.com/tomcast/tomcast/internal/protocol/wire"
)

// This file turns the engine's reason codes into text for operators.

func describeEvent(event engine.Event) string {
	const voteReset = "this store gives up its vote, and will rejoin as a new one"
	switch event.Kind {
	case engine.EventOtherGroup:
		return fmt.Sprintf("ignoring node %d: it belongs to another group", event.Peer)
	case engine.EventHistoryDiffers:
		return fmt.Sprintf("the history of node %d differs from ours", event.Peer)
	case engine.EventStateDiffers:
		return fmt.Sprintf("the state of node %d differs from ours at index %d", event.Peer, event.Index)
	case engine.EventStateConfirmed:
		return fmt.Sprintf("a majority has confirmed this node's state at index %d", event.Index)
	case engine.EventInvalidFrame:
		return fmt.Sprintf("closing the link to node %d: %v", event.Peer, event.Err)
	case engine.EventDonorFailed:
		return fmt.Sprintf("cannot catch up from node %d: %v", event.Peer, event.Err)
	case engine.EventStoreReplaced:
		return fmt.Sprintf("%s: node %d says that another store has replaced it", voteReset, event.Peer)
	case engine.EventStoreRolledBack:
		return fmt.Sprintf("%s: node %d has seen it acknowledge more than it now holds", voteReset, event.Peer)
	case engine.EventWithdrew:
		return fmt.Sprintf("withdrawing from the view: this node's %s is holding the group up", describeStall(event.Stall))
	}
	return string(event.Kind)
}

func describeStall(stall wire.Stall) string {
	if stall == wire.DiskStalled {
		return "disk"
	}
	return "application"
}

func describeWaiting(report *engine.Report) *Waiting {
	w := report.Waiting
	reason, advice := describeWaitReason(report)
	return &Waiting{Code: string(w.Reason), For: w.For, Reason: reason, Advice: advice}
}

func describeWaitReason(report *engine.Report) (reason, advice string) {
	const (
		noMajority  = "a majority of the voters is not reachable"
		newDisks    = noMajority + ", and a node with a new or restored disk has no vote"
		restartThem = "start or reconnect them; if their data is gone for good, run recover on the survivor with the highest epoch, and then the most messages"
	)
	switch w := report.Waiting; w.Reason {
	case engine.WaitViewChange:
		return "the view is changing", "wait; if it lasts, look for a slow disk on these nodes"
	case engine.WaitStateDisputed:
		return "a voter's state differs from this node's, and no majority has confirmed either",
			"start the voters that are down, at the same application version, so that a majority can decide"
	case engine.WaitOtherGroup:
		return fmt.Sprintf("node %d works in another group, as it would after a recovery", w.Peer),
			"to join that group, start this node with an empty directory; otherwise correct its peers"
	case engine.WaitJoinRejected:
		return "the group cannot admit this node", describeJoinRejection(report.Self.Process, w.JoinRejection, report)
	case engine.WaitStalled:
		return fmt.Sprintf("this node's %s is not keeping up", describeStall(report.Stall)), "it rejoins by itself once that is repaired"
	case engine.WaitInitialSnapshot:
		return "this node is storing its initial state", "wait; if it lasts, look for a Snapshot callback that blocks"
	case engine.WaitInitialVoters:
		return "bootstrapping the group takes every node in the list of peers", "start them, each with the same list"
	case engine.WaitPeerListsDiffer:
		i := slices.IndexFunc(report.Peers, func(p engine.PeerReport) bool { return p.ID == w.Peer })
		return fmt.Sprintf("node %d lists peers %v, but this node lists %v", w.Peer, report.Peers[i].Status.ConfiguredPeers, report.ConfiguredPeers),
			"give every initial voter the same list"
	case engine.WaitInitialStatesDiffer:
		return "these initial voters were opened with different initial states", "reopen them with the same state"
	case engine.WaitNoGroupFound:
		return "this node can only join a group, and has found none working", "start the group's voters"
	case engine.WaitMajority:
		return noMajority, restartThem
	case engine.WaitMajorityNewStores:
		return newDisks, restartThem
	case engine.WaitMajorityLost:
		return newDisks, "put their old disks back; if those are gone for good, stop the node with the most data, run recover on its directory, and start the others empty"
	case engine.WaitEmptyStore:
		return "the group is not working, and this node, being empty, has no vote", "ask a node that has data for its status, which says what the group needs"
	}
	return "this node is catching up with the group", "wait; if the gap does not shrink, reduce the load"
}

func describeJoinRejection(joiner clock.ProcessID, rejection wire.JoinRejection, report *engine.Report) string {
	switch rejection.Reason {
	case wire.JoinFormerVoter:
		return "its store has left the voter set: start it with an empty directory"
	case wire.JoinMissingLink:
		return fmt.Sprintf("there is no link between nodes %d and %d", joiner, rejection.Node)
	case wire.JoinVoterSetFull:
		return fmt.Sprintf("the voter set is full, at %d voters", MaxVoters)
	}
	voters := report.View.Voters.With(membership.Voter{Process: joiner}).Processes()
	return fmt.Sprintf("node %d must list most of %v in its peers: extend its list and restart it", rejection.Node, voters)
}

// describeProblem says what is wrong with a node, if anything is known to be.
func describeProblem(p *engine.PeerReport, report *engine.Report) string {
	if !p.Up || p.Status == nil {
		return ""
	}
	switch voter, isVoter := report.View.Voters.Find(p.ID); {
	case p.OtherGroup:
		return "it belongs to another group"
	case p.Status.Mode != wire.ModeVoter && report.Group == 0 && slices.Contains(report.ConfiguredPeers, p.ID):
		return "it is an observer or a non-voter, so leave it out of the initial voters' peers"
	case p.Forked:
		return "its history differs from ours"
	case p.Compared && !p.SameState:
		return fmt.Sprintf("its state differs from ours at index %d", report.Digest.Index)
	case p.Status.Corrupt:
		return "it has found corruption in its files, and will be refilled once a majority can do without it"
	case p.Status.Stall != wire.NotStalled:
		return fmt.Sprintf("its %s is not keeping up", describeStall(p.Status.Stall))
	case p.JoinRejection.Reason != wire.JoinAllowed:
		return "it cannot be admitted: " + describeJoinRejection(p.ID, p.JoinRejection, report)
	case isVoter && voter != p.Status.Self:
		return "it has a new or restored disk, and no vote until it has caught up"
	}
	return ""
}
