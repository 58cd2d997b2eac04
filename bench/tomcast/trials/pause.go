//go:build linux

package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/tomcast/tomcast/bench/nodeproc"
	"github.com/tomcast/tomcast/bench/report"
	"github.com/tomcast/tomcast/bench/workload"
)

// computeFaultOffset differs in each round, so that faults are not in phase with heartbeats.
func computeFaultOffset(round int) time.Duration { return time.Duration(round) * 13 * time.Millisecond }

// runSignalTrial measures the longest gap in delivery at the survivors of a signal,
// while every node sends. Each round has a new cluster.
func runSignalTrial(ctx context.Context, o options, name string, signal os.Signal) error {
	var gaps []time.Duration
	for round := range o.roundCount {
		c := startCluster(ctx, o, clusterSpec{voterCount: 3})
		c.waitForMemberCount(3)
		c.startPipelines(cmp.Or(o.inFlight, 1))
		c.sleep(300*time.Millisecond + computeFaultOffset(round))
		c.resetDeliveryGaps()
		signalAll(c.markFaulty(round%3), signal)
		c.waitForMemberCount(2)
		var deliveredAtViewChange uint64
		for _, s := range c.broadcast(nodeproc.TakeSample) {
			deliveredAtViewChange = max(deliveredAtViewChange, s.Delivered)
		}
		c.waitUntil("delivery resumes", func(_ int, s nodeproc.Sample) bool { return s.Delivered > deliveredAtViewChange })
		gaps = append(gaps, c.measureLongestDeliveryGap(2))
		if err := c.finish(); err != nil {
			return fmt.Errorf("round %d: %w", round+1, err)
		}
	}
	fmt.Printf("- Pause after %s, over %d rounds: median %s, worst %s.\n",
		name, o.roundCount, report.FormatDuration(workload.Median(gaps)), report.FormatDuration(slices.Max(gaps)))
	return nil
}
