package lock_test

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	promtestutil "github.com/prometheus/client_golang/prometheus/testutil"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"go.uber.org/zap/zaptest/observer"

	"github.com/tomcast/tomcast/internal/testutil/memcluster"
	"github.com/tomcast/tomcast/replica/lock"
)

func (c testCluster) assertMetric(gatherer prometheus.Gatherer, name string, expected float64) {
	c.Helper()
	families, err := gatherer.Gather()
	c.RequireNoError(err)
	for _, family := range families {
		if family.GetName() == name {
			metric := family.Metric[0]
			c.AssertEqual(name, metric.GetCounter().GetValue()+metric.GetGauge().GetValue(), expected)
			return
		}
	}
	c.Errorf("metric %s is missing", name)
}

// assertSummarized requires ten individual warnings and one count for the others.
func (c testCluster) assertSummarized(logs *observer.ObservedLogs, warningCount int) {
	c.Helper()
	c.AssertEqual("the number of log lines", logs.Len(), 11)
	c.AssertEqual("the number of lines that name a lock", logs.FilterFieldKey("lock").Len(), 10)
	c.AssertEqual("the number of summaries", logs.FilterField(zap.Int("count", warningCount-10)).Len(), 1)
	logs.TakeAll()
}

func TestLostLease_IsLoggedAndCountedOnce(t *testing.T) {
	runCluster(t, func(c testCluster) {
		core, logs := observer.New(zap.WarnLevel)
		clientRegistry, nodeRegistry := prometheus.NewRegistry(), prometheus.NewRegistry()
		cfg := c.Config(1)
		cfg.Peers = memcluster.Addresses(1)
		cfg.Logger = zap.New(core)
		cfg.Registerer = nodeRegistry
		node := c.openNode(cfg)
		c.RequireNoError(node.Node().WaitReady(c.ctx))
		client := c.newPausedClient(lock.Options{Owner: "slow", Logger: cfg.Logger, Registerer: clientRegistry}, node.Service, 2)
		err := client.Do(c.ctx, "x", ttl, func(ctx context.Context, _ lock.Guard) error {
			<-ctx.Done()
			c.AssertErrorIs(context.Cause(ctx), lock.ErrLost)
			time.Sleep(5 * time.Second)
			return nil
		})
		c.AssertErrorIs(err, lock.ErrLost)

		c.assertMetric(clientRegistry, "tomcast_lock_lost_total", 1)
		c.assertMetric(clientRegistry, "tomcast_lock_overrun_seconds_total", 5)
		for range 2 { // the restart replays the expiry
			c.assertMetric(nodeRegistry, "tomcast_lock_expired_total", 1)
			c.assertMetric(nodeRegistry, "tomcast_lock_held", 0)
			lines := logs.FilterField(zap.String("lock", "x"))
			c.AssertEqual("the number of warnings", lines.Len(), 2)
			c.AssertEqual("the number of warnings from the node", lines.FilterField(zap.String("owner", "slow")).Len(), 1)
			c.closeNodes(node)
			node = c.openNode(cfg)
			c.RequireNoError(node.Node().WaitReady(c.ctx))
			synctest.Wait()
		}
		problems, err := promtestutil.GatherAndLint(nodeRegistry)
		c.RequireNoError(err)
		c.AssertEqual("the lint problems", problems, "[]")
	})
}

func acquireUnrenewed(table *lock.Table, leaseCount int) {
	for i := range leaseCount {
		table.Apply(lock.Command{Op: lock.OpAcquire, Name: fmt.Sprint(i), ID: "id", TTL: ttl})
	}
}

func TestExpiryWarnings_AreSummarized(t *testing.T) {
	runCluster(t, func(c testCluster) {
		core, logs := observer.New(zap.WarnLevel)
		table := new(lock.Table)
		service := c.newLocalService(table, lock.Options{Logger: zap.New(core)})
		acquireUnrenewed(table, 100_000)
		time.Sleep(time.Minute)
		c.assertSummarized(logs, 100_000)

		acquireUnrenewed(table, 20)
		time.Sleep(ttl + time.Millisecond)
		service.Close() // before the interval ends
		c.assertSummarized(logs, 20)
	})
}

func TestLostLeaseWarnings_AreSummarized(t *testing.T) {
	runCluster(t, func(c testCluster) {
		core, logs := observer.New(zap.WarnLevel)
		client := c.newClient(lock.Options{Logger: zap.New(core)}, func(_ context.Context, command lock.Command, _ time.Duration) (lock.Status, error) {
			if command.Op == lock.OpAcquire {
				return lock.Status{Token: 1}, nil
			}
			return lock.Status{}, nil
		})
		for i := range 100 {
			c.acquireLock(client, fmt.Sprint(i))
		}
		time.Sleep(time.Minute)
		c.assertSummarized(logs, 100)
	})
}

func TestExpiry_ProceedsWhileLoggerBlocks(t *testing.T) {
	runCluster(t, func(c testCluster) {
		unblock := make(chan struct{})
		defer close(unblock)
		core, _ := observer.New(zap.WarnLevel)
		logger := zap.New(core, zap.Hooks(func(zapcore.Entry) error {
			<-unblock
			return nil
		}))
		table := new(lock.Table)
		service := c.newLocalService(table, lock.Options{Logger: logger})
		acquireUnrenewed(table, 100)
		c.acquireLock(service.Client, "99")
		service.Close()
	})
}
