//go:build linux

package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/tomcast/tomcast/bench/report"
)

// slowOptions are the flags of the slow-nodes trial.
type slowOptions struct {
	rows, systems, peerDirectory string
	rate                         int
	pauseTrials, peerPauseTrials int
	nonVoterCount                int

	warmUp, latencyDuration, peakDuration time.Duration
	distanceWarmUp, idleDuration          time.Duration
	callTimeout                           time.Duration
}

// defaultRows is every row but busy-loops, which lasts ten minutes.
const defaultRows = "paused,cpu,fsync,apply,link,five-*,frozen,cut-off,distance,non-voters"

func (o *slowOptions) registerFlags() {
	flag.StringVar(&o.rows, "rows", defaultRows, "slow-nodes: names or patterns of rows, separated by commas; also busy-loops")
	flag.StringVar(&o.systems, "systems", "*", "slow-nodes: tomcast, etcd and hashicorp, in the same form")
	flag.StringVar(&o.peerDirectory, "bin", ".", "slow-nodes: directory of the etcdraft and hashicorp binaries")
	flag.IntVar(&o.rate, "rate", 1000, "slow-nodes: scheduled messages a second at each healthy node")
	flag.IntVar(&o.pauseTrials, "trials", 20, "slow-nodes: trials of a pause for tomcast")
	flag.IntVar(&o.peerPauseTrials, "peer-trials", 5, "slow-nodes: trials of a pause for each role in a Raft")
	flag.IntVar(&o.nonVoterCount, "non-voters", 200, "slow-nodes: non-voters; a quarter and a half as many are measured too")
	flag.DurationVar(&o.warmUp, "warm-up", time.Second, "slow-nodes: time from the start of a fault until latency is measured")
	flag.DurationVar(&o.latencyDuration, "latency-time", 2*time.Second, "slow-nodes: time for which latency is measured; half as long before the fault")
	flag.DurationVar(&o.peakDuration, "peak-time", time.Second, "slow-nodes: time for which each peak rate is measured")
	flag.DurationVar(&o.distanceWarmUp, "distance-warm-up", 10*time.Second, "slow-nodes: time for tomcast to choose a view on unequal links")
	flag.DurationVar(&o.idleDuration, "idle-time", 3*time.Second, "slow-nodes: time for which idle CPU is measured")
	flag.DurationVar(&o.callTimeout, "call-timeout", 3*time.Second, "slow-nodes: time after the end of the schedule at which outstanding calls count as failed")
}

func (o *slowOptions) validate() error {
	if min(o.rate, o.pauseTrials, o.peerPauseTrials) < 1 || o.rate > 1e6 || o.nonVoterCount < 4 {
		return errors.New("-rate must be from 1 to 1000000, -trials and -peer-trials at least 1, and -non-voters at least 4")
	}
	if min(o.warmUp, o.latencyDuration, o.peakDuration, o.distanceWarmUp, o.idleDuration, o.callTimeout) <= 0 {
		return errors.New("every duration must be greater than 0")
	}
	return nil
}

type system struct {
	name, title string
	// binary is empty for tomcast, whose node is this program.
	binary string
}

var systems = []system{{"tomcast", "tomcast", ""}, {"etcd", "etcd core", "etcdraft"}, {"hashicorp", "hashicorp/raft", "hashicorp"}}

func (s system) isRaft() bool { return s.binary != "" }

func (s system) executable(o options) string {
	if !s.isRaft() {
		return selfExecutable
	}
	path, _ := filepath.Abs(filepath.Join(o.slow.peerDirectory, s.binary)) // on failure, starting it reports an error
	return path
}

// table is the rows that have the same columns.
type table struct {
	header []string
	lines  [][]string
}

// slowRow is one selectable measurement.
type slowRow struct {
	name, title string
	table       *table
	tomcastOnly bool
	// measure returns lines of the table without their first two cells. After an
	// error it returns those that it completed.
	measure func(context.Context, options, system) ([][]string, error)
}

