package replica_test

import (
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/testutil/memcluster"
	"github.com/tomcast/tomcast/tomcast"
)

// Replicas that differ must not answer, and the check must not be an outage of its own.

// triggerBug adds 1 at a correct replica, and more at one from newFaultyCounters.
var triggerBug = increment{Amounts: addOne.Amounts, Note: "bug"}

// addPadding changes no count, and makes a snapshot due.
var addPadding = increment{Note: strings.Repeat("x", 70<<10)}

func newFaultyCounters(excess int) *counters {
	state := newCounters()
	state.onApply = func(command increment) {
		if command.Note == triggerBug.Note {
			state.Counts["n"] += excess
		}
	}
	return state
}

func (c cluster) startFaultyReplica(id clock.ProcessID, excess int) *countersReplica {
	c.Helper()
	return openReplica(c, c.Config(id), newFaultyCounters(excess))
}

// requireDiverged waits until each replica stops with ErrDiverged, and closes it.
func (c cluster) requireDiverged(replicas ...*countersReplica) {
	c.Helper()
	for _, r := range replicas {
		c.requireStopped(r.Node(), tomcast.ErrDiverged, "index")
		c.assertNoAnswers(r, tomcast.ErrDiverged)
		c.closeReplicas(r)
	}
}

func (c cluster) assertNoAnswers(r *countersReplica, cause error) {
	c.Helper()
	read := func(state *counters) { c.Errorf("replica %d answered with %v", r.Node().ID(), state.Counts) }
	c.AssertErrorIs(r.ReadStale(read), cause)
	c.AssertErrorIs(r.Read(c.ContextWithTimeout(100*time.Millisecond), read), cause)
	_, err := r.Submit(c.ContextWithTimeout(100*time.Millisecond), addOne)
	c.AssertErrorIs(err, tomcast.ErrNotSent, cause)
}

func TestDivergence_IsFoundWithinFiveSecondsOnQuietGroup(t *testing.T) {
	for faultyID := clock.ProcessID(1); faultyID <= 3; faultyID++ {
		runCluster(t, 3, func(c cluster) {
			faulty := c.startFaultyReplica(faultyID, 10)
			correct := []*countersReplica{c.startReplica(faultyID%3 + 1), c.startReplica((faultyID+1)%3 + 1)}
			c.submit(correct[0], triggerBug)
			select {
			case <-faulty.Node().Done():
			case <-time.After(5 * time.Second):
				c.Fatalf("replica %d still runs after 5s", faultyID)
			}
			c.requireDiverged(faulty)
			c.assertCount(1, correct...)
		})
	}
}

func TestDivergence_WithoutMajorityStopsAllUntilRecoverNamesWinner(t *testing.T) {
	for name, command := range map[string]increment{"at a state check": {}, "at a snapshot": addPadding} {
		t.Run(name, func(t *testing.T) {
			runCluster(t, 3, func(c cluster) {
				c.UseDirectories()
				r1, r2, r3 := c.startFaultyReplica(1, 10), c.startFaultyReplica(2, 20), c.startFaultyReplica(3, 30)
				c.submit(r1, triggerBug)
				_, err := r1.Send(c.ctx, command)
				c.RequireNoError(err)
				c.requireDiverged(r1, r2, r3)

				_, err = tomcast.Recover(c.Directory(2))
				c.RequireNoError(err)
				c.Wipe(1, 3)
				// Replicas 1 and 3 would compute 11 and 31 from the log.
				r1, r2, r3 = c.startFaultyReplica(1, 10), c.startFaultyReplica(2, 20), c.startFaultyReplica(3, 30)
				c.assertCount(21, r1, r2, r3)
				c.submit(r3, addOne)
				c.AssertEqual("the replicas that differ", c.compareStates(r1).Differ, "[]")
			})
		})
	}
}

func (c cluster) getDisputedMetric(registry *prometheus.Registry) float64 {
	c.Helper()
	families, err := registry.Gather()
	c.RequireNoError(err)
	for _, family := range families {
		if family.GetName() == "tomcast_state_disputed" {
			return family.Metric[0].GetGauge().GetValue()
		}
	}
	c.Fatal("tomcast_state_disputed is missing")
	return 0
}

