package tomcast_test

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"testing"
	"time"

	"github.com/tomcast/tomcast/internal/testutil/memcluster"
	"github.com/tomcast/tomcast/tomcast"
	"github.com/tomcast/tomcast/transport"
)

// Bootstrap, identity, backups and recovery.

func TestBootstrap_IsolatedMemberFormsNoSecondGroup(t *testing.T) {
	runClusterVariants(t, 3, map[string]int{"with its list": 3, "listing only itself": 1}, func(c *cluster, listed int) {
		c.startAll()
		c.crash(1)
		c.Network.Isolate(memcluster.Address(1))
		c.open(1, withPeers(memcluster.Addresses(listed)))
		c.requireNoView([]processID{1}, 2, 3)
		c.waitForView(2, 3)
		c.Network.Heal()
		c.startAll()
	})
}

func TestBootstrap_TwoWipedMembersCannotOutvoteSurvivor(t *testing.T) {
	runClusterVariants(t, 3, map[string]option{"on disk": withSmallSnapshots, "in memory": withInMemory}, func(c *cluster, storage option) {
		c.addOptions(storage)
		c.startAll()
		index := c.commit(3, 3)
		oldGroup := c.nodes[3].Status().Group
		c.crash(1, 2)
		c.Wipe(1, 2)
		c.start(1, 2)
		c.requireNoView([]processID{1, 2, 3})
		c.AssertContains(c.nodes[3].Status().Waiting, "[1 2]", "has no vote", "run recover")
		c.RequireNoError(c.nodes[3].Recover())
		c.startAll()
		c.assertHasMessage(1, index)
		if s := c.nodes[1].Status(); s.Group == oldGroup || s.View.Recovered.IsZero() {
			c.Errorf("after recovery from group %s: %+v", oldGroup, s)
		}
	})
}

func TestBootstrap_ReportsMismatchedPeerLists(t *testing.T) {
	runCluster(t, 3, func(c *cluster) {
		c.open(1, withPeers(memcluster.Addresses(2)))
		c.start(2, 3)
		c.requireNoView([]processID{1, 2, 3})
		c.AssertContains(c.nodes[1].Status().Waiting, "node 2 lists peers [1 2 3], but this node lists [1 2]", "the same list")
		c.AssertContains(c.nodes[3].WaitReady(c.ContextWithTimeout(failureTimeout)), "node 1 lists peers [1 2], but")
		c.stop(1)
		c.startAll()
	})
}

func TestJoin_RejectsDuplicateID(t *testing.T) {
	runCluster(t, 3, func(c *cluster) {
		c.startAll()
		epoch := c.epoch(1)
		duplicate, err := tomcast.Open(tomcast.Config{ID: 3, Peers: map[processID]string{1: memcluster.Address(1), 2: memcluster.Address(2), 3: memcluster.Address(9)}, InMemory: true, Network: c.Network})
		c.RequireNoError(err)
		defer duplicate.Close()
		c.AssertContains(duplicate.WaitReady(c.ContextWithTimeout(6*failureTimeout)), "duplicate process ID")
		c.AssertEqual("epoch", c.epoch(1), epoch)
	})
}

func (c *cluster) takeBackup(i processID) (backup []byte, index uint64) {
	c.Helper()
	var out bytes.Buffer
	index, err := c.nodes[i].Backup(&out)
	c.RequireNoError(err)
	return out.Bytes(), index
}

// startAllOnDirectories is startAll with real directories, which the offline functions require.
func (c *cluster) startAllOnDirectories() {
	c.idle.Store(true)
	c.UseDirectories()
	c.startAll()
}

func TestRecover_CreatesNewerGroupThatRejectsOld(t *testing.T) {
	runCluster(t, 3, func(c *cluster) {
		c.startAllOnDirectories()
		c.compact(1, 2, 3)
		backup, index := c.takeBackup(2)
		c.commit(1, 3)
		last := c.nodes[1].Status()
		c.stop(3)
		for range 2 {
			c.stop(1, 2)
			c.Wipe(1, 2)
			c.rewind(index)
			restored, err := tomcast.Restore(c.Directory(1), 1, bytes.NewReader(backup))
			c.RequireNoError(err)
			c.AssertEqual("restored", []any{restored.ID, restored.Index}, []any{1, index})
			recovered, err := tomcast.Recover(c.Directory(1))
			c.RequireNoError(err)
			c.AssertEqual("voters", recovered.View.Voters, "[1]")
			c.start(1, 2)
			c.waitForView(1, 2)
			now := c.nodes[2].Status()
			if now.Group == last.Group || now.Index <= last.Index || !now.View.Recovered.After(last.View.Recovered) {
				c.Errorf("group %s of %v follows group %s of %v", now.Group, now.View.Recovered, last.Group, last.View.Recovered)
			}
			last = now
		}
		old := c.open(3, func(config *tomcast.Config) { config.Deliver, config.OnView = nil, nil }, withoutSnapshots)
		err := old.WaitReady(c.ContextWithTimeout(4 * failureTimeout))
		c.AssertErrorIs(err, tomcast.ErrNoView)
		c.AssertContains(err, "another group", "empty directory")
		c.AssertContains(c.getPeerStatus(1, 3).Problem, "another group")
		c.stop(3)
		c.Wipe(3)
		c.startAll()
	})
}

