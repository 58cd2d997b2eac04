//go:build linux

package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/tomcast/tomcast/bench/nodeproc"
	"github.com/tomcast/tomcast/bench/report"
	"github.com/tomcast/tomcast/bench/workload"
)

// scenario is a fault at the largest minority of a cluster: one of three nodes, or two of five.
type scenario struct {
	fault
	nodeCount int
}

// placement is one line of a table: the sets of nodes that get the fault in turn.
type placement struct {
	label      string
	faultySets [][]int
}

func (sc scenario) placements(s system) []placement {
	switch {
	case !s.isRaft() && sc.nodeCount == 3:
		return []placement{{"each node", [][]int{{0}, {1}, {2}}}}
	case !s.isRaft():
		return []placement{{"each node, in pairs", [][]int{{0, 1}, {2, 3}, {4, 0}}}}
	case sc.nodeCount == 3:
		return []placement{{"a follower", [][]int{{2}}}, {"the leader", [][]int{{0}}}}
	}
	return []placement{{"two followers", [][]int{{3, 4}}}, {"the leader and a follower", [][]int{{0, 4}}}}
}

func (sc scenario) startCluster(ctx context.Context, o options, s system) *cluster {
	return startCluster(ctx, o, clusterSpec{executable: s.executable(o), voterCount: sc.nodeCount, useProxy: sc.useProxy, hookSync: sc.hookSync})
}

// loadResult is what the healthy nodes measured together.
type loadResult struct {
	p50, p99 time.Duration
	peakRate float64
}

// latencyResult compares one cluster before and during a fault, with the same senders.
type latencyResult struct {
	healthy, faulty loadResult
	failedCalls     uint64
}

func (r latencyResult) peakShare() float64 { return r.faulty.peakRate / r.healthy.peakRate }

func (sc scenario) measureLatency(ctx context.Context, o options, s system) (lines [][]string, err error) {
	for _, p := range sc.placements(s) {
		var results []latencyResult
		for _, faultyNodes := range p.faultySets {
			result, err := sc.runLatencyTrial(ctx, o, s, faultyNodes)
			if err != nil {
				return lines, err
			}
			results = append(results, result)
		}
		lines = append(lines, append([]string{p.label}, formatWorstLatency(results)...))
	}
	return lines, nil
}

// formatWorstLatency takes the worst of each measure, with the healthy value of the same cluster.
func formatWorstLatency(results []latencyResult) []string {
	worstP50 := slices.MaxFunc(results, func(a, b latencyResult) int { return cmp.Compare(a.faulty.p50, b.faulty.p50) })
	worstP99 := slices.MaxFunc(results, func(a, b latencyResult) int { return cmp.Compare(a.faulty.p99, b.faulty.p99) })
	worstPeak := slices.MinFunc(results, func(a, b latencyResult) int { return cmp.Compare(a.peakShare(), b.peakShare()) })
	var failedCalls uint64
	for _, result := range results {
		failedCalls = max(failedCalls, result.failedCalls)
	}
	return []string{
		report.FormatDuration(worstP50.faulty.p50), report.FormatDuration(worstP99.faulty.p99),
		report.FormatDuration(worstP50.healthy.p50), report.FormatDuration(worstP99.healthy.p99),
		fmt.Sprint(failedCalls),
		report.FormatRate(worstPeak.faulty.peakRate), report.FormatRate(worstPeak.healthy.peakRate),
		fmt.Sprintf("%.0f%%", 100*worstPeak.peakShare()),
	}
}

func (sc scenario) runLatencyTrial(ctx context.Context, o options, s system, faultyNodes []int) (result latencyResult, err error) {
	c := sc.startCluster(ctx, o, s)
	faulty := c.markFaulty(faultyNodes...)
	result.healthy, _ = c.measureLoad(o.slow.warmUp/10, o.slow.latencyDuration/2)
	failedBefore := sumFailed(c.broadcast(nodeproc.StopLoad))

	removeFault := sc.inject(c, faulty)
	result.faulty, result.failedCalls = c.measureLoad(o.slow.warmUp, o.slow.latencyDuration)
	removeFault()
	result.failedCalls += sumFailed(c.broadcast(nodeproc.StopLoad)) - failedBefore
	return result, c.finish()
}

// measureLoad runs the schedule and then the peak load, which it leaves running.
func (c *cluster) measureLoad(warmUp, latencyDuration time.Duration) (result loadResult, timedOutCalls uint64) {
	var latencies []time.Duration
	for _, sample := range c.runSchedule(c.slow.rate, warmUp, latencyDuration) {
		latencies = append(latencies, sample.Latencies...)
		timedOutCalls += sample.TimedOut
	}
	result.p50 = computePercentile(latencies, 50)
	result.p99 = computePercentile(latencies, 99)

	c.startPipelines(cmp.Or(c.inFlight, fullLoadInFlight))
	c.sleep(c.slow.peakDuration / 5)
	confirmedBefore := sumConfirmed(c.broadcast(nodeproc.TakeSample))
	start := time.Now()
	c.sleep(c.slow.peakDuration)
	confirmed := sumConfirmed(c.broadcast(nodeproc.TakeSample)) - confirmedBefore
	result.peakRate = float64(confirmed) / time.Since(start).Seconds()
	return result, timedOutCalls
}

