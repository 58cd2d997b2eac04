package replica_test

import (
	"maps"
	"testing"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/replica"
)

// Store and its commands are the recipe of docs/from-raft.md.
type Store struct {
	Counts map[string]int
	Parts  int  // the number of parts imported
	Live   bool // the last part is imported
}

type Command struct {
	Import *Part
	Add    string
}

type Part struct {
	Number int
	Counts map[string]int
	Last   bool
}

func (s *Store) Apply(c Command) (accepted bool) {
	switch p := c.Import; {
	case p == nil && s.Live:
		s.Counts[c.Add]++
	case p != nil && !s.Live && p.Number == s.Parts:
		maps.Copy(s.Counts, p.Counts)
		s.Parts++
		s.Live = p.Last
	default:
		return false
	}
	return true
}

func TestImport_TakesEffectOnceAndSurvivesWipe(t *testing.T) {
	runCluster(t, 3, func(c cluster) {
		type storeReplica = replica.Replica[Store, Command, bool]
		startStore := func(id clock.ProcessID) *storeReplica {
			return openReplica(c, c.Config(id), &Store{Counts: map[string]int{}})
		}
		assertAccepted := func(r *storeReplica, command Command, expected bool) {
			c.Helper()
			accepted, err := r.Submit(c.ctx, command)
			c.RequireNoError(err)
			c.AssertEqual("whether the command was accepted", accepted, expected)
		}
		firstPart := Command{Import: &Part{Number: 0, Counts: map[string]int{"x": 5}}}
		lastPart := Command{Import: &Part{Number: 1, Counts: map[string]int{"y": 7}, Last: true}}
		r1, r2, r3 := startStore(1), startStore(2), startStore(3)
		assertAccepted(r1, firstPart, true)
		assertAccepted(r1, Command{Add: "x"}, false)
		assertAccepted(r2, firstPart, false) // the importer restarts, at another node
		assertAccepted(r2, lastPart, true)
		assertAccepted(r3, Command{Add: "y"}, true)

		c.closeReplicas(r3)
		c.Wipe(3)
		r3 = startStore(3)
		assertAccepted(r3, lastPart, false)
		c.RequireNoError(r3.Read(c.ctx, func(s *Store) { c.AssertEqual("the counts", s.Counts, "map[x:5 y:8]") }))
	})
}
