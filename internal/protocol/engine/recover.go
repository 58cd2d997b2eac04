package engine

import (
	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/protocol/history"
	"github.com/tomcast/tomcast/internal/protocol/membership"
	"github.com/tomcast/tomcast/internal/protocol/wire"
)

// Recover starts a new group, with this node as its only voter, on all that the node
// holds. Its undelivered entries are kept, because a lost member may have delivered
// them. The new group ID keeps the old group's other nodes out, should they return.
func (e *Engine) Recover() error {
	err := e.checkRecoverable()
	if err != nil {
		return err
	}
	latest, _ := e.latestView()
	self := e.state.Self
	next := membership.View{
		Group:   membership.GroupID(e.newRandomID()),
		Epoch:   membership.Epoch{Counter: e.state.Promised.Counter + 1, Proposer: self},
		Members: membership.VoterSet{self}, Voters: membership.VoterSet{self},
		AppVersion:         e.cfg.AppVersion,
		RecoveredMicros:    max(e.cfg.UnixMicros(), latest.RecoveredMicros+1),
		BootstrappedMicros: latest.BootstrappedMicros,
	}
	e.exitView(CauseRecover, self.Process)
	e.catchUp.setDonor(nil)
	if e.state.Installed.IsZero() {
		e.undelivered = e.retired
	}

	// Installing the view is enough: the next one delivers its base like any other.
	entry := history.NewViewEntry(next, clock.Timestamp{Time: e.latestTimestamp().Time + 1, Process: self.Process})
	e.write(StorageOp{Entry: entry})
	e.undelivered = append(e.undelivered, entry)

	// The operator has chosen this node, so its state is the group's.
	verification := e.state.Verification
	verification.ConfirmedEntries = e.metadata.Entries
	verification.Derived = false
	if verification.Disputed {
		verification.Disputed = false
		verification.Outvoted = false
		verification.MinSeedEntries = seedPending
		e.stateCheck.checkpointRequested = true
	}
	e.state = membership.State{Self: self, Group: next.Group, Promised: next.Epoch, Installed: next, Verification: verification}
	e.proposer = proposerState{cause: CauseRecover, noViewSince: -proposerDeferTicks}
	e.starting = false
	e.saveState(nil)
	return nil
}

func (e *Engine) checkRecoverable() error {
	latest, established := e.latestView()
	reached := latest.Voters.Filter(e.peers.reaches)
	isActive := func(p *peer) bool { return e.peers.canReplicateWith(p) && p.status.Phase == wire.PhaseActive }
	switch {
	case e.phase == wire.PhaseActive:
		return ErrRecoverInView
	case e.state.Group == 0 || e.metadata.Entries == 0 && len(e.undelivered)+len(e.retired) == 0:
		return ErrRecoverEmpty
	case !e.canPromise():
		return ErrRecoverUnavailable
	case len(reached) > 1 && latest.HasQuorum(reached, established) || e.peers.contains(isActive):
		return ErrRecoverHasMajority
	}
	return nil
}
