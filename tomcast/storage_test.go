package tomcast_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/tomcast/tomcast/internal/storage/vfs"
	"github.com/tomcast/tomcast/internal/testutil/memcluster"
	"github.com/tomcast/tomcast/tomcast"
	"github.com/tomcast/tomcast/transport"
)

// Full, torn, corrupt and wiped disks, and restarts.

// listFiles lists a node's files whose names start with a prefix.
func (c *cluster) listFiles(i processID, prefix string) []string {
	names, err := c.Disk(i).List()
	c.RequireNoError(err)
	return slices.DeleteFunc(names, func(name string) bool { return !strings.HasPrefix(name, prefix) })
}

// corruptFile rewrites the last file whose name starts with prefix, and returns its name.
func (c *cluster) corruptFile(i processID, prefix string, edit func([]byte) []byte) string {
	name := slices.Max(c.listFiles(i, prefix))
	f, err := c.Disk(i).Open(name)
	c.RequireNoError(err)
	size, err := f.Size()
	c.RequireNoError(err)
	data := make([]byte, size)
	_, err = f.ReadAt(data, 0)
	c.RequireNoError(err)
	data = edit(data)
	_, err = f.WriteAt(data, 0)
	c.RequireNoError(errors.Join(err, f.Truncate(int64(len(data))), f.Sync()))
	return name
}

var errDiskFull = errors.New("no space left on device")

func TestDiskFull_StopsOnlyItsNodeWhichRecovers(t *testing.T) {
	type fault struct {
		op   vfs.Op
		file string
	}
	runClusterVariants(t, 3, map[string]fault{
		"append":                       {vfs.OpWrite, "log-"},
		"sync":                         {vfs.OpSync, "log-"},
		"snapshot":                     {vfs.OpWrite, "tmp-own"},
		"renaming a snapshot":          {vfs.OpRename, "tmp-own"},
		"a peer's snapshot":            {vfs.OpWrite, "tmp-received"},
		"installing a peer's snapshot": {vfs.OpRename, "tmp-received"},
		"dropping snapshots":           {vfs.OpRemove, "snap-"},
	}, func(c *cluster, f fault) {
		if f.file == "tmp-own" {
			c.snapshotPadding = 72 << 10 // more than is buffered, so the application sees the error too
		}
		c.startAll()
		if f.file == "tmp-received" {
			c.stop(3)
			c.compact(1, 2)
			c.start(3)
		}
		c.Disk(3).SetFault(func(op vfs.Op, name string) error {
			if op == f.op && strings.Contains(name, f.file) {
				return errDiskFull
			}
			return nil
		})
		c.compact(1, 2)
		c.compact(1, 2)
		c.AssertErrorIs(c.waitForStop(3), tomcast.ErrStorage, errDiskFull)
		c.waitForView(1, 2)
		c.SetDisk(3, c.Disk(3).PowerCut(nil)) // what failed to sync is gone
		c.startAll()
		c.AssertEqual("quarantined files", c.listFiles(3, "damaged-"), "[]")
	})
}

func TestAck_WaitsForSync(t *testing.T) {
	runCluster(t, 2, func(c *cluster) {
		c.idle.Store(true)
		c.startAll()
		wait, unblock := c.newGate()
		c.BeforeSync(2, wait)
		payload, waitDelivered := c.nodes[1].client().sendAsync()
		time.Sleep(10 * failureTimeout)
		c.AssertEqual("its index while one disk lacks it", c.indexOf(payload), 0)
		unblock()
		_, err := waitDelivered()
		c.RequireNoError(err)
	})
}

func TestDiskFull_OpenFailsWithoutDataLoss(t *testing.T) {
	runCluster(t, 1, func(c *cluster) {
		c.startAll()
		c.crash(1)
		c.Disk(1).SetFault(func(vfs.Op, string) error { return errDiskFull })
		_, err := c.tryOpen(1)
		c.AssertErrorIs(err, tomcast.ErrStorage, errDiskFull)
		c.Disk(1).SetFault(nil)
		c.startAll()
	})
}