func TestRecover_ReportsLostIndexes(t *testing.T) {
	runCluster(t, 3, func(c *cluster) {
		c.startAllOnDirectories()
		c.stop(3)
		kept := c.nodes[1].index()
		lost := c.commit(1, 2)
		c.stop(1, 2)
		c.Wipe(1, 2)
		c.rewind(kept)
		_, err := tomcast.Recover(c.Directory(3))
		c.RequireNoError(err)
		n := c.open(3)
		last := c.commit(3, 5) // more than were lost
		_, err = n.History(lost).Next()
		c.AssertErrorIs(err, tomcast.ErrBeyondHistory)
		m, err := n.History(kept).Next()
		c.RequireNoError(err)
		c.AssertEqual("the index after the last one kept", m.Index, last-4)
		for range 2 { // a restart fails in the same way
			c.open(1, withApplied(lost))
			c.AssertContains(c.waitForStop(1), "message 5 was lost", "after index 3")
		}
		c.open(1, withApplied(kept))
		c.startAll()
	})
}

func TestRecover_KeepsUndeliveredEntries(t *testing.T) {
	runCluster(t, 3, func(c *cluster) {
		c.startAllOnDirectories()
		c.Network.CutOneWay(memcluster.Address(2), memcluster.Address(3))
		index := c.commit(1, 1)
		c.Network.Isolate(memcluster.Address(3))
		c.stop(3, 1, 2)
		c.Wipe(1, 2)
		c.Network.Heal()
		stored, err := tomcast.Inspect(c.Directory(3))
		c.RequireNoError(err)
		c.AssertEqual("ID, index and undelivered", []any{stored.ID, stored.Index, stored.Undelivered}, []any{3, index - 1, 1})
		_, err = tomcast.Recover(c.Directory(3))
		c.RequireNoError(err)
		c.startAll()
		c.assertHasMessage(1, index)
	})
}

func TestRestore_HasNoVoteUntilRejoined(t *testing.T) {
	runCluster(t, 3, func(c *cluster) {
		c.startAllOnDirectories()
		backup, _ := c.takeBackup(3)
		commitWithoutNode2(c)
		c.Wipe(3)
		restored, err := tomcast.Restore(c.Directory(3), 0, bytes.NewReader(backup))
		c.RequireNoError(err)
		c.AssertEqual("its ID", restored.ID, 3)
		c.start(2, 3)
		c.requireNoView([]processID{2, 3}, 1)
		c.startAll()
	})
}

// writerFunc lets a test act in the middle of a backup.
type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

func TestBackup_IsCompleteDespiteCompaction(t *testing.T) {
	runClusterVariants(t, 1, map[string]option{"on disk": withSmallSnapshots, "in memory": withInMemory}, func(c *cluster, storage option) {
		c.snapshotPadding = 128 << 10
		c.addOptions(storage)
		c.startAll()
		c.compact(1)
		var backup bytes.Buffer
		index, err := c.nodes[1].Backup(writerFunc(func(p []byte) (int, error) {
			for range 3 {
				c.commit(1, 1)
				c.RequireNoError(c.nodes[1].Checkpoint(c.WaitContext()))
			}
			return backup.Write(p)
		}))
		c.RequireNoError(err)
		c.compact(1) // the backup no longer pins history
		c.stop(1)
		c.rewind(index)
		c.options = nil
		c.UseDirectories()
		restored, err := tomcast.Restore(c.Directory(1), 0, &backup)
		c.RequireNoError(err)
		c.AssertEqual("the index", restored.Index, index)
		_, err = tomcast.Recover(c.Directory(1))
		c.RequireNoError(err)
		c.idle.Store(true)
		c.startAll()
	})
}

