package tomcast_test

import (
	"errors"
	"io"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/tomcast/tomcast/tomcast"
)

// Refused snapshots, and the cost of state checks. Package replica tests divergence.

func TestSnapshot_RefusalKeepsGroupAndLogUntilItSucceeds(t *testing.T) {
	errCycle := errors.New("the list has a cycle")
	runClusterVariants(t, 3, map[string]func(*tomcast.Snapshot) error{
		"by Snapshot": func(*tomcast.Snapshot) error { return errCycle },
		"by Write": func(s *tomcast.Snapshot) error {
			s.Write = func(io.Writer) error { return errCycle }
			return nil
		},
	}, func(c *cluster, refuse func(*tomcast.Snapshot) error) {
		c.idle.Store(true)
		var isRefusing atomic.Bool
		registry := prometheus.NewRegistry()
		c.addOptions(withSmallSnapshots, withRegistry(registry), func(config *tomcast.Config) {
			take := config.Snapshot
			config.Snapshot = func() (tomcast.Snapshot, error) {
				snapshot, err := take()
				if isRefusing.Load() {
					err = refuse(&snapshot)
				}
				return snapshot, err
			}
		})
		c.startAll()
		isRefusing.Store(true)
		index := c.fillHistory()
		c.crash(1, 2, 3)
		c.startAll()
		for id, n := range c.nodes {
			c.AssertErrorIs(n.Checkpoint(c.WaitContext()), tomcast.ErrApplication, errCycle)
			c.AssertContains(n.Status().SnapshotError, errCycle.Error())
			c.AssertEqual("logged", c.hasLogged(id, errCycle.Error()), true)
			c.assertHasMessage(id, 1)
		}
		c.AssertEqual("the metric", c.scrape(registry)["tomcast_snapshot_failing node=2"], 1)

		isRefusing.Store(false)
		c.commit(1, 1) // far less than SnapshotBytes
		for _, n := range c.nodes {
			c.WaitUntil("a snapshot succeeds without a call", func() bool {
				status := n.Status()
				return status.SnapshotError == "" && status.SnapshotIndex >= index
			})
		}
		c.AssertEqual("the metric after a snapshot", c.scrape(registry)["tomcast_snapshot_failing node=2"], 0)
		c.compact(1, 2, 3)
	})
}

func TestStateCheck_IdleGroupDoesNoWork(t *testing.T) {
	runCluster(t, 3, func(c *cluster) {
		c.idle.Store(true)
		var snapshotCount atomic.Int32
		c.addOptions(withSnapshotHook(func(*tomcast.Snapshot) { snapshotCount.Add(1) }))
		c.startAll()
		c.WaitUntil("the states are compared", func() bool {
			check := c.nodes[1].Status().StateCheck
			return check != nil && check.Index == 3 && len(check.Same) == 2
		})
		time.Sleep(failureTimeout)
		snapshotCount.Store(0)
		historyBytes := c.nodes[1].Status().HistoryBytes
		for id := range c.nodes {
			c.BeforeSync(id, func() { c.Error("an idle node synced its disk") })
			defer c.Disk(id).SetFault(nil)
		}
		time.Sleep(5 * time.Second)
		c.AssertEqual("calls of Snapshot", snapshotCount.Load(), 0)
		c.AssertEqual("HistoryBytes", c.nodes[1].Status().HistoryBytes, historyBytes)
	})
}

// History is kept from the last confirmed snapshot, so an unconfirmed one would pin it.
func TestStateCheck_SnapshotWithoutDigestCountsAsConfirmed(t *testing.T) {
	runCluster(t, 3, func(c *cluster) {
		c.addOptions(withSnapshotHook(func(s *tomcast.Snapshot) { s.Digest = nil }))
		c.startAll()
		c.compact(1, 2, 3)
		c.AssertEqual("StateCheck", c.nodes[1].Status().StateCheck, nil)
	})
}
