package replica_test

import (
	"testing"
	"testing/synctest"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/replica"
	"github.com/tomcast/tomcast/tomcast"
)

var addOneAtVersion2 = increment{Amounts: addOne.Amounts, Version: 2}

func (c cluster) startVersion(id clock.ProcessID, version uint32) *countersReplica {
	c.Helper()
	config := c.Config(id)
	config.AppVersion = version
	return openReplica(c, config, newCounters())
}

func (c cluster) assertVersionRefused(_ map[string]int, err error) {
	c.Helper()
	c.AssertErrorIs(err, replica.ErrVersion, tomcast.ErrNotSent)
}

func TestVersion_CommandWaitsForLastUpgrade(t *testing.T) {
	runCluster(t, 3, func(c cluster) {
		r1, r2, r3 := c.startVersion(1, 2), c.startVersion(2, 2), c.startVersion(3, 1)
		c.submit(r3, addOne)
		c.assertVersionRefused(r3.Submit(c.ctx, addOneAtVersion2))
		c.assertVersionRefused(r1.Submit(c.newShortContext(), addOneAtVersion2))

		submitted := make(chan error)
		go func() {
			_, err := r1.Submit(c.ctx, addOneAtVersion2)
			submitted <- err
		}()
		synctest.Wait()
		c.assertCount(1, r1)
		c.closeReplicas(r3)
		c.RequireNoError(<-submitted)

		r3 = c.startVersion(3, 1)
		c.requireStopped(r3.Node(), replica.ErrUndecodable, "needs application version 2")
		r3.Close()
		c.assertCount(2, r1, r2, c.startVersion(3, 2))
	})
}

func TestVersion_CommandOrderedAfterOlderMemberJoinsIsRejectedEverywhere(t *testing.T) {
	runCluster(t, 3, func(c cluster) {
		r1, r2, r3 := c.startVersion(1, 2), c.startVersion(2, 2), c.startVersion(3, 2)
		c.submit(r1, addOne)
		c.assertCount(1, r2, r3)
		c.closeReplicas(r2, r3)
		synctest.Wait() // otherwise their last frames could give replica 1 another view at version 2
		c.WaitUntil("the view ends", func() bool { return !r1.Node().Ready() })
		pending, err := r1.Send(c.ctx, addOneAtVersion2) // the last view allowed it
		c.RequireNoError(err)
		r2 = c.startVersion(2, 1)
		c.assertVersionRefused(pending.Wait(c.ctx))
		c.assertCount(1, r1, r2, c.startVersion(3, 2))

		c.submit(r1, addOne)
		event, err := c.readFirstEvent(r2, 1)
		c.RequireNoError(err)
		c.AssertEqual("the feed's index after the rejected command", event.Index, 3)
	})
}

// olderCounters is counters before its command had a Note.
type olderCounters struct{ Counts map[string]int }

func (*olderCounters) Apply(struct{ Amounts map[string]int }) map[string]int { return nil }

func TestVersion_UndecodableCommandIsNeverSkipped(t *testing.T) {
	runCluster(t, 3, func(c cluster) {
		r1, _, r3 := c.startReplicas()
		c.submit(r3, addOne)
		c.closeReplicas(r3)
		c.submit(r1, increment{Amounts: addOne.Amounts, Note: "new"}) // a connected older node would hold it back
		older := openReplica(c, c.Config(3), new(olderCounters))
		c.requireStopped(older.Node(), replica.ErrUndecodable, "index 2")
		older.Close()
		c.assertCount(2, c.startReplica(3))
	})
}
