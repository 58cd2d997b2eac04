package engine

import (
	"github.com/tomcast/tomcast/internal/codec"
	"github.com/tomcast/tomcast/internal/protocol/history"
	"github.com/tomcast/tomcast/internal/protocol/wire"
)

// This file proposes the entries that the protocol needs for itself. The first
// member proposes each, and the others only if it fails to.

func (e *Engine) isFirstMember() bool {
	return e.phase == wire.PhaseActive && e.state.Installed.Members[0] == e.state.Self
}

// isCheckpointDue reports whether to ask all nodes for a snapshot. They take it at
// the same position, so that they can compare it.
func (e *Engine) isCheckpointDue() bool {
	interval := max(e.cfg.CheckpointBytes, 2*e.stateCheck.snapshotBytes)
	if !e.isFirstMember() {
		interval *= 2
	}
	return e.metadata.Bytes-e.metadata.CheckpointBytes >= interval && !e.broadcaster.hasPending(history.Checkpoint)
}

func (e *Engine) proposeMaintenance() {
	if e.phase != wire.PhaseActive && !e.canForward() {
		return
	}
	// A node skips a checkpoint while it is busy with another.
	isSeedOverdue := e.stateCheck.isSeedPending() && e.now-e.stateCheck.lastCheckAt >= minStateCheckInterval
	switch {
	case (e.stateCheck.checkpointRequested || isSeedOverdue) && e.phase == wire.PhaseActive:
		e.stateCheck.checkpointRequested = false
		e.proposeOnce(history.Checkpoint, nil)
	case e.isStateCheckDue():
		e.proposeOnce(history.StateCheck, nil)
	}
	if !e.isFirstMember() {
		return
	}
	if since := e.stateCheck.uncheckpointedSince; since != 0 && e.cfg.CheckpointInterval != 0 && e.now-since >= e.cfg.CheckpointInterval {
		e.proposeOnce(history.Checkpoint, nil)
	}
	version := e.findMinAppVersion()
	for _, p := range e.activeView.memberPeers {
		version = min(version, p.status.MinAppVersion)
	}
	if version != e.metadata.View.AppVersion {
		e.proposeOnce(history.VersionGate, codec.Encode(new(history.AppVersion(version))))
	}
}

func (e *Engine) isStateCheckDue() bool {
	// A disputed node asks for itself: it answers nothing until the next check.
	if e.cfg.Mode == wire.ModeObserver || e.phase != wire.PhaseActive && !e.state.Verification.Disputed {
		return false
	}
	cost := e.stateCheck.cost()
	for p := range e.peers.viewCandidates() {
		cost = max(cost, p.status.DigestCost)
	}
	return e.stateCheck.isDue(e.now, cost, e.isFirstMember())
}

// proposeOnce proposes an entry unless one of its kind is already pending.
func (e *Engine) proposeOnce(kind history.Kind, body []byte) {
	if !e.broadcaster.hasPending(kind) {
		e.Propose(Proposal{Kind: kind, Body: body})
	}
}
