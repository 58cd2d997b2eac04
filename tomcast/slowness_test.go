//go:build !race

// These tests simulate minutes of load, which is too slow under the race detector.
// `make test-large` runs them. Their latencies are on the fake clock, and so exact.

package tomcast_test

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tomcast/tomcast/internal/testutil"
	"github.com/tomcast/tomcast/internal/testutil/memcluster"
	"github.com/tomcast/tomcast/tomcast"
	"github.com/tomcast/tomcast/transport"
)

// slowness is a fault at one node.
type slowness struct {
	// prepare runs before the node opens. The fault is present while isActive is true.
	prepare func(c *cluster, id processID, isActive *atomic.Bool)
	// reasons are the values of NodeStatus.Excluded that describe it.
	reasons []string
}

const addedDelay = 50 * time.Millisecond

func newSleepHook(isActive *atomic.Bool) func() {
	return func() {
		if isActive.Load() {
			time.Sleep(addedDelay)
		}
	}
}

// repeatUntilFinished calls step, which must sleep, until the test ends.
func (c *cluster) repeatUntilFinished(step func()) {
	c.senders.Go(func() {
		for {
			select {
			case <-c.finished:
				return
			default:
				step()
			}
		}
	})
}

// newLinkSlowness gives all links of a node the shape of slow while the fault is present.
func newLinkSlowness(slow transport.Link, reasons ...string) slowness {
	return slowness{reasons: reasons, prepare: func(c *cluster, id processID, isActive *atomic.Bool) {
		c.repeatUntilFinished(func() {
			link := transport.Link{Delay: time.Millisecond}
			if isActive.Load() {
				link = slow
			}
			for _, other := range c.listOtherPeers(id) {
				c.Network.Shape(memcluster.Address(id), memcluster.Address(other), link)
				c.Network.Shape(memcluster.Address(other), memcluster.Address(id), link)
			}
			time.Sleep(failureTimeout)
		})
	}}
}

var slownesses = map[string]slowness{
	"slow disk": {reasons: []string{"slow_disk"}, prepare: func(c *cluster, id processID, isActive *atomic.Bool) {
		c.BeforeSync(id, newSleepHook(isActive))
	}},
	"slow application": {reasons: []string{"slow_application"}, prepare: func(c *cluster, id processID, isActive *atomic.Bool) {
		sleep := newSleepHook(isActive)
		c.open(id, beforeDeliver(func(tomcast.Message) { sleep() }))
	}},
	"silent for 200 ms of each second": {reasons: []string{"unresponsive"}, prepare: func(c *cluster, id processID, isActive *atomic.Bool) {
		c.repeatUntilFinished(func() {
			if isActive.Load() {
				c.Network.Isolate(memcluster.Address(id))
			}
			time.Sleep(200 * time.Millisecond)
			c.Network.Heal()
			time.Sleep(800 * time.Millisecond)
		})
	}},
	"link of 1 Mbit per second": newLinkSlowness(transport.Link{Delay: time.Millisecond, BytesPerSecond: 125_000}, "unresponsive", "lagging"),
	"27 ms away":                newLinkSlowness(transport.Link{Delay: 27 * time.Millisecond}, "distant"),
}

// startLoad has each node send 4 KiB every 40 ms, and fails the test if a call does.
// The result returns the highest latency since it was last called.
func (c *cluster) startLoad(ids ...processID) (takeMaxLatency func() time.Duration) {
	var mu sync.Mutex
	var maxLatency time.Duration
	c.payloadPadding.Store(4 << 10)
	for _, id := range ids {
		sender := c.nodes[id].client()
		c.repeatUntilFinished(func() {
			start := time.Now()
			_, err := sender.transfer(testutil.WaitTimeout)
			if sender.node.Err() == nil {
				c.AssertNoError(err)
			}
			mu.Lock()
			maxLatency = max(maxLatency, time.Since(start))
			mu.Unlock()
			time.Sleep(40 * time.Millisecond)
		})
	}
	return func() time.Duration {
		mu.Lock()
		defer mu.Unlock()
		latency := maxLatency
		maxLatency = 0
		return latency
	}
}

func TestSlowNode_IsExcludedNamedAndReadmitted(t *testing.T) {
	for slowID := processID(1); slowID <= 3; slowID++ {
		t.Run(fmt.Sprint("node ", slowID), func(t *testing.T) {
			runClusterVariants(t, 3, slownesses, func(c *cluster, fault slowness) { testSlowNode(c, slowID, fault) })
		})
	}
}

func testSlowNode(c *cluster, slowID processID, fault slowness) {
	var isActive atomic.Bool
	c.idle.Store(true)
	fault.prepare(c, slowID, &isActive)
	c.startAll()
	healthyIDs := c.listOtherPeers(slowID)
	takeMaxLatency := c.startLoad(healthyIDs...)
	time.Sleep(failureTimeout)

	isActive.Store(true)
	c.waitForView(healthyIDs...)
	epoch := c.epoch(healthyIDs[0])
	takeMaxLatency()
	time.Sleep(6 * time.Second) // longer than a hold-down, and than the choice of a faster view
	if latency := takeMaxLatency(); latency > 10*time.Millisecond {
		c.Errorf("a call at a healthy node took %v, expected at most 10ms", latency)
	}
	c.AssertEqual("the epoch while the node is slow", c.epoch(healthyIDs[0]), epoch)
	for _, id := range healthyIDs {
		peer := c.getPeerStatus(id, slowID)
		if peer.Role != tomcast.RoleFollower || !slices.Contains(fault.reasons, peer.Excluded) {
			c.Errorf("node %d reports %+v, expected a follower that is excluded as one of %q", id, peer, fault.reasons)
		}
	}

	isActive.Store(false)
	c.waitForView(1, 2, 3)
	time.Sleep(failureTimeout)
	c.AssertEqual("Excluded after readmission", c.getPeerStatus(healthyIDs[0], slowID).Excluded, "")
}

