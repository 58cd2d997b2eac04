package lock

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/tomcast/tomcast/tomcast"
)

// Order sends a command through the group, and returns once this node's [Table]
// has applied it.
type Order func(context.Context, Command) error

// Service is one node's side of the locks: it orders holders' commands, notifies
// waiters, and proposes expiries. Its Client acquires locks from this process.
type Service struct {
	*Client
	shared *sharedState
	order  Order

	expiryClock     monotonicClock
	expiryLoop      sync.WaitGroup
	deadlineChanged chan struct{}
	expiredWarnings *warningLog
	unregisterTable func()

	// shared.mu guards the rest.
	expiries expiryQueue
	// wakeupAt is when the expiry loop's timer fires.
	wakeupAt time.Duration
	waiters  map[leaseKey][]chan struct{}
}

// NewService serves the locks of a table that a state machine keeps. Start one on
// every node, since leases expire only while some node has one.
func NewService(table *Table, order Order, options Options) (*Service, error) {
	return newService(table.getShared(), order, options)
}

func newService(shared *sharedState, order Order, options Options) (*Service, error) {
	s := &Service{
		shared: shared, order: order, expiryClock: newMonotonicClock(),
		deadlineChanged: make(chan struct{}, 1), waiters: map[leaseKey][]chan struct{}{},
		expiredWarnings: newWarningLog(options.Logger,
			"a lease expired while it held its lock: its holder crashed, stalled or was partitioned, and fencing rejects its writes after the next grant",
			"more leases expired while they held their locks"),
	}
	var err error
	s.Client, err = NewClient(s, options)
	if err != nil {
		return nil, err
	}
	s.unregisterTable, err = registerCollectors(options.Registerer, newTableCollectors(shared)...)
	if err != nil {
		s.Client.Close()
		return nil, err
	}
	err = s.attachToTable()
	if err != nil {
		s.Close()
		return nil, err
	}
	s.expiryLoop.Go(s.runExpiryLoop)
	return s, nil
}

func (s *Service) attachToTable() error {
	s.shared.mu.Lock()
	defer s.shared.mu.Unlock()
	if s.shared.service != nil {
		return errors.New("the lock table already has a service")
	}
	s.shared.service = s
	s.handleStateReplaced()
	return nil
}

// Close closes the Client and stops serving. Call it before closing the node.
func (s *Service) Close() {
	s.Client.Close()
	s.expiryLoop.Wait()
	s.expiredWarnings.close()
	s.unregisterTable()
	s.shared.mu.Lock()
	defer s.shared.mu.Unlock()
	if s.shared.service == s {
		s.shared.service = nil
	}
}

// Info describes a lock as of the last command applied on this node.
func (s *Service) Info(name string) Info { return s.shared.getInfo(name) }

// Abandon releases a lease in the background. A server calls it for a lease whose ID it
// chose and could not return to its caller.
func (s *Service) Abandon(name, id string) {
	s.releaseInBackground(Command{Op: OpRelease, Name: name, ID: id})
}

// Ask implements [Backend] with one ordered command.
//
// The status is read from the table some time after the command was applied. That is
// equivalent to the command's own result: a lease that exists then has been renewed
// since the request was sent.
func (s *Service) Ask(ctx context.Context, c Command, wait time.Duration) (Status, error) {
	err := c.Check()
	if err != nil {
		return Status{}, err
	}
	if s.requestsCtx.Err() != nil {
		return Status{}, fmt.Errorf("%w: %w", tomcast.ErrNotSent, ErrClosed)
	}
	err = s.order(ctx, c)
	for errors.Is(err, tomcast.ErrResultUnavailable) {
		err = s.order(ctx, c) // the snapshot that covers c may not be in the table yet
	}
	if err != nil {
		return Status{}, err
	}
	s.shared.mu.Lock()
	defer s.shared.mu.Unlock()
	key := c.leaseKey()
	if c.isAcquire() && s.shared.state.leases[key] == nil && s.shared.state.isFull() {
		return Status{}, fmt.Errorf("%w: %d leases hold or wait", ErrFull, MaxLeases)
	}
	return s.waitWhileQueued(ctx, key, wait)
}

