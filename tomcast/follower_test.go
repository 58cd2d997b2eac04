package tomcast_test

import (
	"context"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tomcast/tomcast/internal/testutil/memcluster"
	"github.com/tomcast/tomcast/tomcast"
)

// Voters outside the view, and non-voters.

// nonVoterKey is where c.nodes holds a non-voter, whose own ID is generated.
const nonVoterKey processID = 9

// asNonVoter makes a non-voter without an ID or a listening port.
func asNonVoter(config *tomcast.Config) {
	config.NonVoter = true
	config.ID = 0
	config.Listen = ""
}

// setRoundTrip sets the round trip between a node and each of others.
func (c *cluster) setRoundTrip(roundTrip time.Duration, id processID, others ...processID) {
	for _, other := range others {
		c.DelayLink(id, other, roundTrip/2)
		c.DelayLink(other, id, roundTrip/2)
	}
}

// listOtherPeers returns the peers other than id, in order.
func (c *cluster) listOtherPeers(id processID) (others []processID) {
	for other := processID(1); int(other) <= len(c.Peers); other++ {
		if other != id {
			others = append(others, other)
		}
	}
	return others
}

func (c *cluster) waitForRole(id processID, role tomcast.Role) {
	c.Helper()
	c.WaitUntil("the node is a ready "+string(role), func() bool {
		status := c.nodes[id].Status()
		return status.Ready && status.Role == role
	})
}

// excludeVoter moves a member so far from the others that it becomes a follower.
func (c *cluster) excludeVoter(id processID) *node {
	c.Helper()
	others := c.listOtherPeers(id)
	c.setRoundTrip(54*time.Millisecond, id, others...)
	c.commit(others[0], 1)
	c.waitForView(others...)
	c.waitForRole(id, tomcast.RoleFollower)
	return c.nodes[id]
}

// followers holds a function for each kind of follower that can send. It adds one
// to a running group of three.
var followers = map[string]func(*cluster) *node{
	"excluded voter":      func(c *cluster) *node { return c.excludeVoter(3) },
	"non-voter on disk":   func(c *cluster) *node { return c.open(nonVoterKey, asNonVoter) },
	"non-voter in memory": func(c *cluster) *node { return c.open(nonVoterKey, asNonVoter, withInMemory) },
}

func TestFollower_SupportsEveryCall(t *testing.T) {
	runClusterVariants(t, 3, followers, func(c *cluster, addFollower func(*cluster) *node) {
		c.idle.Store(true)
		c.startAll()
		n := addFollower(c)
		ctx := c.WaitContext()
		c.RequireNoError(n.WaitReady(ctx))
		role := n.Status().Role
		sender := n.client()

		_, waitDelivered := sender.sendAsync()
		c.commit(n.nodeID, 1)
		_, err := waitDelivered()
		c.RequireNoError(err)

		key := tomcast.Key{Name: "rent"}
		payloads := [][]byte{sender.payload(), sender.payload()}
		receipt, err := n.MulticastBatch(ctx, key, payloads...)
		c.RequireNoError(err)
		c.checkReceipt(payloads[0], receipt, nil)
		repeated, err := c.nodes[1].MulticastBatch(ctx, key, payloads...)
		c.RequireNoError(err)
		c.AssertEqual("the retry at a member", []any{repeated.Index, repeated.Repeat}, []any{receipt.Index, true})
		_, err = n.MulticastBatch(ctx, key, nil)
		c.AssertErrorIs(err, tomcast.ErrNotSent, tomcast.ErrKeyConflict)

		reader := n.History(n.index())
		index := c.commit(1, 1)
		c.RequireNoError(n.Barrier(ctx))
		c.AssertEqual("the index after Barrier", n.index(), index)
		c.RequireNoError(reader.Wait(ctx))
		c.assertHasMessage(n.nodeID, index)

		c.RequireNoError(n.Checkpoint(ctx))
		c.AssertEqual("the snapshot's index", n.Status().SnapshotIndex, index)
		backupIndex, err := n.Backup(io.Discard)
		c.RequireNoError(err)
		c.AssertEqual("the backup's index", backupIndex, index)
		c.AssertEqual("the role after these calls", n.Status().Role, role)

		c.RequireNoError(n.RemoveMember(ctx, 2))
		c.AssertErrorIs(c.waitForStop(2), tomcast.ErrRemoved)
		c.AssertEqual("the voters", n.Status().View.Voters, "[1 3]")

		c.commit(n.nodeID, 1)
		_, waitDelivered = sender.sendAsync()
		c.stop(n.nodeID)
		_, err = waitDelivered()
		c.AssertNoError(err) // Close flushes the queue
	})
}

