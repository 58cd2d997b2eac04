package tomcast

import (
	"fmt"
	"time"

	"github.com/tomcast/tomcast/clock"
)

// Status is a node's description of itself and its group.
type Status struct {
	ID clock.ProcessID `json:"id"`
	// Group is the group's random ID, or empty before the node has joined one.
	Group    string `json:"group"`
	Ready    bool   `json:"ready"`
	Observer bool   `json:"observer"`
	Role     Role   `json:"role"`
	// View is the last that the node knows, without members unless it is ready.
	View View `json:"view"`
	// Tolerates is how many more voters can fail before the group waits. Followers
	// that keep up count as well as members.
	Tolerates int `json:"tolerates"`
	// Waiting is set unless the node is ready.
	Waiting *Waiting `json:"waiting,omitempty"`

	// Index is the last message delivered, and Applied the last that the
	// application has been given. History is kept from after Dropped.
	Index   uint64 `json:"index"`
	Applied uint64 `json:"applied"`
	Dropped uint64 `json:"dropped"`
	// HistoryBytes is about the size of what is kept.
	HistoryBytes uint64 `json:"history_bytes"`
	// SnapshotIndex is the index of the newest snapshot.
	SnapshotIndex uint64 `json:"snapshot_index"`

	// GroupTime is that of the last entry delivered.
	GroupTime time.Time `json:"group_time,omitzero"`
	// Keys is how many idempotency keys the group holds. They include all that were first
	// used after the index KeysAfter, or since the time KeysSince.
	Keys      int       `json:"keys"`
	KeysAfter uint64    `json:"keys_after"`
	KeysSince time.Time `json:"keys_since,omitzero"`

	// HoldBack is how many updates wait for delivery; Head says why the first does.
	HoldBack int    `json:"hold_back"`
	Head     string `json:"head,omitempty"`
	// Undelivered is how many messages those updates contain.
	Undelivered uint64 `json:"undelivered"`

	CatchUp *CatchUp `json:"catch_up,omitempty"`
	// StateCheck is the latest comparison of application states, if any.
	StateCheck *StateCheck `json:"state_check,omitempty"`
	// Disputed means that a voter's state differs from this node's, which answers
	// nothing until a majority has confirmed its own.
	Disputed bool `json:"disputed,omitzero"`
	// SnapshotError is why the application refused its last snapshot. The log is kept
	// until one succeeds.
	SnapshotError string `json:"snapshot_error,omitempty"`
	// Corruption describes corruption in the node's files that is yet to be repaired.
	Corruption string `json:"corruption,omitempty"`
	// Nodes lists every node known, this one too.
	Nodes []NodeStatus `json:"nodes"`
}

// Waiting says why a node is not ready, for whom it waits, and what to do.
type Waiting struct {
	// Code identifies the reason for programs, such as "no_majority" or "catching_up".
	Code   string            `json:"code"`
	For    []clock.ProcessID `json:"for,omitempty"`
	Reason string            `json:"reason"`
	Advice string            `json:"advice"`
}

func (w *Waiting) String() string {
	if len(w.For) > 0 {
		return fmt.Sprintf("waiting for nodes %v: %s; %s", w.For, w.Reason, w.Advice)
	}
	return w.Reason + "; " + w.Advice
}

// CatchUp is the progress of a node that takes history from another.
type CatchUp struct {
	From clock.ProcessID `json:"from"`
	// Behind is in messages; the rest is in bytes of a snapshot in transfer.
	Behind       uint64 `json:"behind"`
	SnapshotDone uint64 `json:"snapshot_done,omitempty"`
	SnapshotSize uint64 `json:"snapshot_size,omitempty"`
}

// StateCheck compares this node's state with others' at one index. A node in
// neither list was not compared.
type StateCheck struct {
	Index  uint64            `json:"index"`
	Same   []clock.ProcessID `json:"same"`
	Differ []clock.ProcessID `json:"differ"`
}

// Role is a node's current part in the group.
type Role string

// The roles.
const (
	RoleMember      Role = "member"      // a voter that acknowledges every update
	RoleFollower    Role = "follower"    // a voter outside the view, for which no member waits
	RoleJoining     Role = "joining"     // a node that is yet to get its vote
	RoleNonVoter    Role = "non-voter"   // see [Config.NonVoter]
	RoleObserver    Role = "observer"    // see [Config.Observer]
	RoleUnreachable Role = "unreachable" // there is no link to it
)

// NodeStatus is the latest known status of one node.
type NodeStatus struct {
	ID        clock.ProcessID `json:"id"`
	Address   string          `json:"address"`
	Connected bool            `json:"connected"`
	Voter     bool            `json:"voter"`
	Member    bool            `json:"member"`
	Observer  bool            `json:"observer"`
	Role      Role            `json:"role"`
	// Healthy means that it is a member or a follower that keeps up, and that it has
	// its vote if it is to have one.
	Healthy bool `json:"healthy"`
	// Excluded says why a voter is outside the view: "unresponsive", "slow_disk",
	// "slow_application", "lagging", "distant", or "hold_down" while it shows that it
	// keeps pace. The members and that voter know it.
	Excluded string `json:"excluded,omitempty"`
	// Upstream is the node from which a follower gets the order.
	Upstream   clock.ProcessID `json:"upstream,omitzero"`
	AppVersion uint32          `json:"app_version"`
	// RoundTripSeconds is the network's round trip from this node, and SyncSeconds
	// the median time of its syncs. Each is 0 until it has been measured.
	RoundTripSeconds float64 `json:"round_trip_seconds"`
	SyncSeconds      float64 `json:"sync_seconds"`
	// Index is the last message that it has delivered, and Lag how far that is
	// behind the furthest node.
	Index uint64 `json:"index"`
	Lag   uint64 `json:"lag"`
	// Unacked is how many of this node's queued updates lack its ack.
	Unacked int `json:"unacked"`
	// Problem says what is wrong with it, if anything is known to be.
	Problem string `json:"problem,omitempty"`
}