func TestDivergence_DisputeWithholdsAnswersUntilThirdVoterDecides(t *testing.T) {
	runCluster(t, 3, func(c cluster) {
		registry := prometheus.NewRegistry()
		config := c.Config(1)
		config.Registerer = registry
		r1, r2, r3 := openReplica(c, config, newCounters()), c.startFaultyReplica(2, 10), c.startReplica(3)
		c.submit(r3, addOne)
		c.closeReplicas(r3)
		c.submit(r1, triggerBug)
		for _, r := range []*countersReplica{r1, r2} {
			c.WaitUntil("the state is disputed", func() bool { return r.Node().Status().Disputed })
			c.AssertEqual("Waiting.Code", r.Node().Status().Waiting.Code, "state_disputed")
			c.assertNoAnswers(r, tomcast.ErrDisputed)
			c.AssertErrorIs(r.Node().WaitApplied(c.ContextWithTimeout(time.Millisecond), 1), tomcast.ErrDisputed)
		}
		c.AssertEqual("the metric", c.getDisputedMetric(registry), 1)

		r3 = c.startReplica(3)
		c.requireDiverged(r2)
		c.assertCount(2, r1, r3)
		c.AssertEqual("the metric after the dispute", c.getDisputedMetric(registry), 0)
	})
}

func TestDivergence_SurvivesRestartUntilCodeIsFixed(t *testing.T) {
	runCluster(t, 3, func(c cluster) {
		r1, r2, r3 := c.startReplica(1), c.startReplica(2), c.startFaultyReplica(3, 10)
		c.submit(r1, triggerBug)
		c.requireDiverged(r3)

		c.Network.Isolate(memcluster.Address(3))
		r3 = c.startFaultyReplica(3, 10)
		c.assertNoAnswers(r3, tomcast.ErrDisputed)
		c.Network.Heal()
		c.AssertErrorIs(r3.Read(c.ctx, func(*counters) { c.Error("the replica answered a read") }), tomcast.ErrDiverged)
		c.requireDiverged(r3)

		c.assertCount(1, r1, r2, c.startReplica(3))
	})
}

func TestDivergence_FixedReplicaIgnoresUncomparedSnapshots(t *testing.T) {
	runCluster(t, 3, func(c cluster) {
		config := c.Config(3)
		config.AppVersion = 2 // so that no snapshot of this run is compared
		r1, r2, r3 := c.startReplica(1), c.startReplica(2), openReplica(c, config, newFaultyCounters(10))
		c.submit(r3, triggerBug)
		for range 4 { // enough to compact the log, if these snapshots were trusted
			c.submit(r3, addPadding)
			c.RequireNoError(r3.Node().Checkpoint(c.ctx))
		}
		c.closeReplicas(r3)
		r3 = c.startReplica(3) // the code is fixed, but the snapshot is wrong
		c.submit(r1, addOne)
		c.requireDiverged(r3)

		r3 = c.startReplica(3)
		c.assertCount(2, r1, r2, r3)
		c.AssertEqual("the replicas that differ", c.compareStates(r3).Differ, "[]")
	})
}

func TestDivergence_CopyOfWrongStateDoesNotOutvoteCorrectReplica(t *testing.T) {
	for name, isWiped := range map[string]bool{"behind": false, "wiped": true} {
		t.Run(name, func(t *testing.T) {
			runCluster(t, 3, func(c cluster) {
				r1, r2, r3 := c.startReplica(1), c.startFaultyReplica(2, 10), c.startReplica(3)
				c.submit(r3, addOne)
				c.closeReplicas(r3)
				if isWiped {
					c.Wipe(3)
				}
				c.submit(r1, triggerBug)
				for range 6 { // Send still queues during the dispute
					_, err := r1.Send(c.ctx, addPadding)
					c.RequireNoError(err)
					time.Sleep(50 * time.Millisecond)
				}
				c.Partition([]clock.ProcessID{1}, []clock.ProcessID{3}) // so that replica 2 is the donor
				r3 = c.startReplica(3)
				c.WaitUntil("replica 3 catches up", func() bool { return r3.Node().AppliedIndex() == 8 })
				c.Network.Heal()
				c.requireDiverged(r2)
				c.assertCount(2, r1, r3)
			})
		})
	}
}

