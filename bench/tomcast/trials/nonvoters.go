//go:build linux

package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/tomcast/tomcast/bench/nodeproc"
)

// measureNonVoters adds non-voters to one idle cluster in three steps, each in a process of its own.
func measureNonVoters(ctx context.Context, o options, _ system) (lines [][]string, err error) {
	const voterCount = 3
	c := startCluster(ctx, o, clusterSpec{voterCount: voterCount})
	for _, count := range []int{o.slow.nonVoterCount / 4, o.slow.nonVoterCount / 2, o.slow.nonVoterCount} {
		for c.err == nil && len(c.processes) < voterCount+count {
			c.addNode(voterCount)
		}
		c.broadcast(nodeproc.WaitReady)
		c.sleep(o.slow.warmUp)
		before := c.broadcast(nodeproc.TakeSample)
		start := time.Now()
		c.sleep(o.slow.idleDuration)
		elapsed := time.Since(start)
		after := c.broadcast(nodeproc.TakeSample)
		if c.err != nil {
			break
		}
		formatCPU := func(first, end int) string {
			var cpu time.Duration
			for i := first; i < end; i++ {
				cpu += after[i].CPU - before[i].CPU
			}
			return fmt.Sprintf("%.1f%% of a core", 100*cpu.Seconds()/elapsed.Seconds())
		}
		var linkCount int
		linkCount, c.err = countLinks(c.processes)
		lines = append(lines, []string{fmt.Sprint(count), fmt.Sprint(linkCount), formatCPU(0, voterCount), formatCPU(voterCount, len(after))})
	}
	return lines, c.finish()
}

// countLinks returns the number of established TCP connections among processes.
func countLinks(processes []*process) (int, error) {
	const stateColumn, inodeColumn, stateEstablished = 3, 9, "01"
	socketTable, err := os.ReadFile("/proc/self/net/tcp")
	if err != nil {
		return 0, err
	}
	isEstablished := map[string]bool{}
	for line := range strings.Lines(string(socketTable)) {
		if columns := strings.Fields(line); len(columns) > inodeColumn && columns[stateColumn] == stateEstablished {
			isEstablished["socket:["+columns[inodeColumn]+"]"] = true
		}
	}
	endpointCount := 0
	for _, p := range processes {
		descriptors, err := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", p.cmd.Process.Pid))
		if err != nil {
			return 0, err
		}
		for _, descriptor := range descriptors {
			if target, _ := os.Readlink(descriptor); isEstablished[target] { // it may have been closed since
				endpointCount++
			}
		}
	}
	return endpointCount / 2, nil
}