func TestRecovery_RejectsInvalidBackupsAndDirectories(t *testing.T) {
	runCluster(t, 2, func(c *cluster) {
		c.UseDirectories()
		_, err := c.open(1).Backup(io.Discard)
		c.AssertErrorIs(err, tomcast.ErrNoView)
		c.AssertContains(c.nodes[1].Recover(), "no history")
		c.startAll()
		c.AssertContains(c.nodes[1].Recover(), "nothing to recover from")
		_, err = c.nodes[1].Backup(writerFunc(func([]byte) (int, error) { return 0, errDiskFull }))
		c.AssertErrorIs(err, errDiskFull)
		_, err = tomcast.Recover(c.Directory(1))
		c.AssertErrorIs(err, tomcast.ErrLocked)
		_, err = tomcast.Recover(c.Directory(9))
		c.AssertErrorIs(err, fs.ErrNotExist)

		backup, _ := c.takeBackup(1)
		flipped := bytes.Clone(backup)
		flipped[len(flipped)-3] ^= 1
		for _, corrupt := range [][]byte{nil, backup[:len(backup)-1], flipped} {
			_, err = tomcast.Restore(c.Directory(9), 0, bytes.NewReader(corrupt))
			c.AssertErrorIs(err, tomcast.ErrCorrupt)
			_, err = tomcast.Recover(c.Directory(9))
			c.AssertContains(err, "holds no tomcast data")
		}
		c.stop(2)
		_, err = tomcast.Restore(c.Directory(2), 0, bytes.NewReader(backup))
		c.AssertContains(err, "already holds a store")
		c.startAll()
	})
}

// rollBackNode3 replaces node 3's directory with a copy that lacks the messages
// which only nodes 1 and 3 have stored.
func rollBackNode3(c *cluster) (index uint64) {
	c.startAllOnDirectories()
	time.Sleep(failureTimeout)
	copied := c.Directory(9)
	c.RequireNoError(os.CopyFS(copied, os.DirFS(c.Directory(3))))
	index = c.nodes[3].index()
	c.Network.Crash(memcluster.Address(2))
	commitWithoutNode2(c)
	c.RequireNoError(errors.Join(os.RemoveAll(c.Directory(3)), os.Rename(copied, c.Directory(3))))
	return index
}

func TestMarkRestored_WaitsForNewerNode(t *testing.T) {
	runCluster(t, 3, func(c *cluster) {
		rollBackNode3(c)
		_, err := tomcast.MarkRestored(c.Directory(3))
		c.RequireNoError(err)
		c.start(2, 3)
		c.requireNoView([]processID{2, 3}, 1)
		c.startAll()
	})
}

// This is the documented limit: equally stale peers cannot detect the rollback.
func TestRollback_UnmarkedIsReportedAsErrForked(t *testing.T) {
	runClusterVariants(t, 3, map[string]int{"to a shorter history": 0, "to a longer one": 10}, func(c *cluster, extraMessages int) {
		c.rewind(rollBackNode3(c))
		c.start(2, 3)
		c.RequireNoError(c.nodes[2].WaitReady(c.WaitContext()))
		c.commit(2, extraMessages)
		c.open(1, func(config *tomcast.Config) { config.Deliver, config.OnView = nil, nil }, withoutSnapshots)
		c.AssertErrorIs(c.waitForStop(1), tomcast.ErrForked)
		c.waitForView(2, 3)
		stored, err := tomcast.Inspect(c.Directory(1))
		c.RequireNoError(err)
		c.AssertEqual("index stored at node 1", stored.Index, 5)
	})
}

func TestRecover_AcceptsRemovedNodesDirectory(t *testing.T) {
	runCluster(t, 3, func(c *cluster) {
		c.startAllOnDirectories()
		c.RequireNoError(c.nodes[1].RemoveMember(c.WaitContext(), 1))
		c.AssertErrorIs(c.waitForStop(1), tomcast.ErrRemoved)
		c.stop(2, 3)
		c.Wipe(2, 3)
		_, err := tomcast.Recover(c.Directory(1))
		c.RequireNoError(err)
		c.startAll()
		time.Sleep(4 * failureTimeout)
		c.startAll()
	})
}

func TestBackup_FailsDuringRefill(t *testing.T) {
	runCluster(t, 3, func(c *cluster) {
		c.startAll()
		c.crash(3)
		c.Wipe(3)
		c.fillHistory()
		for _, donor := range []processID{1, 2} {
			c.Network.Shape(memcluster.Address(donor), memcluster.Address(3), transport.Link{BytesPerSecond: 8 << 10})
		}
		n := c.open(3)
		c.WaitUntil("a donor is selected", func() bool { return n.Status().CatchUp != nil })
		if index, err := n.Backup(io.Discard); err == nil {
			c.Errorf("it made a backup up to index %d, of %d", index, c.nodes[1].index())
		}
	})
}

