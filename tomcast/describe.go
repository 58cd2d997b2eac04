package tomcast

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/driver"
	"github.com/tomcast/tomcast/internal/mesh"
	"github.com/tomcast/tomcast/internal/protocol/engine"
	"github.com/tomcast/tomcast/internal/protocol/membership"
	"github.com/tomcast/tomcast/internal/protocol/wire"
)

// Status describes the node. It never waits for the group, and may be called
// from a callback or after the node has stopped.
func (n *Node) Status() Status {
	report, store := n.driver.Report(), n.driver.Store()
	base, end := store.Bounds()
	newest, _ := store.NewestSnapshot()
	s := Status{
		ID: n.cfg.ID, Ready: report.Ready, Observer: n.cfg.Observer, View: toPublicView(report.View),
		Index: end.Index, Applied: n.driver.AppliedIndex(), Dropped: base.Index, HistoryBytes: end.Bytes - base.Bytes,
		SnapshotIndex: newest.Index, HoldBack: report.HoldBack, Undelivered: report.UndeliveredMessages,
		GroupTime: driver.MicrosToTime(report.GroupTime),
		Keys:      report.Keys.Count, KeysAfter: report.Keys.EvictedIndex, KeysSince: driver.MicrosToTime(report.Keys.OldestUnixSeconds * 1e6),
		Disputed: report.Disputed, StateCheck: describeStateCheck(&report),
	}
	if report.Group != 0 {
		s.Group = fmt.Sprintf("%016x", uint64(report.Group))
	}
	if report.Head != nil {
		s.Head = report.Head.String()
	}
	if _, refusal := n.driver.SnapshotStatus(); refusal != nil {
		s.SnapshotError = refusal.Error()
	}
	if corruption := n.driver.Corruption(); corruption != nil {
		s.Corruption = corruption.Error()
	}
	if err := n.Err(); err != nil {
		s.Ready = false
		s.Waiting = &Waiting{Code: "stopped", Reason: "the node has stopped", Advice: err.Error()}
	} else if report.Waiting != nil {
		s.Waiting = describeWaiting(&report)
	}
	if s.Ready {
		s.Tolerates = len(findHealthyVoters(&report)) - report.View.Voters.MajoritySize()
	} else {
		s.View.Members = []clock.ProcessID{}
	}
	if report.Donor != 0 {
		s.CatchUp = &CatchUp{From: report.Donor, SnapshotDone: report.SnapshotDone, SnapshotSize: report.SnapshotSize}
	}
	s.Nodes = n.describeNodes(&report, s.View)
	s.summarizeNodes()
	return s
}

// isHealthy reports whether a node is a member of the view, or a follower that keeps up.
func isHealthy(p *engine.PeerReport, view *membership.View) bool {
	if !p.Up || p.Status == nil || p.OtherGroup {
		return false
	}
	hasVote := view.Voters.Has(p.Status.Self)
	return (p.Status.Phase == wire.PhaseActive || p.Status.CaughtUp) && (hasVote || p.Status.Mode != wire.ModeVoter)
}

// findHealthyVoters returns the members of the view, and the voters that follow it closely.
func findHealthyVoters(report *engine.Report) membership.VoterSet {
	healthy := report.View.Members.Filter(report.View.Voters.Has)
	for _, p := range append(slices.Clone(report.Peers), describeSelf(report)) {
		if isHealthy(&p, &report.View) && p.Status.Mode == wire.ModeVoter {
			healthy = healthy.With(p.Status.Self)
		}
	}
	return healthy
}

func describeSelf(report *engine.Report) engine.PeerReport {
	return engine.PeerReport{
		ID: report.Self.Process, Up: true, Status: &report.Status, Unacked: report.OwnUnacked,
		JoinRejection: report.OwnJoinRejection, Exclusion: report.Exclusion,
	}
}

