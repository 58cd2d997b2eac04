package membership

import (
	"errors"
	"slices"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/codec"
)

// Reasons for which a set of promises yields no view.
var (
	ErrNoQuorum    = errors.New("the nodes that promised are not a quorum")
	ErrStaleParent = errors.New("a node has delivered from a view that no promising voter installed")
	ErrEpochReused = errors.New("the parent view has the proposed epoch's counter")
)

// Promise is a node's response to a proposer. Having sent it, the node orders
// nothing more in any lower epoch, so what it reports is final.
type Promise struct {
	From        Voter
	Installed   View // the last view that it installed
	Established bool // whether it knows that all members installed that view
	Delivered   Position
	// DeliveredIn is the epoch of the last view entry that it delivered.
	DeliveredIn Epoch
	// Undelivered lists what it holds of the installed view but has not delivered.
	Undelivered []EntryID
	AppVersion  uint32
}

// Code implements [codec.Value].
func (p *Promise) Code(c *codec.Coder) {
	p.From.Code(c)
	p.Installed.Code(c)
	c.Bool(&p.Established)
	p.Delivered.Code(c)
	p.DeliveredIn.Code(c)
	codec.Values(c, &p.Undelivered, MaxUndelivered)
	codec.Uint(c, &p.AppVersion)
}

// Plan is a new view and its base, the history that the view starts from: the
// delivered prefix, then the undelivered entries, then the view's own entry.
type Plan struct {
	View View
	// DeliveredPrefix is the furthest that any member has delivered. Donor is
	// that member.
	DeliveredPrefix Position
	Donor           clock.ProcessID
	Undelivered     []EntrySource
	// Timestamp is that of the view's entry, and is above all others in the base.
	Timestamp clock.Timestamp
}

// EntrySource names an entry and a member that holds it.
type EntrySource struct {
	EntryID
	Holder clock.ProcessID
}

// Code implements [codec.Value].
func (p *Plan) Code(c *codec.Coder) {
	p.View.Code(c)
	p.DeliveredPrefix.Code(c)
	codec.Uint(c, &p.Donor)
	codec.Slice(c, &p.Undelivered, MaxUndelivered, func(c *codec.Coder, source *EntrySource) {
		source.Code(c)
		codec.Uint(c, &source.Holder)
	})
	c.Timestamp(&p.Timestamp)
}

// Proposal is the proposer's input to [PlanView].
type Proposal struct {
	Epoch Epoch
	// Voters is the voter set to change to. Empty keeps the current one.
	Voters VoterSet
	// Group and UnixMicros are used only if no node has installed a view, in
	// which case the new view bootstraps a group.
	Group      GroupID
	UnixMicros uint64
}

// PlanView returns the view whose members are exactly the nodes that promised.
//
// No delivered entry is lost. It was on the disk of every member of its view, a
// majority, so one of them is among the promises. The highest installed epoch is
// therefore that view, or a later one whose base already holds the entry. The
// longest log proves nothing, because a partitioned node can accumulate updates
// that the majority has since dropped.
func PlanView(proposal Proposal, promises []Promise) (Plan, error) {
	var members VoterSet
	parent := &promises[0]
	furthest := &promises[0]
	appVersion := promises[0].AppVersion
	for i := range promises {
		promise := &promises[i]
		members = members.With(promise.From)
		appVersion = min(appVersion, promise.AppVersion)
		if promise.Installed.Epoch.After(parent.Installed.Epoch) {
			parent = promise
		}
		if promise.Delivered.Entries > furthest.Delivered.Entries {
			furthest = promise
		}
	}
	if furthest.DeliveredIn.After(parent.Installed.Epoch) {
		return Plan{}, ErrStaleParent
	}
	// Applications see only the counter, which must differ between views.
	if proposal.Epoch.Counter <= parent.Installed.Epoch.Counter {
		return Plan{}, ErrEpochReused
	}
	parentPromises := slices.DeleteFunc(slices.Clone(promises), func(promise Promise) bool {
		return promise.Installed.Epoch != parent.Installed.Epoch
	})
	established := slices.ContainsFunc(parentPromises, func(promise Promise) bool { return promise.Established })
	view, ok := NextView(parent.Installed, established, members, proposal.Voters)
	if !ok {
		return Plan{}, ErrNoQuorum
	}
	view.Epoch = proposal.Epoch
	view.AppVersion = appVersion
	if view.Group == 0 {
		view.Group = proposal.Group
		view.BootstrappedMicros = proposal.UnixMicros
	}

	plan := Plan{View: view, DeliveredPrefix: furthest.Delivered, Donor: furthest.From.Process}
	last := plan.DeliveredPrefix.Timestamp
	plan.Undelivered = mergeUndelivered(parentPromises, last)
	if count := len(plan.Undelivered); count > 0 {
		last = plan.Undelivered[count-1].Timestamp
	}
	plan.Timestamp = clock.Timestamp{Time: last.Time + 1, Process: proposal.Epoch.Proposer.Process}
	return plan, nil
}

// NextView computes the voter sets of a view that follows parent, and reports
// whether members may form it. An empty newVoters keeps the current voter set.
func NextView(parent View, established bool, members, newVoters VoterSet) (View, bool) {
	next := View{
		Group: parent.Group, Members: members, Voters: parent.Voters,
		RecoveredMicros: parent.RecoveredMicros, BootstrappedMicros: parent.BootstrappedMicros,
	}
	switch {
	case parent.IsZero():
		next.Voters = newVoters
		return next, slices.Equal(members, newVoters) // bootstrap needs every initial voter
	case parent.IsJoint(established):
		next.OldVoters = parent.OldVoters // one voter change at a time: continue this one
	case len(newVoters) > 0 && !slices.Equal(newVoters, parent.Voters):
		next.Voters = newVoters
		next.OldVoters = parent.Voters
	}
	return next, parent.HasQuorum(members, established) && next.IsValid()
}

// mergeUndelivered returns the union of the promised entries that are later than
// after, in timestamp order. Each promise holds a gapless prefix of every
// issuer's updates, so the union does too.
func mergeUndelivered(promises []Promise, after clock.Timestamp) []EntrySource {
	var sources []EntrySource
	for _, promise := range promises {
		for _, id := range promise.Undelivered {
			if after.Before(id.Timestamp) {
				sources = append(sources, EntrySource{id, promise.From.Process})
			}
		}
	}
	slices.SortStableFunc(sources, func(a, b EntrySource) int { return a.Timestamp.Compare(b.Timestamp) })
	return slices.CompactFunc(sources, func(a, b EntrySource) bool { return a.EntryID == b.EntryID })
}

// IsValid reports whether a plan from a peer is well formed and has exactly the
// given members.
func (p *Plan) IsValid(members VoterSet) bool {
	last := p.DeliveredPrefix.Timestamp
	for _, source := range p.Undelivered {
		if !members.HasProcess(source.Holder) || !last.Before(source.Timestamp) {
			return false
		}
		last = source.Timestamp
	}
	return members.HasProcess(p.Donor) && last.Before(p.Timestamp) &&
		slices.Equal(p.View.Members, members) && p.View.IsValid() && p.View.Group != 0
}
