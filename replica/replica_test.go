package replica_test

import (
	"io"
	"testing"

	"github.com/tomcast/tomcast/internal/testutil"
	"github.com/tomcast/tomcast/internal/testutil/memcluster"
	"github.com/tomcast/tomcast/replica"
	"github.com/tomcast/tomcast/tomcast"
)

// noopMachine has the command and result types C and R, and no state.
type noopMachine[C, R any] struct{}

func (*noopMachine[C, R]) Apply(C) (result R) { return result }

type channelState struct {
	noopMachine[int, int] `replica:"-"`
	Out                   chan int
}

type restoreOnlyState struct{ noopMachine[int, int] }

func (*restoreOnlyState) Restore(io.Reader) error { return nil }

func TestOpen_RefusesInvalidTypesAndConfig(t *testing.T) {
	assertRefused := func(cause error, text string) func(io.Closer, error) {
		return func(_ io.Closer, err error) {
			t.Helper()
			testutil.AssertErrorIs(t, err, cause)
			testutil.AssertContains(t, err, text)
		}
	}
	type taggedCommand struct {
		Body string `replica:"body,omitempty"`
	}
	var config tomcast.Config
	assertRefused(replica.ErrType, "channelState.Out is a chan")(replica.Open(config, new(channelState)))
	assertRefused(replica.ErrType, "customSum.sum is unexported")(replica.Open(config, new(noopMachine[customSum, int])))
	assertRefused(replica.ErrType, "taggedCommand.Body has the tag")(replica.Open(config, new(noopMachine[taggedCommand, int])))
	assertRefused(replica.ErrType, "error is an interface")(replica.Open(config, new(noopMachine[int, error])))
	assertRefused(replica.ErrType, "one of Snapshot and Restore")(replica.Open(config, new(restoreOnlyState)))
	assertRefused(tomcast.ErrConfig, "nil")(replica.Open(config, (*counters)(nil)))
	for field, config := range map[string]tomcast.Config{
		"ID":         {},
		"Applied":    {Applied: 1},
		"AcceptGaps": {AcceptGaps: true},
		"Restore":    {Restore: func(io.Reader) error { return nil }},
	} {
		assertRefused(tomcast.ErrConfig, field)(replica.Open(config, newCounters()))
	}
}

func TestRead_IsLinearizableOrFails(t *testing.T) {
	runCluster(t, 3, func(c cluster) {
		r1, _, r3 := c.startReplicas()
		c.submit(r3, addOne)
		c.Network.Isolate(memcluster.Address(3))
		c.submit(r1, addOne)

		err := r3.Read(c.newShortContext(), func(*counters) { c.Error("Read ran in a minority") })
		c.AssertErrorIs(err, tomcast.ErrNoView)
		_, err = r3.Submit(c.newShortContext(), addOne)
		c.AssertErrorIs(err, tomcast.ErrNotSent)
		c.RequireNoError(r3.ReadStale(func(state *counters) { c.AssertEqual("the stale count", state.Counts["n"], 1) }))

		c.Network.Heal()
		c.assertCount(2, r3)
	})
}

func TestApply_PanicStopsReplicaUntilCodeIsFixed(t *testing.T) {
	runCluster(t, 3, func(c cluster) {
		faulty := newCounters()
		faulty.onApply = func(command increment) { _ = command.Note[0] }
		r1 := c.startReplica(1)
		c.startReplica(2)
		r3 := openReplica(c, c.Config(3), faulty)
		c.submit(r3, increment{Note: "not empty"})

		_, err := r3.Submit(c.ctx, addOne)
		c.AssertErrorIs(err, tomcast.ErrOutcomeUnknown)
		c.requireStopped(r3.Node(), tomcast.ErrApplication, "index 2")
		c.AssertErrorIs(r3.ReadStale(func(*counters) {}), tomcast.ErrApplication)

		c.submit(r1, addOne)
		r3.Close()
		c.assertCount(2, c.startReplica(3))
	})
}

func TestCallbacks_CallsSucceedOrFailWithoutDeadlock(t *testing.T) {
	runCluster(t, 3, func(c cluster) {
		var r3 *countersReplica
		var errorsInApply []error
		state := newCounters()
		state.onApply = func(command increment) {
			if command.Note != "call the replica" {
				return
			}
			_, sendErr := r3.Send(c.ctx, addOne)
			c.AssertNoError(sendErr)
			_, submitErr := r3.Submit(c.ctx, addOne)
			_, versionErr := r3.Submit(c.ctx, increment{Version: 1})
			errorsInApply = []error{submitErr, versionErr, r3.Read(c.ctx, func(*counters) {}), r3.ReadStale(func(*counters) {})}
		}
		var viewCount int
		var countsInDeliver []int
		config := c.Config(3)
		config.AppVersion = 1
		config.OnView = func(tomcast.View) { viewCount++ }
		config.Deliver = func(tomcast.Message) {
			c.AssertNoError(r3.ReadStale(func(state *counters) { countsInDeliver = append(countsInDeliver, state.Counts["n"]) }))
		}
		c.startReplica(1)
		c.startReplica(2)
		r3 = openReplica(c, config, state)
		c.submit(r3, increment{Note: "call the replica"})
		c.submit(r3, addOne)
		c.closeReplicas(r3)

		c.AssertEqual("the number of errors in Apply", len(errorsInApply), 4)
		for _, err := range errorsInApply {
			c.AssertErrorIs(err, tomcast.ErrInCallback)
		}
		c.AssertEqual("the counts read in Deliver", countsInDeliver, "[0 1 2 3]")
		c.AssertEqual("whether OnView ran", viewCount > 0, true)
	})
}

func TestNode_RefusesRawMessages(t *testing.T) {
	runCluster(t, 3, func(c cluster) {
		r1, r2, r3 := c.startReplicas()
		payload := []byte("not a command")
		_, sendErr := r1.Node().Send(c.ctx, payload)
		_, multicastErr := r1.Node().Multicast(c.ctx, payload)
		_, batchErr := r1.Node().MulticastBatch(c.ctx, tomcast.Key{Name: "k"}, payload)
		for _, err := range []error{sendErr, multicastErr, batchErr} {
			c.AssertErrorIs(err, tomcast.ErrNotSent)
		}
		c.submit(r1, addOne)
		c.assertCount(1, r1, r2, r3)
	})
}

// Skipping the messages instead would let a snapshot drop them.
func TestOpen_StopsAtMessageOfBareNode(t *testing.T) {
	runCluster(t, 1, func(c cluster) {
		config := c.Config(1)
		config.Application = "replica" // under another name, Open would refuse the directory
		node, err := tomcast.Open(config)
		c.RequireNoError(err)
		_, err = node.Multicast(c.ctx, []byte("not a command"))
		c.RequireNoError(err)
		c.RequireNoError(node.Close())
		c.requireStopped(c.startReplica(1).Node(), replica.ErrUndecodable, "index 1")
	})
}
