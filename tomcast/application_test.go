package tomcast_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tomcast/tomcast/internal/nodeaccess"
	"github.com/tomcast/tomcast/internal/storage/vfs"
	"github.com/tomcast/tomcast/internal/testutil"
	"github.com/tomcast/tomcast/internal/testutil/memcluster"
	"github.com/tomcast/tomcast/tomcast"
)

// Callback failures, idempotent retries, barriers, and calls from callbacks.

func TestApplied_ResumesWithoutGapOrDuplicate(t *testing.T) {
	runClusterVariants(t, 3, map[string]bool{"killed before each apply": false, "killed after each": true}, func(c *cluster, after bool) {
		c.addOptions(withoutSnapshots)
		c.startAll()
		stored := c.nodes[3].index()
		for range 3 {
			c.crash(3)
			crashIndex := stored + 2
			n := c.open(3, withApplied(stored), func(config *tomcast.Config) {
				deliver := config.Deliver
				config.Deliver = func(m tomcast.Message) {
					if m.Index != crashIndex || after {
						deliver(m)
					}
					if m.Index == crashIndex {
						runtime.Goexit()
					}
				}
			})
			<-n.Done()
			c.AssertErrorIs(n.Err(), tomcast.ErrApplication)
			stored = n.index()
		}
		c.crash(3)
		c.open(3, withApplied(stored))
		c.startAll()
	})
}

// withSnapshotHook modifies each snapshot that the application takes.
func withSnapshotHook(modify func(*tomcast.Snapshot)) option {
	return func(config *tomcast.Config) {
		take := config.Snapshot
		config.Snapshot = func() (tomcast.Snapshot, error) {
			s, err := take()
			modify(&s)
			return s, err
		}
	}
}

// withLaterSnapshotHook is withSnapshotHook for the snapshots after the first delivery,
// which excludes that of the initial state.
func withLaterSnapshotHook(modify func(*tomcast.Snapshot)) option {
	return func(config *tomcast.Config) {
		hasDelivered := false
		beforeDeliver(func(tomcast.Message) { hasDelivered = true })(config)
		withSnapshotHook(func(s *tomcast.Snapshot) {
			if hasDelivered {
				modify(s)
			}
		})(config)
	}
}

var withWrongDigest = withLaterSnapshotHook(func(s *tomcast.Snapshot) { s.Digest = func() uint64 { return 1 } })

func TestStateCheck_StopsDivergedNodeAndReportsIndex(t *testing.T) {
	runCluster(t, 3, func(c *cluster) {
		c.idle.Store(true)
		c.open(3, withWrongDigest)
		c.startAll()
		c.RequireNoError(c.nodes[1].Checkpoint(c.WaitContext()))
		err := c.waitForStop(3)
		c.AssertErrorIs(err, tomcast.ErrDiverged)
		c.AssertContains(err, "at index 3", "nodes [1 2] agree")
		c.waitForView(1, 2)
		c.AssertEqual("node 1 logged the divergence", c.hasLogged(1, "the state of node 3 differs from ours at index 3"), true)
		c.AssertEqual("state check at node 1", *c.nodes[1].Status().StateCheck, "{3 [2] [3]}")
		c.startAll()
		c.AssertEqual("restores of the wrong state", c.nodes[3].restores.Load(), 0)
	})
}

func TestStateCheck_SkipsIncomparableNode(t *testing.T) {
	runClusterVariants(t, 3, map[string][]option{
		"another version": {withWrongDigest, func(config *tomcast.Config) { config.AppVersion = 2 }},
		"no digest":       {withSnapshotHook(func(s *tomcast.Snapshot) { s.Digest = nil })},
	}, func(c *cluster, options []option) {
		c.idle.Store(true)
		c.open(3, options...)
		c.startAll()
		c.AssertEqual("state check before any snapshot", c.nodes[1].Status().StateCheck, nil)
		c.RequireNoError(c.nodes[1].Checkpoint(c.WaitContext()))
		time.Sleep(failureTimeout)
		c.AssertEqual("state check", *c.nodes[1].Status().StateCheck, "{3 [2] []}")
		c.startAll()
	})
}

