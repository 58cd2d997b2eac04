package engine

import (
	"time"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/protocol/history"
	"github.com/tomcast/tomcast/internal/protocol/membership"
	"github.com/tomcast/tomcast/internal/protocol/wire"
	"github.com/tomcast/tomcast/tomcast/order"
)

// Report describes an engine, for status pages and metrics.
type Report struct {
	// Status is what this node's own heartbeat says.
	wire.Status
	// View is the newest view known, and VotersFinal whether its voter set is final.
	View        membership.View
	VotersFinal bool
	Ready       bool
	Disputed    bool
	Keys        history.KeyStats
	// GroupTime is that of the last entry delivered, in Unix microseconds.
	GroupTime uint64
	Peers     []PeerReport
	// Exclusion says why this node is outside the view, as far as it can determine.
	Exclusion Exclusion

	HoldBack            int
	UndeliveredMessages uint64
	// Head describes the head of the hold-back queue of an active view, if any.
	Head       *order.Standing
	HeadAge    time.Duration
	OwnUnacked int

	// Donor is the node that this one is catching up from, if any.
	Donor                      clock.ProcessID
	SnapshotDone, SnapshotSize uint64

	// Waiting is set unless Ready.
	Waiting *Waiting
}

// PeerReport describes another node.
type PeerReport struct {
	ID         clock.ProcessID
	Up         bool
	Status     *wire.Status // the last received, or nil
	OtherGroup bool
	Forked     bool
	Unacked    int
	RoundTrip  time.Duration
	// Compared is whether it has a digest comparable with this node's latest, and
	// SameState whether the two are equal.
	Compared, SameState bool
	JoinRejection       wire.JoinRejection
	Exclusion           Exclusion
}

// Exclusion is why a connected voter is outside the view. The values are shown to users.
type Exclusion string

const (
	NotExcluded          Exclusion = ""
	ExcludedUnresponsive Exclusion = "unresponsive" // it pauses, or its link is congested
	ExcludedSlowDisk     Exclusion = "slow_disk"
	ExcludedSlowApply    Exclusion = "slow_application"
	ExcludedLagging      Exclusion = "lagging"
	ExcludedDistant      Exclusion = "distant"
	ExcludedHoldDown     Exclusion = "hold_down" // it keeps pace, and must for a while longer
)

// Ready reports whether this node can send and read: it is a member of an active
// view or follows one closely, and has its vote if it is to have one.
func (e *Engine) Ready() bool {
	hasVote := e.metadata.VotersFinal && e.metadata.View.Voters.Has(e.state.Self)
	return (e.phase == wire.PhaseActive || e.isCaughtUp()) && (hasVote || e.cfg.Mode != wire.ModeVoter) && !e.state.Verification.Disputed
}

// State returns what the node stores, or is about to. The caller must not change it.
func (e *Engine) State() *membership.State { return &e.state }

// CatchUpPositions returns the positions of the nodes that may catch up from this one.
func (e *Engine) CatchUpPositions() map[clock.ProcessID]membership.Position {
	positions := map[clock.ProcessID]membership.Position{}
	for _, p := range e.peers.all {
		if e.peers.canReplicateWith(p) && p.status.Phase != wire.PhaseActive {
			positions[p.id] = p.status.Delivered
		}
	}
	return positions
}