func TestMessage_SenderIsTheFollowerNotItsUpstream(t *testing.T) {
	runClusterVariants(t, 3, followers, func(c *cluster, addFollower func(*cluster) *node) {
		c.idle.Store(true)
		var delivered atomic.Pointer[tomcast.Message]
		c.open(1, beforeDeliver(func(m tomcast.Message) { delivered.Store(&m) }))
		c.startAll()
		n := addFollower(c)
		index := c.commit(n.nodeID, 1)
		c.waitApplied(index, 1)
		stored, err := n.History(index - 1).Next()
		c.RequireNoError(err)
		for _, m := range []tomcast.Message{*delivered.Load(), stored} {
			c.AssertEqual("Sender", m.Sender, n.ID())
			c.AssertEqual("Timestamp.Process is a member", slices.Contains(n.Status().View.Members, m.Timestamp.Process), true)
		}
		c.commit(1, 1)
		c.AssertEqual("Sender of a member's message", delivered.Load().Sender, 1)
	})
}

func TestFollower_SendsExactlyOnceAcrossUpstreamCrash(t *testing.T) {
	runClusterVariants(t, 3, followers, func(c *cluster, addFollower func(*cluster) *node) {
		c.idle.Store(true)
		c.startAll()
		n := addFollower(c)
		firstIndex := c.commit(n.nodeID, 1)
		sender := n.client()
		waits := make([]func() (tomcast.Receipt, error), 60)
		for i := range waits {
			if i == 40 { // some are delivered, some in the view, and some on their way to it
				c.crash(c.getPeerStatus(n.nodeID, n.ID()).Upstream)
			}
			_, waits[i] = sender.sendAsync()
			time.Sleep(time.Millisecond)
		}
		for i, wait := range waits {
			receipt, err := wait()
			c.RequireNoError(err)
			c.AssertEqual("the index", receipt.Index, firstIndex+uint64(i)+1)
		}
	})
}

func TestRoleChange_IsInvisibleToCallers(t *testing.T) {
	runCluster(t, 3, func(c *cluster) {
		c.idle.Store(true)
		c.startAll()
		var isDone atomic.Bool
		var committedIndex atomic.Uint64
		var callers sync.WaitGroup
		for _, n := range c.nodes {
			callers.Go(func() {
				for sender := n.client(); !isDone.Load() && !c.Failed(); time.Sleep(100 * time.Millisecond) {
					receipt, err := sender.transfer(failureTimeout)
					c.AssertNoError(err)
					minIndex := committedIndex.Swap(receipt.Index)
					c.AssertNoError(n.Barrier(c.ContextWithTimeout(failureTimeout)))
					c.AssertEqual("the read is fresh", n.index() >= minIndex, true)
				}
			})
		}
		defer callers.Wait()
		defer isDone.Store(true)
		c.excludeVoter(1)
		c.setRoundTrip(2*time.Millisecond, 1, 2, 3)
		c.waitForView(1, 2, 3)
	})
}

func TestStatus_CountsFollowerAsHealthy(t *testing.T) {
	runCluster(t, 3, func(c *cluster) {
		c.startAll()
		c.excludeVoter(3)
		c.RequireNoError(c.open(nonVoterKey, asNonVoter).WaitReady(c.WaitContext()))
		time.Sleep(failureTimeout) // for heartbeats to report the roles
		for id, n := range c.nodes {
			status := n.Status()
			c.AssertEqual("Ready, Tolerates and Members", []any{status.Ready, status.Tolerates, status.View.Members}, "[true 1 [1 2]]")
			peer := c.getPeerStatus(id, 3)
			c.AssertEqual("Role, Healthy, Voter and Member of node 3", []any{peer.Role, peer.Healthy, peer.Voter, peer.Member}, "[follower true true false]")
		}
		c.WaitUntil("the round trip to node 3 is measured", func() bool { return c.getPeerStatus(1, 3).RoundTripSeconds == 0.054 })

		c.crash(1) // the failure that Tolerates promised
		c.waitForView(2, 3)
		c.AssertEqual("Tolerates, which no non-voter raises", c.nodes[2].Status().Tolerates, 0)
	})
}

