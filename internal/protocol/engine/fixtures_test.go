package engine

import (
	"fmt"
	"slices"
	"time"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/protocol/history"
	"github.com/tomcast/tomcast/internal/protocol/membership"
	"github.com/tomcast/tomcast/internal/protocol/wire"
)

const (
	ms              = time.Millisecond
	testTimeout     = 500 * ms
	testWindowBytes = 1 << 20
)

func newVoter(id clock.ProcessID) membership.Voter { return membership.Voter{Process: id, Store: 1} }

// parseVoters returns a voter for each digit.
func parseVoters(digits string) (voters membership.VoterSet) {
	for _, digit := range digits {
		voters = voters.With(newVoter(clock.ProcessID(digit - '0')))
	}
	return voters
}

// formatVoters is the inverse of parseVoters.
func formatVoters(voters membership.VoterSet) (digits string) {
	for _, voter := range voters {
		digits += fmt.Sprint(voter.Process)
	}
	return digits
}

func newEntryAt(logicalTime clock.Time) *history.Entry {
	return &history.Entry{Timestamp: clock.Timestamp{Time: logicalTime, Process: 1}}
}

// newTestPlanner returns the planner of node self, in a fully connected group that has
// established a view of members. A node's incarnation ID is its process ID.
func newTestPlanner(self clock.ProcessID, phase wire.Phase, members, voters string) planner {
	epoch := membership.Epoch{Counter: 1, Proposer: newVoter(1)}
	view := membership.View{Group: 7, Epoch: epoch, Members: parseVoters(members), Voters: parseVoters(voters)}
	state := &membership.State{Self: newVoter(self), Group: view.Group, Promised: epoch, Installed: view, Established: true}
	pl := planner{
		state: state, peers: &peerTable{state: state, incarnation: uint64(self)}, metadata: &history.Metadata{View: view, VotersFinal: true},
		windowBytes: testWindowBytes, now: time.Minute, followsSpeed: true,
	}
	for _, voter := range view.Voters {
		status := &wire.Status{Self: voter, Group: view.Group, Promised: epoch, Installed: epoch, Links: []uint64{1, 2, 3, 4, 5}}
		if phase == wire.PhaseActive && view.Members.Has(voter) {
			status.Phase = phase
			status.Members = view.Members
		} else {
			status.CaughtUp = phase == wire.PhaseActive
		}
		if voter.Process == self {
			pl.own = status
		} else {
			pl.peers.connect(voter.Process, uint64(voter.Process), testTimeout, pl.now).status = status
		}
	}
	return pl
}

// dropLink removes the link to node to from the heartbeat of node from.
func (pl planner) dropLink(from, to clock.ProcessID) {
	status := pl.getStatus(from)
	status.Links = slices.DeleteFunc(status.Links, func(incarnation uint64) bool { return incarnation == uint64(to) })
}

// setRoundTrips takes the round trips between nodes 1 and 2, 1 and 3, and 2 and 3.
func (pl planner) setRoundTrips(oneTwo, oneThree, twoThree time.Duration) {
	pl.getStatus(1).Timing.RoundTrips = []wire.RoundTrip{{Peer: 2, Time: oneTwo}, {Peer: 3, Time: oneThree}}
	pl.getStatus(2).Timing.RoundTrips = []wire.RoundTrip{{Peer: 3, Time: twoThree}}
}
