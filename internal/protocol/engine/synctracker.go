package engine

import (
	"time"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/protocol/history"
	"github.com/tomcast/tomcast/tomcast/order"
)

// syncTracker tracks what waits for a sync. The log keeps its order, so once a
// write is durable all earlier ones are too.
type syncTracker struct {
	requested, completed uint64 // sync sequence numbers
	waiters              []syncWaiter
	immediate            []func() // what would wait, in a node with no disk

	typical quantileEstimate // the median duration of a sync
	peak    recentRange
}

// syncWaiter is a callback or, to save an allocation for each update, an update
// that the ordering core may acknowledge.
type syncWaiter struct {
	sequence    uint64
	requestedAt time.Duration
	callback    func()

	core   *order.Core[*history.Entry]
	issuer clock.ProcessID
	number uint64
}

// request registers a waiter, and returns the sync sequence number to wait for.
func (t *syncTracker) request(waiter syncWaiter, now time.Duration) uint64 {
	t.requested++
	waiter.sequence = t.requested
	waiter.requestedAt = now
	t.waiters = append(t.waiters, waiter)
	return t.requested
}

// complete releases the waiters up to sequence, after a sync of the given duration.
func (t *syncTracker) complete(sequence uint64, duration, now time.Duration) {
	t.completed = max(t.completed, sequence)
	t.typical.add(duration, median)
	t.peak.add(duration, now)
	for len(t.waiters) > 0 && t.waiters[0].sequence <= sequence {
		waiter := t.waiters[0]
		t.waiters[0] = syncWaiter{}
		t.waiters = t.waiters[1:]
		if waiter.callback != nil {
			waiter.callback()
		} else if waiter.core != nil {
			waiter.core.Stored(waiter.issuer, waiter.number)
		}
	}
}

// peakDuration returns the longest recent sync, counting one still in progress.
func (t *syncTracker) peakDuration(now time.Duration) time.Duration {
	peak := t.peak.max(now)
	if len(t.waiters) > 0 {
		peak = max(peak, now-t.waiters[0].requestedAt)
	}
	return peak
}

func (t *syncTracker) hasImmediate() bool { return len(t.immediate) > 0 }

func (t *syncTracker) runImmediate() {
	callbacks := t.immediate
	t.immediate = nil
	for _, callback := range callbacks {
		if callback != nil {
			callback()
		}
	}
}
