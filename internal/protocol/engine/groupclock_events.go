package engine

import (
	"slices"
	"time"

	"github.com/tomcast/tomcast/internal/protocol/history"
	"github.com/tomcast/tomcast/internal/protocol/membership"
	"github.com/tomcast/tomcast/internal/protocol/wire"
)

func microsToDuration(micros uint64) time.Duration {
	return time.Duration(min(micros, 1<<52)) * time.Microsecond
}

// GroupTime returns this node's estimate of the group time, in Unix microseconds.
func (e *Engine) GroupTime() uint64 {
	return uint64(max(0, e.groupClock.read(e.now)) / time.Microsecond)
}

// SetAppDeadline reports the application's next deadline, in Unix microseconds of group
// time, or 0 for none. It belongs to the position last given to Applied.
func (e *Engine) SetAppDeadline(unixMicros uint64) {
	e.appTimer.setDeadline(microsToDuration(unixMicros))
}

// readWallClocks updates the group clock from this node's and the heartbeats' readings.
func (e *Engine) readWallClocks() {
	e.wallOffset = microsToDuration(e.cfg.UnixMicros()) - e.now
	view, _ := e.latestView()
	var space [membership.MaxVoters]time.Duration
	offsets := space[:0]
	for _, voter := range view.Voters {
		if p := e.peers.get(voter.Process); voter.Process == e.self() {
			offsets = append(offsets, e.wallOffset)
		} else if p != nil && p.status != nil && !e.peers.isOtherGroup(p) {
			offsets = append(offsets, p.wallOffset)
		}
	}
	voterCount := len(view.Voters)
	if view.IsZero() { // this node's clock is a first guess, and no majority
		offsets = append(offsets, e.wallOffset)
		voterCount = membership.MaxVoters
	}
	e.groupClock.setOffsets(offsets, voterCount, e.now)
}

// checkAppDeadline proposes a Timer entry if no other entry has reached the deadline.
func (e *Engine) checkAppDeadline() {
	t := &e.appTimer
	t.wakeAt = 0
	if t.deadline == 0 || e.phase != wire.PhaseActive || e.broadcaster.hasPending(history.Timer) {
		return
	}
	if microsToDuration(e.metadata.UnixMicros) >= t.deadline && e.applied.Entries < e.metadata.Entries {
		return // the application is about to run its timer
	}
	rank := time.Duration(slices.Index(e.state.Installed.Members, e.state.Self))
	fallbackDelay := rank * (2*e.tickInterval() + e.stalls.threshold(0))
	if t.shouldPropose(e.groupClock.read(e.now), e.now, fallbackDelay, e.tickInterval()) {
		e.Propose(Proposal{Kind: history.Timer})
	}
}
