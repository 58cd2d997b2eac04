package lock_test

import (
	"testing"
	"time"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/testutil/memcluster"
	"github.com/tomcast/tomcast/replica/lock"
)

func TestToken_RisesWhenInMemoryGroupRestarts(t *testing.T) {
	runCluster(t, func(c testCluster) {
		var lastToken uint64
		for range 2 {
			var nodes []*lock.Node
			for id := range clock.ProcessID(3) {
				cfg := c.Config(id + 1)
				memcluster.SetInMemory(&cfg)
				nodes = append(nodes, c.openNode(cfg))
			}
			lease := c.acquireLock(nodes[0].Client, "x")
			if lease.Token() <= lastToken {
				c.Fatalf("token %d was granted after token %d", lease.Token(), lastToken)
			}
			lastToken = lease.Token()
			c.closeNodes(nodes...)
			time.Sleep(time.Millisecond) // a restart takes no time on the fake clock
		}
	})
}