// waitWhileQueued returns the status of a lease once it has left the wait queue, or
// after wait. The caller holds shared.mu, which is released while waiting.
func (s *Service) waitWhileQueued(ctx context.Context, key leaseKey, wait time.Duration) (Status, error) {
	status := s.shared.state.getStatus(key)
	if !status.Waiting || wait <= 0 {
		return status, nil
	}
	timer := time.NewTimer(wait)
	defer timer.Stop()
	for {
		timedOut, err := s.waitForChange(ctx, key, timer.C)
		if err != nil {
			return Status{}, err
		}
		status = s.shared.state.getStatus(key)
		if timedOut || !status.Waiting {
			return status, nil
		}
	}
}

func (s *Service) waitForChange(ctx context.Context, key leaseKey, timeout <-chan time.Time) (timedOut bool, err error) {
	changed := make(chan struct{})
	s.waiters[key] = append(s.waiters[key], changed)
	s.shared.mu.Unlock()
	select {
	case <-changed:
	case <-timeout:
		timedOut = true
	case <-ctx.Done():
		err = context.Cause(ctx)
	case <-s.requestsCtx.Done():
		err = ErrClosed
	}
	s.shared.mu.Lock()
	s.waiters[key] = slices.DeleteFunc(s.waiters[key], func(c chan struct{}) bool { return c == changed })
	if len(s.waiters[key]) == 0 {
		delete(s.waiters, key)
	}
	return timedOut, err
}

func (s *Service) notifyWaiters(key leaseKey) {
	for _, changed := range s.waiters[key] {
		close(changed)
	}
	delete(s.waiters, key)
}

// handleChanges runs after each command, under shared.mu. A release notifies only the
// lease that is granted the lock.
func (s *Service) handleChanges(changes []change) {
	now := s.expiryClock.now()
	for _, c := range changes {
		if c.lease == nil || c.kind == changeStarted || c.kind == changeSuperseded {
			continue
		}
		s.notifyWaiters(c.lease.leaseKey)
		// In a replay the expiry directly follows the renewal, and was logged before.
		if c.kind == changeExpired && c.lease.token != 0 && s.expiries.getAge(now, c.renewal) >= c.ttl/2 {
			s.expiredWarnings.addWarning(
				zap.String("lock", c.lease.name), zap.Uint64("token", c.lease.token), zap.String("owner", c.lease.owner), zap.Duration("ttl", c.ttl))
		}
	}
	s.expiries.applyChanges(now, changes)
	s.rescheduleExpiry()
}

// handleStateReplaced runs after a restore or a recovery, under shared.mu.
func (s *Service) handleStateReplaced() {
	s.expiries.rebuildTimers(s.expiryClock.now(), &s.shared.state)
	s.rescheduleExpiry()
	for key := range s.waiters {
		s.notifyWaiters(key)
	}
}

func (s *Service) rescheduleExpiry() {
	deadline, ok := s.expiries.getNextDeadline()
	if !ok || deadline >= s.wakeupAt {
		return
	}
	s.wakeupAt = deadline
	select {
	case s.deadlineChanged <- struct{}{}:
	default:
	}
}

// runExpiryLoop sleeps until the earliest deadline, and has no periodic tick.
func (s *Service) runExpiryLoop() {
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		select {
		case <-s.requestsCtx.Done():
			return
		case <-s.deadlineChanged:
		case <-timer.C:
		}
		expire, ok := s.collectExpired(timer)
		if ok {
			_ = s.order(s.requestsCtx, expire) // its renewals are proposed again until it is applied
		}
	}
}

// collectExpired returns the OpExpire to propose, if any, and sets timer to the next deadline.
func (s *Service) collectExpired(timer *time.Timer) (Command, bool) {
	s.shared.mu.Lock()
	defer s.shared.mu.Unlock()
	now := s.expiryClock.now()
	expire, anyExpired := s.expiries.collectExpired(now)
	s.wakeupAt = math.MaxInt64
	if deadline, ok := s.expiries.getNextDeadline(); ok {
		s.wakeupAt = deadline
		timer.Reset(deadline - now)
	}
	return expire, anyExpired
}
