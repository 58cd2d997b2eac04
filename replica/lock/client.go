package lock

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"

	"github.com/tomcast/tomcast/internal/suspend"
)

// Backend carries a holder's commands to a [Table]. [Service] implements it.
type Backend interface {
	// Ask has the command applied, and returns the status of its lease. While the
	// lease is queued it delays the response, for up to wait. It returns when ctx
	// ends. The client retries only after [ErrUnavailable] or a timeout, and needs an
	// error for every attempt that may be applied later.
	Ask(ctx context.Context, c Command, wait time.Duration) (Status, error)
}

// Options configures a [Client]. The zero value is valid.
type Options struct {
	// Owner identifies this process in the [Info] of a lock that it holds. The
	// default is its host name and process ID.
	Owner string
	// Timeout is how long an acquire retries without any response. It does not limit
	// the time in the wait queue. The default is [DefaultTimeout].
	Timeout time.Duration

	Logger     *zap.Logger
	Registerer prometheus.Registerer
}

// DefaultTimeout is the default of [Options.Timeout].
const DefaultTimeout = 30 * time.Second

const (
	// closeTimeout is how long Close waits for background releases, and for the logger.
	closeTimeout = time.Second
	// backgroundReleaseTimeout outlasts a view change.
	backgroundReleaseTimeout = 3 * maxRequestTimeout
)

// Client acquires locks and renews their leases. It is safe for concurrent use. Locks
// are not reentrant: two acquires of one name exclude each other, even on one Client.
type Client struct {
	backend           Backend
	owner             string
	timeout           time.Duration
	metrics           clientMetrics
	unregisterMetrics func()
	lostWarnings      *warningLog
	clock             holderClock
	suspendMonitor    suspendMonitor
	renewals          renewalQueue

	// Close cancels leasesCtx first, and requestsCtx after the background releases.
	leasesCtx, requestsCtx       context.Context
	cancelLeases, cancelRequests context.CancelCauseFunc
	mu                           sync.Mutex // orders backgroundReleases.Go before cancelLeases
	backgroundReleases           sync.WaitGroup
}

// NewClient returns a client of any backend. Most programs get theirs from
// [Open], [NewService] or package remote instead.
func NewClient(backend Backend, options Options) (*Client, error) {
	hostname, _ := os.Hostname()
	c := &Client{
		backend: backend,
		owner:   cmp.Or(options.Owner, fmt.Sprintf("%s:%d", strings.ToValidUTF8(hostname, "?"), os.Getpid())),
		timeout: cmp.Or(options.Timeout, DefaultTimeout),
		metrics: newClientMetrics(),
		clock:   holderClock{newMonotonicClock(), suspend.Total},
		lostWarnings: newWarningLog(options.Logger,
			"a lease was lost before its release, so fencing may reject its holder's writes; if this repeats, raise the TTL",
			"more leases were lost before their release"),
	}
	c.suspendMonitor.clock = &c.clock
	if !isValidName(c.owner) {
		return nil, newNameError("Options.Owner", c.owner)
	}
	if c.timeout < 0 {
		return nil, fmt.Errorf("%w: Options.Timeout is %v: expected a positive duration, or 0 for the default", ErrInvalid, c.timeout)
	}
	var err error
	c.unregisterMetrics, err = registerCollectors(options.Registerer, c.metrics.lost, c.metrics.overrunSeconds)
	if err != nil {
		return nil, err
	}
	c.leasesCtx, c.cancelLeases = context.WithCancelCause(context.Background())
	c.requestsCtx, c.cancelRequests = context.WithCancelCause(context.Background())
	return c, nil
}

// Close ends the context of every lease and stops renewing it. Their work may still
// be running, so the leases are left to expire. Close blocks for up to a second for
// releases in progress, and as long again for the logger.
func (c *Client) Close() {
	c.mu.Lock()
	c.cancelLeases(ErrClosed)
	c.mu.Unlock()
	timer := time.AfterFunc(closeTimeout, func() { c.cancelRequests(ErrClosed) })
	c.backgroundReleases.Wait()
	timer.Stop()
	c.cancelRequests(ErrClosed)
	c.suspendMonitor.close()
	c.lostWarnings.close()
	c.unregisterMetrics()
}

