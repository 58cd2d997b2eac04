package lock_test

import (
	"bytes"
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/testutil/memcluster"
	"github.com/tomcast/tomcast/replica/lock"
	"github.com/tomcast/tomcast/tomcast"
)

func TestAcquire_FailsWhenWaiterExpires(t *testing.T) {
	runCluster(t, func(c testCluster) {
		first, second, _ := c.startNodes()
		holder := c.acquireLock(first.Client, "x")
		waiter := c.startAcquire(c.newPausedClient(lock.Options{}, second.Service, 1), "x")
		time.Sleep(ttl + time.Millisecond)
		c.RequireNoError(holder.Release(c.ctx))
		c.AssertErrorIs((<-waiter).err, lock.ErrLost)
		c.AssertEqual("the lock", second.Info("x"), lock.Info{})
	})
}

func TestAcquire_RejectsGrantThatArrivesAfterExpiry(t *testing.T) {
	runCluster(t, func(c testCluster) {
		first, second, _ := c.startNodes()
		paused := c.startAcquire(c.newPausedClient(lock.Options{}, first.Service, 1), "x")
		c.acquireLock(second.Client, "x")
		c.AssertErrorIs((<-paused).err, lock.ErrLost)
	})
}

// openBareNode serves locks on a bare node. It sends each expiry to proposed, and orders
// it only after resume is closed.
func (c testCluster) openBareNode(id clock.ProcessID, proposed chan<- lock.Command, resume <-chan struct{}) (*lock.Service, *lock.Table) {
	table := new(lock.Table)
	cfg := c.Config(id)
	cfg.OnView = table.ApplyView
	cfg.Deliver = func(m tomcast.Message) {
		var command lock.Command
		c.AssertNoError(command.UnmarshalBinary(m.Payload))
		table.Apply(command)
	}
	node, err := tomcast.Open(cfg)
	c.RequireNoError(err)
	c.Cleanup(func() { node.Close() })
	service, err := lock.NewService(table, func(ctx context.Context, command lock.Command) error {
		if command.Op == lock.OpExpire {
			proposed <- command
			<-resume
		}
		payload, _ := command.MarshalBinary()
		_, err := node.Multicast(ctx, payload)
		return err
	}, lock.Options{})
	c.RequireNoError(err)
	c.Cleanup(service.Close)
	return service, table
}

func TestExpiry_HasNoEffectAfterNewerRenewal(t *testing.T) {
	runCluster(t, func(c testCluster) {
		proposed := make(chan lock.Command, 16)
		resume := make(chan struct{})
		services := make([]*lock.Service, 3)
		tables := make([]*lock.Table, 3)
		for i := range services {
			services[i], tables[i] = c.openBareNode(clock.ProcessID(i+1), proposed, resume)
		}
		command := lock.Command{Op: lock.OpAcquire, Name: "x", ID: "id", TTL: ttl}
		granted, err := services[1].Ask(c.ctx, command, 0)
		c.RequireNoError(err)
		guard := lock.Guard{Name: "x", Token: granted.Token}
		for range services {
			<-proposed
		}
		command.Op = lock.OpRenew
		c.requireStatus(services[1], command, granted)
		close(resume)

		time.Sleep(ttl - time.Millisecond)
		expected, _ := tables[0].MarshalBinary()
		for i, table := range tables {
			c.AssertNoError(table.Check(guard))
			if encoded, _ := table.MarshalBinary(); !bytes.Equal(encoded, expected) {
				c.Errorf("the table of node %d differs from that of node 1", i+1)
			}
		}
		time.Sleep(2 * time.Millisecond)
		c.AssertErrorIs(tables[2].Check(guard), lock.ErrFenced)
	})
}

func TestAcquire_CancelledAtGrantLeavesLockFree(t *testing.T) {
	runCluster(t, func(c testCluster) {
		first, second, _ := c.startNodes()
		c.Network.SetDelay(time.Millisecond)
		var grantedCount, cancelledCount int
		for round := range 40 {
			ctx, cancel := context.WithCancel(c.ctx)
			time.AfterFunc(time.Duration(round)*250*time.Microsecond, cancel)
			competitorErr := make(chan error)
			go func() {
				competitorErr <- first.Do(c.ctx, "x", ttl, func(context.Context, lock.Guard) error { return nil })
			}()
			lease, err := second.Acquire(ctx, "x", ttl)
			if err == nil {
				grantedCount++
				c.RequireNoError(lease.Release(c.ctx))
			} else {
				cancelledCount++
				c.RequireErrorIs(err, context.Canceled)
			}
			c.RequireNoError(<-competitorErr)
			time.Sleep(20 * time.Millisecond)
			c.AssertEqual("the lock", first.Info("x"), lock.Info{})
		}
		if grantedCount == 0 || cancelledCount == 0 {
			c.Fatalf("%d acquires were granted and %d cancelled, expected some of each", grantedCount, cancelledCount)
		}
	})
}

func TestRelease_BlocksDelayedAcquire(t *testing.T) {
	runCluster(t, func(c testCluster) {
		first, second, _ := c.startNodes()
		var delayed atomic.Pointer[lock.Command]
		client := c.newClient(lock.Options{}, func(ctx context.Context, command lock.Command, wait time.Duration) (lock.Status, error) {
			isFirstRequest := delayed.CompareAndSwap(nil, &command)
			if isFirstRequest {
				return lock.Status{}, lock.ErrUnavailable
			}
			return second.Ask(ctx, command, wait)
		})
		c.RequireNoError(c.acquireLock(client, "x").Release(c.ctx))
		c.requireStatus(first.Service, *delayed.Load(), lock.Status{})
	})
}

func TestLease_EndsBeforeNextGrantWhenPartitioned(t *testing.T) {
	runCluster(t, func(c testCluster) {
		first, second, _ := c.startNodes()
		lease := c.acquireLock(first.Client, "x")
		endedAt := make(chan time.Time, 1)
		context.AfterFunc(lease.Context(), func() { endedAt <- time.Now() })
		time.Sleep(ttl / 2)
		c.Network.Isolate(memcluster.Address(1))
		partitionedAt := time.Now()
		c.acquireLock(second.Client, "x")
		margin := time.Since(<-endedAt)
		if margin < ttl/10 {
			c.Errorf("the next grant came %v after the context ended, expected at least %v", margin, ttl/10)
		}
		if delay := time.Since(partitionedAt); delay > ttl {
			c.Errorf("the next grant came %v after the partition: the view change restarted the TTL", delay)
		}
		c.AssertErrorIs(lease.Err(), lock.ErrLost)
	})
}
