package simulation

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/lab/trace"
	"github.com/tomcast/tomcast/tomcast/order"
)

// A follower is a live process outside the view. It acks nothing and stamps nothing,
// so the members need not wait for it. Its upstream stamps the updates that it
// forwards, and pushes each delivery to it in order.

// canExclude reports whether id is a live member, and another member is live too.
func (s *State) canExclude(id clock.ProcessID) bool {
	isLiveMember := func(p *process) bool { return !p.crashed && p.core != nil }
	return isLiveMember(s.process(id)) &&
		slices.ContainsFunc(s.allProcesses(), func(p *process) bool { return p.id != id && isLiveMember(p) })
}

func (t *transition) forwardUpdate(index int) {
	p := t.actor
	t.sendMessage(&message{From: p.id, Sent: p.standaloneClock.Tick(), Update: &update{Body: index}, kind: kindForward, recipient: p.upstream}, nil)
}

func (t *transition) pushUpdate(follower clock.ProcessID, u update) {
	t.advanceUpstreamClock(0)
	t.sendMessage(&message{From: t.actor.id, Sent: t.actor.readClockTime(), Update: &u, kind: kindPush, recipient: follower}, nil)
}

// advanceUpstreamClock sets the actor's clock to max(own, minTime) + 1. The core does not
// know followers, so it is given an empty message from another member, which has that effect only.
func (t *transition) advanceUpstreamClock(minTime clock.Time) {
	otherMember := t.view.Members.Processes()[1] // the upstream is the first
	assertNoError(t.actor.core.Receive(order.Message[int]{From: otherMember, Sent: minTime}))
}

// attachFollower makes a process outside the new view follow upstream. The upstream
// pushes the part of base that the follower lacks, and the follower forwards its
// own updates that are not in base.
func (t *transition) attachFollower(id, upstream clock.ProcessID, base []update) {
	t.cloneActor(id)
	follower := t.actor
	follower.standaloneClock = clock.At(follower.readClockTime())
	follower.core = nil
	follower.heldAcks = 0
	follower.followers = nil
	follower.upstream = upstream
	t.logEvent(trace.Event{Kind: trace.Follow, Label: fmt.Sprint("P", upstream), Notes: []string{"outside the view, so nobody waits for its ack"}})
	for _, index := range t.findOwnUpdatesMissingFrom(id, base) {
		t.forwardUpdate(index)
	}

	t.actor = t.process(upstream)
	t.actor.followers = append(t.actor.followers, id)
	for _, u := range base {
		if !follower.hasDelivered(u) {
			t.pushUpdate(id, u)
		}
	}
}

// findOwnUpdatesMissingFrom returns the indexes of the updates that a process has
// issued and that are not in updates, in the order in which they were due.
func (s *State) findOwnUpdatesMissingFrom(id clock.ProcessID, updates []update) (indexes []int) {
	for index, u := range s.scenario.Updates {
		if u.By == id && s.issued.has(index) && findUpdate(updates, index) < 0 && findUpdate(s.process(id).delivered, index) < 0 {
			indexes = append(indexes, index)
		}
	}
	slices.SortStableFunc(indexes, func(a, b int) int { return cmp.Compare(s.scenario.Updates[a].At, s.scenario.Updates[b].At) })
	return indexes
}

// explainFollowerWait says what a live follower is waiting for, or returns "".
func (s *State) explainFollowerWait(p *process) string {
	forwarded := s.findOwnUpdatesMissingFrom(p.id, nil)
	isBehind := slices.ContainsFunc(s.allProcesses(), func(other *process) bool { return len(other.delivered) > len(p.delivered) })
	switch {
	case len(forwarded) == 0 && !isBehind:
		return ""
	case s.process(p.upstream).crashed:
		return fmt.Sprintf("deliveries wait: its upstream P%d has crashed.", p.upstream)
	case len(forwarded) > 0:
		return fmt.Sprintf("%s waits: P%d will stamp it, and push it back once it is delivered.", s.updateName(forwarded[0]), p.upstream)
	}
	return fmt.Sprintf("deliveries wait: P%d pushes them in order.", p.upstream)
}
