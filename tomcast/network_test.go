package tomcast_test

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tomcast/tomcast/internal/testutil/memcluster"
	"github.com/tomcast/tomcast/tomcast"
	"github.com/tomcast/tomcast/transport"
)

// Slow members and broken networks.

// startAllWithHook bootstraps a group whose nodes call hook before each sync or
// each delivery, depending on component.
func startAllWithHook(c *cluster, component string, hook func(processID)) {
	for i := range c.Peers {
		if component == "disk" {
			c.BeforeSync(i, func() { hook(i) })
		} else {
			c.open(i, beforeDeliver(func(tomcast.Message) { hook(i) }))
		}
	}
	c.startAll()
}

var components = map[string]string{"disk": "disk", "application": "application"}

func TestHealth_HungMemberIsReportedAndExcluded(t *testing.T) {
	runClusterVariants(t, 3, components, func(c *cluster, component string) {
		var hung atomic.Bool
		wait, unblock := c.newGate()
		startAllWithHook(c, component, func(i processID) {
			if i == 3 && hung.Load() {
				wait()
			}
		})
		hung.Store(true)
		if elapsed := c.waitForView(1, 2); elapsed > 6*failureTimeout {
			c.Errorf("the exclusion took %v", elapsed)
		}
		epoch := c.epoch(1)
		time.Sleep(6 * failureTimeout)
		c.AssertEqual("epoch while it hangs", c.epoch(1), epoch)
		c.AssertContains(c.getPeerStatus(1, 3).Problem, component, "not keeping up")
		c.AssertContains(c.nodes[3].Status().Waiting, component, "not keeping up")
		unblock()
		c.waitForView(1, 2, 3)
	})
}

func TestHealth_SlowMemberIsExcludedUntilItRecovers(t *testing.T) {
	runClusterVariants(t, 3, components, func(c *cluster, component string) {
		var slow atomic.Bool
		startAllWithHook(c, component, func(i processID) {
			time.Sleep(8 * time.Millisecond)
			if i == 3 && slow.Load() {
				time.Sleep(800 * time.Millisecond)
			}
		})
		slow.Store(true)
		c.waitForView(1, 2)
		c.WaitUntil("status names the cause", func() bool { return c.getPeerStatus(1, 3).Excluded == "slow_"+component })
		epoch := c.epoch(1)
		time.Sleep(12 * failureTimeout)
		c.AssertEqual("epoch while it is slow", c.epoch(1), epoch)
		slow.Store(false)
		c.waitForView(1, 2, 3)
	})
}

func TestHealth_UniformSlownessAppliesBackpressure(t *testing.T) {
	runClusterVariants(t, 3, components, func(c *cluster, component string) {
		var slow atomic.Bool
		startAllWithHook(c, component, func(processID) {
			if slow.Load() {
				time.Sleep(8 * failureTimeout)
			}
		})
		epoch := c.epoch(1)
		slow.Store(true)
		queued := 0
		payload := make([]byte, 1<<20)
		for ; queued < 16; queued++ {
			if _, err := c.nodes[1].Send(c.ContextWithTimeout(failureTimeout), payload); err != nil {
				c.AssertErrorIs(err, tomcast.ErrNotSent, context.DeadlineExceeded)
				break
			}
		}
		c.AssertEqual("megabytes queued", queued, 4)
		time.Sleep(10 * failureTimeout)
		slow.Store(false)
		c.waitForView(1, 2, 3)
		c.AssertEqual("epoch", c.epoch(1), epoch)
	})
}

func TestPartition_OneBrokenLinkLeavesStableMajority(t *testing.T) {
	runClusterVariants(t, 3, map[string]func(*transport.Memory){
		"both ways": func(m *transport.Memory) { m.Cut(memcluster.Address(1), memcluster.Address(2)) },
		"1 to 2":    func(m *transport.Memory) { m.CutOneWay(memcluster.Address(1), memcluster.Address(2)) },
		"2 to 1":    func(m *transport.Memory) { m.CutOneWay(memcluster.Address(2), memcluster.Address(1)) },
	}, func(c *cluster, cut func(*transport.Memory)) {
		c.startAll()
		views := c.viewCount()
		cut(c.Network)
		time.Sleep(4 * failureTimeout)
		members := c.nodes[3].Status().View.Members
		if len(members) != 2 {
			c.Fatal("node 3 is in view", members)
		}
		time.Sleep(8 * failureTimeout)
		c.waitForView(members...)
		if changes := c.viewCount() - views; changes > 2 {
			c.Errorf("the view changed %d times", changes)
		}
		c.Network.Heal()
		c.waitForView(1, 2, 3)
	})
}