// Do waits for the lock, runs work, and releases the lock. The context given to work
// ends when ctx does or the lease is lost. If the lease was lost before work returned,
// the error matches [ErrLost], as well as any error of work.
func (c *Client) Do(ctx context.Context, name string, ttl time.Duration, work func(context.Context, Guard) error) (err error) {
	lease, err := c.Acquire(ctx, name, ttl)
	if err != nil {
		return err
	}
	defer func() {
		leaseErr := lease.Release(ctx)
		if leaseErr != nil {
			err = errors.Join(leaseErr, err)
		}
	}()
	workCtx, cancelWork := context.WithCancelCause(ctx)
	defer cancelWork(ErrReleased)
	stop := context.AfterFunc(lease.ctx, func() { cancelWork(context.Cause(lease.ctx)) })
	defer stop()
	return work(leaseContext{workCtx, lease, cancelWork}, lease.Guard())
}

// Acquire waits for the lock, in FIFO order, until ctx ends. After the grant ctx has
// no effect: the lease is renewed until [Lease.Release]. A waiter whose own lease
// expires, because it was paused or partitioned, gets [ErrLost].
//
// The TTL is how long other waiters are delayed if this process dies.
func (c *Client) Acquire(ctx context.Context, name string, ttl time.Duration) (*Lease, error) {
	return c.acquireLease(ctx, OpAcquire, name, ttl)
}

// TryAcquire is Acquire, but returns [ErrBusy] instead of joining the wait queue.
func (c *Client) TryAcquire(ctx context.Context, name string, ttl time.Duration) (*Lease, error) {
	return c.acquireLease(ctx, OpTry, name, ttl)
}

func (c *Client) acquireLease(ctx context.Context, op Op, name string, ttl time.Duration) (*Lease, error) {
	command := Command{Op: op, Name: name, ID: rand.Text(), Owner: c.owner, TTL: ttl}
	err := command.Check()
	if err != nil {
		return nil, err
	}
	h := newHolder(command, c.clock.now(), c.timeout)
	err = c.waitForGrant(ctx, &h)
	if err != nil {
		// The table may still grant the lease, which would then block others until it expires.
		if release, ok := h.buildRelease(); ok {
			c.releaseInBackground(release)
		}
		return nil, fmt.Errorf("lock %q: %w", name, err)
	}
	return newLease(c, h), nil
}

func (c *Client) waitForGrant(callerCtx context.Context, h *holder) error {
	ctx, cancel := context.WithCancel(callerCtx)
	defer cancel()
	stop := context.AfterFunc(c.leasesCtx, cancel)
	defer stop()
	for h.phase != phaseHeld {
		sleepContext(ctx, h.nextRequestAt-c.clock.now())
		if cause := cmp.Or(context.Cause(c.leasesCtx), callerCtx.Err()); cause != nil {
			if h.requestErr != nil {
				return fmt.Errorf("%w: %w", cause, h.requestErr)
			}
			return cause
		}
		status, err := c.sendRequest(ctx, h.beginRequest(c.clock.now()))
		switch {
		case err == nil:
			h.handleResponse(c.clock.now(), status)
		case ctx.Err() != nil:
			continue
		case errors.Is(err, ErrUnavailable):
			h.handleFailure(c.clock.now(), err)
		default:
			return err
		}
		err = h.checkDeadline(c.clock.now())
		if err != nil {
			return err
		}
	}
	return nil
}

// sendRequest makes one attempt, and reports its timeout as ErrUnavailable.
func (c *Client) sendRequest(ctx context.Context, r request) (Status, error) {
	attemptCtx, cancel := context.WithTimeout(ctx, r.timeout)
	defer cancel()
	status, err := c.backend.Ask(attemptCtx, r.Command, r.wait)
	if err != nil && attemptCtx.Err() != nil && !errors.Is(err, ErrUnavailable) {
		// Only the text, so that the error does not match the caller's own deadline.
		err = fmt.Errorf("%w: %s", ErrUnavailable, err.Error())
	}
	return status, err
}

func (c *Client) sendRelease(ctx context.Context, release Command) (shouldRetry bool) {
	_, err := c.sendRequest(ctx, request{Command: release, timeout: maxRequestTimeout})
	return errors.Is(err, ErrUnavailable)
}

// releaseInBackground retries for backgroundReleaseTimeout. If it fails, the lease expires.
func (c *Client) releaseInBackground(release Command) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.leasesCtx.Err() != nil {
		return
	}
	c.backgroundReleases.Go(func() {
		ctx, cancel := context.WithTimeout(c.requestsCtx, backgroundReleaseTimeout)
		defer cancel()
		for ctx.Err() == nil && c.sendRelease(ctx, release) {
			sleepContext(ctx, maxRetryDelay)
		}
	})
}

func sleepContext(ctx context.Context, duration time.Duration) {
	if duration <= 0 {
		return
	}
	select {
	case <-time.After(duration):
	case <-ctx.Done():
	}
}
