package tomcast_test

import (
	"context"
	"fmt"
	"io"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tomcast/tomcast/internal/testutil"
	"github.com/tomcast/tomcast/internal/testutil/memcluster"
	"github.com/tomcast/tomcast/tomcast"
	"github.com/tomcast/tomcast/transport"
)

// Replay, retention and catching up.

// recordDeliveries records each delivery's index, with an r if it is a replay.
func recordDeliveries(seen *[]string) option {
	return beforeDeliver(func(m tomcast.Message) {
		*seen = append(*seen, fmt.Sprint(m.Index, map[bool]string{true: "r"}[m.Replay]))
	})
}

func TestRestart_ResumesAtApplicationIndex(t *testing.T) {
	type start struct {
		options  []option
		wiped    bool
		expected string
	}
	runClusterVariants(t, 3, map[string]start{
		"at the beginning":         {options: []option{withoutSnapshots}, expected: "[1r 2r 3r 4r 5r 6r 7r 8]"},
		"at the snapshot":          {expected: "[4r 5r 6r 7r 8]"},
		"before the snapshot":      {options: []option{withApplied(2)}, expected: "[3r 4r 5r 6r 7r 8]"},
		"inside a batch":           {options: []option{withApplied(4)}, expected: "[5r 6r 7r 8]"},
		"at the end of its log":    {options: []option{withApplied(6)}, expected: "[7r 8]"},
		"ahead of a wiped log":     {options: []option{withApplied(5)}, wiped: true, expected: "[6r 7r 8]"},
		"caught up with the group": {options: []option{withApplied(7)}, wiped: true, expected: "[8]"},
	}, func(c *cluster, s start) {
		c.idle.Store(true)
		c.startAll()
		c.RequireNoError(c.nodes[3].Checkpoint(c.WaitContext()))
		_, err := c.nodes[3].MulticastBatch(c.WaitContext(), tomcast.Key{}, nil, nil, nil)
		c.RequireNoError(err)
		c.stop(3)
		c.commit(1, 1)
		if s.wiped {
			c.Wipe(3)
		}
		var seen []string
		c.open(3, append(s.options, recordDeliveries(&seen))...)
		c.commit(3, 1)
		c.AssertEqual("deliveries", seen, s.expected)
	})
}

func TestApplied_BeyondHistoryStopsNode(t *testing.T) {
	runCluster(t, 3, func(c *cluster) {
		c.idle.Store(true)
		c.startAll()
		c.stop(3)
		c.open(3, withApplied(100))
		err := c.waitForStop(3)
		c.AssertErrorIs(err, tomcast.ErrBeyondHistory)
		c.AssertContains(err, "index 100", "ends at 3")
		c.startAll()
	})
}

func TestRestart_ReplaysHistoryWithoutQuorum(t *testing.T) {
	runCluster(t, 3, func(c *cluster) {
		c.startAll()
		index := c.commit(1, 3)
		c.stop(1, 2, 3)
		c.start(1)
		c.assertHasMessage(1, index)
		c.waitApplied(index, 1)
	})
}

func TestOnView_IsOrderedWithMessagesLiveAndOnReplay(t *testing.T) {
	runCluster(t, 3, func(c *cluster) {
		c.idle.Store(true)
		recordEvents := func(log *[]any) option {
			return func(config *tomcast.Config) {
				beforeDeliver(func(m tomcast.Message) { *log = append(*log, m.Index) })(config)
				config.OnView = func(v tomcast.View) { *log = append(*log, v.Members) }
			}
		}
		var live, replayed []any
		c.open(1, recordEvents(&live))
		c.startAll()
		c.crash(3)
		c.waitForView(1, 2)
		c.open(3, recordEvents(&replayed))
		c.startAll()
		c.AssertEqual("live", live, "[[1 2 3] 1 2 3 [1 2] 4 5 [1 2 3] 6 7 8]")
		c.AssertEqual("replayed", replayed, live)
	})
}

func TestReader_FollowsDeliveryWithoutGap(t *testing.T) {
	runCluster(t, 3, func(c *cluster) {
		c.idle.Store(true)
		c.startAll()
		n := c.nodes[2]
		r := n.History(n.index())
		_, err := r.Next()
		c.AssertErrorIs(err, io.EOF)
		c.AssertErrorIs(r.Wait(c.ContextWithTimeout(failureTimeout)), context.DeadlineExceeded)
		c.idle.Store(false)
		for index := n.index() + 1; index < 20; index++ {
			if index == 10 {
				c.crash(3)
			}
			c.RequireNoError(r.Wait(c.WaitContext()))
			m, err := r.Next()
			c.RequireNoError(err)
			c.waitApplied(index, 2)
			c.checkDelivery(2, m, c.getBankAt(index))
		}
	})
}

