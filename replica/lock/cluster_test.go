package lock_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tomcast/tomcast/internal/testutil/memcluster"
	"github.com/tomcast/tomcast/replica/lock"
	"github.com/tomcast/tomcast/tomcast"
)

// ttl outlasts a view change.
const ttl = 3 * time.Second

// testCluster has three nodes and a fake clock.
type testCluster struct {
	*memcluster.Cluster
	ctx context.Context
}

func runCluster(t *testing.T, test func(testCluster)) {
	memcluster.Run(t, 3, func(cluster *memcluster.Cluster) {
		// Gossip leaves timers running after a node has closed.
		cluster.Cleanup(func() { time.Sleep(time.Minute) })
		test(testCluster{cluster, cluster.ContextWithTimeout(10 * time.Minute)})
	})
}

func (c testCluster) openNode(cfg tomcast.Config) *lock.Node {
	c.Helper()
	node, err := lock.Open(cfg)
	c.RequireNoError(err)
	c.Cleanup(func() { node.Close() })
	return node
}

func (c testCluster) startNodes() (first, second, third *lock.Node) {
	c.Helper()
	nodes := []*lock.Node{c.openNode(c.Config(1)), c.openNode(c.Config(2)), c.openNode(c.Config(3))}
	for _, node := range nodes {
		c.RequireNoError(node.Node().WaitReady(c.ctx))
	}
	return nodes[0], nodes[1], nodes[2]
}

func (c testCluster) closeNodes(nodes ...*lock.Node) {
	c.Helper()
	for _, node := range nodes {
		c.RequireNoError(node.Close())
	}
}

func (c testCluster) acquireLock(client *lock.Client, name string) *lock.Lease {
	c.Helper()
	lease, err := client.Acquire(c.ctx, name, ttl)
	c.RequireNoError(err)
	return lease
}

type acquireResult struct {
	lease *lock.Lease
	err   error
}

// startAcquire returns once the acquire has finished or is blocked.
func (c testCluster) startAcquire(client *lock.Client, name string) <-chan acquireResult {
	result := make(chan acquireResult, 1)
	go func() {
		lease, err := client.Acquire(c.ctx, name, ttl)
		result <- acquireResult{lease, err}
	}()
	synctest.Wait()
	return result
}

func (c testCluster) requireStatus(service *lock.Service, command lock.Command, expected lock.Status) {
	c.Helper()
	status, err := service.Ask(c.ctx, command, 0)
	c.RequireNoError(err)
	if status != expected {
		c.Fatalf("%+v: the status is %+v, expected %+v", command, status, expected)
	}
}

// backendFunc lets a test intercept a client's requests.
type backendFunc func(context.Context, lock.Command, time.Duration) (lock.Status, error)

func (f backendFunc) Ask(ctx context.Context, command lock.Command, wait time.Duration) (lock.Status, error) {
	return f(ctx, command, wait)
}

func (c testCluster) newClient(options lock.Options, backend backendFunc) *lock.Client {
	client, err := lock.NewClient(backend, options)
	c.RequireNoError(err)
	c.Cleanup(client.Close)
	return client
}

// newPausedClient delays response number pausedResponse, counting from 1, by twice the
// TTL, as if the client's process were stopped.
func (c testCluster) newPausedClient(options lock.Options, service *lock.Service, pausedResponse int) *lock.Client {
	responseCount := 0
	return c.newClient(options, func(ctx context.Context, command lock.Command, wait time.Duration) (lock.Status, error) {
		status, err := service.Ask(ctx, command, wait)
		if command.Op == lock.OpRelease {
			return status, err
		}
		responseCount++
		if responseCount == pausedResponse {
			time.Sleep(2 * ttl)
		}
		return status, err
	})
}

// newLocalService serves a table that applies commands directly, without a group.
func (c testCluster) newLocalService(table *lock.Table, options lock.Options) *lock.Service {
	service, err := lock.NewService(table, func(_ context.Context, command lock.Command) error {
		table.Apply(command)
		return nil
	}, options)
	c.RequireNoError(err)
	c.Cleanup(service.Close)
	return service
}
