package replica_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/tomcast/tomcast/internal/nodeaccess"
	"github.com/tomcast/tomcast/internal/testutil"
	"github.com/tomcast/tomcast/replica"
	"github.com/tomcast/tomcast/tomcast"
)

func TestTimers_ExpireInOrderOfDeadlineThenOfSet(t *testing.T) {
	start := time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)
	var timers replica.Timers[string]
	testutil.AssertEqual(t, "whether an empty set has no deadline", timers.NextDeadline().IsZero(), true)
	timers.Set("moved", start)
	timers.Set("z", start.Add(time.Second))
	timers.Set("a", start.Add(time.Second))
	timers.Set("canceled", start)
	timers.Set("moved", start.Add(time.Second+1))
	timers.Cancel("canceled")
	testutil.AssertEqual(t, "the next deadline", timers.NextDeadline(), start.Add(time.Second))

	timers.Set("zero", time.Time{})
	testutil.AssertEqual(t, "whether a zero deadline hides the others", timers.NextDeadline().IsZero(), false)
	var expired []string
	for key := range timers.Expire(start.Add(time.Second)) {
		expired = append(expired, key)
		timers.Set(key, start.Add(time.Second)) // due at once, but not in this loop
	}
	testutil.AssertEqual(t, "the expired keys", expired, "[zero z a]")
	testutil.AssertEqual(t, "the later keys", slices.Collect(timers.Expire(start.Add(time.Hour))), "[zero z a moved]")
	testutil.AssertEqual(t, "the remaining count", timers.Len(), 0)
}

func (c sessionCluster) assertExpiredAt(token string, expected time.Time) {
	c.check.Helper()
	for _, id := range c.IDs() {
		c.check.RequireNoError(c.Replica(id).Read(c.Context(), func(s *sessionStore) {
			actual, _ := s.ExpiredAt.Get(token)
			c.check.AssertEqual(fmt.Sprint("when ", token, " expired at node ", id), actual, expected)
		}))
	}
}

func countEntries(node *tomcast.Node) uint64 {
	_, end := nodeaccess.GetInternals(node).Driver.Store().Bounds()
	return end.Entries
}

func TestOnTimer_FiresAtDeadlineWithOneEntryDespiteWrongClock(t *testing.T) {
	runSessions(t, func(c sessionCluster) {
		c.SkewClock(1, time.Hour)
		c.Advance(time.Second)
		expiry := c.addSession("a", 123*time.Millisecond)
		c.check.AssertEqual("the expiry", expiry, c.Now().Add(123*time.Millisecond).UTC())
		entryCount := countEntries(c.Replica(1).Node())
		c.Advance(122 * time.Millisecond)
		c.assertExpiredAt("a", time.Time{})
		c.Advance(500 * time.Millisecond)
		c.assertExpiredAt("a", expiry)
		c.check.AssertEqual("the number of entries for the timer", countEntries(c.Replica(1).Node())-entryCount, 1)
	})
}

func TestOnTimer_SurvivesRestoreAndAdvance(t *testing.T) {
	runSessions(t, func(c sessionCluster) {
		const day = 24 * time.Hour
		expiry := c.addSession("a", 30*day)
		c.check.RequireNoError(c.Replica(1).Node().Checkpoint(c.Context()))
		c.Crash(c.IDs()...)
		c.Start(c.IDs()...)
		c.Advance(29 * day)
		c.assertExpiredAt("a", time.Time{})
		c.Advance(expiry.Sub(c.Now()))
		c.assertExpiredAt("a", expiry)
	})
}