func TestRecover_FailsDuringViewChange(t *testing.T) {
	runCluster(t, 3, func(c *cluster) {
		c.startAll()
		c.Network.SetDelay(failureTimeout / 10)
		c.crash(3)
		time.Sleep(failureTimeout / 4)
		c.AssertEqual("ready", c.nodes[1].Ready(), false)
		if c.nodes[1].Recover() == nil {
			c.Fatal("node 1 has split the group")
		}
		c.waitForView(1, 2)
	})
}

func TestBootstrap_ReportsMisconfiguredPeer(t *testing.T) {
	type misconfiguration struct {
		modify  option
		message string
	}
	runClusterVariants(t, 2, map[string]misconfiguration{
		"an observer":    {asObserver, "node 2: it is an observer"},
		"another secret": {func(config *tomcast.Config) { config.Secret = []byte(transport.NewSecret()) }, "authentication failed"},
	}, func(c *cluster, s misconfiguration) {
		c.open(2, s.modify)
		c.AssertContains(c.open(1).WaitReady(c.ContextWithTimeout(failureTimeout)), "waiting for nodes [2]", s.message)
	})
}

func TestRollback_IsDetectedByMoreDistantNode(t *testing.T) {
	runCluster(t, 3, func(c *cluster) {
		confirmedIndex := rollBackNode3(c) + 2
		c.setRoundTrip(12*time.Millisecond, 1, 2, 3)
		c.start(1)
		time.Sleep(failureTimeout)
		c.start(2, 3)
		for id := range c.nodes {
			c.commit(id, 1)
			c.assertHasMessage(id, confirmedIndex)
		}
		c.AssertEqual("node 3 logged the rollback", c.hasLogged(3, "gives up its vote"), true)
	})
}

func TestRollback_IsReportedAsErrForkedAfterCompaction(t *testing.T) {
	runCluster(t, 3, func(c *cluster) {
		c.rewind(rollBackNode3(c))
		c.start(2, 3)
		c.commit(2, 10)
		c.compact(2, 3)
		c.stop(2, 3) // so that they discard the positions that they have compacted
		c.start(2, 3)
		c.waitForView(2, 3)
		c.open(1, func(config *tomcast.Config) { config.Deliver, config.OnView = nil, nil }, withoutSnapshots)
		c.AssertErrorIs(c.waitForStop(1), tomcast.ErrForked)
		c.waitForView(2, 3)
		stored, err := tomcast.Inspect(c.Directory(1))
		c.RequireNoError(err)
		c.AssertEqual("index stored at node 1", stored.Index, 5)
	})
}

func TestApplied_RefusesToBootstrapNewGroup(t *testing.T) {
	for _, id := range []processID{1, 3} { // node 1 proposes the first view
		runCluster(t, 3, func(c *cluster) {
			c.addOptions(withoutSnapshots)
			c.open(id, withApplied(2))
			c.start(c.listOtherPeers(id)...)
			c.AssertErrorIs(c.waitForStop(id), tomcast.ErrBeyondHistory)
			c.AssertEqual("views delivered", c.viewCount(), 0)
			c.startAll()
		})
	}
}

func TestAppliedFrom_StopsJoinerWithStateOfOtherGroup(t *testing.T) {
	runCluster(t, 3, func(c *cluster) {
		withAppliedFrom := func(bootstrapped time.Time) option {
			return func(config *tomcast.Config) { config.AppliedFrom = bootstrapped }
		}
		c.idle.Store(true)
		c.addOptions(withoutSnapshots)
		c.startAll()
		oldGroup := c.nodes[3].Status().View.Bootstrapped
		c.stop(1, 2, 3)
		c.Wipe(1, 2, 3)
		c.rewind(0)
		c.startAll()
		c.commit(1, 3) // so that the index exists in the new group too
		c.stop(3)
		c.Wipe(3)

		n := c.open(3, withApplied(3), withAppliedFrom(oldGroup))
		c.AssertErrorIs(c.waitForStop(3), tomcast.ErrBeyondHistory)
		c.AssertEqual("the application's index", n.index(), 3)
		c.open(3, withApplied(3), withAppliedFrom(c.nodes[1].Status().View.Bootstrapped))
		c.startAll()
		c.stop(3)
		_, err := c.tryOpen(3, withApplied(3), withAppliedFrom(oldGroup))
		c.AssertErrorIs(err, tomcast.ErrBeyondHistory)
	})
}
