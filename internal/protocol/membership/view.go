package membership

import (
	"slices"

	"github.com/tomcast/tomcast/internal/codec"
)

// GroupID identifies one history. Bootstrap and recovery each generate a new one.
type GroupID uint64

// View is a set of members that order updates together for one epoch.
type View struct {
	Group   GroupID
	Epoch   Epoch
	Members VoterSet
	Voters  VoterSet
	// OldVoters is the voter set being replaced, in a view that changes it.
	OldVoters VoterSet
	// AppVersion is the lowest application version among the connected nodes.
	AppVersion uint32
	// RecoveredMicros is the Unix time of the latest recovery, or 0.
	RecoveredMicros uint64
	// BootstrappedMicros is the Unix time of bootstrap, or 0 in a group that was
	// bootstrapped with stored format 1.
	BootstrappedMicros uint64
}

// IsZero reports whether v stands for no view at all.
func (v *View) IsZero() bool { return v.Epoch == Epoch{} }

// IsJoint reports whether v carries a voter change that may still be undone.
// established says whether all of v's members are known to have installed it.
func (v *View) IsJoint(established bool) bool { return len(v.OldVoters) > 0 && !established }

// HasQuorum reports whether the present voters may decide what follows v. A
// joint view needs a majority of both the old and the new voter set.
func (v *View) HasQuorum(present VoterSet, established bool) bool {
	if v.IsJoint(established) && !v.OldVoters.HasMajorityIn(present) {
		return false
	}
	return v.Voters.HasMajorityIn(present)
}

// IsVoter reports whether a voter counts towards [View.HasQuorum].
func (v *View) IsVoter(voter Voter, established bool) bool {
	return v.Voters.Has(voter) || v.IsJoint(established) && v.OldVoters.Has(voter)
}

// IsValid reports whether the members are all voters, and are a quorum.
func (v *View) IsValid() bool {
	isNonVoter := func(member Voter) bool { return !v.Voters.Has(member) && !v.OldVoters.Has(member) }
	return v.HasQuorum(v.Members, false) && !slices.ContainsFunc(v.Members, isNonVoter)
}

// Code implements [codec.Value].
func (v *View) Code(c *codec.Coder) {
	codec.Uint(c, &v.Group)
	v.Epoch.Code(c)
	v.Members.Code(c)
	v.Voters.Code(c)
	v.OldVoters.Code(c)
	codec.Uint(c, &v.AppVersion)
	codec.Uint(c, &v.RecoveredMicros)
	c.Extension(func() { codec.Uint(c, &v.BootstrappedMicros) })
}
