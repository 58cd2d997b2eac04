package main

import (
	"fmt"
	"slices"

	"github.com/tomcast/tomcast/bench/report"
	"github.com/tomcast/tomcast/bench/workload"
)

// metric computes one value from a run.
type metric struct {
	compute        func(workload.Spec, workload.Result) float64
	format         func(float64) string
	higherIsBetter bool
}

var (
	rate = &metric{
		compute:        func(_ workload.Spec, r workload.Result) float64 { return float64(r.Messages) / r.Elapsed.Seconds() },
		format:         report.FormatRate,
		higherIsBetter: true,
	}
	latency = &metric{
		compute: func(_ workload.Spec, r workload.Result) float64 { return float64(r.Latency) },
		format:  report.FormatNanoseconds,
	}
	cpuPerMessage = &metric{
		compute: func(s workload.Spec, r workload.Result) float64 {
			return float64(r.CPU) / float64(r.Messages) / float64(s.Nodes)
		},
		format: report.FormatNanoseconds,
	}
	coreShare = &metric{
		compute: func(s workload.Spec, r workload.Result) float64 {
			return 100 * float64(r.CPU) / float64(r.Elapsed) / float64(s.Nodes)
		},
		format: func(percent float64) string { return fmt.Sprintf("%.2f%%", percent) },
	}
)

// results holds the runs of each trial. One failed run invalidates its trial.
type results struct {
	runs   map[trial][]workload.Result
	failed map[trial]error
}

func newResults() results { return results{map[trial][]workload.Result{}, map[trial]error{}} }

// values returns m for each run of t, or nil if t failed or m is undefined for it.
func (rs results) values(m *metric, t trial) []float64 {
	if rs.failed[t] != nil || m == cpuPerMessage && t.Mode == workload.Idle {
		return nil
	}
	var values []float64
	for _, result := range rs.runs[t] {
		values = append(values, m.compute(t.Spec, result))
	}
	return values
}

// findWorstMedian returns the worst of the trials' medians, if all of them were measured.
func (rs results) findWorstMedian(m *metric, trials ...trial) (worst float64, ok bool) {
	var medians []float64
	for _, t := range trials {
		values := rs.values(m, t)
		if len(values) == 0 {
			return 0, false
		}
		medians = append(medians, workload.Median(values))
	}
	if m.higherIsBetter {
		return slices.Min(medians), true
	}
	return slices.Max(medians), true
}
