package replica_test

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"slices"
	"testing"

	"github.com/tomcast/tomcast/tomcast"
)

// customSum is a [replica.Snapshotter] whose Write waits until allowWrite is closed.
type customSum struct {
	sum        int64
	allowWrite chan struct{}
}

func (s *customSum) Apply(amount int64) int64 {
	s.sum += amount
	return s.sum
}

func (s *customSum) Snapshot() (tomcast.Snapshot, error) {
	sum := s.sum
	return tomcast.Snapshot{Write: func(writer io.Writer) error {
		if sum != 0 { // Open may write the initial state
			<-s.allowWrite
		}
		return binary.Write(writer, binary.BigEndian, sum)
	}}, nil
}

func (s *customSum) Restore(reader io.Reader) error {
	return binary.Read(reader, binary.BigEndian, &s.sum)
}

func TestSnapshotter_WritesWhileCommandsContinue(t *testing.T) {
	runCluster(t, 1, func(c cluster) {
		assertSum := func(expected int64) func(int64, error) {
			return func(sum int64, err error) {
				c.Helper()
				c.AssertNoError(err)
				c.AssertEqual("the sum", sum, expected)
			}
		}
		allowWrite := make(chan struct{})
		key := tomcast.Key{Name: "k"}
		r := openReplica(c, c.Config(1), &customSum{allowWrite: allowWrite})
		assertSum(1)(r.SubmitOnce(c.ctx, key, 1))
		c.AssertErrorIs(r.Node().Checkpoint(c.newShortContext()), context.DeadlineExceeded)
		assertSum(11)(r.Submit(c.ctx, 10))
		close(allowWrite)
		c.WaitUntil("the snapshot is stored", func() bool { return r.Node().Status().SnapshotIndex == 1 })
		c.closeReplicas(r)

		r = openReplica(c, c.Config(1), &customSum{sum: -1000, allowWrite: allowWrite}) // the restore must replace this
		assertSum(1)(r.SubmitOnce(c.ctx, key, 1))
		assertSum(111)(r.Submit(c.ctx, 100))
	})
}

// compareStates takes a snapshot everywhere, and returns r's comparison with two peers.
func (c cluster) compareStates(r *countersReplica) (check *tomcast.StateCheck) {
	c.Helper()
	c.RequireNoError(r.Node().Checkpoint(c.ctx))
	c.WaitUntil("the states are compared", func() bool {
		status := r.Node().Status()
		check = status.StateCheck
		return check != nil && check.Index == status.Index && len(check.Same)+len(check.Differ) == 2
	})
	return check
}

func TestStateCheck_IgnoresMapOrderAndRestores(t *testing.T) {
	runCluster(t, 3, func(c cluster) {
		r1, r2, r3 := c.startReplicas()
		addMany := increment{Amounts: map[string]int{}}
		for i := range 200 {
			addMany.Amounts[fmt.Sprint(i)] = i
		}
		c.submit(r1, addMany)
		c.compareStates(r1)
		c.closeReplicas(r2)
		r2 = c.startReplica(2) // it receives the snapshot's view again, and must not apply it twice
		c.submit(r2, addOne)
		c.assertCount(1, r1, r2, r3)
		c.AssertEqual("the replicas that differ", c.compareStates(r2).Differ, "[]")
		c.RequireNoError(r2.ReadStale(func(state *counters) {
			if state.restoreCount != 1 || len(state.Epochs) < 2 || !slices.IsSorted(state.Epochs) {
				c.Errorf("%d restores, epochs %v", state.restoreCount, state.Epochs)
			}
		}))
	})
}

func TestStateCheck_StopsDivergedReplica(t *testing.T) {
	runCluster(t, 3, func(c cluster) {
		faulty := newCounters()
		faulty.onApply = func(increment) { faulty.Counts["n"]++ }
		r1 := c.startReplica(1)
		c.startReplica(2)
		r3 := openReplica(c, c.Config(3), faulty)
		c.submit(r3, addOne)
		c.RequireNoError(r1.Node().Checkpoint(c.ctx))
		c.requireStopped(r3.Node(), tomcast.ErrDiverged, "index 1")
		c.AssertErrorIs(r3.ReadStale(func(*counters) {}), tomcast.ErrDiverged)
		c.submit(r1, addOne)
	})
}
