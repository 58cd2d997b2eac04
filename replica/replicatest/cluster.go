// Package replicatest runs a group of replicas inside one test, on a fake clock, an
// in-memory network and in-memory disks.
//
// By default it also checks that the state machine is deterministic. After each command
// and timer it compares the replicas' states and results, and puts the last replica
// through a snapshot and a restore. A difference fails the test, and names the command.
package replicatest

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/nodeaccess"
	"github.com/tomcast/tomcast/internal/testutil/memcluster"
	"github.com/tomcast/tomcast/tomcast"
	"github.com/tomcast/tomcast/transport"
)

// Instance is a *replica.Replica, a *replica.Service, or a type that wraps one.
type Instance interface {
	Node() *tomcast.Node
	Close() error
}

// OpenFunc opens an instance with a new initial state. It may change config, but must
// keep the fields that are set, and must not wait for the group.
type OpenFunc[T Instance] = func(config tomcast.Config) (T, error)

// Option changes a default of [Run] or [New].
type Option func(*settings)

type settings struct {
	size                 int
	skipDeterminismCheck bool
}

// WithSize sets the number of voters, whose IDs start at 1. The default is 3.
func WithSize(size int) Option { return func(s *settings) { s.size = size } }

// WithoutDeterminismCheck turns off the comparison and the restore after each command.
func WithoutDeterminismCheck() Option { return func(s *settings) { s.skipDeterminismCheck = true } }

// Cluster is a running group. Replica, Context and Now are safe for concurrent use. The
// other methods belong to the test's goroutine, and end the test if they fail.
type Cluster[T Instance] struct {
	t             testing.TB
	environment   *memcluster.Cluster
	checker       *determinismChecker // nil if the check is off
	clocks        clocks
	isPartitioned bool

	mu    sync.Mutex // guards each node's instance
	nodes []node[T]  // by ID - 1
}

type node[T Instance] struct {
	open      OpenFunc[T]
	instance  T
	isRunning bool
}

// Run calls test in a [testing/synctest] bubble, with a healthy cluster. Timeouts and
// sleeps there take no real time. The test fails if a replica stops with an error.
func Run[T Instance](t *testing.T, open OpenFunc[T], test func(t *testing.T, cluster *Cluster[T]), options ...Option) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { test(t, New(t, open, options...)) })
}

// New is [Run] for a test that is already in a bubble. The test's cleanup closes the cluster.
func New[T Instance](t testing.TB, open OpenFunc[T], options ...Option) *Cluster[T] {
	t.Helper()
	config := settings{size: 3}
	for _, option := range options {
		option(&config)
	}
	if config.size < 1 || config.size > tomcast.MaxVoters {
		t.Fatalf("replicatest: the size is %d: expected 1 to %d", config.size, tomcast.MaxVoters)
	}
	c := &Cluster[T]{t: t, environment: memcluster.New(t), nodes: make([]node[T], config.size)}
	c.environment.Network = transport.NewMemory()
	c.environment.Peers = memcluster.Addresses(config.size)
	if !config.skipDeterminismCheck {
		c.checker = newDeterminismChecker(t, clock.ProcessID(config.size))
	}
	t.Cleanup(func() { c.Stop(c.IDs()...) })
	for i := range c.nodes {
		c.nodes[i].open = open
	}
	c.Start(c.IDs()...)
	return c
}

// IDs returns the IDs of all nodes, running or not, in ascending order.
func (c *Cluster[T]) IDs() (ids []clock.ProcessID) {
	for i := range c.nodes {
		ids = append(ids, clock.ProcessID(i+1))
	}
	return ids
}

func (c *Cluster[T]) getNode(id clock.ProcessID) *node[T] {
	c.t.Helper()
	if id < 1 || int(id) > len(c.nodes) {
		c.t.Fatalf("replicatest: the node ID is %d: expected 1 to %d", id, len(c.nodes))
	}
	return &c.nodes[id-1]
}

// Replica returns a node's latest instance, which is closed if the node is stopped.
// A restart replaces it, so call Replica again after one.
func (c *Cluster[T]) Replica(id clock.ProcessID) T {
	c.t.Helper()
	node := c.getNode(id)
	c.mu.Lock()
	defer c.mu.Unlock()
	return node.instance
}

// Context returns a context for calls that must succeed. It ends after two minutes of
// fake time, so that a call without a majority fails instead of hanging.
func (c *Cluster[T]) Context() context.Context { return c.environment.WaitContext() }

// Start opens stopped nodes on their disks. It then waits for the cluster to be healthy,
// unless the network is partitioned or a majority is stopped.
func (c *Cluster[T]) Start(ids ...clock.ProcessID) {
	c.t.Helper()
	for _, id := range ids {
		c.openNode(id)
	}
	c.waitIfAvailable()
}