func TestFollower_DetectsRollbackOfMember(t *testing.T) {
	runCluster(t, 3, func(c *cluster) {
		c.idle.Store(true)
		c.startAll()
		c.excludeVoter(2)
		oldDisk := c.Disk(3).PowerCut(nil)
		c.waitApplied(c.commit(1, 3), 2)
		c.crash(1, 3)
		c.SetDisk(3, oldDisk)
		c.start(3)
		c.requireNoView([]processID{2, 3}, 1)
		c.AssertEqual("Waiting.Code", c.nodes[2].Status().Waiting.Code, "no_majority_new_disks")
		c.setRoundTrip(2*time.Millisecond, 2, 1, 3)
		c.startAll()
	})
}

func TestNonVoter_KeepsGeneratedIDOnlyOnDisk(t *testing.T) {
	runClusterVariants(t, 1, map[string]bool{"on disk": true, "in memory": false}, func(c *cluster, isOnDisk bool) {
		c.startAll()
		options := []option{asNonVoter}
		if !isOnDisk {
			options = append(options, withInMemory)
		}
		firstID := c.open(nonVoterKey, options...).ID()
		c.commit(nonVoterKey, 1)
		c.stop(nonVoterKey)
		secondID := c.open(nonVoterKey, options...).ID()
		c.commit(nonVoterKey, 1)
		c.AssertEqual("the ID is kept", secondID == firstID, isOnDisk)
		c.AssertEqual("its role at the voter", c.getPeerStatus(1, secondID).Role, tomcast.RoleNonVoter)
		c.AssertEqual("the epoch", c.epoch(1), 1)
	})
}

func withAppVersion(version uint32) option {
	return func(config *tomcast.Config) { config.AppVersion = version }
}

func TestVersionGate_IsHeldByOldNonVoter(t *testing.T) {
	runCluster(t, 3, func(c *cluster) {
		var versions [3]atomic.Uint32
		c.addOptions(withAppVersion(2), func(config *tomcast.Config) {
			id := config.ID
			config.OnView = func(view tomcast.View) {
				if id != nonVoterKey {
					versions[id-1].Store(view.AppVersion)
				}
			}
		})
		waitForVersion := func(expected uint32) {
			c.Helper()
			c.WaitUntil("every voter's OnView has the version", func() bool {
				return versions[0].Load() == expected && versions[1].Load() == expected && versions[2].Load() == expected
			})
		}
		c.startAll()
		waitForVersion(2)
		c.open(nonVoterKey, asNonVoter, withAppVersion(1))
		waitForVersion(1)

		c.stop(2) // a new view must not open the gate
		c.startAll()
		c.AssertEqual("the version in a later view", c.nodes[2].Status().View.AppVersion, 1)

		c.stop(nonVoterKey)
		c.open(nonVoterKey, asNonVoter)
		waitForVersion(2)
	})
}

func TestWaitApplied_GivesReadYourWritesAtFollower(t *testing.T) {
	runCluster(t, 3, func(c *cluster) {
		c.idle.Store(true)
		c.startAll()
		n := c.excludeVoter(3)
		index := c.commit(1, 1)
		c.AssertEqual("the follower trails", n.AppliedIndex() < index, true)
		c.RequireNoError(n.WaitApplied(c.WaitContext(), index))
		c.AssertEqual("AppliedIndex and the application's index", []any{n.AppliedIndex(), n.index()}, []any{index, index})

		c.Network.Isolate(memcluster.Address(3))
		c.AssertNoError(n.WaitApplied(c.WaitContext(), index)) // it needs no peer
		c.AssertErrorIs(n.WaitApplied(c.ContextWithTimeout(3*failureTimeout), index+1), context.DeadlineExceeded, tomcast.ErrNoView)
		c.stop(3)
		c.AssertErrorIs(n.WaitApplied(c.WaitContext(), index+1), tomcast.ErrClosed)
	})
}
