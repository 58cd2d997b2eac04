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
)

const busyLoopArgument = "busy-loop"

// runBusyLoopIfRequested uses one core until it is killed, if this process was
// started with busyLoopArgument.
func runBusyLoopIfRequested() {
	for len(os.Args) == 2 && os.Args[1] == busyLoopArgument {
		_ = time.Now()
	}
}

// measureBusyLoops saturates a group from every node while two other processes compete for the CPU.
func measureBusyLoops(ctx context.Context, o options, _ system) ([][]string, error) {
	const voterCount, busyLoopCount, sampleInterval = 3, 2, 100 * time.Millisecond
	busyCtx, stopBusyLoops := context.WithCancel(ctx)
	defer stopBusyLoops()
	for range busyLoopCount {
		cmd := newChildCommand(busyCtx, selfExecutable, busyLoopArgument)
		if err := cmd.Start(); err != nil {
			return nil, err
		}
		go func() { _ = cmd.Wait() }() // reports the kill
	}
	c := startCluster(ctx, o, clusterSpec{voterCount: voterCount})
	c.waitForMemberCount(voterCount)
	c.startPipelines(cmp.Or(o.inFlight, fullLoadInFlight))
	c.sleep(o.slow.warmUp)

	first := c.broadcast(nodeproc.TakeSample)
	last := first
	start := time.Now()
	lastFullViewTime := start
	var longestExclusion time.Duration
	var largestLag uint64
	for c.err == nil && time.Since(start) < o.duration {
		c.sleep(sampleInterval)
		last = c.broadcast(nodeproc.TakeSample)
		largestLag = max(largestLag, computeDeliveryLag(last))
		if slices.ContainsFunc(last, func(s nodeproc.Sample) bool { return s.MemberCount < voterCount }) {
			longestExclusion = max(longestExclusion, time.Since(lastFullViewTime))
		} else {
			lastFullViewTime = time.Now()
		}
	}
	elapsed := time.Since(start)
	if err := c.finish(); err != nil {
		return nil, err
	}

	var viewChanges int
	var lostTime time.Duration
	for i := range last {
		viewChanges = max(viewChanges, last[i].ViewCount-first[i].ViewCount)
		lostTime = max(lostTime, last[i].ViewChangeTime-first[i].ViewChangeTime)
	}
	return [][]string{{
		elapsed.Round(time.Second).String(),
		report.FormatRate(float64(sumConfirmed(last)-sumConfirmed(first)) / elapsed.Seconds()),
		fmt.Sprint(viewChanges),
		fmt.Sprintf("%.2f%%", 100*lostTime.Seconds()/elapsed.Seconds()),
		report.FormatDuration(longestExclusion),
		fmt.Sprint(largestLag),
		report.FormatDuration(c.convergenceTime),
		fmt.Sprint(sumFailed(last)),
	}}, nil
}

// computeDeliveryLag returns how many messages the last node is behind the first.
func computeDeliveryLag(samples []nodeproc.Sample) uint64 {
	byDelivered := func(a, b nodeproc.Sample) int { return cmp.Compare(a.Delivered, b.Delivered) }
	return slices.MaxFunc(samples, byDelivered).Delivered - slices.MinFunc(samples, byDelivered).Delivered
}
