package lock

import "time"

// monotonicClock is the clock of Go's timers, which stops while the machine is suspended.
// Nodes use it, since expiring a lease late is safe.
type monotonicClock struct{ start time.Time }

func newMonotonicClock() monotonicClock { return monotonicClock{time.Now()} }

func (c monotonicClock) now() time.Duration { return time.Since(c.start) }

// holderClock also counts suspended time, since the group expires a lease meanwhile.
type holderClock struct {
	monotonic        monotonicClock
	getSuspendedTime func() time.Duration
}

func (c *holderClock) now() time.Duration { return c.monotonic.now() + c.getSuspendedTime() }
