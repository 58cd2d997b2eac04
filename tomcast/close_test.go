package tomcast_test

import (
	"errors"
	"io"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tomcast/tomcast/internal/storage/vfs"
	"github.com/tomcast/tomcast/internal/testutil"
	"github.com/tomcast/tomcast/internal/testutil/memcluster"
	"github.com/tomcast/tomcast/tomcast"
	"github.com/tomcast/tomcast/transport"
)

// startBlockingCalls starts each call that can block. The returned function waits for all.
func startBlockingCalls(c *cluster, n *node) (waitForCalls func()) {
	var waiters sync.WaitGroup
	for name, call := range map[string]func() error{
		"Multicast": func() error {
			_, err := n.client().transfer(testutil.WaitTimeout)
			return err
		},
		"Pending.Wait": func() error {
			_, wait := n.client().sendAsync()
			_, err := wait()
			return err
		},
		"Barrier":     func() error { return n.Barrier(c.WaitContext()) },
		"WaitReady":   func() error { return n.WaitReady(c.WaitContext()) },
		"Checkpoint":  func() error { return n.Checkpoint(c.WaitContext()) },
		"Reader.Wait": func() error { return n.History(1 << 40).Wait(c.WaitContext()) },
	} {
		waiters.Go(func() {
			if err := call(); err != nil && !errors.Is(err, tomcast.ErrClosed) {
				c.Errorf("%s: %v", name, err)
			}
		})
	}
	synctest.Wait()
	return waiters.Wait
}

func TestClose_ReleasesEverythingInAnyState(t *testing.T) {
	runClusterVariants(t, 3, map[string]func(*cluster){
		"bootstrapping": func(c *cluster) { c.start(3) },
		"joining": func(c *cluster) {
			c.snapshotPadding = 64 << 10
			c.startAll()
			c.stop(3)
			c.compact(1, 2)
			for _, donor := range []processID{1, 2} {
				c.Network.Shape(memcluster.Address(donor), memcluster.Address(3), transport.Link{BytesPerSecond: 8 << 10})
			}
			n := c.open(3)
			c.WaitUntil("catch-up starts", func() bool { return n.Status().CatchUp != nil })
		},
		"writing a snapshot": func(c *cluster) {
			c.open(3, withLaterSnapshotHook(func(s *tomcast.Snapshot) {
				s.Write = func(w io.Writer) (err error) {
					for ; err == nil; time.Sleep(failureTimeout / 2) {
						_, err = w.Write(make([]byte, 64<<10))
					}
					return err
				}
			}))
			c.startAll()
			c.RequireNoError(c.nodes[1].Checkpoint(c.WaitContext()))
		},
		"changing the view": func(c *cluster) {
			c.startAll()
			c.Network.SetDelay(failureTimeout / 2)
			c.stop(1)
			c.WaitUntil("the view ends", func() bool { return !c.nodes[3].Ready() })
		},
		"without a majority": func(c *cluster) {
			c.startAll()
			c.stop(1, 2)
		},
		"writing to a blocked link": func(c *cluster) {
			c.startAll()
			c.Network.Isolate(memcluster.Address(3))
			_, err := c.nodes[3].Send(c.WaitContext(), make([]byte, 1<<20))
			c.RequireNoError(err)
		},
	}, func(c *cluster, prepare func(*cluster)) {
		c.idle.Store(true)
		c.UseDirectories()
		prepare(c)
		n := c.nodes[3]
		start := time.Now()
		waitForCalls := startBlockingCalls(c, n)
		concurrentClose := make(chan error)
		go func() { concurrentClose <- n.Close() }()
		c.stop(3)
		c.RequireNoError(<-concurrentClose)
		waitForCalls()
		if elapsed := time.Since(start); elapsed > 4*failureTimeout {
			c.Errorf("closing took %v", elapsed)
		}
		c.Network.Heal()
		c.Network.SetDelay(time.Millisecond)
		for _, donor := range []processID{1, 2} {
			c.Network.Shape(memcluster.Address(donor), memcluster.Address(3), transport.Link{})
		}
		c.startAll() // on the same address and directory
	})
}

// Close itself blocks: the directory cannot be released while a write is in progress.
func TestClose_UnblocksCallersAndGroupWhenDiskHangs(t *testing.T) {
	runCluster(t, 3, func(c *cluster) {
		c.startAll()
		wait, unblock := c.newGate()
		c.BeforeSync(3, wait)
		n := c.nodes[3]
		closed := make(chan error)
		waitForCalls := startBlockingCalls(c, n)
		go func() { closed <- n.Close() }()
		waitForCalls()
		c.waitForView(1, 2)
		l, err := c.Network.Listen(memcluster.Address(3))
		c.RequireNoError(err)
		unblock()
		c.RequireNoError(errors.Join(<-closed, l.Close()))
	})
}

func TestClose_FlushesQueueAndLeavesView(t *testing.T) {
	runCluster(t, 3, func(c *cluster) {
		c.startAll()
		_, wait := c.nodes[1].client().sendAsync()
		c.stop(1)
		_, err := wait()
		c.RequireNoError(err)
		if elapsed := c.waitForView(2, 3); elapsed > failureTimeout/10 {
			c.Errorf("the view change took %v", elapsed)
		}
		c.AssertEqual("voters", c.nodes[2].Status().View.Voters, "[1 2 3]")
	})
}

func TestClose_FailsLaterCallsWithErrClosed(t *testing.T) {
	runCluster(t, 2, func(c *cluster) {
		c.startAll()
		n := c.nodes[1]
		c.stop(1)
		<-n.Done()
		_, errSend := n.Send(c.WaitContext(), nil)
		_, errMulticast := n.Multicast(c.WaitContext(), nil)
		_, errBatch := n.MulticastBatch(c.WaitContext(), tomcast.Key{Name: "k"}, nil)
		for _, err := range []error{errSend, errMulticast, errBatch, n.RemoveMember(c.WaitContext(), 1)} {
			c.AssertErrorIs(err, tomcast.ErrNotSent, tomcast.ErrClosed)
		}
		_, errBackup := n.Backup(io.Discard)
		_, errNext := n.History(0).Next()
		for _, err := range []error{errBackup, errNext, n.Err(), n.WaitReady(c.WaitContext()), n.Barrier(c.WaitContext()), n.Checkpoint(c.WaitContext()), n.Recover()} {
			c.AssertErrorIs(err, tomcast.ErrClosed)
		}
		c.AssertContains(n.Status().Waiting, "stopped", "closed")
		c.RequireNoError(n.Close())
	})
}

func TestClose_ReturnsErrorOfLastWrite(t *testing.T) {
	runClusterVariants(t, 1, map[string]vfs.Op{"write": vfs.OpWrite, "sync": vfs.OpSync}, func(c *cluster, failing vfs.Op) {
		c.idle.Store(true)
		c.startAll()
		synctest.Wait()
		c.Disk(1).SetFault(func(op vfs.Op, _ string) error {
			if op == failing {
				return errDiskFull
			}
			return nil
		})
		c.AssertErrorIs(c.nodes[1].Close(), tomcast.ErrStorage, errDiskFull)
		delete(c.nodes, 1)
		c.Disk(1).SetFault(nil)
		c.startAll()
	})
}