func TestReader_ReportsResumeIndexAfterCompaction(t *testing.T) {
	const retain = 256 << 10
	runClusterVariants(t, 1, map[string]option{"on disk": withRetain(retain), "in memory": withInMemory}, func(c *cluster, storage option) {
		c.idle.Store(true)
		c.addOptions(withoutSnapshots, withRetain(retain), storage)
		c.startAll()
		n := c.nodes[1]
		r := n.History(0)
		_, err := r.Next()
		c.RequireNoError(err)
		c.payloadPadding.Store(16 << 10)
		for range 64 {
			c.commit(1, 1)
			time.Sleep(time.Millisecond)
			if s := n.Status(); s.HistoryBytes > 3*retain/2 || s.Dropped > 0 && s.HistoryBytes < retain {
				c.Fatalf("%d bytes are retained", s.HistoryBytes)
			}
		}
		if files := c.listFiles(1, ""); len(files) > 30 {
			c.Error("expected at most 30 files, found", files)
		}
		_, err = r.Next()
		dropped := testutil.RequireErrorAs[*tomcast.DroppedError](c, err)
		c.AssertEqual("DroppedError.After", dropped.After, 1)
		c.assertHasMessage(1, dropped.Resume+1)
	})
}

// fillHistory delivers enough for several small snapshots.
func (c *cluster) fillHistory() uint64 {
	c.payloadPadding.Store(8 << 10)
	defer c.payloadPadding.Store(0)
	for range 12 {
		c.commit(1, 1)
		time.Sleep(time.Millisecond)
	}
	return c.commit(1, 1)
}

func TestRelease_AllowsCompactionWithoutSnapshots(t *testing.T) {
	runCluster(t, 1, func(c *cluster) {
		c.addOptions(withoutSnapshots, withSmallSnapshots)
		c.startAll()
		n := c.nodes[1]
		half := c.fillHistory()
		c.fillHistory()
		time.Sleep(2 * failureTimeout)
		c.AssertEqual("Dropped before Release", n.Status().Dropped, 0)
		n.Release(half)
		n.Release(1) // changes nothing
		time.Sleep(2 * failureTimeout)
		dropped := n.Status().Dropped
		if dropped <= half/2 || dropped > half {
			c.Errorf("released up to %d, and dropped up to %d", half, dropped)
		}
		c.crash(1)
		_, err := c.tryOpen(1, withApplied(dropped-1))
		gap := testutil.RequireErrorAs[*tomcast.DroppedError](c, err)
		c.AssertEqual("DroppedError.Resume", gap.Resume, dropped)
		c.open(1, withApplied(dropped))
		c.startAll()
	})
}

func TestAcceptGaps_IsRequiredToSkipDroppedHistory(t *testing.T) {
	runCluster(t, 3, func(c *cluster) {
		c.idle.Store(true)
		c.addOptions(withoutSnapshots, withRetain(32<<10))
		c.startAll()
		c.stop(3)
		c.fillHistory()
		c.start(3)
		gap := testutil.RequireErrorAs[*tomcast.DroppedError](c, c.waitForStop(3))
		var seen []uint64
		c.open(3, func(config *tomcast.Config) {
			config.AcceptGaps = true
			config.OnView = nil
			config.Deliver = func(m tomcast.Message) { seen = append(seen, m.Index) }
		})
		c.RequireNoError(c.nodes[3].Barrier(c.WaitContext()))
		c.AssertEqual("the first indexes", seen[:4], []uint64{1, 2, 3, gap.Resume + 1})
	})
}

func TestRetain_KeepsSnapshottedMessagesAtJoiner(t *testing.T) {
	runCluster(t, 3, func(c *cluster) {
		c.addOptions(withRetain(64 << 10))
		c.startAll()
		c.crash(3)
		c.Wipe(3)
		c.fillHistory()
		c.startAll()
		for i, n := range c.nodes {
			if s := n.Status(); s.Dropped == 0 || s.HistoryBytes < 64<<10 {
				c.Errorf("node %d keeps %d bytes, after index %d", i, s.HistoryBytes, s.Dropped)
			}
		}
	})
}

