package lock

import "time"

// SetSuspendClock replaces the source of suspended time. Call it before the first acquire.
func (c *Client) SetSuspendClock(getSuspendedTime func() time.Duration) {
	c.clock.getSuspendedTime = getSuspendedTime
}