// summarizeNodes copies what is known of single nodes into the summary.
func (s *Status) summarizeNodes() {
	var problems []string
	for _, node := range s.Nodes {
		if node.ID == s.ID {
			s.Role = node.Role
			if s.CatchUp != nil {
				s.CatchUp.Behind = node.Lag
			}
		} else if s.Waiting != nil && node.Problem != "" && (len(s.Waiting.For) == 0 || slices.Contains(s.Waiting.For, node.ID)) {
			problems = append(problems, fmt.Sprintf("node %d: %s", node.ID, node.Problem))
		}
	}
	if problems != nil {
		s.Waiting.Reason += " (" + strings.Join(problems, "; ") + ")"
	}
}

func (n *Node) describeNodes(report *engine.Report, view View) []NodeStatus {
	nodes := map[clock.ProcessID]NodeStatus{}
	for _, id := range view.Voters {
		nodes[id] = NodeStatus{}
	}
	isIncompatible := map[clock.ProcessID]bool{}
	for _, p := range n.mesh.Peers() {
		isIncompatible[p.ID] = errors.Is(p.Err, mesh.ErrVersion)
		node := NodeStatus{Address: p.Addr}
		if p.Err != nil {
			node.Problem = strings.ReplaceAll(p.Err.Error(), "\n", ", ")
		}
		nodes[p.ID] = node
	}
	nodes[n.cfg.ID] = NodeStatus{Address: n.mesh.Addr()}

	var furthest uint64
	messageCounts := map[clock.ProcessID]uint64{}
	for _, p := range append(report.Peers, describeSelf(report)) {
		nodes[p.ID] = addPeerReport(nodes[p.ID], &p, report)
		if p.Status != nil && !p.OtherGroup {
			messageCounts[p.ID] = p.Status.Delivered.Messages
			furthest = max(furthest, p.Status.Delivered.Messages)
		}
	}
	var list []NodeStatus
	for _, id := range slices.Sorted(maps.Keys(nodes)) {
		node := nodes[id]
		node.ID = id
		node.Lag = furthest - messageCounts[id]
		node.Voter = slices.Contains(view.Voters, id)
		node.Member = slices.Contains(view.Members, id)
		node.Role = cmp.Or(node.Role, RoleUnreachable)
		if _, isConfigured := n.cfg.Peers[id]; isConfigured || node.Voter || node.Connected || isIncompatible[id] {
			list = append(list, node)
		}
	}
	return list
}

func addPeerReport(node NodeStatus, p *engine.PeerReport, report *engine.Report) NodeStatus {
	node.Connected = p.Up
	node.Unacked = p.Unacked
	node.Problem = cmp.Or(describeProblem(p, report), node.Problem)
	if p.Status == nil || p.OtherGroup {
		return node
	}
	node.Index = p.Status.Delivered.Index
	node.Observer = p.Status.Mode == wire.ModeObserver
	node.AppVersion = p.Status.AppVersion
	if p.Up {
		node.Role = findRole(p.Status, &report.View)
		node.Healthy = isHealthy(p, &report.View)
		node.Upstream = p.Status.Upstream
		node.Excluded = string(p.Exclusion)
		node.RoundTripSeconds = p.RoundTrip.Seconds()
		node.SyncSeconds = p.Status.Timing.TypicalSync.Seconds()
	}
	return node
}

func findRole(status *wire.Status, view *membership.View) Role {
	switch {
	case status.Mode == wire.ModeObserver:
		return RoleObserver
	case status.Mode == wire.ModeNonVoter:
		return RoleNonVoter
	case status.Phase == wire.PhaseActive:
		return RoleMember
	case view.Voters.Has(status.Self):
		return RoleFollower
	}
	return RoleJoining
}

func describeStateCheck(report *engine.Report) *StateCheck {
	if report.Digest == nil {
		return nil
	}
	check := &StateCheck{Index: report.Digest.Index}
	for _, p := range report.Peers {
		if p.SameState {
			check.Same = append(check.Same, p.ID)
		} else if p.Compared {
			check.Differ = append(check.Differ, p.ID)
		}
	}
	return check
}
