package lock_test

import (
	"bytes"
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/testutil"
	"github.com/tomcast/tomcast/internal/testutil/memcluster"
	"github.com/tomcast/tomcast/replica/lock"
	"github.com/tomcast/tomcast/tomcast"
)

func TestApplyView_StartsTokensAtBootstrapTime(t *testing.T) {
	for name, test := range map[string]struct {
		bootstrapped  time.Time
		expectedFirst uint64
	}{
		"bootstrap time":         {time.UnixMicro(1_800_000_000_000_000), 1_800_000_000_000_001},
		"group of first release": {time.Time{}, 1},
		"clock before 1970":      {time.UnixMicro(-5), 1},
	} {
		t.Run(name, func(t *testing.T) {
			table := new(lock.Table)
			for i := range uint64(3) {
				// Neither a later view nor a restore may change the sequence or end a lease.
				table.ApplyView(tomcast.View{Epoch: i + 1, Bootstrapped: test.bootstrapped})
				table.Apply(lock.Command{Op: lock.OpTry, Name: fmt.Sprint(i), ID: "id", TTL: ttl})
				testutil.AssertEqual(t, "the new token", table.Info(fmt.Sprint(i)).Token, test.expectedFirst+i)
				testutil.AssertEqual(t, "the first token", table.Info("0").Token, test.expectedFirst)
				encoded, _ := table.MarshalBinary()
				table = new(lock.Table)
				testutil.RequireNoError(t, table.UnmarshalBinary(encoded))
			}
		})
	}
}

func TestToken_RisesThroughWipesAndRestarts(t *testing.T) {
	runCluster(t, func(c testCluster) {
		nodes := make([]*lock.Node, 3)
		nodes[0], nodes[1], nodes[2] = c.startNodes()
		var lastToken uint64
		for i := range nodes {
			lease := c.acquireLock(nodes[(i+1)%3].Client, "x")
			if lease.Token() <= lastToken {
				c.Fatalf("token %d was granted after token %d", lease.Token(), lastToken)
			}
			lastToken = lease.Token()
			c.RequireNoError(nodes[i].Node().Checkpoint(c.ctx))
			id := clock.ProcessID(i + 1)
			c.Network.Crash(memcluster.Address(id))
			_ = nodes[i].Close()
			c.Wipe(id)
			nodes[i] = c.openNode(c.Config(id))
			c.RequireNoError(nodes[i].Node().WaitReady(c.ctx))
			time.Sleep(ttl)
			c.RequireNoError(lease.Release(c.ctx))
		}
		c.closeNodes(nodes...)
		restarted, _, _ := c.startNodes()
		c.AssertEqual("the token after the restart", c.acquireLock(restarted.Client, "x").Token(), lastToken+1)
	})
}

func TestToken_RisesThroughRecoveriesFromOneBackup(t *testing.T) {
	runCluster(t, func(c testCluster) {
		c.UseDirectories()
		first, second, third := c.startNodes()
		_, err := first.Ask(c.ctx, lock.Command{Op: lock.OpAcquire, Name: "old", ID: "old", TTL: lock.MaxTTL}, 0)
		c.RequireNoError(err)
		var backup bytes.Buffer
		_, err = first.Node().Backup(&backup)
		c.RequireNoError(err)
		c.RequireNoError(c.acquireLock(second.Client, "x").Release(c.ctx))
		lastToken := c.acquireLock(second.Client, "x").Token() // the backup lacks this grant
		c.closeNodes(first, second, third)
		time.Sleep(time.Second) // the fake clock has not advanced during the grants

		for round := range 2 {
			cfg := c.Config(1)
			cfg.Dir = fmt.Sprint(cfg.Dir, "-", round)
			cfg.Timeout = 5 * time.Second
			_, err := tomcast.Restore(cfg.Dir, 0, bytes.NewReader(backup.Bytes()))
			c.RequireNoError(err)
			_, err = tomcast.Recover(cfg.Dir)
			c.RequireNoError(err)
			recoveredAt := time.Now()
			recovered := c.openNode(cfg)

			c.requireStatus(recovered.Service, lock.Command{Op: lock.OpRenew, Name: "old", ID: "old"}, lock.Status{})
			_, err = recovered.TryAcquire(c.ctx, "x", ttl)
			c.RequireErrorIs(err, lock.ErrBusy)
			lease, err := recovered.Acquire(c.ctx, "x", lock.MaxTTL)
			c.RequireNoError(err)
			if lease.Token() <= lastToken || time.Since(recoveredAt) < lock.MaxTTL {
				c.Fatalf("token %d was granted after token %d, %v after the recovery", lease.Token(), lastToken, time.Since(recoveredAt))
			}
			lastToken = lease.Token()

			stale := c.openNode(c.Config(2))
			_, err = stale.TryAcquire(c.ContextWithTimeout(ttl), "y", ttl)
			c.RequireErrorIs(err, context.DeadlineExceeded)
			_ = stale.Close()
			c.closeNodes(recovered)
			synctest.Wait()
		}
	})
}
