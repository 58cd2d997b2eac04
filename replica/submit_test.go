package replica_test

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/tomcast/tomcast/internal/testutil/memcluster"
	"github.com/tomcast/tomcast/replica"
	"github.com/tomcast/tomcast/tomcast"
)

func TestSubmit_ReturnsEachCallersOwnResult(t *testing.T) {
	runCluster(t, 3, func(c cluster) {
		const callerCount = 60
		r1, r2, r3 := c.startReplicas()
		counts := make([]int, callerCount)
		var callers sync.WaitGroup
		for i := range counts {
			callers.Go(func() {
				name := fmt.Sprint(i)
				result, err := []*countersReplica{r1, r2, r3}[i%3].Submit(c.ctx, increment{Amounts: map[string]int{"n": 1, name: 1}})
				counts[i] = result["n"]
				if err != nil || result[name] != 1 || len(result) != counts[i]+1 {
					c.Errorf("caller %d got %v, %v", i, result, err)
				}
			})
		}
		callers.Wait()
		slices.Sort(counts)
		for i, count := range counts {
			c.AssertEqual("a sorted result", count, i+1)
		}
		c.assertCount(callerCount, r1, r2, r3)
	})
}

func TestSubmitOnce_ReturnsFirstResultEverywhereAndAfterRestart(t *testing.T) {
	runCluster(t, 3, func(c cluster) {
		key := tomcast.Key{Name: "k"}
		command := increment{Amounts: map[string]int{"n": 1, "x": 2, "y": 3, "z": 4}}
		retryAt := func(replicas ...*countersReplica) {
			c.Helper()
			for _, r := range replicas {
				result, err := r.SubmitOnce(c.ctx, key, command)
				c.RequireNoError(err)
				c.AssertEqual("the result", result, command.Amounts)
				c.submit(r, addOne)
			}
		}
		r1, r2, r3 := c.startReplicas()
		retryAt(r1, r2, r3)
		c.RequireNoError(r1.Node().Checkpoint(c.ctx))
		c.closeReplicas(r1, r2, r3)
		c.Wipe(3)

		r1, r2, r3 = c.startReplicas()
		retryAt(r1, r2, r3)
		c.assertCount(7, r1, r2, r3)
		c.RequireNoError(r1.ReadStale(func(state *counters) { c.AssertEqual("the number of restores", state.restoreCount, 1) }))
		_, err := r2.SubmitOnce(c.ctx, key, addOne)
		c.AssertErrorIs(err, tomcast.ErrKeyConflict)
	})
}

func TestSend_KeepsOrder(t *testing.T) {
	runCluster(t, 3, func(c cluster) {
		r1, _, _ := c.startReplicas()
		var sent []replica.Pending[map[string]int]
		for range 100 {
			pending, err := r1.Send(c.ctx, addOne)
			c.RequireNoError(err)
			sent = append(sent, pending)
		}
		for i, pending := range sent {
			result, err := pending.Wait(c.ctx)
			c.RequireNoError(err)
			c.AssertEqual("the count", result["n"], i+1)
		}
	})
}

func TestWait_ResultSkippedBySnapshotIsAvailableOnlyByKey(t *testing.T) {
	runCluster(t, 3, func(c cluster) {
		r1, _, r3 := c.startReplicas()
		c.submit(r3, addOne)
		// Replica 3 can send its commands, but receives no acknowledgement.
		c.Network.CutOneWay(memcluster.Address(1), memcluster.Address(3))
		c.Network.CutOneWay(memcluster.Address(2), memcluster.Address(3))
		pending, err := r3.Send(c.ctx, addOne)
		c.RequireNoError(err)
		var keyedCaller sync.WaitGroup
		keyedCaller.Go(func() {
			result, err := r3.SubmitOnce(c.ctx, tomcast.Key{Name: "k"}, addOne)
			c.AssertNoError(err)
			c.AssertEqual("the keyed command's count", result["n"], 3)
		})
		c.WaitUntil("replica 1 applies both commands", func() bool { return r1.Node().Status().Applied == 3 })
		c.WaitUntil("replica 1 compacts its log", func() bool {
			c.submit(r1, increment{Note: strings.Repeat("x", 32<<10)})
			return r1.Node().Status().Dropped > 10
		})
		c.Network.Heal()
		_, err = pending.Wait(c.ctx)
		c.AssertErrorIs(err, tomcast.ErrResultUnavailable)
		keyedCaller.Wait()
		c.assertCount(3, r1, r3)
	})
}

// directory returns results that point to their parents, or into their own slice.
type directory struct{ CommandCount int }

type directoryNode struct {
	Parent   *directoryNode
	Children []directoryNode
}

func (d *directory) Apply(returnChild bool) *directoryNode {
	d.CommandCount++
	root := &directoryNode{Children: make([]directoryNode, 1)}
	root.Children[0].Parent = root
	if returnChild {
		return &root.Children[0]
	}
	return root
}

func TestSubmitOnce_CyclicOrUnencodableResultStopsNoReplica(t *testing.T) {
	runCluster(t, 2, func(c cluster) {
		r1 := openReplica(c, c.Config(1), new(directory))
		r2 := openReplica(c, c.Config(2), new(directory))
		for _, r := range []*replica.Replica[directory, bool, *directoryNode]{r1, r2} {
			_, err := r.SubmitOnce(c.ctx, tomcast.Key{Name: "child"}, true)
			c.AssertErrorIs(err, tomcast.ErrResultUnavailable, replica.ErrType)
			root, err := r.SubmitOnce(c.ctx, tomcast.Key{Name: "root"}, false)
			c.RequireNoError(err)
			c.AssertEqual("whether the child points to its parent", root.Children[0].Parent == root, true)
		}
		c.RequireNoError(r2.Read(c.ctx, func(d *directory) { c.AssertEqual("the number of applied commands", d.CommandCount, 2) }))
	})
}