func TestPartition_FlappingLinkBacksOffViewChanges(t *testing.T) {
	runCluster(t, 3, func(c *cluster) {
		c.idle.Store(true)
		c.startAll()
		flap := func(times int) (changes int) {
			views := c.viewCount()
			for range times {
				c.Network.Cut(memcluster.Address(1), memcluster.Address(2))
				c.commit(3, 1)
				time.Sleep(3 * failureTimeout / 2)
				c.Network.Heal()
				time.Sleep(failureTimeout)
			}
			return c.viewCount() - views
		}
		flap(12)
		if changes := flap(12); changes > 8 {
			c.Errorf("12 more flaps changed the view %d times", changes)
		}
		c.waitForView(1, 2, 3)
	})
}

func TestPartition_GroupReformsAfterLongOutage(t *testing.T) {
	runClusterVariants(t, 3, map[string][]processID{"of one": {3}, "of all": {1, 2, 3}}, func(c *cluster, isolated []processID) {
		c.addOptions(func(config *tomcast.Config) { config.Timeout = 10 * failureTimeout })
		c.startAll()
		c.idle.Store(true)
		for _, i := range isolated {
			c.Network.Isolate(memcluster.Address(i))
		}
		time.Sleep(2 * time.Minute)
		c.Network.Heal()
		c.waitForView(1, 2, 3)
	})
}

func TestDiscovery_ReconnectsWithoutSeedNode(t *testing.T) {
	runCluster(t, 3, func(c *cluster) {
		c.addOptions(func(config *tomcast.Config) { config.Timeout = 10 * failureTimeout })
		c.idle.Store(true)
		c.startAll()
		for _, i := range []processID{4, 5} {
			c.open(i, withPeers(memcluster.Addresses(1)))
		}
		c.WaitUntil("the view has five members", func() bool { return len(c.nodes[1].Status().View.Members) == 5 })
		c.crash(1, 2)
		for _, i := range []processID{3, 4, 5} {
			c.Network.Isolate(memcluster.Address(i))
		}
		time.Sleep(2 * time.Minute)
		c.Network.Heal()
		c.waitForView(3, 4, 5)
	})
}

func TestRemoveMember_FailsWithoutMajority(t *testing.T) {
	runCluster(t, 5, func(c *cluster) {
		c.startAll()
		c.Network.Isolate(memcluster.Address(5))
		c.waitForView(1, 2, 3, 4)
		c.crash(2, 3, 4)
		c.requireNoView([]processID{1, 5}, 2, 3, 4)
		c.AssertErrorIs(c.nodes[1].RemoveMember(c.ContextWithTimeout(failureTimeout), 5), tomcast.ErrNotSent, tomcast.ErrNoView)
		c.start(2, 3, 4)
		c.Network.Heal()
		c.waitForView(1, 2, 3, 4, 5)
	})
}

func TestRemoveMember_IsAtomicAcrossCrashes(t *testing.T) {
	crashDelays := map[string]time.Duration{"while it is ordered": 15, "early in the view change": 35, "late in it": 55}
	runClusterVariants(t, 5, crashDelays, func(c *cluster, crashDelay time.Duration) {
		c.startAll()
		c.Network.Isolate(memcluster.Address(5))
		c.waitForView(1, 2, 3, 4)
		c.Network.SetDelay(10 * time.Millisecond)
		n := c.nodes[1]
		removal := make(chan error, 1)
		go func() { removal <- n.RemoveMember(c.WaitContext(), 5) }()
		time.Sleep(crashDelay * time.Millisecond)
		c.crash(2, 3, 4)
		c.start(2, 3, 4)
		c.Network.Heal()
		c.RequireNoError(<-removal) // the sender survived, so the removal completes
		c.AssertErrorIs(c.waitForStop(5), tomcast.ErrRemoved)
		c.waitForView(1, 2, 3, 4)
		c.AssertEqual("voters", c.nodes[4].Status().View.Voters, "[1 2 3 4]")
	})
}

