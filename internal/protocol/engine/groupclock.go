package engine

import (
	"cmp"
	"slices"
	"time"
)

const (
	// clockTolerance is how far apart wall clocks may be and still agree.
	clockTolerance = 2 * time.Second
	// slewDivisor sets how much slower group time runs while it is ahead of the clocks.
	slewDivisor = 100
)

// groupClock estimates group time, with which a member stamps its updates. Neither
// ordering nor leases depend on it.
//
// It follows the wall clocks of a majority of the voters, so one wrong clock has no
// effect even at its own node. While no majority agrees, or the history is ahead of
// the clocks, it carries the last entry's time forward on the monotonic clock.
//
// All values are durations since the Unix epoch, or offsets of those from the
// monotonic clock.
type groupClock struct {
	// offset is that of the voters' clocks. It is used if isAgreed, or if no entry has a time yet.
	offset   time.Duration
	isAgreed bool
	// carried was the group time at carriedAt, or is 0.
	carried, carriedAt time.Duration
}

// setOffsets takes the offsets of the wall clocks of some of voterCount voters, and sorts them.
func (c *groupClock) setOffsets(offsets []time.Duration, voterCount int, now time.Duration) {
	if len(offsets) == 0 {
		c.isAgreed = false
		return
	}
	if c.carried != 0 {
		c.carried = c.read(now) // so that a change of clocks never turns it back
		c.carriedAt = now
	}
	slices.Sort(offsets)
	var largest []time.Duration
	for start, end := 0, 1; end <= len(offsets); end++ {
		for offsets[end-1]-offsets[start] > clockTolerance {
			start++
		}
		if end-start > len(largest) {
			largest = offsets[start:end]
		}
	}
	c.isAgreed = 2*len(largest) > voterCount
	if !c.isAgreed {
		largest = offsets
	}
	c.offset = largest[(len(largest)-1)/2]
}

// observe takes the time of a delivered entry.
func (c *groupClock) observe(entryTime, now time.Duration) {
	if entryTime != 0 && (c.carried == 0 || entryTime > c.read(now)) {
		c.carried = entryTime
		c.carriedAt = now
	}
}

func (c *groupClock) read(now time.Duration) time.Duration {
	elapsed := now - c.carriedAt
	switch {
	case c.carried == 0:
		return now + c.offset
	case c.isAgreed:
		return max(now+c.offset, c.carried+elapsed-elapsed/slewDivisor)
	}
	return c.carried + elapsed
}

// appTimer has a member issue an entry when the application's deadline passes in an
// idle group, since the application's timer runs only before an entry.
type appTimer struct {
	deadline time.Duration // group time, or 0
	// dueSince and wakeAt are monotonic times, or 0.
	dueSince, wakeAt time.Duration
	// proposedFor is the deadline of the last entry proposed, at proposedAt.
	proposedFor, proposedAt time.Duration
}

func (t *appTimer) setDeadline(deadline time.Duration) {
	if deadline != t.deadline {
		t.deadline = deadline
		t.dueSince = 0
	}
}

// shouldPropose reports whether to propose now, and otherwise sets wakeAt. A member
// waits for fallbackDelay first. retryInterval paces a deadline that does not advance.
func (t *appTimer) shouldPropose(groupTime, now, fallbackDelay, retryInterval time.Duration) bool {
	if remaining := t.deadline - groupTime; remaining > 0 {
		t.wakeAt = now + remaining + fallbackDelay
		return false
	}
	t.dueSince = cmp.Or(t.dueSince, now)
	proposeAt := t.dueSince + fallbackDelay
	if t.proposedFor == t.deadline {
		proposeAt = max(proposeAt, t.proposedAt+retryInterval)
	}
	if now < proposeAt {
		t.wakeAt = proposeAt
		return false
	}
	t.proposedFor = t.deadline
	t.proposedAt = now
	return true
}