func TestDeliver_ReplaysPoisonMessageAfterFix(t *testing.T) {
	runCluster(t, 3, func(c *cluster) {
		c.addOptions(beforeDeliver(func(m tomcast.Message) {
			if string(m.Payload) == "poison" {
				panic("unknown command")
			}
		}))
		c.startAll()
		_, err := c.nodes[1].Multicast(c.WaitContext(), []byte("poison"))
		c.AssertErrorIs(err, tomcast.ErrOutcomeUnknown, tomcast.ErrApplication)
		index := c.nodes[1].index() + 1
		for i := range processID(3) {
			c.AssertContains(c.waitForStop(i+1), fmt.Sprintf("at index %d: panic: unknown command", index))
		}
		c.options = nil
		c.startAll()
		m, err := c.nodes[2].History(index - 1).Next()
		c.RequireNoError(err)
		c.AssertEqual("the message", string(m.Payload), "poison")
	})
}

func TestCallback_FailureStopsNodeWithErrApplication(t *testing.T) {
	errBug := errors.New("a bug")
	withWrite := func(write func(io.Writer) error) option {
		return withSnapshotHook(func(s *tomcast.Snapshot) { s.Write = write })
	}
	type failure struct {
		modify  option
		message string
	}
	runClusterVariants(t, 1, map[string]failure{
		"OnView panics":   {func(config *tomcast.Config) { config.OnView = func(tomcast.View) { panic(errBug) } }, "at index 1: a bug"},
		"Restore fails":   {func(config *tomcast.Config) { config.Restore = func(io.Reader) error { return errBug } }, "at index 1: a bug"},
		"Snapshot panics": {withSnapshotHook(func(*tomcast.Snapshot) { panic(errBug) }), "at index 1: a bug"},
		"no Write":        {withWrite(nil), "no Write function"},
		"Write fails":     {withWrite(func(io.Writer) error { return errBug }), "at index 1: a bug"},
		"Write panics":    {withWrite(func(io.Writer) error { panic(errBug) }), "at index 1: a bug"},
		"Write exits": {withWrite(func(io.Writer) error {
			runtime.Goexit()
			return nil
		}), "ended its goroutine"},
	}, func(c *cluster, f failure) {
		c.idle.Store(true)
		c.startAll()
		c.RequireNoError(c.nodes[1].Checkpoint(c.WaitContext()))
		c.stop(1)
		err := c.open(1, f.modify).Checkpoint(c.ContextWithTimeout(4 * failureTimeout))
		c.AssertErrorIs(err, tomcast.ErrApplication)
		c.AssertContains(err, f.message)
		if errors.Is(err, tomcast.ErrStorage) {
			c.Error("an application failure matches ErrStorage:", err)
		}
		c.stop(1)
		c.startAll()
	})
}

func TestKey_DeduplicatesAcrossSnapshotAndRestart(t *testing.T) {
	runCluster(t, 3, func(c *cluster) {
		c.startAll()
		key := tomcast.Key{Name: "rent", Since: c.nodes[1].index()}
		payload := c.nodes[1].client().payload()
		c.cutLinksTo(1) // so that the sender never receives the acks
		_, err := c.nodes[1].MulticastBatch(c.ContextWithTimeout(failureTimeout/2), key, payload)
		c.AssertErrorIs(err, tomcast.ErrOutcomeUnknown, context.DeadlineExceeded)
		c.crash(1)
		c.Network.Heal()
		c.compact(2, 3)
		c.crash(2, 3)
		c.Wipe(1)
		c.startAll()
		for _, n := range c.nodes {
			receipt, err := n.MulticastBatch(c.WaitContext(), key, payload)
			c.RequireNoError(err)
			c.checkReceipt(payload, receipt, nil)
			c.AssertEqual("Receipt.Repeat", receipt.Repeat, true)
			_, err = n.MulticastBatch(c.WaitContext(), key, []byte("another payload"))
			c.AssertErrorIs(err, tomcast.ErrNotSent, tomcast.ErrKeyConflict)
		}
		c.startAll()
	})
}

