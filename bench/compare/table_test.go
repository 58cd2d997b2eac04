package main

import (
	"encoding/xml"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tomcast/tomcast/bench/report"
	"github.com/tomcast/tomcast/bench/workload"
)

// recordRuns adds a run of 1 ms and 18 ms of CPU time for each value, which is both
// its message count and its latency in milliseconds.
func recordRuns(rs results, t trial, values ...int) {
	for _, value := range values {
		rs.runs[t] = append(rs.runs[t], workload.Result{
			Messages: uint64(value), Elapsed: time.Millisecond, CPU: 18 * time.Millisecond, Latency: time.Duration(value) * time.Millisecond,
		})
	}
}

func assertContains(t *testing.T, text string, substrings ...string) {
	t.Helper()
	for _, expected := range substrings {
		if !strings.Contains(text, expected) {
			t.Errorf("expected %q in:\n%s", expected, text)
		}
	}
}

func TestReport_ShowsWorstMediansAndFailures(t *testing.T) {
	throughput := newThroughputRow(workload.Memory, 16)
	failover := newFailoverRow()
	tls := newTLSRow(workload.Memory)
	rs := newResults()
	recordRuns(rs, throughput.trials[0], 9000, 1, 6000)
	recordRuns(rs, throughput.references[0].trial, 2000)
	recordRuns(rs, throughput.references[1].trial, 300)
	for i, milliseconds := range []int{2, 60, 3} {
		recordRuns(rs, failover.trials[i], milliseconds)
	}
	recordRuns(rs, failover.references[0].trial, 1000)
	recordRuns(rs, failover.references[1].trial, 2000)
	recordRuns(rs, tls.trials[0], 5)
	recordRuns(rs, tls.references[0].trial, 5)
	rs.failed[tls.trials[0]] = errors.New("the replicas differ")

	rows := []row{throughput, failover, tls}
	assertContains(t, formatReport(rows, rs),
		"| 6.00 M/s | 1.00 µs | 2.00 M/s | 3.00x |  |  | 300 k/s | 20.0x |",
		"| 60.0 ms | 3.00 ms | 1.00 s | 0.0600x |  |  | 2.00 s | 0.0300x |",
		"| **failed** | **failed** | 5.00 k/s with plain TCP |  |")
	svg := drawChart(rows, rs)
	assertContains(t, svg, "6.00 M/s")
	if err := xml.Unmarshal([]byte(svg), new(struct{})); err != nil {
		t.Errorf("the chart is not XML: %v", err)
	}
}

func TestBaselineReport_ComparesCPUPerMessage(t *testing.T) {
	r := newThroughputRow(workload.Memory, 16)
	rs := newResults()
	recordRuns(rs, r.trials[0], 6000, 6000, 6000)
	recordRuns(rs, r.trials[0].onBaseline(), 3000, 1500, 6000)
	assertContains(t, formatBaselineReport([]row{r}, rs), "| 6.00 M/s | 3.00 M/s | 2.00x | 1.00 µs | 2.00 µs | 0.500x | 0.250x to 1.00x |")
}

func TestRunOrder_AlternatesBuilds(t *testing.T) {
	r := newThroughputRow(workload.Memory, 16)
	current := r.trials[0]
	o := options{baseline: "bin"}
	actual := slices.Concat(o.runOrder(r, 0), o.runOrder(r, 1))
	expected := []trial{current, current.onBaseline(), current.onBaseline(), current}
	if !slices.Equal(actual, expected) {
		t.Errorf("order is %v, expected %v", actual, expected)
	}
}

func TestSelect_MatchesPatternsAndListsNames(t *testing.T) {
	nameOf := func(r row) string { return r.name }
	rows, err := report.Select("row", "idle, kept-*", listRows(), nameOf)
	if err != nil || len(rows) != 4 {
		t.Errorf("selected %d rows with error %v, expected 4", len(rows), err)
	}
	_, err = report.Select("row", "idle,kpet-16", listRows(), nameOf)
	if err == nil || !strings.Contains(err.Error(), "kept-16") {
		t.Errorf("error is %v, expected a list of the rows", err)
	}
}
