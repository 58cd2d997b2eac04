package watch

import (
	"io"
	"maps"
	"math"
	"slices"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
)

const (
	latencyMetric   = "tomcast_delivery_latency_seconds"
	maxMetricsBytes = 1 << 20
)

// histogram maps each bucket's upper bound to its cumulative count.
type histogram map[float64]uint64

// Metrics is what a sample needs of a node's metrics.
type Metrics struct{ latencies histogram }

func parseMetrics(text io.Reader) (*Metrics, error) {
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(io.LimitReader(text, maxMetricsBytes))
	if err != nil {
		return nil, err
	}
	latencies := histogram{}
	for _, metric := range families[latencyMetric].GetMetric() {
		for _, bucket := range metric.GetHistogram().GetBucket() {
			latencies[bucket.GetUpperBound()] += bucket.GetCumulativeCount()
		}
	}
	return &Metrics{latencies}, nil
}

// addIncrease adds nothing if any count has fallen, since the node has then restarted.
func (h histogram) addIncrease(before, after histogram) {
	for bound, count := range before {
		if after[bound] < count {
			return
		}
	}
	for bound, count := range after {
		h[bound] += count - before[bound]
	}
}

// getQuantileBound returns the upper bound of the quantile's bucket, or 0 if h is
// empty. For the unbounded bucket it returns the highest finite bound.
func (h histogram) getQuantileBound(quantile float64) (result float64) {
	total := h[math.Inf(1)]
	for _, bound := range slices.Sorted(maps.Keys(h)) {
		if total == 0 || math.IsInf(bound, 1) {
			break
		}
		result = bound
		if float64(h[bound]) >= quantile*float64(total) {
			break
		}
	}
	return result
}