// Report describes the engine as it is now.
func (e *Engine) Report() Report {
	latest, _ := e.latestView()
	r := Report{
		Status: *e.buildStatus(), View: *latest, Ready: e.Ready(), Disputed: e.state.Verification.Disputed,
		VotersFinal: e.metadata.VotersFinal && e.metadata.View.Epoch == latest.Epoch,
		Keys:        e.metadata.KeyStats(), GroupTime: e.metadata.UnixMicros,
		HoldBack: len(e.undelivered), SnapshotDone: e.catchUp.snapshotOffset, SnapshotSize: e.catchUp.snapshotSize,
	}
	if e.metadata.View.Epoch == latest.Epoch {
		r.View.AppVersion = e.metadata.View.AppVersion
	}
	if e.catchUp.donor != nil && !e.isCaughtUp() {
		r.Donor = e.catchUp.donor.id
	}
	for _, entry := range e.undelivered {
		r.UndeliveredMessages += uint64(entry.MessageCount)
	}
	if e.phase == wire.PhaseActive && e.activeView.core.Len() > 0 {
		core := e.activeView.core
		r.HoldBack = core.Len()
		r.Head = new(core.Standing(0))
		r.HeadAge = e.activeView.sampleHeadAge(e.now)
		r.OwnUnacked = core.Unacknowledged(e.self())
		for update := range core.Updates() {
			r.UndeliveredMessages += uint64(update.Body.MessageCount)
		}
	}
	planner := e.newPlanner(&r.Status)
	for _, p := range e.peers.all {
		r.Peers = append(r.Peers, e.reportPeer(planner, p))
		if p.up && p.status != nil && p.status.Exclusion != "" {
			r.Exclusion = Exclusion(p.status.Exclusion)
		}
	}
	if !r.Ready {
		r.Waiting = e.explainWait(planner)
	}
	return r
}

// OrderingReport describes the Lamport clock and the hold-back queue.
type OrderingReport struct {
	// Clock is the Lamport clock. Outside an active view a node stamps nothing, so it
	// is then the time of the last entry delivered.
	Clock clock.Time
	// QueueLength counts all the queued updates, and Queue holds the first, head first.
	QueueLength int
	Queue       []QueuedUpdate
}

// QueuedUpdate is an update in the hold-back queue, with the acks that it has and lacks.
type QueuedUpdate struct {
	order.Standing
	// Entry is shared with the engine, and must not be changed.
	Entry *history.Entry
}

// ReportOrdering describes the clock and at most maxUpdates queued updates. The queue is
// empty outside an active view.
func (e *Engine) ReportOrdering(maxUpdates int) OrderingReport {
	if e.phase != wire.PhaseActive {
		return OrderingReport{Clock: e.metadata.Timestamp.Time}
	}
	core := e.activeView.core
	r := OrderingReport{Clock: core.Now(), QueueLength: core.Len()}
	for update := range core.Updates() {
		if len(r.Queue) >= maxUpdates {
			break
		}
		r.Queue = append(r.Queue, QueuedUpdate{Standing: core.Standing(len(r.Queue)), Entry: update.Body})
	}
	return r
}

func (e *Engine) reportPeer(planner planner, p *peer) PeerReport {
	r := PeerReport{ID: p.id, Up: p.up, Status: p.status, Forked: p.forked, RoundTrip: p.speed.roundTrip()}
	if p.status == nil {
		return r
	}
	r.OtherGroup = e.peers.isOtherGroup(p)
	r.JoinRejection = planner.findJoinRejection(p)
	if e.phase == wire.PhaseActive {
		r.Unacked = e.activeView.core.Unacknowledged(p.id)
		r.Exclusion = e.explainExclusion(p)
	} else if p.up {
		r.JoinRejection = p.status.OwnJoinRejection
	}
	if own := planner.own.Digest; own != nil {
		theirs := p.digests.findComparable(own)
		r.Compared = theirs != nil
		r.SameState = theirs != nil && theirs.Sum == own.Sum
	}
	return r
}

// explainExclusion says why a member keeps p out of the active view.
func (e *Engine) explainExclusion(p *peer) Exclusion {
	view := &e.state.Installed
	switch {
	case e.phase != wire.PhaseActive || !e.peers.isViewCandidate(p) || !view.Voters.Has(p.status.Self) || view.Members.Has(p.status.Self):
		return NotExcluded
	case p.speed.lastSlowness != NotExcluded && e.now-p.speed.lastSlowAt < speedWindow:
		return p.speed.lastSlowness
	case p.speed.distant:
		return ExcludedDistant
	case !p.status.CaughtUp:
		return ExcludedLagging
	}
	return ExcludedHoldDown
}
