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

// fullLoadInFlight is the default number of outstanding messages at each node under full load.
const fullLoadInFlight = 4096

// runSteadyTrial saturates a group from every node, and prints a line for each interval.
func runSteadyTrial(ctx context.Context, o options) error {
	interval := min(o.interval, o.duration)
	c := startCluster(ctx, o, clusterSpec{voterCount: 3})
	c.waitForMemberCount(3)
	c.startPipelines(cmp.Or(o.inFlight, fullLoadInFlight))
	c.resetDeliveryGaps()
	start := time.Now()
	first := c.call(0, nodeproc.TakeSample)
	last := first
	lastTime := start
	var peakMiB int
	var rates []float64

	fmt.Println("| Until | Thousands of messages/s | Resident MiB of each node | Longest gap | View changes |\n| --- | --- | --- | --- | --- |")
	for elapsed := interval; elapsed <= o.duration; elapsed += interval {
		c.sleep(time.Until(start.Add(elapsed)))
		s := c.broadcast(nodeproc.TakeSample)
		now := time.Now()
		gap := c.measureLongestDeliveryGap(3)
		c.resetDeliveryGaps()
		if c.err != nil {
			break
		}
		rate := float64(s[0].Delivered-last.Delivered) / now.Sub(lastTime).Seconds()
		rates = append(rates, rate)
		fmt.Printf("| %v | %.0f | %d, %d, %d | %s | %d |\n",
			elapsed, rate/1000, s[0].ResidentMiB, s[1].ResidentMiB, s[2].ResidentMiB, report.FormatDuration(gap), s[0].ViewCount-last.ViewCount)
		last = s[0]
		lastTime = now
		peakMiB = max(s[0].PeakMiB, s[1].PeakMiB, s[2].PeakMiB)
	}
	if err := c.finish(); err != nil {
		return err
	}
	fmt.Printf("\n- The last rate is %.2f times the first. The newest snapshot is at index %d of %d.\n", rates[len(rates)-1]/rates[0], last.SnapshotIndex, last.Delivered)
	fmt.Printf("- Peak memory of any node: %d MiB.\n", peakMiB)
	fmt.Printf("- View changes: %d.\n", last.ViewCount-first.ViewCount)
	return nil
}