func TestKey_DeduplicatesConcurrentUses(t *testing.T) {
	runCluster(t, 3, func(c *cluster) {
		c.startAll()
		payload := c.nodes[1].client().payload()
		var firstUses atomic.Int32
		var senders sync.WaitGroup
		for _, n := range c.nodes {
			senders.Go(func() {
				receipt, err := n.MulticastBatch(c.WaitContext(), tomcast.Key{Name: "rent"}, payload)
				c.checkReceipt(payload, receipt, err)
				if err == nil && !receipt.Repeat {
					firstUses.Add(1)
				}
			})
		}
		senders.Wait()
		c.AssertEqual("first uses", firstUses.Load(), 1)
		m, err := c.nodes[1].History(c.indexOf(payload) - 1).Next()
		c.RequireNoError(err)
		c.AssertEqual("keyed", m.Keyed, true)
	})
}

func TestBarrier_ReadsFreshStateOrFails(t *testing.T) {
	runCluster(t, 3, func(c *cluster) {
		c.idle.Store(true)
		c.startAll()
		reader := c.nodes[3]
		assertFreshRead := func(index uint64) {
			var readers sync.WaitGroup
			for i := range 4 {
				readers.Go(func() {
					time.Sleep(time.Duration(i) * time.Millisecond)
					if err := reader.Barrier(c.WaitContext()); err != nil || reader.index() < index {
						c.Errorf("read at index %d, %v, after %d was acknowledged", reader.index(), err, index)
					}
				})
			}
			readers.Wait()
		}
		c.DelayLink(2, 3, failureTimeout/2)
		index := c.commit(1, 1)
		c.AssertEqual("applied without a barrier", reader.index(), index-1)
		assertFreshRead(index)

		c.Network.Isolate(memcluster.Address(3))
		c.AssertErrorIs(reader.Barrier(c.ContextWithTimeout(failureTimeout/2)), context.DeadlineExceeded) // it has not detected the partition yet
		index = c.commit(1, 1)
		c.AssertErrorIs(reader.Barrier(c.ContextWithTimeout(2*failureTimeout)), tomcast.ErrNoView)
		c.Network.Heal()
		assertFreshRead(index)
	})
}

func TestBarrier_DoesNotSync(t *testing.T) {
	runCluster(t, 3, func(c *cluster) {
		c.idle.Store(true)
		c.startAll()
		for i := range c.nodes {
			c.BeforeSync(i, func() { c.Error("a disk was synced") })
			defer c.Disk(i).SetFault(nil)
		}
		start := time.Now()
		c.RequireNoError(c.nodes[2].Barrier(c.WaitContext()))
		c.AssertEqual("elapsed time", time.Since(start), "2ms")
	})
}

// runInCallback opens a single node that runs call from the named callback, and
// returns after call has returned.
func runInCallback(c *cluster, callback string, call func(*node)) *node {
	c.idle.Store(true)
	c.startAll()
	c.RequireNoError(c.nodes[1].Checkpoint(c.WaitContext()))
	c.commit(1, 1)
	c.stop(1)
	opened := make(chan *node, 1)
	done := make(chan struct{})
	hook := sync.OnceFunc(func() {
		defer close(done)
		call(<-opened)
	})
	n := c.open(1, map[string]option{
		"Deliver": beforeDeliver(func(m tomcast.Message) {
			if !m.Replay {
				hook()
			}
		}),
		"Deliver on replay": beforeDeliver(func(tomcast.Message) { hook() }),
		"OnView":            func(config *tomcast.Config) { config.OnView = func(tomcast.View) { hook() } },
		"Snapshot":          withSnapshotHook(func(*tomcast.Snapshot) { hook() }),
		"Write": withSnapshotHook(func(s *tomcast.Snapshot) {
			write := s.Write
			s.Write = func(w io.Writer) error {
				hook()
				return write(w)
			}
		}),
		"Restore": beforeRestore(hook),
	}[callback])
	opened <- n
	go func() {
		_, _ = n.Send(c.WaitContext(), nil)
		_ = n.Checkpoint(c.WaitContext())
	}()
	select {
	case <-done:
	case <-time.After(4 * failureTimeout):
		c.Fatal("the callback did not return")
	}
	return n
}

var callbacks = map[string]string{
	"Deliver": "Deliver", "Deliver on replay": "Deliver on replay", "OnView": "OnView", "Snapshot": "Snapshot", "Restore": "Restore",
}

