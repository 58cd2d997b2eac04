package engine

import (
	"math/rand/v2"
	"slices"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/protocol/wire"
)

// proposerDeferTicks is how long a node leaves the proposing to one with higher priority.
const proposerDeferTicks = TimeoutTicks / 2

// proposerState paces this node's proposals.
type proposerState struct {
	cause        Cause // of the change under way
	noViewSince  int   // tick
	failureCount int
	retryAt      int // tick
}

// backOff delays the next proposal by a random, growing time.
func (p *proposerState) backOff(ticks int, random *rand.Rand) {
	p.retryAt = ticks + random.IntN(1<<min(p.failureCount, 4))
	p.failureCount++
	if p.failureCount > 2 {
		p.retryAt++
	}
}

func (p *proposerState) resetBackoff() {
	p.failureCount = 0
	p.retryAt = 0
}

func (e *Engine) newPlanner(own *wire.Status) planner {
	return planner{
		own: own, peers: &e.peers, state: &e.state, metadata: e.metadata,
		windowBytes: e.cfg.WindowBytes, now: e.now, followsSpeed: e.cfg.Rule.PostDate,
	}
}

// evaluateViewChange continues the view change under way, or proposes one if needed.
func (e *Engine) evaluateViewChange() {
	e.starting = e.starting && e.ticks < TimeoutTicks && e.awaitsVoter()
	if e.phase == wire.PhaseViewChange {
		if e.viewChange.step == wire.StepFetchingPrefix {
			e.fetchBase(e.viewChange)
		}
		return
	}
	if !e.canPromise() || e.starting || e.ticks < e.proposer.retryAt {
		return
	}
	if e.phase == wire.PhaseActive && !e.mayNeedReconfiguration() {
		return
	}
	var proposal viewProposal
	var ok bool
	planner := e.newPlanner(e.buildStatus())
	switch {
	case e.phase == wire.PhaseActive:
		proposal, ok = planner.planReconfiguration()
	case e.state.Group == 0:
		proposal, ok = planner.planBootstrap()
	case !e.state.Installed.IsZero():
		proposal, ok = planner.planReplacement(e.ticks < e.proposer.noViewSince+proposerDeferTicks)
		proposal.cause = e.proposer.cause
	}
	if ok {
		e.prepare(proposal)
	}
}

// mayNeedReconfiguration saves the planning while the members are exactly the voters
// that are connected.
func (e *Engine) mayNeedReconfiguration() bool {
	view := &e.state.Installed
	isOutside := func(p *peer) bool { return e.peers.isViewCandidate(p) && !view.Members.Has(p.status.Self) }
	return len(view.OldVoters) > 0 || slices.ContainsFunc(view.Voters, e.metadata.IsRemoved) || e.peers.contains(isOutside)
}

// awaitsVoter reports whether some voter may be running and has yet to send a
// heartbeat. That heartbeat would show if this store has been rolled back.
func (e *Engine) awaitsVoter() bool {
	view, _ := e.latestView()
	return slices.ContainsFunc(e.otherProcesses(view.Voters), func(id clock.ProcessID) bool {
		p := e.peers.get(id)
		return p == nil || p.status == nil && !p.refused
	})
}
