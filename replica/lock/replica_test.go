package lock_test

import (
	"testing"
	"time"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/replica/lock"
)

type documentReplica = lock.Replica[Document, Edit, bool]

func (c testCluster) openDocument(id clock.ProcessID) *documentReplica {
	r, err := lock.OpenReplica(c.Config(id), new(Document))
	c.RequireNoError(err)
	c.Cleanup(func() { r.Close() })
	return r
}

func (c testCluster) assertEdit(r *documentReplica, lease *lock.Lease, text string, expectAccepted bool) {
	c.Helper()
	accepted, err := r.Submit(c.ctx, Edit{Guard: lease.Guard(), Text: text})
	c.RequireNoError(err)
	c.AssertEqual("the result of the edit "+text, accepted, expectAccepted)
}

func TestReplica_RejectsPausedHoldersCommand(t *testing.T) {
	runCluster(t, func(c testCluster) {
		first, second, third := c.openDocument(1), c.openDocument(2), c.openDocument(3)
		c.RequireNoError(first.Node().WaitReady(c.ctx))
		paused := c.acquireLock(c.newPausedClient(lock.Options{}, first.Locks, 2), "document")
		c.assertEdit(first, paused, "within the lease", true)
		successor := c.acquireLock(second.Locks.Client, "document")
		c.assertEdit(first, paused, "before the successor writes", false)
		c.assertEdit(second, successor, "by the successor", true)
		c.assertEdit(first, paused, "after the successor writes", false)
		c.RequireNoError(third.Read(c.ctx, func(d *Document) { c.AssertEqual("the text", d.Text, "by the successor") }))
	})
}

func TestReplica_RestoresLeasesFromSnapshot(t *testing.T) {
	runCluster(t, func(c testCluster) {
		replicas := []*documentReplica{c.openDocument(1), c.openDocument(2), c.openDocument(3)}
		unrenewed, err := replicas[0].Locks.Ask(c.ctx, lock.Command{Op: lock.OpAcquire, Name: "document", ID: "unrenewed", TTL: ttl}, 0)
		c.RequireNoError(err)
		for _, r := range replicas {
			c.RequireNoError(r.Node().Barrier(c.ctx))
			c.RequireNoError(r.Node().Checkpoint(c.ctx))
		}
		for _, r := range replicas {
			c.RequireNoError(r.Close())
		}
		first, second := c.openDocument(1), c.openDocument(2)
		restartedAt := time.Now()
		lease := c.acquireLock(second.Locks.Client, "document") // a restored service must expire the old lease
		c.AssertEqual("the token", lease.Token(), unrenewed.Token+1)
		if elapsed := time.Since(restartedAt); elapsed < ttl {
			c.Errorf("the lock was granted %v after the restart, expected at least %v", elapsed, ttl)
		}
		c.assertEdit(first, lease, "after the restore", true)
	})
}