func TestViewChange_HasOneSuccessorAfterProposerCrash(t *testing.T) {
	const hop = 10 * time.Millisecond
	runCluster(t, 5, func(c *cluster) {
		c.Network.SetDelay(hop)
		c.startAll()
		for crashDelay := hop / 2; crashDelay < 6*hop; crashDelay += hop {
			_, wait := c.nodes[2].client().sendAsync()
			c.crash(5)
			time.Sleep(crashDelay)
			c.crash(1)
			_, err := wait()
			c.RequireNoError(err)
			c.start(1, 5)
			c.waitForView(1, 2, 3, 4, 5)
		}
	})
}

func TestMulticast_PartialSendIsDeliveredByAllOrNone(t *testing.T) {
	runClusterVariants(t, 5, map[string][]processID{"its receiver survives": {5}, "its receiver crashes too": {1, 5}}, func(c *cluster, crashed []processID) {
		c.idle.Store(true)
		c.startAll()
		c.Partition([]processID{5}, []processID{2, 3, 4})
		payload, wait := c.nodes[5].client().sendAsync()
		c.WaitUntil("node 1 has queued the update", func() bool { return c.nodes[1].Status().HoldBack == 1 })
		c.crash(crashed...)
		_, err := wait()
		c.AssertErrorIs(err, tomcast.ErrOutcomeUnknown)
		c.waitForView(slices.DeleteFunc([]processID{1, 2, 3, 4}, func(i processID) bool { return slices.Contains(crashed, i) })...)
		index := c.indexOf(payload)
		c.AssertEqual("delivered", index != 0, len(crashed) == 1)
		c.Network.Heal()
		c.startAll()
		c.AssertEqual("index after all nodes rejoin", c.indexOf(payload), index)
	})
}

func TestMulticast_AgreementIsUniform(t *testing.T) {
	runCluster(t, 5, func(c *cluster) {
		c.idle.Store(true)
		c.startAll()
		c.Partition([]processID{2}, []processID{3, 4}) // so that these three lack an ack
		payload, wait := c.nodes[5].client().sendAsync()
		receipt, err := wait()
		c.RequireNoError(err)
		synctest.Wait()
		for _, i := range []processID{2, 3, 4} {
			c.AssertEqual("delivered before the crash", c.nodes[i].index(), receipt.Index-1)
		}
		c.crash(1, 5)
		c.Network.Heal()
		c.waitForView(2, 3, 4)
		c.AssertEqual("its index", c.indexOf(payload), receipt.Index)
	})
}

func TestSend_FromIsolatedNodeIsDeliveredOnceInOrder(t *testing.T) {
	runClusterVariants(t, 3, ackRules, func(c *cluster, acks option) {
		c.addOptions(acks)
		c.startAll()
		c.Network.Isolate(memcluster.Address(3))
		sender := c.nodes[3].client()
		_, first := sender.sendAsync()
		c.waitForView(1, 2)
		c.requireNoView([]processID{3}, 1, 2)
		_, second := sender.sendAsync()
		c.Network.Heal()
		_, err1 := first()
		_, err2 := second()
		c.RequireNoError(errors.Join(err1, err2))
		c.waitForView(1, 2, 3)
	})
}

// Node 3 misses the second view, and so proposes the third with the same counter.
func TestView_EpochIsUniqueDespiteConcurrentProposers(t *testing.T) {
	runCluster(t, 3, func(c *cluster) {
		c.idle.Store(true)
		var epochs []uint64
		c.open(2, func(config *tomcast.Config) {
			config.Timeout = 4 * failureTimeout // so that it leaves the proposing to node 3
			config.OnView = func(view tomcast.View) { epochs = append(epochs, view.Epoch) }
		})
		c.startAll()
		c.Network.Isolate(memcluster.Address(3))
		c.commit(1, 1)
		c.waitForView(1, 2)
		c.crash(1)
		time.Sleep(failureTimeout * 7 / 10) // node 3 stops waiting for another proposer
		c.Network.Heal()
		c.waitForView(2, 3)
		c.stop(2)
		if len(epochs) != 3 || epochs[0] >= epochs[1] || epochs[1] >= epochs[2] {
			c.Errorf("node 2 delivered the epochs %v, expected 3 that rise", epochs)
		}
	})
}
