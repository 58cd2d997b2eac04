// Package suspend measures the time for which the machine was suspended, which Go's
// monotonic clock and timers do not count.
package suspend

import (
	"sync"
	"time"
)

// resolution is the smallest change that counts as a suspend, and the most by which
// reading the two clocks may be apart.
const resolution = time.Millisecond

var systemCounter = counter{readRunning: readRunningClock, readElapsed: readElapsedClock}

// Total returns the time for which the machine has been suspended since the first call.
// It never decreases, and is constant between suspends. It is safe for concurrent use.
func Total() time.Duration { return systemCounter.readTotal() }

// counter accumulates the growth of the offset between two clocks.
type counter struct {
	// Of these two clocks, only readElapsed advances during a suspend.
	readRunning, readElapsed func() time.Duration

	mu          sync.Mutex
	initialized bool
	offset      time.Duration
	total       time.Duration
}

func (c *counter) readTotal() time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	for {
		before := c.readRunning()
		offset := c.readElapsed() - before
		if c.initialized && (offset-c.offset).Abs() <= 2*resolution {
			return c.total
		}
		if c.readRunning()-before > resolution {
			continue // the thread was preempted between the reads, which inflated offset
		}
		if c.initialized {
			c.total += max(offset-c.offset, 0)
		}
		c.initialized = true
		c.offset = offset
		return c.total
	}
}