func TestDivergence_NonVotersDoNotCount(t *testing.T) {
	runCluster(t, 1, func(c cluster) {
		voter := c.startReplica(1)
		var nonVoters []*countersReplica
		for _, id := range []clock.ProcessID{2, 3} {
			config := c.Config(id)
			config.NonVoter = true
			nonVoters = append(nonVoters, openReplica(c, config, newFaultyCounters(10)))
		}
		c.assertCount(0, nonVoters...)
		c.submit(voter, triggerBug)
		c.requireDiverged(nonVoters...)
		c.AssertEqual("Disputed at the voter", voter.Node().Status().Disputed, false)
		c.assertCount(1, voter)
	})
}

// limitedCounters is counters with one more field.
type limitedCounters struct {
	Counts map[string]int
	Epochs []uint64
	Limit  int
}

func (c *limitedCounters) Apply(command increment) map[string]int {
	return (&counters{Counts: c.Counts}).Apply(command)
}

func (c *limitedCounters) ApplyView(view tomcast.View) { c.Epochs = append(c.Epochs, view.Epoch) }

func TestStateCheck_SkipsReplicaWithAddedField(t *testing.T) {
	runCluster(t, 3, func(c cluster) {
		r1, _, r3 := c.startReplicas()
		c.submit(r3, addOne)
		c.closeReplicas(r3)
		upgraded := openReplica(c, c.Config(3), &limitedCounters{Counts: map[string]int{}, Limit: 7})
		c.RequireNoError(upgraded.Node().Checkpoint(c.ctx))
		time.Sleep(time.Second)
		c.AssertEqual("the state check", *r1.Node().Status().StateCheck, "{1 [2] []}")
		c.RequireNoError(upgraded.Read(c.ctx, func(state *limitedCounters) {
			c.AssertEqual("the count, and the field that the stored state lacks", []int{state.Counts["n"], state.Limit}, "[1 7]")
		}))
	})
}

func (c cluster) startReplicaWithCount(id clock.ProcessID, count int) *countersReplica {
	c.Helper()
	return openReplica(c, c.Config(id), &counters{Counts: map[string]int{"n": count}})
}

func TestInitialState_DifferentOnesAreRefusedBeforeAnyAnswer(t *testing.T) {
	runCluster(t, 3, func(c cluster) {
		r1, r2, r3 := c.startReplicaWithCount(1, 100), c.startReplicaWithCount(2, 100), c.startReplicaWithCount(3, 50)
		time.Sleep(time.Second)
		for _, r := range []*countersReplica{r1, r2, r3} {
			c.RequireErrorIs(r.Read(c.ContextWithTimeout(100*time.Millisecond), func(*counters) {}), tomcast.ErrNoView)
			c.AssertEqual("Waiting.Code", r.Node().Status().Waiting.Code, "initial_states_differ")
		}
		c.closeReplicas(r3)
		c.assertCount(100, r1, r2, c.startReplicaWithCount(3, 100))
	})
}

func TestInitialState_StoredOneWinsAfterBootstrap(t *testing.T) {
	runCluster(t, 3, func(c cluster) {
		r1, r2, r3 := c.startReplicaWithCount(1, 100), c.startReplicaWithCount(2, 100), c.startReplicaWithCount(3, 100)
		c.submit(r1, increment{Amounts: map[string]int{"n": -80}})
		c.closeReplicas(r1, r2, r3)
		c.assertCount(20, c.startReplicaWithCount(1, 50), c.startReplicaWithCount(2, 50), c.startReplicaWithCount(3, 50))
	})
}

func TestInitialState_WipedReplicaGetsItFromPeers(t *testing.T) {
	runCluster(t, 3, func(c cluster) {
		r1, r2, r3 := c.startReplicaWithCount(1, 100), c.startReplicaWithCount(2, 100), c.startReplicaWithCount(3, 100)
		c.submit(r3, addOne)
		c.closeReplicas(r3)
		c.Wipe(3)
		c.assertCount(101, r1, r2, c.startReplicaWithCount(3, 50))
	})
}