func TestSlowNode_StaysMemberWithHeldAcks(t *testing.T) {
	variants := map[string]slowness{}
	for _, name := range []string{"slow disk", "silent for 200 ms of each second", "27 ms away"} {
		variants[name] = slownesses[name]
	}
	runClusterVariants(t, 3, variants, func(c *cluster, fault slowness) {
		c.addOptions(withHeldAcks)
		requireStableView(c, fault, 3)
	})
}

func TestSlowNode_AllSlowChangesNothing(t *testing.T) {
	variants := map[string]slowness{
		// This delay is constant. A sudden rise looks like one slow member until it has been measured.
		"27 ms apart": {prepare: func(c *cluster, _ processID, _ *atomic.Bool) { c.Network.SetDelay(27 * time.Millisecond) }},
	}
	for _, name := range []string{"slow disk", "slow application"} {
		variants[name] = slownesses[name]
	}
	runClusterVariants(t, 3, variants, func(c *cluster, fault slowness) { requireStableView(c, fault, 1, 2, 3) })
}

// requireStableView checks that a fault at slowIDs causes no view change under load.
func requireStableView(c *cluster, fault slowness, slowIDs ...processID) {
	var isActive atomic.Bool
	c.idle.Store(true)
	for _, id := range slowIDs {
		fault.prepare(c, id, &isActive)
	}
	c.startAll()
	epoch := c.epoch(1)
	takeMaxLatency := c.startLoad(1, 2)
	time.Sleep(failureTimeout)
	isActive.Store(true)
	time.Sleep(10 * time.Second)
	c.AssertEqual("the fault delays calls", takeMaxLatency() >= addedDelay, true)
	c.waitForView(1, 2, 3)
	c.AssertEqual("the epoch", c.epoch(1), epoch)
}

// setThreeSiteRoundTrips makes sites[0] San Francisco, sites[1] New York and sites[2] Seoul.
func (c *cluster) setThreeSiteRoundTrips(sites []processID) {
	c.setRoundTrip(70*time.Millisecond, sites[0], sites[1])
	c.setRoundTrip(130*time.Millisecond, sites[0], sites[2])
	c.setRoundTrip(180*time.Millisecond, sites[1], sites[2])
}

func TestDistance_ThreeSitesGetFastestStableView(t *testing.T) {
	runClusterVariants(t, 3, map[string][]processID{
		"node 1 is far": {3, 2, 1}, "node 2 is far": {1, 3, 2}, "node 3 is far": {1, 2, 3},
	}, func(c *cluster, sites []processID) {
		c.setThreeSiteRoundTrips(sites)
		c.start(1, 2, 3)
		c.waitForView(c.listOtherPeers(sites[2])...)
		epoch := c.epoch(sites[0])
		time.Sleep(time.Minute)
		for i, expected := range []time.Duration{70 * time.Millisecond, 70 * time.Millisecond, 200 * time.Millisecond} {
			start := time.Now()
			c.commit(sites[i], 1)
			if latency := time.Since(start); latency > expected*105/100 {
				c.Errorf("the latency at site %d is %v, expected %v", i, latency, expected)
			}
		}
		c.AssertEqual("the epoch after a minute", c.epoch(sites[0]), epoch)
		c.AssertEqual("Excluded", c.getPeerStatus(sites[0], sites[2]).Excluded, "distant")
	})
}

func TestDistance_AllDisksCanBeReplacedInTurn(t *testing.T) {
	runCluster(t, 3, func(c *cluster) {
		c.setThreeSiteRoundTrips([]processID{1, 2, 3})
		c.start(1, 2, 3)
		c.waitForView(1, 2)
		index := c.commit(1, 1)
		for _, id := range []processID{3, 1, 2} {
			c.stop(id)
			c.Wipe(id)
			c.RequireNoError(c.open(id).WaitReady(c.WaitContext()))
			c.WaitUntil("a failure is tolerated again", func() bool { return c.nodes[id].Status().Tolerates == 1 })
		}
		c.waitForView(1, 2)
		c.assertHasMessage(3, index)
	})
}

func TestTimeout_MixedValuesKeepViewStable(t *testing.T) {
	runCluster(t, 3, func(c *cluster) {
		c.idle.Store(true)
		c.startAll()
		for id := processID(1); id <= 3; id++ {
			c.stop(id)
			c.open(id, func(config *tomcast.Config) { config.Timeout = 10 * time.Second })
			c.startAll()
			epoch := c.epoch(id)
			time.Sleep(15 * time.Second)
			c.waitForView(1, 2, 3)
			c.AssertEqual(fmt.Sprintf("the epoch with %d longer timeouts", id), c.epoch(id), epoch)
		}
	})
}

func TestStateCheck_CostlyDigestTakesOneThousandthOfTime(t *testing.T) {
	const digestTime = 20 * time.Millisecond
	runCluster(t, 3, func(c *cluster) {
		var digestCount atomic.Int32
		c.open(1, withSnapshotHook(func(*tomcast.Snapshot) {
			digestCount.Add(1)
			time.Sleep(digestTime)
		}))
		c.startAll()
		time.Sleep(10 * time.Second) // for the cost to be measured
		digestCount.Store(0)
		time.Sleep(3000 * digestTime)
		if count := digestCount.Load(); count < 2 || count > 3 {
			c.Errorf("%d digests in the time of 3,000, expected 2 or 3", count)
		}
	})
}
