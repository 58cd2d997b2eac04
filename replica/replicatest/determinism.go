package replicatest

import (
	"fmt"
	"math/bits"
	"sync"
	"testing"

	"github.com/cespare/xxhash/v2"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/nodeaccess"
)

const divergenceHint = "Apply may depend only on the stored state and the command: look for a range over a map, " +
	"time.Now, a random number, a global variable, or a `replica:\"-\"` field that AfterRestore does not rebuild"

// determinismChecker compares each step's outcome with the first one recorded for that
// step, which may be another replica's, or the same replica's before a restart.
type determinismChecker struct {
	t          testing.TB
	reloadedID clock.ProcessID

	mu        sync.Mutex
	outcomes  map[stepKey]stepOutcome
	hasFailed bool
}

// stepKey identifies a step among the replicas whose states are comparable.
type stepKey struct {
	index      uint64
	timerNanos int64
	appVersion uint32
	schema     uint64
}

type stepOutcome struct {
	id                  clock.ProcessID
	stateSum, resultSum uint64
}

func newDeterminismChecker(t testing.TB, reloadedID clock.ProcessID) *determinismChecker {
	return &determinismChecker{t: t, reloadedID: reloadedID, outcomes: map[stepKey]stepOutcome{}}
}

func (c *determinismChecker) reset() {
	c.mu.Lock()
	defer c.mu.Unlock()
	clear(c.outcomes)
}

// isSampled selects every index below 1,024, and then 512 for each doubling. A check takes
// time in proportion to the state, so checking them all would make a long test quadratic.
func isSampled(index uint64) bool { return bits.TrailingZeros64(index) >= bits.Len64(index)-10 }

// newObserver returns the AfterStep function of one run of a node.
func (c *determinismChecker) newObserver(id clock.ProcessID) func(nodeaccess.Step) {
	var previous stepKey
	return func(step nodeaccess.Step) {
		key := stepKey{index: step.Index}
		if !step.TimerTime.IsZero() {
			key.timerNanos = step.TimerTime.UnixNano()
		}
		isRepeatedTimer := key == previous
		previous = key
		if isRepeatedTimer || !isSampled(step.Index) {
			return
		}
		err := c.checkStep(id, key, step)
		if err != nil {
			c.reportOnce(fmt.Errorf("after %s at index %d, %w", step.Description, step.Index, err))
		}
	}
}

func (c *determinismChecker) checkStep(id clock.ProcessID, key stepKey, step nodeaccess.Step) error {
	digest, err := step.ComputeDigest()
	if err != nil {
		return fmt.Errorf("node %d cannot take a snapshot: %w", id, err)
	}
	key.appVersion = digest.AppVersion
	key.schema = digest.Schema
	actual := stepOutcome{id: id, stateSum: digest.Sum, resultSum: xxhash.Sum64(step.Result)}
	expected := c.loadOrStore(key, actual)
	switch {
	case actual.stateSum != expected.stateSum:
		return fmt.Errorf("the state at node %d differs from that at node %d. %s", id, expected.id, divergenceHint)
	case actual.resultSum != expected.resultSum:
		return fmt.Errorf("the result at node %d differs from that at node %d. %s", id, expected.id, divergenceHint)
	case id != c.reloadedID:
		return nil
	}
	err = step.Reload()
	if err != nil {
		return fmt.Errorf("node %d cannot restore its own snapshot: %w", id, err)
	}
	reloaded, err := step.ComputeDigest()
	if err != nil {
		return fmt.Errorf("node %d cannot take a snapshot of its restored state: %w", id, err)
	}
	if reloaded != digest {
		return fmt.Errorf("a snapshot and a restore changed the state at node %d", id)
	}
	return nil
}

func (c *determinismChecker) loadOrStore(key stepKey, outcome stepOutcome) stepOutcome {
	c.mu.Lock()
	defer c.mu.Unlock()
	first, exists := c.outcomes[key]
	if exists {
		return first
	}
	c.outcomes[key] = outcome
	return outcome
}

// reportOnce reports only the first failure, of which later ones are consequences.
func (c *determinismChecker) reportOnce(err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.hasFailed {
		c.hasFailed = true
		c.t.Errorf("replicatest: %v", err)
	}
}
