//go:build linux

package main

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/tomcast/tomcast/bench/nodeproc"
	"github.com/tomcast/tomcast/bench/report"
)

// runJoinTrial grows a loaded group with a large state from two nodes to three,
// which limits the snapshots on disk to three times the state.
func runJoinTrial(ctx context.Context, o options) error {
	const initialVoters = 2
	c := startCluster(ctx, o, clusterSpec{voterCount: initialVoters, spareCount: 1})
	// History is dropped up to the second newest snapshot. The joiner then cannot
	// replay the messages that made the state, and must install the newest.
	c.call(0, checkpoint)
	c.call(0, growState)
	c.call(0, checkpoint)
	c.waitUntil("the voters have snapshots", func(_ int, s nodeproc.Sample) bool { return s.SnapshotIndex >= uint64(o.stateMiB) })
	c.startPipelines(cmp.Or(o.inFlight, 32))
	c.sleep(200 * time.Millisecond)
	c.resetDeliveryGaps()
	c.sleep(time.Second)
	gapBeforeJoin := c.measureLongestDeliveryGap(initialVoters)
	before := c.call(0, nodeproc.TakeSample)
	c.resetDeliveryGaps()

	start := time.Now()
	c.addNode(initialVoters + 1)
	c.call(initialVoters, nodeproc.WaitReady)
	c.waitForMemberCount(initialVoters + 1)
	elapsed := time.Since(start)
	after := c.call(0, nodeproc.TakeSample)
	c.sleep(time.Second) // the group now waits for the joiner, which may still be behind
	stall := c.measureLongestDeliveryGap(initialVoters)
	samples := c.broadcast(nodeproc.TakeSample)
	if err := c.finish(); err != nil {
		return err
	}

	joiner := samples[initialVoters]
	if joiner.RestoredMiB != o.stateMiB {
		return fmt.Errorf("the joiner restored %d MiB from a snapshot, expected %d", joiner.RestoredMiB, o.stateMiB)
	}
	fmt.Printf("- Joining a group with %d MiB of state took %.1f s and %d view change(s), while it delivered %.0f messages/s.\n",
		o.stateMiB, elapsed.Seconds(), samples[0].ViewCount-before.ViewCount, float64(after.Delivered-before.Delivered)/elapsed.Seconds())
	fmt.Printf("  - Longest stall: %s; in the second before the join, %s.\n", report.FormatDuration(stall), report.FormatDuration(gapBeforeJoin))
	fmt.Printf("  - Peak memory beyond the state: joiner %d MiB, donor %d MiB.\n",
		joiner.PeakMiB-o.stateMiB, max(samples[0].PeakMiB, samples[1].PeakMiB)-o.stateMiB)
	return nil
}
