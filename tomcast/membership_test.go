package tomcast_test

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tomcast/tomcast/internal/testutil/memcluster"
	"github.com/tomcast/tomcast/tomcast"
)

func TestJoin_GrowsThreeToFiveInAnyOrder(t *testing.T) {
	orders := map[string][]processID{}
	for _, order := range [][]processID{{4, 5, 1, 2, 3}, {1, 2, 3, 5, 4}, {3, 5, 1, 4, 2}} {
		orders[fmt.Sprint(order)] = order
	}
	runClusterVariants(t, 3, orders, func(c *cluster, order []processID) {
		c.startAll()
		c.Peers = memcluster.Addresses(5)
		for _, i := range order {
			if c.nodes[i] != nil {
				c.stop(i)
			}
			c.RequireNoError(c.open(i).WaitReady(c.WaitContext()))
		}
		c.startAll()
		c.AssertEqual("failures tolerated", c.nodes[1].Status().Tolerates, 2)
		c.crash(1, 2)
		c.waitForView(3, 4, 5)
	})
}

func TestJoin_WaitsForStoppedGroup(t *testing.T) {
	runCluster(t, 3, func(c *cluster) {
		c.startAll()
		c.stop(1, 2, 3)
		c.Peers = memcluster.Addresses(5)
		c.start(4, 5)
		c.requireNoView([]processID{4, 5})
		c.start(3)
		c.requireNoView([]processID{3, 4, 5}, 1, 2)
		c.startAll()
	})
}

func TestJoin_SingleVoterMustListJoiner(t *testing.T) {
	runCluster(t, 1, func(c *cluster) {
		c.startAll()
		c.Peers = memcluster.Addresses(2)
		c.AssertContains(c.open(2).WaitReady(c.ContextWithTimeout(4*failureTimeout)), "node 1 must list most of [1 2]")
		c.stop(1)
		c.startAll()
	})
}

func TestRemoveMember_StopsNodeUntilWiped(t *testing.T) {
	type removal struct {
		by   processID
		dead bool
	}
	runClusterVariants(t, 3, map[string]removal{"live": {by: 2}, "by itself": {by: 1}, "dead": {by: 2, dead: true}}, func(c *cluster, r removal) {
		c.startAll()
		if r.dead {
			c.crash(1)
			c.waitForView(2, 3)
		}
		c.RequireNoError(c.nodes[r.by].RemoveMember(c.WaitContext(), 1))
		if !r.dead {
			c.AssertErrorIs(c.waitForStop(1), tomcast.ErrRemoved)
		}
		c.waitForView(2, 3)
		c.AssertEqual("voters", c.nodes[3].Status().View.Voters, "[2 3]")
		c.start(1)
		c.AssertErrorIs(c.waitForStop(1), tomcast.ErrRemoved)
		c.Wipe(1)
		c.startAll()
	})
}

func TestRemoveMember_RefusesLastVoter(t *testing.T) {
	runCluster(t, 3, func(c *cluster) {
		c.startAll()
		n := c.nodes[3]
		c.RequireNoError(n.RemoveMember(c.WaitContext(), 1))
		c.RequireNoError(n.RemoveMember(c.WaitContext(), 2))
		c.waitForView(3)
		err := n.RemoveMember(c.WaitContext(), 3)
		c.AssertErrorIs(err, tomcast.ErrNotSent, tomcast.ErrMembership)
		c.AssertContains(err, "last voter")
		c.crash(3)
		c.start(3)
		c.waitForView(3)
	})
}

func TestRemoveMember_RefusesLossOfQuorum(t *testing.T) {
	runCluster(t, 3, func(c *cluster) {
		c.startAll()
		c.crash(3)
		c.waitForView(1, 2)
		for i, reason := range map[processID]string{2: "most of [1 3] would be down", 7: "not among the voters"} {
			err := c.nodes[1].RemoveMember(c.WaitContext(), i)
			c.AssertErrorIs(err, tomcast.ErrNotSent, tomcast.ErrMembership)
			c.AssertContains(err, reason)
		}
		c.startAll()
	})
}