func TestPowerLoss_KeepsAcknowledgedMessages(t *testing.T) {
	type powerLoss struct {
		size  int
		nodes []processID
	}
	runClusterVariants(t, 0, map[string]powerLoss{"of all": {3, []processID{1, 2, 3}}, "of the sender": {3, []processID{1}}, "of a lone node": {1, []processID{1}}}, func(c *cluster, test powerLoss) {
		c.Peers = memcluster.Addresses(test.size)
		c.startAll()
		for range 3 {
			index := c.commit(1, 2)
			c.crash(test.nodes...)
			c.start(test.nodes...)
			c.RequireNoError(c.nodes[1].Barrier(c.WaitContext()))
			if actual := c.nodes[1].index(); actual < index {
				c.Errorf("back at index %d, though %d was acknowledged", actual, index)
			}
			c.startAll()
		}
	})
}

func TestRestart_WholeGroupInAnyOrder(t *testing.T) {
	orders := map[string][]processID{}
	for _, order := range [][]processID{{1, 2, 3}, {1, 3, 2}, {2, 1, 3}, {2, 3, 1}, {3, 1, 2}, {3, 2, 1}} {
		orders[fmt.Sprint(order)] = order
	}
	runClusterVariants(t, 3, orders, func(c *cluster, order []processID) {
		c.startAll()
		c.stop(3)
		c.commit(1, 3)
		c.crash(1, 2)
		c.start(order[0])
		c.requireNoView(order[:1], order[1:]...)
		c.start(order[1])
		c.waitForView(slices.Sorted(slices.Values(order[:2]))...)
		c.startAll()
	})
}

func TestRestart_FiveNodesAfterSuccessiveEvictions(t *testing.T) {
	runCluster(t, 5, func(c *cluster) {
		c.startAll()
		c.crash(5)
		c.waitForView(1, 2, 3, 4)
		c.crash(4)
		c.waitForView(1, 2, 3)
		c.crash(1, 2, 3)
		c.start(5, 4)
		c.requireNoView([]processID{4, 5}, 1, 2, 3)
		c.start(3)
		c.waitForView(3, 4, 5)
		c.startAll()
	})
}

func TestTornWrite_IsTruncatedAndVoteIsKept(t *testing.T) {
	runClusterVariants(t, 3, map[string]func(data []byte, offset int) []byte{
		"cut short": func(data []byte, offset int) []byte { return data[:offset+100] },
		"zeroed": func(data []byte, offset int) []byte {
			clear(data[offset+100:])
			return data
		},
		"first page lost": func(data []byte, offset int) []byte {
			clear(data[offset : offset+4096])
			return data
		},
	}, func(c *cluster, tear func([]byte, int) []byte) {
		c.idle.Store(true)
		c.startAll()
		time.Sleep(failureTimeout)
		c.Disk(3).SetFault(func(op vfs.Op, _ string) error {
			if op == vfs.OpSync {
				return memcluster.ErrPowerLoss
			}
			return nil
		})
		c.payloadPadding.Store(8 << 10)
		payload, wait := c.nodes[1].client().sendAsync()
		c.AssertErrorIs(c.waitForStop(3), tomcast.ErrStorage)
		c.Disk(3).SetFault(nil)
		c.corruptFile(3, "log-", func(data []byte) []byte {
			offset := bytes.Index(data, payload[:transferBytes])
			copy(data[offset:], bytes.Repeat([]byte{0xff}, 200)) // the padding is zeros, which hide a tear
			return tear(data, offset)
		})
		_, err := wait()
		c.RequireNoError(err)
		c.stop(1)
		c.start(3)
		c.waitForView(2, 3)
		c.AssertEqual("logged", c.hasLogged(3, "never synced"), true)
		c.AssertEqual("quarantined files", c.listFiles(3, "damaged-"), "[]")
	})
}

