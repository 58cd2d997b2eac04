package sim

import (
	"slices"

	"github.com/tomcast/tomcast/internal/protocol/membership"
)

// viewFacts is what the oracle knows of a view that some node has installed.
type viewFacts struct {
	membership.View
	isEstablished bool // some member has delivered in it
}

// observeState looks at a node's state after each step.
func (o *oracle) observeState(h *Host, state *membership.State) {
	if state.Self != h.self {
		isExcused := h.hasBitRot || h.isRolledBack
		if current := o.listCurrentViews(); len(current) > 0 && current[0].Voters.Has(h.self) && !isExcused {
			h.Failf("it gave up a valid vote")
		}
		h.self = state.Self
	}
	if view := &state.Installed; view.Epoch != h.installed.Epoch {
		h.installed = *view
		if !view.IsZero() {
			h.Logf("installs %v: members %v, voters %v, old voters %v", view.Epoch, view.Members.Processes(), view.Voters.Processes(), view.OldVoters.Processes())
			o.recordInstalled(*view)
		}
	}
}

func (o *oracle) recordInstalled(view membership.View) *viewFacts {
	i, isKnown := slices.BinarySearchFunc(o.views, view.Epoch, func(facts *viewFacts, epoch membership.Epoch) int { return facts.Epoch.Compare(epoch) })
	if !isKnown {
		o.views = slices.Insert(o.views, i, &viewFacts{View: view})
		o.checkMajorities()
	}
	return o.views[i]
}

func (o *oracle) recordEstablished(view membership.View) {
	facts := o.recordInstalled(view)
	if facts.isEstablished {
		return
	}
	facts.isEstablished = true
	o.sim.counts[Views]++
	if len(view.OldVoters) > 0 {
		o.sim.counts[VoterChanges]++
	}
	o.checkMajorities()
}

// checkMajorities requires each view to hold a majority of the last voter set that was
// established before it. Without that, two views could be active side by side.
func (o *oracle) checkMajorities() {
	var last *viewFacts
	for _, view := range o.views {
		if last != nil && !last.Voters.HasMajorityIn(view.Members) {
			o.sim.failf("no majority: view %v has members %v, but view %v established the voters %v",
				view.Epoch, view.Members.Processes(), last.Epoch, last.Voters.Processes())
		}
		if view.isEstablished {
			last = view
		}
	}
}

// listCurrentViews returns the last established view and all that may yet follow it.
func (o *oracle) listCurrentViews() []*viewFacts {
	for i, view := range slices.Backward(o.views) {
		if view.isEstablished {
			return o.views[i:]
		}
	}
	return o.views
}

// hasQuorumWithout reports whether the group is sure to continue without a machine's disk.
// If isCautious, it does not count the stores that may yet turn out to be unusable.
func (o *oracle) hasQuorumWithout(excluded *machine, isCautious bool) bool {
	var intact membership.VoterSet
	for _, m := range o.sim.machines {
		if m != excluded && !o.getFacts(m.self).isRemoved && (!isCautious || !m.hasBitRot && !m.isRolledBack) {
			intact = append(intact, m.self)
		}
	}
	return !slices.ContainsFunc(o.listCurrentViews(), func(view *viewFacts) bool { return !view.HasQuorum(intact, false) })
}
