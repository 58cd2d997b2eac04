package replicatest_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tomcast/tomcast/internal/testutil"
	"github.com/tomcast/tomcast/replica"
	"github.com/tomcast/tomcast/replica/replicatest"
	"github.com/tomcast/tomcast/tomcast"
)

func TestCluster_KeepsStateThroughEveryFault(t *testing.T) {
	replicatest.Run(t, openCounter, func(t *testing.T, c *replicatest.Cluster[*CounterReplica]) {
		expected := 0
		addOne := func() {
			t.Helper()
			expected++
			total, err := c.Replica(1).Submit(c.Context(), 1)
			testutil.RequireNoError(t, err)
			testutil.AssertEqual(t, "the total", total, expected)
		}
		c.SetDelay(time.Millisecond)
		addOne()
		c.Crash(c.IDs()...)
		testutil.AssertErrorIs(t, c.Replica(2).Node().Err(), tomcast.ErrClosed)
		c.Start(c.IDs()...)
		addOne()
		for _, id := range c.IDs() {
			c.Wipe(id)
			addOne()
		}
		c.Partition(4, 5)
		addOne()
		err := c.Replica(5).Read(testutil.ContextWithTimeout(t, time.Second), func(*Counter) {})
		testutil.AssertErrorIs(t, err, tomcast.ErrNoView)
		c.Heal()
		c.Restart(1, 2)
		addOne()
	}, replicatest.WithSize(5))
}

// recordingT collects the errors that would fail a test.
type recordingT struct {
	testing.TB
	mu     sync.Mutex
	errors []string
}

func (r *recordingT) Errorf(format string, args ...any) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.errors = append(r.errors, fmt.Sprintf(format, args...))
}

// faultyState has one determinism bug for each command.
type faultyState struct {
	Names   map[int]bool
	Order   []int
	Pointer *int

	cache map[string]int `replica:"-"`
}

func (s *faultyState) Apply(bug string) (result []int) {
	for name := range s.Names {
		result = append(result, name)
	}
	switch bug {
	case "map order in the result":
		return result
	case "map order in the state":
		s.Order = result
	case "omitted field":
		s.cache[bug]++
		s.Order = append(s.Order, s.cache[bug])
	case "interior pointer":
		s.Order = []int{1, 2}
		s.Pointer = &s.Order[1]
	case "panic":
		panic("the state machine has a bug")
	}
	return nil
}

func openFaulty(config tomcast.Config) (*replica.Replica[faultyState, string, []int], error) {
	state := &faultyState{Names: map[int]bool{}, cache: map[string]int{}}
	for name := range 100 {
		state.Names[name] = true
	}
	return replica.Open(config, state)
}

// collectErrors submits a command twice, and returns what the cluster reported.
func collectErrors(t *testing.T, command string, options ...replicatest.Option) string {
	recorder := new(recordingT)
	synctest.Test(t, func(t *testing.T) {
		recorder.TB = t
		c := replicatest.New(recorder, openFaulty, options...)
		for range 2 {
			_, _ = c.Replica(1).Submit(c.Context(), command) // the report is what is tested
		}
		synctest.Wait()
	})
	return strings.Join(recorder.errors, "\n")
}

func TestDeterminismCheck_ReportsEachKindOfBug(t *testing.T) {
	for command, expected := range map[string][]string{
		"map order in the result": {"at index 1", "the result at node"},
		"map order in the state":  {"at index 1", "the state at node"},
		"omitted field":           {"at index 2", "the state at node"},
		"interior pointer":        {"cannot take a snapshot", "faultyState.Pointer"},
		"panic":                   {"node 1 has stopped", "the state machine has a bug"},
	} {
		testutil.AssertContains(t, collectErrors(t, command), expected...)
	}
	testutil.AssertEqual(t, "the errors of a correct command", collectErrors(t, "correct"), "")
	testutil.AssertEqual(t, "the errors without the check", collectErrors(t, "omitted field", replicatest.WithoutDeterminismCheck()), "")
}

func TestWaitFailed_ReturnsReasonWithoutFailingTest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := replicatest.New(t, openFaulty, replicatest.WithSize(1))
		_, err := c.Replica(1).Submit(c.Context(), "panic")
		testutil.AssertErrorIs(t, err, tomcast.ErrOutcomeUnknown)
		testutil.AssertErrorIs(t, c.WaitFailed(1), tomcast.ErrApplication)
		c.Wipe(1)
		_, err = c.Replica(1).Submit(c.Context(), "correct")
		testutil.AssertNoError(t, err)
	})
}