// Each step of a node's first start, its first messages, a new segment and a
// snapshot is tried as the last before the power fails.
func TestPowerLoss_SingleNodeSurvivesAtEveryStep(t *testing.T) {
	for last, finished := int64(0), false; !finished && !t.Failed(); last++ {
		runCluster(t, 1, func(c *cluster) {
			c.idle.Store(true)
			c.payloadPadding.Store(6 << 10)
			c.addOptions(withSmallSnapshots)
			var steps atomic.Int64
			c.Disk(1).SetFault(func(vfs.Op, string) error {
				if steps.Add(1) > last {
					return memcluster.ErrPowerLoss
				}
				return nil
			})
			if n, err := c.tryOpen(1); err == nil {
				for sender := n.client(); sender.number < 4; synctest.Wait() {
					_, _ = sender.transfer(failureTimeout)
				}
				_ = n.Close()
			}
			finished = steps.Load() <= last
			c.SetDisk(1, c.Disk(1).PowerCut(rand.New(rand.NewPCG(uint64(last), 0))))
			delete(c.nodes, 1)
			c.startAll()
			c.AssertEqual("quarantined files", c.listFiles(1, "damaged-"), "[]")
		})
	}
}

// logCorruptions corrupt a log at an old transfer, or at the first record's length.
var logCorruptions = map[string]func(data []byte, offset int) []byte{
	"a bit of a record": func(data []byte, offset int) []byte {
		data[offset] ^= 1
		return data
	},
	"a bit of a length": func(data []byte, _ int) []byte {
		data[29] ^= 1
		return data
	},
	"records cut off": func(data []byte, offset int) []byte { return data[:offset] },
}

func corruptOldTransfer(c *cluster, i processID, corrupt func([]byte, int) []byte) (file string) {
	c.startAll()
	payload, wait := c.nodes[1].client().sendAsync()
	_, err := wait()
	c.RequireNoError(err)
	c.waitApplied(c.commit(1, 3), i)
	c.stop(i)
	return c.corruptFile(i, "log-", func(data []byte) []byte { return corrupt(data, bytes.LastIndex(data, payload)) })
}

func TestCorruptLog_HasNoVoteUntilRefilled(t *testing.T) {
	runClusterVariants(t, 3, logCorruptions, func(c *cluster, corrupt func([]byte, int) []byte) {
		corruptOldTransfer(c, 3, corrupt)
		index := c.commit(2, 1)
		c.stop(1)
		c.start(3)
		c.requireNoView([]processID{2, 3}, 1)
		c.AssertContains(c.getPeerStatus(2, 3).Problem, "no vote")
		if actual := c.nodes[2].Status().Index; actual < index {
			c.Errorf("node 2 has gone back from index %d to %d", index, actual)
		}
		c.startAll()
		c.stop(1)
		c.waitForView(2, 3)
	})
}

func TestCorruptLog_SingleNodeReportsFileAndOffset(t *testing.T) {
	runCluster(t, 1, func(c *cluster) {
		file := corruptOldTransfer(c, 1, logCorruptions["a bit of a record"])
		_, err := c.tryOpen(1)
		c.AssertErrorIs(err, tomcast.ErrCorrupt)
		c.AssertContains(err, file, "at offset")
		c.AssertEqual("its files", c.listFiles(1, "log-"), []string{file})
	})
}

func TestCorruptSnapshot_IsQuarantinedBeforeRestore(t *testing.T) {
	runClusterVariants(t, 3, map[string]int{"the newest": 1, "all": 2}, func(c *cluster, count int) {
		c.addOptions(withSmallSnapshots)
		c.startAll()
		c.fillHistory() // so that the start of the log is gone
		c.compact(1, 2, 3)
		c.stop(3)
		snapshots := c.listFiles(3, "snap-")
		c.AssertEqual("snapshots", len(snapshots), 2)
		for _, name := range snapshots[2-count:] {
			c.corruptFile(3, name, func(data []byte) []byte {
				data[len(data)-10] ^= 1
				return data
			})
		}
		c.startAll()
		c.AssertEqual("restore count", c.nodes[3].restores.Load(), 1)
		c.AssertContains(c.listFiles(3, "damaged-"), snapshots[2-count:]...)
	})
}

