package simulation

import (
	"fmt"
	"slices"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/lab/trace"
	"github.com/tomcast/tomcast/internal/protocol/membership"
)

// toVoter returns the voter for a process. The lab never wipes a disk, so the store ID is constant.
func toVoter(id clock.ProcessID) membership.Voter { return membership.Voter{Process: id, Store: 1} }

// changeView runs the promise, choice and install phases as one step. It uses the
// node's rule for choosing a view, and omits the protocol's messages.
//
// If excluded is 0, every live process joins the new view. Otherwise that process
// becomes a follower, and existing followers remain followers.
func (t *transition) changeView(excluded clock.ProcessID) {
	var promises []membership.Promise
	var followers []clock.ProcessID
	for _, p := range t.liveProcesses() {
		if excluded != 0 && (p.id == excluded || p.upstream != 0) {
			followers = append(followers, p.id)
			continue
		}
		t.cloneActor(p.id)
		promises = append(promises, t.makePromise())
	}
	epoch := membership.Epoch{Counter: t.view.Epoch.Counter + 1, Proposer: promises[0].From}
	plan, err := membership.PlanView(membership.Proposal{Epoch: epoch}, promises)
	if err != nil {
		t.refusedPromiseCount = len(promises)
		note := fmt.Sprintf("%d of %d is not a majority", len(promises), len(t.view.Voters))
		t.logEvent(trace.Event{Kind: trace.NoView, Notes: []string{note}})
		return
	}
	for _, id := range plan.View.Members.Processes() {
		t.actor = t.process(id)
		t.logEvent(trace.Event{
			Kind:  trace.Promise,
			Notes: []string{fmt.Sprint("stops acking, reports ", t.describeQueue(t.actor.queue()))},
			Lost:  t.dropMessages(func(e envelope) bool { return e.to == id || slices.Contains(followers, e.to) }),
		})
	}

	base := append([]update{}, t.process(plan.Donor).delivered...)
	for _, source := range plan.Undelivered {
		for _, u := range t.process(source.Holder).queue() {
			if u.Timestamp == source.Timestamp {
				base = append(base, u)
			}
		}
	}
	t.view = &plan.View
	t.canChangeView = false
	t.refusedPromiseCount = 0
	members := plan.View.Members.Processes()
	var readmitted []clock.ProcessID
	for _, id := range members {
		t.actor = t.process(id)
		if t.actor.upstream != 0 {
			readmitted = append(readmitted, id)
		}
		t.installView(base, plan.Timestamp.Time)
	}
	for _, id := range followers {
		t.attachFollower(id, members[0], base)
	}
	for _, id := range readmitted {
		t.cloneActor(id)
		for _, index := range t.findOwnUpdatesMissingFrom(id, base) {
			t.issueUpdate(index)
		}
	}
}

// installView gives the actor a core for t.view, and delivers the part of base that it lacks.
func (t *transition) installView(base []update, minClock clock.Time) {
	p := t.actor
	clockBefore := p.readClockTime()
	p.core = t.newCore(p.id, max(clockBefore, minClock))
	p.heldAcks = 0
	p.upstream = 0
	p.followers = nil
	t.baseUpdates = slices.DeleteFunc(slices.Clone(base), p.hasDelivered)
	t.logInstall(clockBefore)
	for _, u := range t.baseUpdates {
		t.baseUpdates = t.baseUpdates[1:]
		t.deliverUpdate(u)
	}
}

// describeRefusal explains the last view change if it was refused, or returns "".
func (s *State) describeRefusal() string {
	if s.refusedPromiseCount == 0 {
		return ""
	}
	return fmt.Sprintf("View change refused: %d of %d is not a majority. The view is unchanged.", s.refusedPromiseCount, len(s.view.Voters))
}

func (t *transition) makePromise() membership.Promise {
	p := membership.Promise{From: toVoter(t.actor.id), Installed: *t.view, Established: true, DeliveredIn: t.view.Epoch}
	if n := len(t.actor.delivered); n > 0 {
		p.Delivered = membership.Position{Entries: uint64(n), Timestamp: t.actor.delivered[n-1].Timestamp}
	}
	for _, u := range t.actor.queue() {
		p.Undelivered = append(p.Undelivered, membership.EntryID{Epoch: t.view.Epoch, Timestamp: u.Timestamp})
	}
	return p
}
