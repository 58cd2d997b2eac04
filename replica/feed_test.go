package replica_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/tomcast/tomcast/internal/testutil"
	"github.com/tomcast/tomcast/replica"
	"github.com/tomcast/tomcast/tomcast"
)

func TestFeed_ContinuesReadAndMarksRefusals(t *testing.T) {
	runSessions(t, func(c sessionCluster) {
		c.addSession("a", time.Hour)
		index, err := c.Replica(2).ReadWithIndex(c.Context(), func(*sessionStore) {})
		c.check.RequireNoError(err)
		c.addSession("b", time.Hour)
		_, err = c.Replica(3).Submit(c.Context(), logoutCommand, "unknown")
		c.check.RequireErrorIs(err, errNoSession)
		c.check.RequireNoError(c.Replica(2).Node().Checkpoint(c.Context()))
		c.Restart(2) // only its snapshot now says that index 3 was refused
		time.AfterFunc(time.Second, func() { c.addSession("c", time.Hour) })

		var lines []string
		for event, err := range c.Replica(2).Feed(c.check.ContextWithTimeout(2*time.Second), index) {
			if err != nil {
				c.check.AssertErrorIs(err, context.DeadlineExceeded)
				break
			}
			token, _ := logoutCommand.Match(event)
			if command, isLogin := loginCommand.Match(event); isLogin {
				token = command.Token
			}
			lines = append(lines, fmt.Sprint(event.Index, " ", event.Name, " ", token, " ", event.Sender, " ", event.Refused))
		}
		c.check.AssertEqual("the feed", strings.Join(lines, ", "), "2 login b 1 false, 3 logout unknown 3 true, 4 login c 1 false")
	})
}

func TestFeed_ReportsCompactedIndex(t *testing.T) {
	runCluster(t, 1, func(c cluster) {
		r := c.startReplica(1)
		for range 20 {
			c.submit(r, increment{Note: strings.Repeat("x", 16<<10)})
		}
		time.Sleep(5 * time.Second) // compaction runs in the background, and Resume rises until it is done
		_, err := c.readFirstEvent(r, 0)
		resume := testutil.RequireErrorAs[*tomcast.DroppedError](c, err).Resume
		c.submit(r, addOne)
		event, err := c.readFirstEvent(r, resume)
		c.RequireNoError(err)
		c.AssertEqual("the first index after Resume", event.Index, resume+1)
	})
}

func (c cluster) readFirstEvent(r *countersReplica, after uint64) (event replica.Event[increment], err error) {
	for event, err = range r.Feed(c.ctx, after) {
		break
	}
	return event, err
}