func TestCallback_BlockingCallsFailWithErrInCallback(t *testing.T) {
	windowFiller := make([]byte, 4<<20)
	runClusterVariants(t, 1, callbacks, func(c *cluster, callback string) {
		var pending tomcast.Pending
		n := runInCallback(c, callback, func(n *node) {
			var err error
			pending, err = n.Send(c.WaitContext(), []byte("follow-up"))
			c.AssertNoError(err)
			_, err = pending.Wait(c.WaitContext())
			c.AssertErrorIs(err, tomcast.ErrOutcomeUnknown, tomcast.ErrInCallback)
			for full := range 2 {
				if full == 1 {
					_, err = n.Send(c.WaitContext(), windowFiller)
					c.AssertNoError(err)
					_, err = n.Send(c.WaitContext(), nil)
					c.AssertErrorIs(err, tomcast.ErrNotSent, tomcast.ErrInCallback)
				}
				_, err = n.Multicast(c.WaitContext(), nil)
				c.AssertErrorIs(err, tomcast.ErrInCallback)
				c.AssertErrorIs(n.Barrier(c.WaitContext()), tomcast.ErrInCallback)
				c.AssertErrorIs(n.Checkpoint(c.WaitContext()), tomcast.ErrInCallback)
				c.AssertEqual("Status and InCallback", []any{n.Status().ID, nodeaccess.GetInternals(n.Node).IsInCallback()}, "[1 true]")
			}
		})
		_, err := pending.Wait(c.WaitContext())
		c.RequireNoError(err)
		c.AssertEqual("InCallback outside one", nodeaccess.GetInternals(n.Node).IsInCallback(), false)
		c.startAll()
	})
}

func TestCallback_MayCloseNode(t *testing.T) {
	runClusterVariants(t, 1, callbacks, func(c *cluster, callback string) {
		runInCallback(c, callback, func(n *node) { c.AssertNoError(n.Close()) })
		c.AssertErrorIs(c.waitForStop(1), tomcast.ErrClosed)
		c.startAll()
	})
}

func TestSnapshotWrite_MayWaitForAndCloseNode(t *testing.T) {
	runCluster(t, 1, func(c *cluster) {
		runInCallback(c, "Write", func(n *node) {
			_, err := n.client().transfer(failureTimeout)
			c.AssertNoError(errors.Join(err, n.Barrier(c.WaitContext())))
			c.AssertErrorIs(n.Checkpoint(c.WaitContext()), tomcast.ErrInCallback)
			c.AssertNoError(n.Close())
		})
		c.AssertErrorIs(c.waitForStop(1), tomcast.ErrClosed)
		c.startAll()
	})
}

// A caller detects that it is not a callback from a stack trace, which allocates.
func TestMulticast_DoesNotAllocateWhileCallbackBlocks(t *testing.T) {
	const callers = 200
	runCluster(t, 1, func(c *cluster) {
		c.idle.Store(true)
		wait, finish := c.newGate()
		n := c.open(1, beforeDeliver(func(tomcast.Message) { wait() }))
		var waiters sync.WaitGroup
		for range callers {
			waiters.Go(func() {
				_, err := n.client().transfer(testutil.WaitTimeout)
				c.AssertNoError(err)
			})
		}
		if allocations := testing.AllocsPerRun(1, func() { time.Sleep(failureTimeout) }); allocations > callers {
			c.Errorf("%d waiting callers made %v allocations in a timeout", callers, allocations)
		}
		finish()
		waiters.Wait()
	})
}

func TestReplay_DoesNotRepeatSideEffects(t *testing.T) {
	runCluster(t, 3, func(c *cluster) {
		c.idle.Store(true)
		var self atomic.Pointer[node]
		withAutoReply := beforeDeliver(func(m tomcast.Message) {
			if string(m.Payload) == "question" && !m.Replay {
				_, err := self.Load().Send(c.WaitContext(), []byte("answer"))
				c.AssertNoError(err)
			}
		})
		self.Store(c.open(3, withAutoReply))
		c.startAll()
		receipt, err := c.nodes[1].Multicast(c.WaitContext(), []byte("question"))
		c.RequireNoError(err)
		c.waitApplied(receipt.Index+1, 1)
		time.Sleep(failureTimeout)
		c.commit(3, 1) // only the last messages before a power loss may be delivered again without Replay
		c.crash(3)
		self.Store(c.open(3, withAutoReply))
		c.startAll()
		c.AssertEqual("messages after the question", c.nodes[3].index()-receipt.Index, 1+1+3)
	})
}

