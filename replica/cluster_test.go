package replica_test

import (
	"context"
	"fmt"
	"io"
	"testing"
	"time"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/testutil/memcluster"
	"github.com/tomcast/tomcast/replica"
	"github.com/tomcast/tomcast/tomcast"
)

// cluster is a test cluster of replicas, on a fake clock.
type cluster struct {
	*memcluster.Cluster
	ctx context.Context
}

func runCluster(t *testing.T, size int, test func(cluster)) {
	memcluster.Run(t, size, func(c *memcluster.Cluster) { test(cluster{Cluster: c, ctx: c.WaitContext()}) })
}

// newShortContext returns the context of a call that is expected to time out.
func (c cluster) newShortContext() context.Context { return c.ContextWithTimeout(3 * time.Second) }

func openReplica[S, C, R any, M interface {
	*S
	replica.Machine[C, R]
}](c cluster, config tomcast.Config, state M) *replica.Replica[S, C, R] {
	c.Helper()
	config.SnapshotBytes = 64 << 10
	r, err := replica.Open(config, state)
	c.RequireNoError(err)
	c.Cleanup(func() { r.Close() })
	return r
}

func (c cluster) closeReplicas(replicas ...io.Closer) {
	c.Helper()
	for _, r := range replicas {
		c.RequireNoError(r.Close())
	}
}

// requireStopped waits until node stops, with an error that matches cause and contains text.
func (c cluster) requireStopped(node *tomcast.Node, cause error, text string) {
	c.Helper()
	c.WaitUntil("the node stops", func() bool { return node.Err() != nil })
	c.RequireErrorIs(node.Err(), cause)
	c.RequireContains(node.Err().Error(), text)
}

// counters is the state machine of most tests.
type counters struct {
	Counts map[string]int
	Epochs []uint64

	restoreCount int             `replica:"-"`
	onApply      func(increment) `replica:"-"`
}

type increment struct {
	Amounts map[string]int
	Note    string
	Version uint32
}

func (i increment) MinVersion() uint32 { return i.Version }

func (c *counters) Apply(command increment) map[string]int {
	if c.onApply != nil {
		c.onApply(command)
	}
	for name, amount := range command.Amounts {
		c.Counts[name] += amount
	}
	return c.Counts
}

func (c *counters) ApplyView(view tomcast.View) { c.Epochs = append(c.Epochs, view.Epoch) }
func (c *counters) AfterRestore()               { c.restoreCount++ }

type countersReplica = replica.Replica[counters, increment, map[string]int]

// addOne increments the counter "n", which assertCount reads.
var addOne = increment{Amounts: map[string]int{"n": 1}}

func newCounters() *counters { return &counters{Counts: map[string]int{}} }

func (c cluster) startReplica(id clock.ProcessID) *countersReplica {
	c.Helper()
	return openReplica(c, c.Config(id), newCounters())
}

func (c cluster) startReplicas() (r1, r2, r3 *countersReplica) {
	c.Helper()
	return c.startReplica(1), c.startReplica(2), c.startReplica(3)
}

func (c cluster) submit(r *countersReplica, command increment) {
	c.Helper()
	_, err := r.Submit(c.ctx, command)
	c.RequireNoError(err)
}

func (c cluster) assertCount(expected int, replicas ...*countersReplica) {
	c.Helper()
	for _, r := range replicas {
		var count int
		c.RequireNoError(r.Read(c.ctx, func(state *counters) { count = state.Counts["n"] }))
		c.AssertEqual(fmt.Sprint("the count at replica ", r.Node().Status().ID), count, expected)
	}
}
