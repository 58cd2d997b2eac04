package lock

import (
	"cmp"
	"fmt"
	"time"
)

const (
	// maxRequestTimeout is the longest wait for a response, beyond the time for which
	// the server was asked to hold the request.
	maxRequestTimeout = 2 * time.Second
	// maxRetryDelay is the longest wait between a failed request and the next.
	maxRetryDelay = 50 * time.Millisecond
)

// holderPhase only advances: phaseRequesting to either later phase, and phaseQueued to
// phaseHeld. A lease can end in any phase, which sets holder.err.
type holderPhase uint8

const (
	phaseRequesting holderPhase = iota // no response has shown the lease in the table
	phaseQueued                        // in the table, without a usable grant
	phaseHeld
)

// holder is the client-side state machine of one lease. It has one request in flight
// at a time, and reads no clock: its times are arguments.
//
// A node starts the TTL when it applies a request, which is after the request was sent.
// So the holder measures from the send: measuring from the response would add the
// response's delay. It also subtracts a tenth of the TTL for clock drift.
type holder struct {
	acquire Command
	phase   holderPhase
	token   uint64 // in phaseHeld

	sentAt        time.Duration // of the latest request
	nextRequestAt time.Duration
	// deadline is when the lease ends, unless a response arrives first.
	deadline time.Duration

	acquireInFlight   bool
	acquireUnanswered bool // an acquire got no response, and may still be applied
	staleGrantSeen    bool // a grant arrived with too little of its TTL left to use

	requestErr error // of the latest request
	err        error // why the lease has ended
}

// newHolder returns a holder that waits until now+timeout for its first response.
func newHolder(acquire Command, now, timeout time.Duration) holder {
	return holder{acquire: acquire, nextRequestAt: now, deadline: now + timeout}
}

// request is a command that the server may hold for wait while the lease is queued,
// and that the holder abandons after timeout.
type request struct {
	Command
	wait, timeout time.Duration
}

// beginRequest returns the request to send at now. Every request renews the lease.
func (h *holder) beginRequest(now time.Duration) request {
	ttl := h.acquire.TTL
	r := request{Command: h.acquire, timeout: maxRequestTimeout}
	if h.phase != phaseRequesting {
		// Another acquire would recreate a lease that has expired.
		r = request{Op: OpRenew, Name: r.Name, ID: r.ID, timeout: min(ttl/4, maxRequestTimeout)}
	}
	if h.phase != phaseHeld && h.acquire.Op == OpAcquire {
		r.wait = ttl / 3
	}
	r.timeout += r.wait
	h.sentAt = now
	h.acquireInFlight = h.phase == phaseRequesting
	return r
}

// handleResponse takes the response to the latest request.
func (h *holder) handleResponse(now time.Duration, status Status) {
	h.acquireInFlight = false
	h.requestErr = nil
	if h.phase == phaseHeld && h.checkDeadline(now) != nil {
		return // the caller may have seen the loss, so it is final
	}
	ttl := h.acquire.TTL
	absent := status == Status{}
	switch {
	case absent && h.phase == phaseRequesting && h.acquire.Op == OpTry:
		h.endLease(ErrBusy)
	case absent, h.phase == phaseHeld && status.Token != h.token:
		h.endLease(fmt.Errorf("%w: the group no longer has it", ErrLost))
	case status.Waiting:
		h.enterQueued(now)
	case h.phase == phaseHeld, now-h.sentAt <= ttl/2:
		h.enterHeld(status.Token)
	case h.staleGrantSeen:
		h.endLease(fmt.Errorf("%w: responses take more than half its TTL of %v", ErrLost, ttl))
	default: // renew before the grant is used
		h.staleGrantSeen = true
		h.enterQueued(now)
	}
}

func (h *holder) enterQueued(now time.Duration) {
	h.phase = phaseQueued
	h.nextRequestAt = now
	h.deadline = now + h.acquire.TTL
}

func (h *holder) enterHeld(token uint64) {
	ttl := h.acquire.TTL
	h.phase = phaseHeld
	h.token = token
	h.nextRequestAt = h.sentAt + ttl/3
	h.deadline = h.sentAt + ttl - ttl/10
}

// handleFailure records that the latest request got no response.
func (h *holder) handleFailure(now time.Duration, err error) {
	h.acquireUnanswered = h.acquireUnanswered || h.acquireInFlight
	h.acquireInFlight = false
	h.requestErr = err
	h.nextRequestAt = now + min(h.acquire.TTL/50, maxRetryDelay)
}

func (h *holder) endLease(err error) {
	if h.err == nil {
		h.err = err
	}
}

// checkDeadline ends the lease if now has reached the deadline. It returns why the lease
// has ended, or nil.
func (h *holder) checkDeadline(now time.Duration) error {
	if h.err != nil || now < h.deadline {
		return h.err
	}
	switch {
	case h.phase == phaseRequesting:
		h.err = cmp.Or(h.requestErr, ErrUnavailable)
	case h.requestErr != nil:
		h.err = fmt.Errorf("%w: it was not renewed in time: %w", ErrLost, h.requestErr)
	default:
		h.err = fmt.Errorf("%w: it was not renewed in time", ErrLost)
	}
	return h.err
}

// buildRelease returns the command that removes the lease, or false if the table
// cannot have it.
func (h *holder) buildRelease() (Command, bool) {
	c := Command{Op: OpRelease, Name: h.acquire.Name, ID: h.acquire.ID}
	if h.acquireUnanswered || h.acquireInFlight {
		c.TTL = h.acquire.TTL
	}
	return c, h.phase != phaseRequesting || c.TTL != 0
}