func (c *cluster) runSchedule(rate int, warmUp, duration time.Duration) []nodeproc.Sample {
	return c.send(c.healthy, nodeproc.Request{Command: nodeproc.RunSchedule, Rate: rate, WarmUp: warmUp, Duration: duration, CallTimeout: c.slow.callTimeout})
}

func sumConfirmed(samples []nodeproc.Sample) (count uint64) {
	for _, sample := range samples {
		count += sample.Confirmed
	}
	return count
}

func sumFailed(samples []nodeproc.Sample) (count uint64) {
	for _, sample := range samples {
		count += sample.Failed
	}
	return count
}

// computePercentile returns the nearest-rank percentile, or 0 if there are no values.
func computePercentile(values []time.Duration, percent int) time.Duration {
	if len(values) == 0 {
		return 0
	}
	rank := (len(values)*percent + 99) / 100
	return slices.Sorted(slices.Values(values))[rank-1]
}

// measurePauses reports the worst median of any set of faulty nodes.
func (sc scenario) measurePauses(ctx context.Context, o options, s system) (lines [][]string, err error) {
	trialCount := o.slow.pauseTrials
	if s.isRaft() {
		trialCount = o.slow.peerPauseTrials
	}
	for _, p := range sc.placements(s) {
		writePauses := make([][]time.Duration, len(p.faultySets))
		readPauses := make([][]time.Duration, len(p.faultySets))
		var longest time.Duration
		for trial := range trialCount {
			set := trial % len(p.faultySets)
			writePause, readPause, err := sc.runPauseTrial(ctx, o, s, p.faultySets[set], computeFaultOffset(trial))
			if err != nil {
				return lines, err
			}
			writePauses[set] = append(writePauses[set], writePause)
			readPauses[set] = append(readPauses[set], readPause)
			longest = max(longest, writePause, readPause)
		}
		lines = append(lines, []string{p.label, fmt.Sprint(trialCount), formatWorstMedian(writePauses), formatWorstMedian(readPauses), report.FormatDuration(longest)})
	}
	return lines, nil
}

func formatWorstMedian(sets [][]time.Duration) string {
	var worst time.Duration
	for _, values := range sets {
		worst = max(worst, workload.Median(values))
	}
	return report.FormatDuration(worst)
}

// runPauseTrial returns the longest times without a successful write and without a
// successful read at any healthy node.
func (sc scenario) runPauseTrial(ctx context.Context, o options, s system, faultyNodes []int, offset time.Duration) (writePause, readPause time.Duration, err error) {
	// This many consecutive calls cannot have been outstanding when the fault began.
	const callsAfterFault = 20
	c := sc.startCluster(ctx, o, s)
	faulty := c.markFaulty(faultyNodes...)
	c.broadcast(nodeproc.StartProbes)
	c.sleep(o.slow.warmUp/4 + offset%(100*time.Millisecond))
	c.broadcast(nodeproc.TakeSample) // discards the gaps so far

	sc.inject(c, faulty) // the fault lasts until the processes are killed
	recordGaps := func(sample nodeproc.Sample) {
		writePause = max(writePause, sample.Writes.LongestGap)
		readPause = max(readPause, sample.Reads.LongestGap)
	}
	atFault := c.broadcast(nodeproc.TakeSample)
	for _, sample := range atFault {
		recordGaps(sample)
	}
	c.waitUntil("writes and reads resume", func(i int, sample nodeproc.Sample) bool {
		recordGaps(sample)
		return sample.Writes.Count >= atFault[i].Writes.Count+callsAfterFault && sample.Reads.Count >= atFault[i].Reads.Count+callsAfterFault
	})
	return writePause, readPause, c.finish()
}

// measureDistance sends at every node. A Raft's leader is node 0, its best choice.
func measureDistance(ctx context.Context, o options, s system) ([][]string, error) {
	const rate = 50
	c := startCluster(ctx, o, clusterSpec{executable: s.executable(o), voterCount: 3, useProxy: true})
	if c.err == nil {
		c.proxy.shapeLink(0, 1, linkShape{delay: 70 * time.Millisecond / 2})
		c.proxy.shapeLink(0, 2, linkShape{delay: 130 * time.Millisecond / 2})
		c.proxy.shapeLink(1, 2, linkShape{delay: 180 * time.Millisecond / 2})
	}
	warmUp := o.slow.distanceWarmUp
	if s.isRaft() {
		warmUp = o.slow.warmUp
	}
	var cells []string
	var failedCalls uint64
	for _, sample := range c.runSchedule(rate, warmUp, o.slow.latencyDuration) {
		cells = append(cells, report.FormatDuration(computePercentile(sample.Latencies, 50)))
		failedCalls += sample.Failed + sample.TimedOut
	}
	if err := c.finish(); err != nil {
		return nil, err
	}
	return [][]string{append(cells, fmt.Sprint(failedCalls))}, nil
}
