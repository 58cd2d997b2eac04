package engine

import (
	"fmt"
	"slices"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/protocol/membership"
	"github.com/tomcast/tomcast/internal/protocol/wire"
)

// phaseTransitions lists the phases that may follow each phase.
//
//	PhaseNoView ──promise──► PhaseViewChange ──all installed──► PhaseActive
//	     ▲                          │                                │
//	     └────────── exitView ──────┴────────────────────────────────┘
var phaseTransitions = map[wire.Phase][]wire.Phase{
	wire.PhaseNoView:     {wire.PhaseViewChange},
	wire.PhaseViewChange: {wire.PhaseActive, wire.PhaseNoView},
	wire.PhaseActive:     {wire.PhaseNoView},
}

// setPhase makes a transition. Of change and view, only the one that belongs to
// the new phase is set.
func (e *Engine) setPhase(phase wire.Phase, change *viewChange, view *activeView) {
	if !slices.Contains(phaseTransitions[e.phase], phase) {
		e.halt(fmt.Errorf("%w: from %d to %d", errInvalidTransition, e.phase, phase))
		return
	}
	e.phase = phase
	e.viewChange = change
	e.activeView = view
	e.stalls.stopWatching()
	e.reads.restart()
	e.broadcaster.markAllUnsent()
}

// exitView leaves the active view or the view change, because of the node
// culprit. This node then issues and acknowledges nothing until another view is
// established.
func (e *Engine) exitView(cause Cause, culprit clock.ProcessID) {
	e.needsEvaluation = true
	switch e.phase {
	case wire.PhaseNoView:
		return
	case wire.PhaseActive:
		for update := range e.activeView.core.Updates() {
			e.undelivered = append(e.undelivered, update.Body)
		}
		e.proposer.cause = cause
		e.emit(Event{Kind: EventViewEnded, Cause: cause, Peer: culprit})
	case wire.PhaseViewChange:
		e.catchUp.cancelFetch()
		if e.viewChange.isProposer() {
			e.proposer.backOff(e.ticks, e.cfg.Rand)
		}
	}
	e.proposer.noViewSince = e.ticks
	e.setPhase(wire.PhaseNoView, nil, nil)
}

// members returns the members of the active view or of the view change.
func (e *Engine) members() membership.VoterSet {
	switch e.phase {
	case wire.PhaseActive:
		return e.state.Installed.Members
	case wire.PhaseViewChange:
		return e.viewChange.members
	}
	return nil
}

// otherProcesses returns the IDs of the voters other than this node.
func (e *Engine) otherProcesses(voters membership.VoterSet) []clock.ProcessID {
	return voters.Without(e.self()).Processes()
}

// raisePromise keeps this node out of every epoch below a delivered view's. The
// promise need not be stored, because the delivery is.
func (e *Engine) raisePromise(epoch membership.Epoch) {
	if epoch.After(e.state.Promised) {
		e.exitView(CauseSuperseded, epoch.Proposer.Process)
		e.state.Promised = epoch
	}
}

// latestView returns the newest view that this node has installed or delivered.
func (e *Engine) latestView() (view *membership.View, established bool) {
	if e.metadata.View.Epoch.After(e.state.Installed.Epoch) {
		return &e.metadata.View, e.metadata.VotersFinal
	}
	return &e.state.Installed, e.state.Established
}