func TestCatchUp_SurvivesCompactionAndDonorCrash(t *testing.T) {
	runClusterVariants(t, 5, map[string]bool{"to a joiner": true, "to a restarted node with undelivered entries": false}, func(c *cluster, joiner bool) {
		c.snapshotPadding = 16 << 10
		c.addOptions(withSmallSnapshots)
		if joiner {
			c.Peers = memcluster.Addresses(4)
		}
		c.startAll()
		if !joiner {
			c.Network.Isolate(memcluster.Address(5))
			c.nodes[5].client().sendAsync()
			time.Sleep(failureTimeout / 10)
			c.crash(5)
			c.Network.Heal()
		}
		c.idle.Store(true)
		c.compact(1, 2, 3, 4)
		shape := func(l transport.Link) {
			for i := range processID(4) {
				c.Network.Shape(memcluster.Address(i+1), memcluster.Address(5), l)
			}
		}
		shape(transport.Link{BytesPerSecond: 8 << 10})
		c.Peers = memcluster.Addresses(5)
		n := c.open(5)
		epoch := c.epoch(1)
		c.WaitUntil("a donor is selected", func() bool { return n.Status().CatchUp != nil })
		time.Sleep(failureTimeout)
		snapshot := c.nodes[1].Status().SnapshotIndex
		c.fillHistory()
		s := n.Status()
		if c.epoch(1) != epoch || c.nodes[1].Status().SnapshotIndex == snapshot || n.restores.Load() != 0 || s.CatchUp.Behind == 0 {
			c.Fatalf("the transfer is not in progress beside an active view: %+v", s)
		}
		c.crash(s.CatchUp.From)
		c.WaitUntil("a snapshot is restored", func() bool { return n.restores.Load() > 0 })
		shape(transport.Link{Delay: time.Millisecond})
		c.startAll()
		c.AssertEqual("restore count", n.restores.Load(), 1)
		c.compact(1, 2, 3, 4, 5) // the transfer no longer pins history
	})
}

func TestSend_SkippedBySnapshotReturnsErrResultUnavailable(t *testing.T) {
	runCluster(t, 3, func(c *cluster) {
		c.idle.Store(true)
		c.startAll()
		c.cutLinksTo(3)
		payload, wait := c.nodes[3].client().sendAsync()
		n := c.nodes[3]
		keyed := c.nodes[3].client().payload()
		returned := make(chan error)
		go func() {
			receipt, err := n.MulticastBatch(c.WaitContext(), tomcast.Key{Name: "rent"}, keyed)
			c.checkReceipt(keyed, receipt, err)
			returned <- err
		}()
		c.waitForView(1, 2)
		c.compact(1, 2)
		c.Network.Heal()
		c.RequireNoError(<-returned) // a keyed send recovers its receipt
		_, err := wait()
		c.AssertErrorIs(err, tomcast.ErrResultUnavailable)
		c.AssertEqual("delivered", c.indexOf(payload) > 0, true)
		c.startAll()
	})
}

func TestSnapshot_MinimumLimitsCauseNoIdleWork(t *testing.T) {
	runCluster(t, 3, func(c *cluster) {
		c.idle.Store(true)
		var snapshots atomic.Int32
		c.addOptions(withRetain(1), func(config *tomcast.Config) { config.SnapshotBytes = 1 }, withSnapshotHook(func(*tomcast.Snapshot) { snapshots.Add(1) }))
		c.startAll()
		time.Sleep(failureTimeout)
		taken := snapshots.Load()
		time.Sleep(failureTimeout)
		c.AssertEqual("snapshots", snapshots.Load(), taken)
	})
}

func TestCatchUp_RejectsSnapshotWithoutState(t *testing.T) {
	runCluster(t, 3, func(c *cluster) {
		c.open(1, withoutSnapshots, withRetain(32<<10))
		c.startAll()
		c.stop(3)
		c.fillHistory()
		c.DelayLink(2, 3, failureTimeout/4) // so that node 1 becomes the donor
		c.RequireNoError(c.open(3).Barrier(c.WaitContext()))
		c.AssertEqual("node 1 was tried first", c.hasLogged(3, "cannot catch up from node 1"), true)
	})
}

func TestCatchUp_SwitchesDonorWhenSnapshotIsMissing(t *testing.T) {
	runCluster(t, 3, func(c *cluster) {
		c.startAll()
		c.stop(3)
		c.compact(1, 2)
		for _, name := range c.listFiles(1, "snap-") {
			c.RequireNoError(c.Disk(1).Remove(name))
		}
		c.DelayLink(2, 3, failureTimeout/4) // so that node 1 becomes the donor
		c.RequireNoError(c.open(3).WaitReady(c.ContextWithTimeout(10 * failureTimeout)))
	})
}
