//go:build linux

package main

import (
	"slices"
	"testing"
	"time"
)

func TestPercentile_UsesNearestRank(t *testing.T) {
	var values []time.Duration
	for value := time.Duration(200); value > 0; value-- {
		values = append(values, value)
	}
	actual := []time.Duration{computePercentile(values, 50), computePercentile(values, 99), computePercentile(values[:1], 99), computePercentile(nil, 50)}
	if expected := []time.Duration{100, 198, 200, 0}; !slices.Equal(actual, expected) {
		t.Errorf("percentiles are %v, expected %v", actual, expected)
	}
}

func TestFormatWorstLatency_PairsEachWorstValueWithItsOwnCluster(t *testing.T) {
	const ms = time.Millisecond
	actual := formatWorstLatency([]latencyResult{
		{healthy: loadResult{1 * ms, 2 * ms, 100}, faulty: loadResult{9 * ms, 10 * ms, 90}, failedCalls: 3},
		{healthy: loadResult{3 * ms, 4 * ms, 400}, faulty: loadResult{5 * ms, 70 * ms, 200}},
	})
	expected := []string{"9.00 ms", "70.0 ms", "1.00 ms", "4.00 ms", "3", "200/s", "400/s", "50%"}
	if !slices.Equal(actual, expected) {
		t.Errorf("cells are %q, expected %q", actual, expected)
	}
}
