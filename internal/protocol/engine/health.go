package engine

import (
	"time"

	"github.com/tomcast/tomcast/internal/protocol/wire"
)

const (
	// A node that alone is stalled gains stallWeight each tick, loses 1 otherwise,
	// and withdraws at withdrawScore: after three timeouts in a row, or longer
	// if the stall comes and goes.
	stallWeight   = 4
	withdrawScore = 3 * TimeoutTicks * stallWeight
	// After this long in one view, a node's eviction count is reset.
	evictionResetTicks = 60 * TimeoutTicks
	// The rejoin backoff doubles, up to 1<<maxBackoffShift timeouts.
	maxBackoffShift = 5
)

// healthMonitor detects a node's own stalls. A node whose disk or application
// hangs still sends heartbeats, and with held acks only it can know: a healthy
// member may be withholding its ack because of the hung one.
type healthMonitor struct {
	samples    [TimeoutTicks]progressSample // one for each recent tick
	stall      wire.Stall
	stallScore int
	// applyHung means that the application has finished nothing for a timeout.
	applyHung bool

	busyTime, totalTime time.Duration // since the last tick
	busyPercent         uint8

	wasMember, withdrew bool
	evictionCount       int
	backoffUntil        int // tick

	corrupt      bool
	corruptSince int // tick
}

// progressSample is what had been asked of the disk and the application, and what
// they had done.
type progressSample struct {
	requestedSyncs, completedSyncs   uint64
	deliveredEntries, appliedEntries uint64
}

// addElapsed accounts for time in which the application had deliveries to apply, or none.
func (h *healthMonitor) addElapsed(elapsed time.Duration, isBusy bool) {
	h.totalTime += elapsed
	if isBusy {
		h.busyTime += elapsed
	}
}

// tick compares what has been done with what had been asked a timeout ago.
func (h *healthMonitor) tick(ticks int, current progressSample) {
	old := &h.samples[ticks%TimeoutTicks]
	switch {
	case current.completedSyncs < old.requestedSyncs:
		h.stall = wire.DiskStalled
	case current.appliedEntries < old.deliveredEntries:
		h.stall = wire.ApplyStalled
	default:
		h.stall = wire.NotStalled
	}
	h.applyHung = h.stall == wire.ApplyStalled && current.appliedEntries == old.appliedEntries
	*old = current
	if h.totalTime > 0 {
		h.busyPercent = uint8((time.Duration(h.busyPercent) + 100*h.busyTime/h.totalTime) / 2)
	}
	h.busyTime = 0
	h.totalTime = 0
}

// shouldWithdraw is called at each tick. isHoldingUp says that this node is stalled
// in a view that could continue without it.
func (h *healthMonitor) shouldWithdraw(ticks int, isHoldingUp bool) (withdraw bool) {
	if isHoldingUp {
		h.stallScore += stallWeight
	} else {
		h.stallScore = max(0, h.stallScore-1)
	}
	withdraw = h.stallScore >= withdrawScore
	if withdraw {
		h.stallScore = 0
		h.withdrew = true
		h.evictionCount = max(h.evictionCount, 1)
		h.recordEviction(ticks)
	}
	if h.withdrew && h.stall != wire.NotStalled {
		// A slow disk looks healthy at the start of each sync, so it must stay healthy.
		h.backoffUntil = max(h.backoffUntil, ticks+2*TimeoutTicks)
	}
	return withdraw
}

func (h *healthMonitor) recordAdmission() {
	h.wasMember = true
	h.withdrew = false
}

// recordNewerView notes that the group has established a view without this node.
func (h *healthMonitor) recordNewerView(ticks int) {
	if h.wasMember {
		h.recordEviction(ticks)
	}
}

// recordEviction lets a node return at once the first time, and ever later after that.
func (h *healthMonitor) recordEviction(ticks int) {
	h.wasMember = false
	h.evictionCount++
	if h.evictionCount > 1 {
		h.backoffUntil = ticks + TimeoutTicks<<min(h.evictionCount-2, maxBackoffShift)
	}
}
