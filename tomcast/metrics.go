package tomcast

import (
	"fmt"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/tomcast/tomcast/internal/protocol/engine"
)

// metrics is one collector for a node. Counters change once for each batch, and
// gauges are read from Status when scraped.
type metrics struct {
	node       *Node
	registerer prometheus.Registerer
	collectors []prometheus.Collector

	messages, bytes, backpressureSeconds, catchUpBytes, snapshots prometheus.Counter
	latencySeconds, syncSeconds                                   prometheus.Histogram
	viewChanges                                                   *prometheus.CounterVec
}

func newMetrics(n *Node) *metrics {
	m := &metrics{node: n}
	m.messages = m.addCounter("delivered_messages_total", "Messages given to the application.")
	m.bytes = m.addCounter("delivered_bytes_total", "Size of the batches given to the application.")
	m.backpressureSeconds = m.addCounter("backpressure_seconds_total", "Time that senders spent waiting for room in the queue.")
	m.catchUpBytes = m.addCounter("catch_up_bytes_total", "History and snapshots received from outside the view.")
	m.snapshots = m.addCounter("snapshots_total", "Snapshots taken.")
	m.latencySeconds = m.addHistogram("delivery_latency_seconds", "Time from sending a batch's first message to applying the batch here.")
	m.syncSeconds = m.addHistogram("sync_duration_seconds", "Time to write and sync one group of log records.")
	m.viewChanges = prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "tomcast_view_changes_total", Help: "Views established, by what ended the one before.",
	}, []string{"cause"})
	for _, cause := range engine.Causes() {
		m.viewChanges.WithLabelValues(string(cause)) // so that a rate sees the first one
	}
	droppedLines := prometheus.NewCounterFunc(prometheus.CounterOpts{
		Name: "tomcast_log_lines_dropped_total", Help: "Log lines lost because their destination was blocked or failed.",
	}, func() float64 { return float64(n.logs.Dropped()) })
	m.collectors = append(m.collectors, m.viewChanges, droppedLines)
	return m
}

func (m *metrics) addCounter(name, help string) prometheus.Counter {
	counter := prometheus.NewCounter(prometheus.CounterOpts{Name: "tomcast_" + name, Help: help})
	m.collectors = append(m.collectors, counter)
	return counter
}

func (m *metrics) addHistogram(name, help string) prometheus.Histogram {
	buckets := prometheus.ExponentialBuckets(25e-6, 2.5, 15)
	histogram := prometheus.NewHistogram(prometheus.HistogramOpts{Name: "tomcast_" + name, Help: help, Buckets: buckets})
	m.collectors = append(m.collectors, histogram)
	return histogram
}

func (m *metrics) ObserveApplied(messageCount uint64, bytes int) {
	m.messages.Add(float64(messageCount))
	m.bytes.Add(float64(bytes))
}

func (m *metrics) ObserveLatency(latency time.Duration) { m.latencySeconds.Observe(latency.Seconds()) }
func (m *metrics) ObserveSync(duration time.Duration)   { m.syncSeconds.Observe(duration.Seconds()) }
func (m *metrics) ObserveSnapshot()                     { m.snapshots.Inc() }

func (m *metrics) register() error {
	cfg := &m.node.cfg
	m.registerer = prometheus.WrapRegistererWith(prometheus.Labels{"node": fmt.Sprint(cfg.ID)}, cfg.Registerer)
	if err := m.registerer.Register(m); err != nil {
		return newConfigError("Registerer", "%w: for nodes of different groups, add a label with prometheus.WrapRegistererWith", err)
	}
	return nil
}

func (m *metrics) unregister() { m.registerer.Unregister(m) }

func (m *metrics) Describe(out chan<- *prometheus.Desc) {
	for _, collector := range m.collectors {
		collector.Describe(out)
	}
	for _, gauge := range nodeGauges {
		out <- gauge.desc
	}
	for _, gauge := range peerGauges {
		out <- gauge.desc
	}
	out <- roleDesc
}

func (m *metrics) Collect(out chan<- prometheus.Metric) {
	for _, collector := range m.collectors {
		collector.Collect(out)
	}
	status := m.node.Status()
	for _, gauge := range nodeGauges {
		out <- prometheus.MustNewConstMetric(gauge.desc, prometheus.GaugeValue, gauge.read(m.node, &status))
	}
	for _, peer := range status.Nodes {
		// Non-voters come and go under generated IDs, so each reports only itself.
		if peer.Role == RoleNonVoter && peer.ID != status.ID {
			continue
		}
		id := fmt.Sprint(peer.ID)
		out <- prometheus.MustNewConstMetric(roleDesc, prometheus.GaugeValue, 1, id, string(peer.Role), peer.Excluded)
		for _, gauge := range peerGauges {
			if peer.Member || !gauge.isForMembers {
				out <- prometheus.MustNewConstMetric(gauge.desc, prometheus.GaugeValue, gauge.read(&peer), id)
			}
		}
	}
}