func (c *Cluster[T]) openNode(id clock.ProcessID) {
	c.t.Helper()
	node := c.getNode(id)
	if node.isRunning {
		c.t.Fatalf("replicatest: node %d is already running", id)
	}
	config := c.environment.Config(id)
	options := nodeaccess.GetOptions(&config)
	options.Now = func() time.Time { return c.clocks.read(id) }
	if c.checker != nil {
		options.AfterStep = c.checker.newObserver(id)
	}
	instance, err := node.open(config)
	if err != nil {
		c.t.Fatalf("replicatest: opening node %d: %v", id, err)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	node.instance = instance
	node.isRunning = true
}

// Stop closes nodes cleanly. It skips those that are stopped.
func (c *Cluster[T]) Stop(ids ...clock.ProcessID) {
	c.t.Helper()
	for _, instance := range c.markStopped(ids) {
		hasFailed := instance.Node().Err() != nil
		err := instance.Close()
		if err != nil && !hasFailed {
			c.t.Errorf("replicatest: closing node %d: %v", instance.Node().ID(), err)
		}
	}
}

// Crash cuts the power of nodes, all at once. Their disks keep only what was synced.
func (c *Cluster[T]) Crash(ids ...clock.ProcessID) {
	c.t.Helper()
	instances := c.markStopped(ids)
	var nodes []*tomcast.Node
	for _, instance := range instances {
		nodes = append(nodes, instance.Node())
	}
	c.environment.Crash(nodes...)
	for _, instance := range instances {
		_ = instance.Close() // ends a wrapper's goroutines, and reports the failed disk
	}
}

// markStopped returns the instances that were running, and reports those that have failed.
func (c *Cluster[T]) markStopped(ids []clock.ProcessID) (instances []T) {
	c.t.Helper()
	for _, id := range ids {
		node := c.getNode(id)
		if !node.isRunning {
			continue
		}
		node.isRunning = false
		instances = append(instances, node.instance)
		err := node.instance.Node().Err()
		if err != nil && !errors.Is(err, tomcast.ErrClosed) {
			c.t.Errorf("replicatest: node %d has stopped: %v", id, err)
		}
	}
	return instances
}

// WaitFailed waits for a node to stop by itself, and returns the reason, which then does
// not fail the test. The node may be started again.
func (c *Cluster[T]) WaitFailed(id clock.ProcessID) error {
	c.t.Helper()
	node := c.getNode(id)
	c.environment.WaitUntil("the node fails", func() bool { return node.instance.Node().Err() != nil })
	node.isRunning = false
	_ = node.instance.Close() // reports the same failure
	return node.instance.Node().Err()
}

// Restart is Stop and then Start.
func (c *Cluster[T]) Restart(ids ...clock.ProcessID) {
	c.t.Helper()
	c.Stop(ids...)
	c.Start(ids...)
}

// Wipe is Restart on an empty disk, which the other nodes refill.
func (c *Cluster[T]) Wipe(id clock.ProcessID) {
	c.t.Helper()
	c.Stop(id)
	c.environment.Wipe(id)
	if c.checker != nil && len(c.nodes) == 1 {
		c.checker.reset() // the node begins another history
	}
	c.Start(id)
}

// Upgrade is Restart with other code, which the node uses from now on. If the versions
// have different Go types, let T be an interface, such as [Instance].
func (c *Cluster[T]) Upgrade(id clock.ProcessID, open OpenFunc[T]) {
	c.t.Helper()
	c.getNode(id).open = open
	c.Restart(id)
}

// Partition silently cuts the links between the given nodes and all others, until Heal.
func (c *Cluster[T]) Partition(ids ...clock.ProcessID) {
	c.t.Helper()
	for _, id := range ids {
		c.getNode(id)
	}
	others := slices.DeleteFunc(c.IDs(), func(id clock.ProcessID) bool { return slices.Contains(ids, id) })
	c.environment.Partition(ids, others)
	c.isPartitioned = true
}

// Heal ends every partition. It then waits for the cluster to be healthy, unless a
// majority is stopped.
func (c *Cluster[T]) Heal() {
	c.t.Helper()
	c.environment.Network.Heal()
	c.isPartitioned = false
	c.waitIfAvailable()
}

// SetDelay sets the one-way delay of every link, which is 0 at first.
func (c *Cluster[T]) SetDelay(delay time.Duration) { c.environment.Network.SetDelay(delay) }

func (c *Cluster[T]) waitIfAvailable() {
	c.t.Helper()
	running := slices.DeleteFunc(slices.Clone(c.nodes), func(node node[T]) bool { return !node.isRunning })
	if c.isPartitioned || len(running) <= len(c.nodes)/2 {
		return
	}
	isRunningUnhealthy := func(node node[T]) bool { return node.instance.Node().Err() == nil && !isHealthy(node.instance.Node()) }
	const timeout = time.Minute
	for deadline := time.Now().Add(timeout); ; time.Sleep(10 * time.Millisecond) {
		synctest.Wait()
		position := slices.IndexFunc(running, isRunningUnhealthy)
		if position < 0 {
			return
		}
		if time.Now().After(deadline) {
			status := running[position].instance.Node().Status()
			c.t.Fatalf("replicatest: node %d is not healthy after %v: %v", status.ID, timeout, status.Waiting)
		}
	}
}

func isHealthy(node *tomcast.Node) bool {
	status := node.Status()
	isHealthySelf := func(other tomcast.NodeStatus) bool { return other.ID == status.ID && other.Healthy }
	return status.Ready && slices.ContainsFunc(status.Nodes, isHealthySelf)
}
