package tomcast_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/tomcast/tomcast/internal/testutil/memcluster"
	"github.com/tomcast/tomcast/tomcast"
)

func withRegistry(registry *prometheus.Registry) option {
	return func(config *tomcast.Config) { config.Registerer = registry }
}

// scrape returns a registry's counters and gauges, by name and label values.
func (c *cluster) scrape(registry *prometheus.Registry) map[string]float64 {
	families, err := registry.Gather()
	c.RequireNoError(err)
	values := map[string]float64{}
	for _, family := range families {
		for _, m := range family.Metric {
			name := family.GetName()
			for _, label := range m.Label {
				name += fmt.Sprintf(" %s=%s", label.GetName(), label.GetValue())
			}
			values[name] = m.GetCounter().GetValue() + m.GetGauge().GetValue()
		}
	}
	return values
}

func TestMetrics_TrackNodesAndUnregisterOnClose(t *testing.T) {
	runCluster(t, 3, func(c *cluster) {
		registry := prometheus.NewPedanticRegistry()
		c.idle.Store(true)
		// With held acks, an isolated member stays in the view until the timeout.
		c.addOptions(withRegistry(registry), withHeldAcks)
		assertMetrics := func(expected map[string]float64) {
			c.Helper()
			actual := c.scrape(registry)
			for name, value := range expected {
				if v, ok := actual["tomcast_"+name]; !ok || v != value {
					c.Errorf("%s is %v, %v; expected %v", name, v, ok, value)
				}
			}
		}
		c.startAll()
		assertMetrics(map[string]float64{"ready node=3": 1, "delivered_messages_total node=2": 3, "failures_tolerated node=1": 1})

		time.Sleep(failureTimeout) // for heartbeats to report the last delivery
		c.Network.Isolate(memcluster.Address(3))
		c.nodes[1].client().sendAsync()
		time.Sleep(failureTimeout / 2)
		assertMetrics(map[string]float64{"hold_back_updates node=1": 1, "ack_lag_updates member=3 node=1": 1, "ack_lag_updates member=2 node=1": 0})
		c.AssertContains(c.nodes[1].Status().Head, "3")
		c.waitForView(1, 2)
		time.Sleep(failureTimeout)
		assertMetrics(map[string]float64{
			"ready node=3": 0, "view_members node=1": 2, "voters node=1": 3, "failures_tolerated node=1": 0,
			"view_changes_total cause=silence node=1": 1, "member_lag_messages member=3 node=1": 3, "send_queue_bytes node=1": 0,
		})

		c.stop(1, 2, 3)
		c.AssertEqual("metrics after Close", c.scrape(registry), "map[]")
		c.Network.Heal()
		c.startAll()
	})
}

func TestMetrics_DuplicateRegistrationFailsOpen(t *testing.T) {
	runCluster(t, 1, func(c *cluster) {
		registry := prometheus.NewRegistry()
		c.open(1, withRegistry(registry))
		_, err := tomcast.Open(tomcast.Config{ID: 1, Peers: map[processID]string{1: "other"}, InMemory: true, Network: c.Network, Registerer: registry})
		c.AssertErrorIs(err, tomcast.ErrConfig)
		c.AssertContains(err, ": Registerer: ", "add a label")
		c.startAll()
		c.AssertEqual("the first node's metrics", c.scrape(registry)["tomcast_ready node=1"], 1)
	})
}
