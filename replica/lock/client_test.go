package lock_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tomcast/tomcast/replica/lock"
	"github.com/tomcast/tomcast/tomcast"
)

func TestAcquire_GrantsInFIFOOrder(t *testing.T) {
	runCluster(t, func(c testCluster) {
		first, second, third := c.startNodes()
		holder := c.acquireLock(first.Client, "x")
		var waiters []<-chan acquireResult
		for _, node := range []*lock.Node{third, first, second, third} {
			waiters = append(waiters, c.startAcquire(node.Client, "x"))
			time.Sleep(ttl / 7)
		}
		time.Sleep(3 * ttl)
		_, err := second.TryAcquire(c.ctx, "x", ttl)
		c.RequireErrorIs(err, lock.ErrBusy)
		for i, waiter := range waiters {
			if info := second.Info("x"); info.Token != holder.Token() || info.Waiting != len(waiters)-i || info.Owner == "" {
				c.Fatalf("the lock is %+v, expected token %d, an owner and %d waiters", info, holder.Token(), len(waiters)-i)
			}
			releasedAt := time.Now()
			c.RequireNoError(holder.Release(c.ctx))
			c.RequireErrorIs(context.Cause(holder.Context()), lock.ErrReleased)
			result := <-waiter
			c.RequireNoError(result.err)
			c.AssertEqual("the next token", result.lease.Token(), holder.Token()+1)
			c.AssertEqual("the delay of the grant", time.Since(releasedAt), time.Duration(0))
			holder = result.lease
			synctest.Wait()
		}
	})
}

func TestAcquireAndRelease_TakeOneCommandEach(t *testing.T) {
	runCluster(t, func(c testCluster) {
		first, second, _ := c.startNodes()
		holder := c.acquireLock(first.Client, "x")
		waiter := c.startAcquire(second.Client, "x")
		c.RequireNoError(holder.Release(c.ctx))
		c.RequireNoError((<-waiter).lease.Release(c.ctx))
		time.Sleep(2 * ttl)
		c.AssertEqual("the command count", first.Node().Status().Index, 4)
	})
}

func TestAcquire_ReportsMissingViewAsUnavailable(t *testing.T) {
	runCluster(t, func(c testCluster) {
		_, err := c.openNode(c.Config(1)).Acquire(c.ctx, "x", ttl)
		c.RequireErrorIs(err, lock.ErrUnavailable)
		if errors.Is(err, context.DeadlineExceeded) {
			c.Errorf("%v matches the caller's deadline, which has not passed", err)
		}
		c.AssertContains(err, tomcast.ErrNotSent.Error())
	})
}

func TestAcquire_RejectsInvalidNameOrTTL(t *testing.T) {
	runCluster(t, func(c testCluster) {
		service := c.newLocalService(new(lock.Table), lock.Options{})
		for _, name := range []string{"", "job\r", "job ", "\uFEFFjob", "\xff", strings.Repeat("x", lock.MaxName+1)} {
			_, err := service.Acquire(c.ctx, name, ttl)
			c.AssertErrorIs(err, lock.ErrInvalid)
		}
		for _, ttl := range []time.Duration{-1, 0, 10, lock.MaxTTL + 1} {
			_, err := service.TryAcquire(c.ctx, "job", ttl)
			c.AssertErrorIs(err, lock.ErrInvalid)
		}
		c.acquireLock(service.Client, "jobs/größe 1")
	})
}

func TestNewClient_RejectsInvalidOptions(t *testing.T) {
	for _, options := range []lock.Options{{Owner: "a\nb"}, {Timeout: -time.Second}} {
		_, err := lock.NewClient(nil, options)
		if !errors.Is(err, lock.ErrInvalid) {
			t.Errorf("%+v: the error is %v, expected ErrInvalid", options, err)
		}
	}
}

func TestDo_ReleasesAfterErrorCancelOrPanic(t *testing.T) {
	runCluster(t, func(c testCluster) {
		node, _, _ := c.startNodes()
		errWork := errors.New("the work failed")
		c.AssertErrorIs(node.Do(c.ctx, "error", ttl, func(context.Context, lock.Guard) error { return errWork }), errWork)
		ctx, cancel := context.WithCancel(c.ctx)
		c.AssertErrorIs(node.Do(ctx, "cancel", ttl, func(ctx context.Context, _ lock.Guard) error {
			cancel()
			return ctx.Err()
		}), context.Canceled)
		func() {
			defer func() { _ = recover() }()
			_ = node.Do(c.ctx, "panic", ttl, func(context.Context, lock.Guard) error { panic(errWork) })
		}()
		synctest.Wait()
		for _, name := range []string{"error", "cancel", "panic"} {
			c.AssertEqual("lock "+name, node.Info(name), lock.Info{})
		}
	})
}

func TestClose_EndsLeasesAndWaiters(t *testing.T) {
	runCluster(t, func(c testCluster) {
		first, second, _ := c.startNodes()
		holder := c.acquireLock(first.Client, "x")
		waiter := c.startAcquire(first.Client, "x")
		c.RequireNoError(first.Node().Close())
		<-holder.Context().Done()
		c.AssertErrorIs(holder.Err(), lock.ErrClosed)
		c.AssertErrorIs((<-waiter).err, lock.ErrClosed)
		c.acquireLock(second.Client, "x")
	})
}

func TestLease_RemainingFollowsRenewals(t *testing.T) {
	runCluster(t, func(c testCluster) {
		lease := c.acquireLock(c.newLocalService(new(lock.Table), lock.Options{}).Client, "x")
		c.AssertEqual("the time left at the grant", lease.Remaining(), ttl*9/10)
		time.Sleep(ttl/3 + time.Millisecond)
		c.AssertEqual("the time left after a renewal", lease.Remaining(), ttl*9/10-time.Millisecond)
		c.RequireNoError(lease.Release(c.ctx))
		c.AssertEqual("the time left after the release", lease.Remaining(), time.Duration(0))
	})
}

func TestRenewal_LimitsConcurrentRequests(t *testing.T) {
	runCluster(t, func(c testCluster) {
		const leaseCount, serverCapacity = 1000, 300
		var inFlight atomic.Int32
		client := c.newClient(lock.Options{}, func(_ context.Context, command lock.Command, _ time.Duration) (lock.Status, error) {
			if command.Op == lock.OpRenew {
				count := inFlight.Add(1)
				defer inFlight.Add(-1)
				if count > serverCapacity {
					c.Errorf("%d renewals are in flight, expected at most %d", count, serverCapacity)
				}
				time.Sleep(10 * time.Millisecond)
			}
			return lock.Status{Token: 1}, nil
		})
		var leases []*lock.Lease
		for i := range leaseCount {
			leases = append(leases, c.acquireLock(client, fmt.Sprint(i)))
		}
		time.Sleep(ttl + ttl/6)
		for _, lease := range leases {
			c.RequireNoError(lease.Err())
		}
	})
}