func TestSnapshotWrite_DoesNotBlockDelivery(t *testing.T) {
	runCluster(t, 1, func(c *cluster) {
		wait, finish := c.newGate()
		n := c.open(1, withLaterSnapshotHook(func(s *tomcast.Snapshot) {
			write := s.Write
			s.Write = func(w io.Writer) error {
				wait()
				return write(w)
			}
		}))
		c.commit(1, 1)
		c.AssertErrorIs(n.Checkpoint(c.ContextWithTimeout(failureTimeout)), context.DeadlineExceeded)
		index := c.commit(1, 3)
		time.AfterFunc(failureTimeout, finish)
		c.RequireNoError(n.Checkpoint(c.WaitContext()))
		if actual := n.Status().SnapshotIndex; actual < index {
			c.Errorf("Checkpoint, called at index %d, returned with a snapshot of %d", index, actual)
		}
	})
}

func TestCallback_MulticastDuringReplayFailsWithoutView(t *testing.T) {
	runClusterVariants(t, 3, map[string][]processID{"peers are up": {3}, "peers are down": {1, 2, 3}}, func(c *cluster, stopped []processID) {
		c.startAll()
		c.stop(stopped...)
		opened := make(chan *node, 1)
		result := make(chan error, 1)
		multicastOnce := sync.OnceFunc(func() {
			_, err := (<-opened).Multicast(c.WaitContext(), nil)
			result <- err
		})
		opened <- c.open(3, beforeDeliver(func(tomcast.Message) { multicastOnce() }))
		c.AssertErrorIs(<-result, tomcast.ErrNotSent, tomcast.ErrInCallback)
		c.startAll()
	})
}

func TestReplay_IsNotSetForMessageInFlightAtRestart(t *testing.T) {
	runCluster(t, 3, func(c *cluster) {
		c.idle.Store(true)
		c.startAll()
		index := c.nodes[1].index() + 1
		payload, _ := c.nodes[1].client().sendAsync()
		time.Sleep(1500 * time.Microsecond) // every node has stored it, and the acks are in flight
		c.crash(1, 2, 3)
		c.AssertEqual("its index before the restart", c.indexOf(payload), 0)
		var liveCount atomic.Int32
		c.addOptions(beforeDeliver(func(m tomcast.Message) {
			if m.Index == index && !m.Replay {
				liveCount.Add(1)
			}
		}))
		c.startAll()
		c.AssertEqual("its index", c.indexOf(payload), index)
		c.AssertEqual("some node runs its side effect", liveCount.Load() > 0, true)
	})
}

// beforeRestore calls hook before each restore.
func beforeRestore(hook func()) option {
	return func(config *tomcast.Config) {
		restore := config.Restore
		config.Restore = func(r io.Reader) error {
			hook()
			return restore(r)
		}
	}
}

// A keyed send that a snapshot skipped is sent again, to get its receipt.
func TestKey_RetryReportsStorageFailure(t *testing.T) {
	runCluster(t, 3, func(c *cluster) {
		c.idle.Store(true)
		disk := c.Disk(3)
		n := c.open(3, beforeRestore(func() {
			disk.SetFault(func(vfs.Op, string) error { return errDiskFull })
			c.setRoundTrip(failureTimeout/2, 3, 1, 2) // so that a write fails before the retry completes
		}))
		c.startAll()
		c.cutLinksTo(3)
		result := make(chan error)
		go func() {
			_, err := n.MulticastBatch(c.WaitContext(), tomcast.Key{Name: "rent"}, n.client().payload())
			result <- err
		}()
		c.waitForView(1, 2)
		c.compact(1, 2)
		c.Network.Heal()
		c.AssertErrorIs(<-result, tomcast.ErrOutcomeUnknown, tomcast.ErrStorage, errDiskFull)
		c.AssertErrorIs(c.waitForStop(3), tomcast.ErrStorage)
	})
}
