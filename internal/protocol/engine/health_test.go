package engine

import (
	"testing"
	"time"

	"github.com/tomcast/tomcast/internal/protocol/wire"
	"github.com/tomcast/tomcast/internal/testutil"
)

func TestHealthMonitor_ReportsStallAfterTimeout(t *testing.T) {
	for expected, sample := range map[wire.Stall]progressSample{
		wire.NotStalled:   {requestedSyncs: 1, completedSyncs: 1, deliveredEntries: 1, appliedEntries: 1},
		wire.DiskStalled:  {requestedSyncs: 1, deliveredEntries: 1},
		wire.ApplyStalled: {deliveredEntries: 1},
	} {
		var health healthMonitor
		for ticks := range TimeoutTicks {
			health.tick(ticks, sample)
		}
		testutil.AssertEqual(t, "stall before the timeout", health.stall, wire.NotStalled)
		health.tick(TimeoutTicks, sample)
		testutil.AssertEqual(t, "stall", health.stall, expected)
	}
}

func TestHealthMonitor_WithdrawsAfterRepeatedStalls(t *testing.T) {
	const never = 1000
	for stallPeriod, expectedTick := range map[int]int{1: 3 * TimeoutTicks, 2: 80, 5: never} {
		var health healthMonitor
		ticks := 1
		for ticks < never && !health.shouldWithdraw(ticks, ticks%stallPeriod == 0) {
			ticks++
		}
		testutil.AssertEqual(t, "tick of the withdrawal", ticks, expectedTick)
	}
}

func TestHealthMonitor_RejoinBackoffDoublesUpToLimit(t *testing.T) {
	var health healthMonitor
	for _, timeoutCount := range []int{0, 1, 2, 4, 8, 16, 32, 32} {
		health.recordAdmission()
		health.recordNewerView(0)
		health.recordNewerView(0) // another heartbeat about the same view
		testutil.AssertEqual(t, "backoff", health.backoffUntil, timeoutCount*TimeoutTicks)
	}
}

func TestStallDetector_ConfirmsStall(t *testing.T) {
	for name, test := range map[string]struct{ usual, progressAt, ownPause, expected time.Duration }{
		"minimum threshold":     {ms, 0, 0, 12 * ms},
		"three times the usual": {20 * ms, 0, 0, 62 * ms},
		"delay shared by all":   {ms, 40 * ms, 0, 82 * ms},
		"this node was paused":  {ms, 0, 100 * ms, 105 * ms},
	} {
		var detector stallDetector
		detector.usual.add(test.usual, percentile95)
		detector.startWatching(0)
		detector.recordProgress(1, test.progressAt)
		now := max(test.progressAt, test.ownPause)
		for now < time.Second && (!detector.isDue(now) || !detector.confirmStall(now, detector.threshold(0))) {
			now += ms
		}
		testutil.AssertEqual(t, name, now, test.expected)
	}
}

func TestSyncTracker_ReleasesWaitersInOrder(t *testing.T) {
	var syncs syncTracker
	var released []int
	for i := range 3 {
		syncs.request(syncWaiter{callback: func() { released = append(released, i+1) }}, 0)
	}
	syncs.complete(2, 4*ms, 4*ms)
	testutil.AssertEqual(t, "released", released, "[1 2]")
	testutil.AssertEqual(t, "peak with a sync in progress", syncs.peakDuration(30*ms), 30*ms)
	syncs.complete(3, 40*ms, 44*ms)
	testutil.AssertEqual(t, "released", released, "[1 2 3]")
	testutil.AssertEqual(t, "peak", syncs.peakDuration(time.Second/2), 40*ms)
	testutil.AssertEqual(t, "peak much later", syncs.peakDuration(3*speedWindow), 0*ms)
	testutil.AssertEqual(t, "typical after one outlier", syncs.typical.value.Round(ms), 5*ms)
}
