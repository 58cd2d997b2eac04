package tomcast

import (
	"cmp"

	"github.com/prometheus/client_golang/prometheus"
)

type nodeGauge struct {
	desc *prometheus.Desc
	read func(*Node, *Status) float64
}

type peerGauge struct {
	desc         *prometheus.Desc
	isForMembers bool
	read         func(*NodeStatus) float64
}

func newDesc(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("tomcast_"+name, help, labels, nil)
}

func boolToFloat(value bool) float64 {
	if value {
		return 1
	}
	return 0
}

func countNodes(s *Status, matches func(NodeStatus) bool) (count float64) {
	for _, node := range s.Nodes {
		count += boolToFloat(matches(node))
	}
	return count
}

var nodeGauges = []nodeGauge{
	{newDesc("ready", "1 while the node can send and read."),
		func(_ *Node, s *Status) float64 { return boolToFloat(s.Ready) }},
	{newDesc("view_members", "Members of the active view."),
		func(_ *Node, s *Status) float64 { return float64(len(s.View.Members)) }},
	{newDesc("voters", "Voters in the voter set."),
		func(_ *Node, s *Status) float64 { return float64(len(s.View.Voters)) }},
	{newDesc("healthy_voters", "Voters that are members, or followers that keep up."),
		func(_ *Node, s *Status) float64 {
			return countNodes(s, func(node NodeStatus) bool { return node.Voter && node.Healthy })
		}},
	{newDesc("non_voters", "Connected non-voters."),
		func(_ *Node, s *Status) float64 {
			return countNodes(s, func(node NodeStatus) bool { return node.Role == RoleNonVoter })
		}},
	{newDesc("failures_tolerated", "Further failures that the group would survive."),
		func(_ *Node, s *Status) float64 { return float64(s.Tolerates) }},
	{newDesc("delivered_index", "Index of the last message delivered."),
		func(_ *Node, s *Status) float64 { return float64(s.Index) }},
	{newDesc("applied_index", "Index of the last message applied."),
		func(_ *Node, s *Status) float64 { return float64(s.Applied) }},
	{newDesc("history_bytes", "Size of the history that is kept."),
		func(_ *Node, s *Status) float64 { return float64(s.HistoryBytes) }},
	{newDesc("hold_back_updates", "Updates waiting for delivery."),
		func(_ *Node, s *Status) float64 { return float64(s.HoldBack) }},
	{newDesc("hold_back_head_age_seconds", "How long the head of the hold-back queue has been there."),
		func(n *Node, _ *Status) float64 { return n.driver.Report().HeadAge.Seconds() }},
	{newDesc("send_queue_bytes", "Sent here and not yet applied here."),
		func(n *Node, _ *Status) float64 {
			bytes, _ := n.driver.SendQueue()
			return float64(bytes)
		}},
	{newDesc("catch_up_remaining_messages", "How far this node has yet to catch up."),
		func(_ *Node, s *Status) float64 { return float64(cmp.Or(s.CatchUp, &CatchUp{}).Behind) }},
	{newDesc("state_disputed", "1 while a voter's state differs from this node's, which withholds its answers."),
		func(_ *Node, s *Status) float64 { return boolToFloat(s.Disputed) }},
	{newDesc("snapshot_failing", "1 while the application refuses snapshots, so that the log is not compacted."),
		func(_ *Node, s *Status) float64 { return boolToFloat(s.SnapshotError != "") }},
	{newDesc("storage_corrupt", "1 while corruption in the node's files is yet to be repaired."),
		func(_ *Node, s *Status) float64 { return boolToFloat(s.Corruption != "") }},
}

var roleDesc = newDesc("member_role", "1 for a node's role, with the reason if it is excluded from the view.", "member", "role", "excluded")

var peerGauges = []peerGauge{
	{newDesc("ack_lag_updates", "Queued updates that lack a member's ack.", "member"), true,
		func(node *NodeStatus) float64 { return float64(node.Unacked) }},
	{newDesc("member_lag_messages", "How far a node's delivery is behind the furthest.", "member"), false,
		func(node *NodeStatus) float64 { return float64(node.Lag) }},
	{newDesc("member_healthy", "1 while a node is a member, or a follower that keeps up.", "member"), false,
		func(node *NodeStatus) float64 { return boolToFloat(node.Healthy) }},
	{newDesc("member_round_trip_seconds", "The network's round trip to a node.", "member"), false,
		func(node *NodeStatus) float64 { return node.RoundTripSeconds }},
	{newDesc("member_sync_seconds", "The median time of a node's syncs.", "member"), false,
		func(node *NodeStatus) float64 { return node.SyncSeconds }},
}
