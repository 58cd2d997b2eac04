package tomcast_test

import (
	"errors"
	"io"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tomcast/tomcast/internal/testutil/memcluster"
	"github.com/tomcast/tomcast/tomcast"
)

// bareGroup is three ready voters with no load, for tests that need an idle group.
type bareGroup struct {
	*memcluster.Cluster
	nodes map[processID]*tomcast.Node
}

func runBareGroup(t *testing.T, configure option, test func(*bareGroup)) {
	memcluster.Run(t, 3, func(c *memcluster.Cluster) {
		c.Network.SetDelay(time.Millisecond)
		g := &bareGroup{c, map[processID]*tomcast.Node{}}
		defer func() {
			for _, node := range g.nodes {
				node.Close()
			}
		}()
		for id := range c.Peers {
			g.reopen(id, configure)
		}
		for _, node := range g.nodes {
			c.RequireNoError(node.WaitReady(c.WaitContext()))
		}
		test(g)
	})
}

// reopen closes the node if it is open. IDs above 3 are non-voters unless they observe.
func (g *bareGroup) reopen(id processID, options ...option) *tomcast.Node {
	if node := g.nodes[id]; node != nil {
		node.Close()
	}
	config := g.Config(id)
	for _, modify := range options {
		modify(&config)
	}
	config.NonVoter = id > 3 && !config.Observer
	node, err := tomcast.Open(config)
	g.RequireNoError(err)
	g.nodes[id] = node
	return node
}

func (g *bareGroup) multicast(id processID, payloads ...[]byte) {
	_, err := g.nodes[id].MulticastBatch(g.WaitContext(), tomcast.Key{}, payloads...)
	g.RequireNoError(err)
}

func (g *bareGroup) waitForStop(id processID) error {
	g.WaitUntil("the node stops", func() bool { return g.nodes[id].Err() != nil })
	return g.nodes[id].Err()
}

func withDeliver(deliver func(tomcast.Message)) option {
	return func(config *tomcast.Config) { config.Deliver = deliver }
}

// withSum gives a node a state that grows by step with each message. Only the initial
// state is ever restored. Its snapshots take captureTime.
func withSum(step uint64, captureTime time.Duration) option {
	return func(config *tomcast.Config) {
		var sum uint64
		config.Deliver = func(tomcast.Message) { sum += step }
		config.Restore = func(io.Reader) error { return nil }
		config.Snapshot = func() (tomcast.Snapshot, error) {
			time.Sleep(captureTime)
			captured := sum
			return tomcast.Snapshot{Write: func(io.Writer) error { return nil }, Digest: func() uint64 { return captured }}, nil
		}
	}
}

func TestReplay_IsNotSetForBatchThatPanickedEverywhere(t *testing.T) {
	runBareGroup(t, withDeliver(func(tomcast.Message) { panic("poison") }), func(g *bareGroup) {
		_, _ = g.nodes[1].MulticastBatch(g.WaitContext(), tomcast.Key{}, []byte("a"), []byte("b"))
		for id := range g.Peers {
			g.AssertErrorIs(g.waitForStop(id), tomcast.ErrApplication)
		}
		var liveCount atomic.Int64
		for id := range g.Peers {
			g.reopen(id, withDeliver(func(m tomcast.Message) {
				if !m.Replay {
					liveCount.Add(1)
				}
			}))
		}
		g.WaitUntil("both messages have their side effects", func() bool { return liveCount.Load() >= 2 })
	})
}

func TestNonVoter_StopsIfAppliedIsBeyondTheHistory(t *testing.T) {
	runBareGroup(t, withDeliver(nil), func(g *bareGroup) {
		g.reopen(4, withApplied(1000), withDeliver(func(tomcast.Message) {}))
		g.AssertErrorIs(g.waitForStop(4), tomcast.ErrBeyondHistory)
	})
}

func TestStateCheck_CoversFollowerThatJoinsIdleGroup(t *testing.T) {
	runBareGroup(t, withSum(1, 0), func(g *bareGroup) {
		g.multicast(1, nil)
		time.Sleep(time.Minute)
		wrong := g.reopen(4, asObserver, withSum(2, 20*time.Millisecond)) // it receives the majority's digest first
		g.AssertErrorIs(g.waitForStop(4), tomcast.ErrDiverged)
		g.AssertErrorIs(wrong.WaitApplied(g.WaitContext(), 1), tomcast.ErrDiverged)

		corrected := g.reopen(4, asObserver, withSum(1, 0))
		g.RequireNoError(corrected.Barrier(g.WaitContext()))
	})
}

func TestStream_IgnoresPayloadModifiedByDeliver(t *testing.T) {
	runBareGroup(t, withDeliver(func(m tomcast.Message) { m.Payload[0] ^= 1 }), func(g *bareGroup) {
		g.RequireNoError(g.reopen(4).WaitReady(g.WaitContext())) // it keeps the buffers in use
		g.RequireNoError(g.reopen(5).WaitReady(g.WaitContext()))
		g.RequireNoError(g.nodes[5].Close())
		g.multicast(1, []byte("x"))
		time.Sleep(time.Second)
		g.RequireNoError(g.reopen(5).WaitApplied(g.WaitContext(), 1))
	})
}

func TestOnView_ReachesFollowerThatResumesFromApplied(t *testing.T) {
	withVersion := func(version uint32) option { return func(config *tomcast.Config) { config.AppVersion = version } }
	runBareGroup(t, withVersion(2), func(g *bareGroup) {
		g.reopen(4, withVersion(2))
		g.multicast(4, nil)
		var gate atomic.Uint32
		g.reopen(4, withVersion(2), withApplied(1), func(config *tomcast.Config) {
			config.OnView = func(view tomcast.View) { gate.Store(view.AppVersion) }
		})
		g.WaitUntil("it has the view", func() bool { return gate.Load() == 2 })
		g.reopen(5, withVersion(1))
		g.WaitUntil("it sees the gate fall", func() bool { return gate.Load() == 1 })
	})
}

func TestExclusion_CoversMemberThatKeepsTheSendWindowFull(t *testing.T) {
	runBareGroup(t, withDeliver(nil), func(g *bareGroup) {
		g.reopen(3, withDeliver(func(tomcast.Message) { time.Sleep(2 * time.Second) }))
		g.WaitUntil("there are three members", func() bool { return len(g.nodes[1].Status().View.Members) == 3 && g.nodes[3].Ready() })
		g.multicast(1, make([]byte, 5<<20))
		startedAt := time.Now()
		g.multicast(1, nil)
		if waited := time.Since(startedAt); waited > 40*time.Millisecond {
			g.Errorf("the next send waited for %v of simulated time", waited)
		}
	})
}

func TestWaitApplied_FailsForMessageThatRecoveryLost(t *testing.T) {
	runBareGroup(t, withDeliver(nil), func(g *bareGroup) {
		g.multicast(1, nil)
		g.RequireNoError(errors.Join(g.nodes[2].Close(), g.nodes[3].Close()))
		survivor := g.nodes[1]
		g.WaitUntil("it is recovered", func() bool { return survivor.Recover() == nil })
		g.multicast(1, nil)
		g.AssertNoError(survivor.WaitApplied(g.WaitContext(), 1))
		g.AssertErrorIs(survivor.WaitApplied(g.WaitContext(), 2), tomcast.ErrBeyondHistory)
		g.AssertNoError(survivor.WaitApplied(g.WaitContext(), survivor.AppliedIndex()))
	})
}