// corruptingNetwork flips a bit of the first snapshot that any of its connections writes.
type corruptingNetwork struct {
	transport.Network
	flipped *atomic.Bool
}

type corruptingListener struct {
	net.Listener
	flipped *atomic.Bool
}

type corruptingConn struct {
	net.Conn
	flipped *atomic.Bool
}

func (n corruptingNetwork) Listen(address string) (net.Listener, error) {
	l, err := n.Network.Listen(address)
	return corruptingListener{l, n.flipped}, err
}

func (n corruptingNetwork) Dial(ctx context.Context, from, to string) (net.Conn, error) {
	conn, err := n.Network.Dial(ctx, from, to)
	return corruptingConn{conn, n.flipped}, err
}

func (l corruptingListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return corruptingConn{conn, l.flipped}, err
}

func (conn corruptingConn) Write(p []byte) (int, error) {
	if offset := bytes.Index(p, []byte(paddingPattern)); offset >= 0 && !conn.flipped.Swap(true) {
		p = bytes.Clone(p)
		p[offset] ^= 1
	}
	return conn.Conn.Write(p)
}

func TestCatchUp_RefetchesSnapshotCorruptedInTransit(t *testing.T) {
	runCluster(t, 3, func(c *cluster) {
		c.snapshotPadding = 1 << 10
		network := corruptingNetwork{c.Network, new(atomic.Bool)}
		c.addOptions(func(config *tomcast.Config) { config.Network = network })
		c.startAll()
		c.stop(3)
		c.compact(1, 2)
		c.startAll()
		c.AssertEqual("logged", c.hasLogged(3, "does not match its checksum"), true)
		c.AssertEqual("restore count", c.nodes[3].restores.Load(), 1)
	})
}

func TestRejoin_RolledBackOrWipedMemberGetsNewIdentity(t *testing.T) {
	runCluster(t, 3, func(c *cluster) {
		c.startAll()
		copied := c.Disk(3).PowerCut(nil)
		for _, disk := range []*vfs.Mem{copied, vfs.NewMem()} {
			c.commit(3, 3)
			c.crash(3)
			c.SetDisk(3, disk)
			c.startAll()
			c.stop(1)
			c.waitForView(2, 3) // so it has its vote again
			c.startAll()
		}
		c.AssertEqual("logged", c.hasLogged(3, "gives up its vote"), true)
	})
}

// commitWithoutNode2 leaves nodes 1 and 3 as the only holders of the latest transfers.
func commitWithoutNode2(c *cluster) {
	c.stop(2)
	c.waitForView(1, 3)
	c.stop(1, 3)
}

func TestRejoin_WipedAndStaleMembersWaitForThird(t *testing.T) {
	runCluster(t, 3, func(c *cluster) {
		c.startAll()
		commitWithoutNode2(c)
		c.Wipe(3)
		c.start(2, 3)
		c.requireNoView([]processID{2, 3}, 1)
		c.AssertContains(c.nodes[2].Status().Waiting, "has no vote")
		c.startAll()
	})
}

// The member restarts before any peer can detect the failure.
func TestRejoin_ImmediateEmptyRestartLosesNothing(t *testing.T) {
	runClusterVariants(t, 3, map[string]option{"on disk": withSmallSnapshots, "in memory": withInMemory}, func(c *cluster, storage option) {
		c.addOptions(storage)
		c.startAll()
		for i := range processID(3) {
			start := time.Now()
			c.crash(i + 1)
			c.Wipe(i + 1)
			c.start(i + 1)
			c.AssertEqual("downtime", time.Since(start), "0s")
			c.startAll()
		}
	})
}

