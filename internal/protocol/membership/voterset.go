package membership

import (
	"cmp"
	"slices"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/codec"
)

// MaxVoters bounds a voter set. Every member acknowledges every update to every
// other, so a larger group would be slow for no gain in safety.
const MaxVoters = 15

// StoreID identifies one data directory, or one run of an in-memory node.
type StoreID uint64

// Voter is a process together with the store that holds its promises. The same
// process on a wiped disk is a different voter.
type Voter struct {
	Process clock.ProcessID
	Store   StoreID
}

// Compare orders voters by process, then by store.
func (v Voter) Compare(other Voter) int {
	return cmp.Or(cmp.Compare(v.Process, other.Process), cmp.Compare(v.Store, other.Store))
}

// Code implements [codec.Value].
func (v *Voter) Code(c *codec.Coder) {
	codec.Uint(c, &v.Process)
	codec.Uint(c, &v.Store)
}

// VoterSet is a sorted set of voters with one store for each process. Its
// methods never modify it in place, so it may be shared.
type VoterSet []Voter

// Has reports whether the set holds this process with this store.
func (s VoterSet) Has(voter Voter) bool { return slices.Contains(s, voter) }

// Find returns the voter that has the given process ID.
func (s VoterSet) Find(id clock.ProcessID) (Voter, bool) {
	for _, voter := range s {
		if voter.Process == id {
			return voter, true
		}
	}
	return Voter{}, false
}

// HasProcess reports whether the set holds the process, with any store.
func (s VoterSet) HasProcess(id clock.ProcessID) bool {
	_, found := s.Find(id)
	return found
}

// With returns the set with voter added, replacing any other store of its process.
func (s VoterSet) With(voter Voter) VoterSet {
	s = append(s.Without(voter.Process), voter)
	slices.SortFunc(s, Voter.Compare)
	return s
}

// Without returns the set with a process removed.
func (s VoterSet) Without(id clock.ProcessID) VoterSet {
	return s.Filter(func(voter Voter) bool { return voter.Process != id })
}

// Filter returns the voters for which keep is true.
func (s VoterSet) Filter(keep func(Voter) bool) VoterSet {
	return slices.DeleteFunc(slices.Clone(s), func(voter Voter) bool { return !keep(voter) })
}

// Processes returns the process IDs, in order.
func (s VoterSet) Processes() []clock.ProcessID {
	ids := make([]clock.ProcessID, len(s))
	for i, voter := range s {
		ids[i] = voter.Process
	}
	return ids
}

// MajoritySize returns the size of the smallest majority.
func (s VoterSet) MajoritySize() int { return len(s)/2 + 1 }

// HasMajorityIn reports whether more than half of s is in present.
func (s VoterSet) HasMajorityIn(present VoterSet) bool {
	presentCount := 0
	for _, voter := range s {
		if present.Has(voter) {
			presentCount++
		}
	}
	return presentCount >= s.MajoritySize()
}

// Code implements [codec.Value].
func (s *VoterSet) Code(c *codec.Coder) {
	codec.Values(c, s, 2*MaxVoters)
	var previous clock.ProcessID
	for _, voter := range *s {
		c.Require(voter.Process > previous, "unsorted voter set")
		previous = voter.Process
	}
}