func TestRemoveMember_MutualRemovalLeavesActiveView(t *testing.T) {
	runCluster(t, 3, func(c *cluster) {
		c.startAll()
		var callers sync.WaitGroup
		for by, removed := range map[processID]processID{1: 2, 2: 1} {
			callers.Go(func() {
				if err := c.nodes[by].RemoveMember(c.WaitContext(), removed); err != nil {
					c.AssertErrorIs(err, tomcast.ErrOutcomeUnknown, tomcast.ErrRemoved)
				}
			})
		}
		callers.Wait()
		c.AssertErrorIs(c.waitForStop(1), tomcast.ErrRemoved)
		c.AssertErrorIs(c.waitForStop(2), tomcast.ErrRemoved)
		c.waitForView(3)
	})
}

func TestObserver_FollowsWithoutDelayingGroup(t *testing.T) {
	runCluster(t, 3, func(c *cluster) {
		var hung atomic.Bool
		wait, unblock := c.newGate()
		c.startAll()
		c.compact(1, 2, 3)
		epoch := c.epoch(1)
		observer := c.open(4, asObserver, withPeers(memcluster.Addresses(1)), beforeDeliver(func(tomcast.Message) {
			if hung.Load() {
				wait()
			}
		}))
		c.RequireNoError(observer.WaitReady(c.WaitContext()))
		_, err := observer.Multicast(c.WaitContext(), nil)
		c.AssertErrorIs(err, tomcast.ErrNotSent, tomcast.ErrObserver)
		committed := c.commit(1, 1)
		c.RequireNoError(observer.Barrier(c.WaitContext()))
		c.AssertEqual("the read is fresh", observer.index() >= committed, true)
		c.AssertErrorIs(observer.RemoveMember(c.WaitContext(), 1), tomcast.ErrObserver)
		nodes := c.nodes[1].Status().Nodes
		if i := slices.IndexFunc(nodes, func(s tomcast.NodeStatus) bool { return s.Observer }); i != 3 || nodes[i].Voter {
			c.Errorf("node 1 lists %+v", nodes)
		}

		hung.Store(true)
		time.Sleep(4 * failureTimeout)
		c.Network.Isolate(memcluster.Address(4))
		start := time.Now()
		index := c.commit(1, 1)
		if elapsed := time.Since(start); elapsed > failureTimeout/10 || c.epoch(1) != epoch {
			c.Errorf("a transfer took %v, and the epoch went from %d to %d", elapsed, epoch, c.epoch(1))
		}
		unblock()
		c.Network.Heal()
		c.waitApplied(index, 4)

		c.crash(1)
		c.waitApplied(c.commit(2, 1), 4)
		c.crash(2)
		c.requireNoView([]processID{3, 4}, 1, 2) // an observer does not count towards a majority
	})
}

func TestObserver_CompactsAndRestartsAsVoter(t *testing.T) {
	runCluster(t, 3, func(c *cluster) {
		c.startAll()
		c.RequireNoError(c.open(4, asObserver).WaitReady(c.WaitContext()))
		c.compact(1, 4)
		c.stop(4)
		c.Peers = memcluster.Addresses(4)
		c.startAll()
	})
}

func TestView_HasLowestAppVersion(t *testing.T) {
	runCluster(t, 3, func(c *cluster) {
		c.addOptions(withAppVersion(1))
		c.startAll()
		for i := range processID(3) {
			c.AssertEqual("the version", c.nodes[1].Status().View.AppVersion, 1)
			c.stop(i + 1)
			c.open(i+1, withAppVersion(2))
			c.startAll()
		}
		c.AssertEqual("the version", c.nodes[1].Status().View.AppVersion, 2)
	})
}

func TestJoin_RejectionIsReportedAtEveryNode(t *testing.T) {
	runCluster(t, 3, func(c *cluster) {
		c.startAll()
		c.Peers = memcluster.Addresses(4)
		c.startAll()
		c.RequireNoError(c.nodes[2].RemoveMember(c.WaitContext(), 1))
		c.AssertErrorIs(c.waitForStop(1), tomcast.ErrRemoved)
		c.Peers = memcluster.Addresses(5)
		delete(c.Peers, 1)
		joiner := c.open(5)
		time.Sleep(4 * failureTimeout)
		c.AssertEqual("Waiting.Code", joiner.Status().Waiting.Code, "join_rejected")
		for id := range c.nodes {
			c.AssertEqual("the role of node 5", c.getPeerStatus(id, 5).Role, tomcast.RoleJoining)
			c.AssertContains(c.getPeerStatus(id, 5).Problem, "must list most of [2 3 4 5]")
		}
		for _, id := range []processID{2, 3} {
			c.stop(id)
			c.RequireNoError(c.open(id).WaitReady(c.WaitContext()))
		}
		c.startAll()
	})
}