func newTable(columns ...string) *table {
	return &table{header: append([]string{"Condition", "System"}, columns...)}
}

func newSlowRows() []slowRow {
	latency := newTable("Fault at", "p50", "p99", "Healthy p50", "Healthy p99", "Failed calls", "Peak rate", "Healthy peak", "Share")
	pause := newTable("Fault at", "Trials", "Writes pause, median", "Reads pause, median", "Worst")
	latencyRow := func(name, title string, f fault, nodeCount int) slowRow {
		return slowRow{name: name, title: title, table: latency, measure: scenario{f, nodeCount}.measureLatency}
	}
	pauseRow := func(name, title string, f fault, nodeCount int) slowRow {
		return slowRow{name: name, title: title, table: pause, measure: scenario{f, nodeCount}.measurePauses}
	}
	return []slowRow{
		latencyRow("paused", "Paused 200 ms a second", periodicPause, 3),
		latencyRow("cpu", "10% CPU", cpuThrottle, 3),
		latencyRow("fsync", "fsync +50 ms", slowSync, 3),
		latencyRow("apply", "Apply +2 ms a message", slowApply, 3),
		latencyRow("link", "Links at 1 Mbit/s", slowLinks, 3),
		latencyRow("five-paused", "Two of five paused 200 ms a second", periodicPause, 5),
		pauseRow("frozen", "Frozen", freeze, 3),
		pauseRow("cut-off", "Cut off silently", silentPartition, 3),
		pauseRow("five-frozen", "Two of five frozen", freeze, 5),
		{
			name: "distance", title: "Round trips of 70, 130 and 180 ms", measure: measureDistance,
			table: newTable("p50 at node 1", "p50 at node 2", "p50 at node 3", "Failed calls"),
		},
		{
			name: "non-voters", title: "Three idle voters with non-voters", tomcastOnly: true, measure: measureNonVoters,
			table: newTable("Count", "Links", "CPU of the voters", "CPU of the others"),
		},
		{
			name: "busy-loops", title: "Full load beside two busy loops", tomcastOnly: true, measure: measureBusyLoops,
			table: newTable("Duration", "Rate", "View changes", "Time lost to them", "Longest time with a voter excluded", "Largest lag, messages", "All voters equal after", "Failed calls"),
		},
	}
}

// runSlowNodesTrial prints its progress to standard error, and Markdown tables to
// standard output. A failed row does not stop the others.
func runSlowNodesTrial(ctx context.Context, o options) error {
	rows, rowsErr := report.Select("row", o.slow.rows, newSlowRows(), func(r slowRow) string { return r.name })
	selectedSystems, systemsErr := report.Select("system", o.slow.systems, systems, func(s system) string { return s.name })
	if err := errors.Join(rowsErr, systemsErr, o.slow.validate()); err != nil {
		return err
	}
	o.stateMiB = 0
	var tables []*table
	var failures []error
	for _, row := range rows {
		if !slices.Contains(tables, row.table) {
			tables = append(tables, row.table)
		}
		for _, s := range selectedSystems {
			if ctx.Err() == nil && (!row.tomcastOnly || !s.isRaft()) {
				failures = append(failures, row.run(ctx, o, s))
			}
		}
	}
	for _, t := range tables {
		fmt.Print(report.FormatTable(t.header, t.lines))
	}
	return errors.Join(append(failures, context.Cause(ctx))...)
}

func (r slowRow) run(ctx context.Context, o options, s system) error {
	start := time.Now()
	lines, err := r.measure(ctx, o, s)
	if err != nil {
		lines = append(lines, slices.Repeat([]string{"**failed**"}, len(r.table.header)-2))
		err = fmt.Errorf("row %s, %s: %w", r.name, s.name, err)
	}
	for _, cells := range lines {
		r.table.lines = append(r.table.lines, append([]string{r.title, s.title}, cells...))
	}
	fmt.Fprintf(os.Stderr, "%s.%s, %.0f s: %q\n", r.name, s.name, time.Since(start).Seconds(), lines)
	return err
}