// The member that has just restarted is the only one that connects the stale
// minority to the majority's history.
func TestViewChange_IgnoresLongerLogOfStaleMinority(t *testing.T) {
	runClusterVariants(t, 5, map[string]bool{"that keeps running": false, "that restarts too": true}, func(c *cluster, restarts bool) {
		c.idle.Store(true)
		c.startAll()
		c.Partition([]processID{1, 2}, []processID{3, 4, 5})
		for _, i := range []processID{1, 2} { // each has room for four small updates on these links
			for sender := c.nodes[i].client(); sender.number < 4; time.Sleep(5 * time.Millisecond) {
				sender.sendAsync()
			}
		}
		c.AssertEqual("hold-back queue length", c.nodes[2].Status().HoldBack, 8)
		c.waitForView(3, 4, 5)
		index := c.nodes[3].index()
		c.crash(3, 4, 5)
		if restarts {
			c.crash(1, 2) // so that they change the view before they catch up
			c.start(1, 2)
		}
		c.start(3)
		c.Network.Heal()
		c.waitForView(1, 2, 3)
		c.AssertEqual("messages since", c.nodes[1].index()-index, map[bool]int{false: 8 + 3, true: 3}[restarts])
		c.startAll()
	})
}

func TestOpen_MissingNewestSegmentIsErrCorrupt(t *testing.T) {
	runCluster(t, 1, func(c *cluster) {
		c.startAll()
		c.stop(1)
		c.startAll()
		c.RequireNoError(c.nodes[1].Checkpoint(c.WaitContext()))
		c.stop(1)
		c.RequireNoError(c.Disk(1).Remove(slices.Max(c.listFiles(1, "log-"))))
		_, err := c.tryOpen(1)
		c.AssertErrorIs(err, tomcast.ErrCorrupt)
	})
}

func TestCorruptSnapshot_DropsNoUnreleasedMessage(t *testing.T) {
	runCluster(t, 3, func(c *cluster) {
		c.addOptions(withoutSnapshots, withSmallSnapshots)
		c.startAll()
		released := c.fillHistory()
		c.fillHistory()
		c.nodes[3].Release(released)
		c.WaitUntil("history is dropped", func() bool { return c.nodes[3].Status().Dropped > 0 })
		c.stop(3)
		c.corruptFile(3, slices.Min(c.listFiles(3, "snap-")), func(data []byte) []byte {
			data[len(data)-10] ^= 1
			return data
		})
		c.open(3, withApplied(released))
		c.startAll()
	})
}

func TestCorruptLog_FoundByReaderIsRepairedWhileRunning(t *testing.T) {
	runCluster(t, 3, func(c *cluster) {
		registry := prometheus.NewRegistry()
		c.addOptions(withSmallSnapshots, withRetain(1<<20), withRegistry(registry))
		c.startAll()
		payload, wait := c.nodes[1].client().sendAsync()
		receipt, err := wait()
		c.RequireNoError(err)
		c.fillHistory()
		c.stop(3) // so that its cache is empty
		c.startAll()
		c.stop(2) // so that the repair has to wait
		c.waitForView(1, 3)
		n := c.nodes[3]
		file := c.corruptFile(3, slices.Min(c.listFiles(3, "log-")), func(data []byte) []byte {
			data[bytes.LastIndex(data, payload)] ^= 1
			return data
		})

		_, err = n.History(receipt.Index - 1).Next()
		c.RequireErrorIs(err, tomcast.ErrCorrupt)
		time.Sleep(2 * failureTimeout)
		c.AssertContains(n.Status().Corruption, file)
		c.AssertContains(c.getPeerStatus(1, 3).Problem, "corruption")
		c.AssertEqual("logged", c.hasLogged(3, file), true)
		c.AssertEqual("the metric", c.scrape(registry)["tomcast_storage_corrupt node=3"], 1)
		c.waitForView(1, 3)

		c.start(2)
		c.WaitUntil("the corruption is repaired", func() bool { return n.Status().Corruption == "" })
		c.waitForView(1, 2, 3) // the history checker verifies the application's state
		c.RequireNoError(n.Barrier(c.WaitContext()))
		for index := uint64(1); index <= n.index(); index++ {
			c.assertHasMessage(3, index)
		}
		c.AssertContains(c.listFiles(3, "damaged-"), file)
		c.AssertEqual("the metric after the repair", c.scrape(registry)["tomcast_storage_corrupt node=3"], 0)
		c.stop(1)
		c.waitForView(2, 3) // it has its vote again
	})
}
