package lock_test

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tomcast/tomcast/replica/lock"
)

// newSuspendableClient returns a client, and a function that suspends its machine: the
// suspended time grows, while the monotonic clock and the timers stand still.
func (c testCluster) newSuspendableClient(backend backendFunc) (client *lock.Client, suspendMachine func(time.Duration)) {
	var suspended atomic.Int64
	client = c.newClient(lock.Options{}, backend)
	client.SetSuspendClock(func() time.Duration { return time.Duration(suspended.Load()) })
	return client, func(duration time.Duration) { suspended.Add(int64(duration)) }
}

func grantAlways(context.Context, lock.Command, time.Duration) (lock.Status, error) {
	return lock.Status{Token: 1}, nil
}

func TestDo_LosesLeaseAfterSuspendPastTTL(t *testing.T) {
	for name, isEnded := range map[string]func(context.Context) bool{
		"Err": func(ctx context.Context) bool { return ctx.Err() != nil },
		"Done": func(ctx context.Context) bool {
			select {
			case <-ctx.Done():
				return true
			default:
				return false
			}
		},
		"unchecked": func(context.Context) bool { return true },
	} {
		t.Run(name, func(t *testing.T) {
			runCluster(t, func(c testCluster) {
				client, suspendMachine := c.newSuspendableClient(grantAlways)
				err := client.Do(c.ctx, "x", ttl, func(ctx context.Context, _ lock.Guard) error {
					suspendMachine(ttl)
					if !isEnded(ctx) {
						c.Error("the context is live after the resume")
					}
					return nil
				})
				c.AssertErrorIs(err, lock.ErrLost)
			})
		})
	}
}

func TestLease_WakesBlockedGoroutineAfterSuspend(t *testing.T) {
	runCluster(t, func(c testCluster) {
		client, suspendMachine := c.newSuspendableClient(grantAlways)
		for range 2 { // the monitor stops between the two leases
			ctx, cancel := context.WithTimeout(c.acquireLock(client, "x").Context(), 100*time.Millisecond)
			suspendMachine(ttl)
			<-ctx.Done()
			c.AssertErrorIs(context.Cause(ctx), lock.ErrLost)
			cancel()
			time.Sleep(time.Second)
		}
	})
}

func TestLease_RenewsAtOnceAfterShortSuspend(t *testing.T) {
	runCluster(t, func(c testCluster) {
		client, suspendMachine := c.newSuspendableClient(grantAlways)
		lease := c.acquireLock(client, "x")
		suspendMachine(ttl * 8 / 10) // the renewal timer would fire after the deadline
		time.Sleep(ttl)
		c.AssertNoError(lease.Err())
	})
}

func TestLease_EndsOnTimeWhenRenewalBlocksAcrossSuspend(t *testing.T) {
	runCluster(t, func(c testCluster) {
		client, suspendMachine := c.newSuspendableClient(func(_ context.Context, command lock.Command, _ time.Duration) (lock.Status, error) {
			if command.Op == lock.OpRenew {
				time.Sleep(2 * ttl)
			}
			return lock.Status{Token: 1}, nil
		})
		done := c.acquireLock(client, "x").Context().Done()
		grantedAt := time.Now()
		time.Sleep(ttl / 3)
		synctest.Wait()
		suspendMachine(ttl / 3)
		<-done
		c.AssertEqual("the running time until the loss", time.Since(grantedAt), ttl*9/10-ttl/3)
	})
}

func TestAcquire_RejectsGrantFromBeforeSuspend(t *testing.T) {
	runCluster(t, func(c testCluster) {
		var client *lock.Client
		var suspendMachine func(time.Duration)
		client, suspendMachine = c.newSuspendableClient(func(_ context.Context, command lock.Command, _ time.Duration) (lock.Status, error) {
			if command.Op != lock.OpAcquire {
				return lock.Status{}, nil // the group has expired the lease
			}
			suspendMachine(ttl)
			return lock.Status{Token: 1}, nil
		})
		_, err := client.Acquire(c.ctx, "x", ttl)
		c.AssertErrorIs(err, lock.ErrLost)
	})
}
