package lock

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"go.uber.org/zap"
)

// Lease is a held lock. It renews itself until it is released or lost, and is safe
// for concurrent use.
type Lease struct {
	client *Client
	guard  Guard
	ctx    context.Context
	cancel context.CancelCauseFunc

	mu       sync.Mutex
	holder   holder
	released bool
	// The timers are separate, so that a blocked renewal cannot delay the end of ctx.
	renewalTimer, expiryTimer *time.Timer
}

func newLease(c *Client, h holder) *Lease {
	l := &Lease{client: c, holder: h, guard: Guard{Name: h.acquire.Name, Token: h.token}}
	l.ctx, l.cancel = context.WithCancelCause(c.leasesCtx)
	l.mu.Lock()
	defer l.mu.Unlock()
	c.suspendMonitor.addLease(l) // before the clock is read, so that no suspend is missed
	now := c.clock.now()
	l.renewalTimer = time.AfterFunc(h.nextRequestAt-now, func() { c.renewals.submitLease(l) })
	l.expiryTimer = time.AfterFunc(h.deadline-now, func() { _ = l.Err() })
	return l
}

// Token returns the fencing token. It is above that of every earlier grant in
// the group, of any lock.
func (l *Lease) Token() uint64 { return l.guard.Token }

// Guard returns the value that a guarded command carries.
func (l *Lease) Guard() Guard { return l.guard }

// Context ends when the lease is released, or before the lock can be granted to another.
// Its cause is what Err returns.
func (l *Lease) Context() context.Context { return leaseContext{l.ctx, l, l.cancel} }

// Err returns nil while the lease holds, and then an error that matches [ErrLost],
// [ErrReleased] or [ErrClosed]. It reads the clock, so it is correct directly after a
// pause or a suspend. The process can still be paused after it returns.
func (l *Lease) Err() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.checkDeadline(l.client.clock.now())
}

// Remaining returns how long the lease will hold if no further renewal succeeds. It
// returns 0 once Err returns an error.
func (l *Lease) Remaining() time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := l.client.clock.now()
	if l.checkDeadline(now) != nil {
		return 0
	}
	return l.holder.deadline - now
}

// checkDeadline ends the lease if it is lost at now, and returns why it has ended, or
// nil. The caller holds l.mu.
func (l *Lease) checkDeadline(now time.Duration) error {
	if l.ctx.Err() != nil {
		return context.Cause(l.ctx)
	}
	err := l.holder.checkDeadline(now)
	if err == nil {
		return nil
	}
	l.endLease(err)
	l.client.metrics.lost.Inc()
	l.client.lostWarnings.addWarning(
		zap.Error(err), zap.String("lock", l.guard.Name), zap.Uint64("token", l.guard.Token), zap.Duration("ttl", l.holder.acquire.TTL))
	return context.Cause(l.ctx)
}

func (l *Lease) endLease(err error) {
	l.cancel(fmt.Errorf("lock %q: %w", l.guard.Name, err))
	l.renewalTimer.Stop()
	l.expiryTimer.Stop()
	l.client.suspendMonitor.removeLease(l)
}

// handleResume shortens the timers by the time for which the machine was suspended.
func (l *Lease) handleResume() {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := l.client.clock.now()
	if l.checkDeadline(now) != nil {
		return
	}
	l.expiryTimer.Reset(l.holder.deadline - now)
	renewalPending := l.renewalTimer.Stop() // otherwise a renewal is in progress, and resets it
	if renewalPending {
		l.renewalTimer.Reset(l.holder.nextRequestAt - now)
	}
}

// renewLease blocks for one request.
func (l *Lease) renewLease() {
	r, ok := l.beginRenewal()
	if !ok {
		return
	}
	status, err := l.client.sendRequest(l.ctx, r)
	l.finishRenewal(status, err)
}

func (l *Lease) beginRenewal() (request, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := l.client.clock.now()
	if l.checkDeadline(now) != nil {
		return request{}, false
	}
	return l.holder.beginRequest(now), true
}

func (l *Lease) finishRenewal(status Status, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := l.client.clock.now()
	if err != nil {
		l.holder.handleFailure(now, err)
	} else {
		l.holder.handleResponse(now, status)
	}
	if l.checkDeadline(now) == nil {
		l.renewalTimer.Reset(l.holder.nextRequestAt - now)
		l.expiryTimer.Reset(l.holder.deadline - now)
	}
}

// Release ends the lease's context, and then passes the lock to the next waiter. It
// returns an error only if the lease had already ended, in which case the work may have
// overlapped another holder's. If the group does not respond before ctx ends, or within
// two seconds, the release continues in the background; if that fails, the lease
// expires. Later calls do nothing.
func (l *Lease) Release(ctx context.Context) error {
	c := l.client
	l.mu.Lock()
	if l.released {
		l.mu.Unlock()
		return nil
	}
	l.released = true
	now := c.clock.now()
	err := l.checkDeadline(now)
	l.endLease(ErrReleased)
	release, _ := l.holder.buildRelease()
	overrun := max(now-l.holder.deadline, 0)
	l.mu.Unlock()

	if errors.Is(err, ErrLost) {
		c.metrics.overrunSeconds.Add(overrun.Seconds())
	}
	if ctx.Err() != nil || c.sendRelease(ctx, release) {
		c.releaseInBackground(release)
	}
	return err
}

// leaseContext reads the clock in Done and Err, since timers fire late after a pause or
// a suspend.
type leaseContext struct {
	context.Context
	lease  *Lease
	cancel context.CancelCauseFunc
}

func (c leaseContext) cancelIfEnded() {
	err := c.lease.Err()
	if err != nil {
		c.cancel(err)
	}
}

func (c leaseContext) Done() <-chan struct{} {
	c.cancelIfEnded()
	return c.Context.Done()
}

func (c leaseContext) Err() error {
	c.cancelIfEnded()
	return c.Context.Err()
}
