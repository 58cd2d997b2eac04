package engine

import (
	"time"

	"github.com/tomcast/tomcast/clock"
)

const (
	// minStallThreshold is the least wait that counts as a stall.
	minStallThreshold = 10 * time.Millisecond
	// stallConfirmTime lets the driver pass on frames that have already arrived,
	// before their absence counts as a peer's stall.
	stallConfirmTime = 2 * time.Millisecond
	// maxSupersedeShift bounds the doubling of a view change's deadline.
	maxSupersedeShift = 8
)

// stallDetector times one wait at a time: for an update's acks, for a view change,
// or for an upstream. A wait is a stall once nothing has progressed for the
// threshold, and for as long again as the progress before took. So a delay that
// all nodes share, such as a busy disk, is no stall.
type stallDetector struct {
	watching   bool
	startedAt  time.Duration
	progress   uint64 // any value that changes when the wait progresses
	progressAt time.Duration
	deadline   time.Duration // 0 unless watching
	confirming bool

	// In an active view, the wait is for all updates up to target. progress has a
	// bit set for each member that has acknowledged them.
	// A zero target is a wait for the send window to open.
	target   clock.Timestamp
	quorumAt time.Duration

	// usual is a high quantile of the time in which a quorum responds.
	usual quantileEstimate
	// supersededCount is how many view changes in a row were superseded as stalled.
	supersededCount int
	// fasterViewSince is when a faster view was first found, or 0.
	fasterViewSince time.Duration
}

// threshold returns the least stall, given a lower bound for the usual wait.
func (d *stallDetector) threshold(floor time.Duration) time.Duration {
	return max(minStallThreshold, 3*d.usual.value, 3*floor)
}

func (d *stallDetector) startWatching(now time.Duration) {
	d.watching = true
	d.startedAt = now
	d.quorumAt = 0
	d.progress = 0
	d.progressAt = now
	d.deadline = now + minStallThreshold
	d.confirming = false
}

func (d *stallDetector) stopWatching() {
	d.watching = false
	d.deadline = 0
}

func (d *stallDetector) recordProgress(progress uint64, now time.Duration) {
	if progress != d.progress {
		d.progress = progress
		d.progressAt = now
		d.confirming = false
	}
}

func (d *stallDetector) isDue(now time.Duration) bool { return d.watching && now >= d.deadline }

// confirmStall is called when the wait is due. It reports whether the wait is a
// stall, and sets the next deadline in any case.
func (d *stallDetector) confirmStall(now, threshold time.Duration) bool {
	stallAt := d.progressAt + max(threshold, d.progressAt-d.startedAt)
	switch {
	case now < stallAt:
		d.deadline = stallAt
	case now-d.deadline > threshold/2:
		// This node missed the deadline, so its own delay may be the cause.
		d.deadline = now + threshold/2
		d.confirming = true
	case !d.confirming:
		d.deadline = now + stallConfirmTime
		d.confirming = true
	default:
		d.deadline = now + max(threshold, (now-d.startedAt)/4)
		return true
	}
	return false
}
