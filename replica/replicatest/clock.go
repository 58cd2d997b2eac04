package replicatest

import (
	"sync"
	"testing/synctest"
	"time"

	"github.com/tomcast/tomcast/clock"
)

// maxSleep is the part of an advance that the nodes run through, heartbeats and all. It
// is long enough for them to agree on their clocks after a jump.
const maxSleep = 2 * time.Second

// clocks holds the differences between the nodes' wall clocks and the bubble's.
type clocks struct {
	mu     sync.Mutex
	offset time.Duration
	skews  map[clock.ProcessID]time.Duration
}

func (c *clocks) read(id clock.ProcessID) time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	return time.Now().Add(c.offset + c.skews[id])
}

// Now returns the time on a correct wall clock. It is ahead of [time.Now] by what Advance
// has skipped.
func (c *Cluster[T]) Now() time.Time { return c.clocks.read(0) }

// Advance moves every wall clock forward, and returns once the timers that are due have
// fired. All but the last two seconds are one jump, so a day costs no more than a minute,
// and OnTimer gets the time after the jump. [time.Sleep] passes through every instant.
func (c *Cluster[T]) Advance(duration time.Duration) {
	c.t.Helper()
	if duration < 0 {
		c.t.Fatalf("replicatest: Advance(%v): expected a duration of 0 or more", duration)
	}
	sleep := min(duration, maxSleep)
	c.clocks.mu.Lock()
	c.clocks.offset += duration - sleep
	c.clocks.mu.Unlock()
	time.Sleep(sleep)
	synctest.Wait()
}

// SkewClock sets how far a node's wall clock is ahead of Now, or behind it if skew is
// negative. It lasts through restarts.
func (c *Cluster[T]) SkewClock(id clock.ProcessID, skew time.Duration) {
	c.t.Helper()
	c.getNode(id)
	c.clocks.mu.Lock()
	defer c.clocks.mu.Unlock()
	if c.clocks.skews == nil {
		c.clocks.skews = map[clock.ProcessID]time.Duration{}
	}
	c.clocks.skews[id] = skew
}
