package simulation

import (
	"errors"
	"fmt"
	"slices"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/lab/scenario"
	"github.com/tomcast/tomcast/internal/lab/trace"
	"github.com/tomcast/tomcast/tomcast/order"
)

// transition builds the state that follows one step.
type transition struct {
	*State
	log          *eventLog     // nil during a search
	actor        *process      // a mutable copy of the process that is acting
	ackDecisions []ackDecision // made by the actor's rule since its last message
	sent         []*message    // by the actor, in this transition
	baseUpdates  []update      // of a new view, that the actor has yet to deliver
}

type ackDecision struct {
	update    update
	condition order.Condition
}

// input is a message to receive or, if message is nil, an update to issue.
type input struct {
	message     *message
	updateIndex int
}

// inputResult memoizes how a process handled an input.
type inputResult struct {
	input input
	next  *process
	sent  []*message
}

// Apply returns the state after step, which must come from [State.AppendEnabledSteps].
func (s *State) Apply(step EnabledStep) *State { return s.applyAndLog(step, nil) }

func (s *State) applyAndLog(step EnabledStep, log *eventLog) *State {
	next := *s
	next.tick = max(s.tick, step.DueTick)
	next.inFlight = append(make([]envelope, 0, len(s.inFlight)+len(s.scenario.Processes)), s.inFlight...)
	t := &transition{State: &next, log: log}
	switch step.Action {
	case scenario.ActionIssue:
		index := s.scenario.UpdateIndex(step.Update)
		t.issued.add(index)
		t.handleInput(s.scenario.Updates[index].By, input{updateIndex: index})
	case scenario.ActionReceive:
		index, _ := s.findInFlight(step.From, step.Process, step.Number)
		t.inFlight = slices.Delete(t.inFlight, index, index+1)
		t.handleInput(step.Process, input{message: s.inFlight[index].message})
	case scenario.ActionCrash:
		t.crashProcess(step.Process)
	case scenario.ActionChangeView:
		t.canChangeView = false
		t.changeView(0)
	case scenario.ActionExclude:
		t.attemptedExclusions |= 1 << step.Process
		t.changeView(step.Process)
	}
	// The cached cores reference t through their trace callback. Clearing t lets next be collected.
	*t = transition{}
	return &next
}

// resolveStep validates a step of a schedule. Besides the enabled steps, a schedule
// may issue updates in any order, crash or exclude any process, and change the view after any crash.
func (s *State) resolveStep(step scenario.Step) (EnabledStep, error) {
	step.Line = 0
	enabled := s.AppendEnabledSteps(nil)
	if i := slices.IndexFunc(enabled, func(e EnabledStep) bool { return e.Step == step }); i >= 0 {
		return enabled[i], nil
	}
	actor := step.Process
	switch step.Action {
	case scenario.ActionIssue:
		index := s.scenario.UpdateIndex(step.Update)
		if s.issued.has(index) {
			return EnabledStep{}, fmt.Errorf("%s has been issued already", step.Update)
		}
		actor = s.scenario.Updates[index].By
	case scenario.ActionChangeView:
		if !s.canChangeView {
			return EnabledStep{}, errors.New("a view change needs a new crash, a survivor and a rule that orders")
		}
		return EnabledStep{step, s.tick}, nil
	case scenario.ActionExclude:
		if !s.canExclude(step.Process) {
			return EnabledStep{}, fmt.Errorf("excluding P%d needs it and another member to be live, and a rule that orders", step.Process)
		}
	case scenario.ActionReceive:
		if i, found := s.findInFlight(step.From, step.Process, step.Number); found {
			return EnabledStep{}, fmt.Errorf(`links are ordered, and P%d/%d is ahead of it; "links: reorder" allows this`, step.From, s.inFlight[i-1].number)
		}
		return EnabledStep{}, fmt.Errorf("no such message is in flight; possible now: %s", formatSteps(enabled))
	}
	if s.process(actor).crashed {
		return EnabledStep{}, fmt.Errorf("process P%d has crashed", actor)
	}
	return EnabledStep{step, s.tick}, nil
}

// cloneActor replaces a process with a mutable copy, and makes that the actor.
func (t *transition) cloneActor(id clock.ProcessID) {
	p := *t.process(id)
	p.delivered = slices.Clip(p.delivered)
	p.cachedResults = nil
	p.cachedCoreKey = nil
	if p.core != nil {
		p.core = p.core.Clone(t.recordAckDecision)
	}
	t.actor = &p
	t.processes[id-1] = &p
}

func (t *transition) recordAckDecision(timestamp clock.Timestamp, condition order.Condition) {
	for u := range t.actor.core.Updates() {
		if u.Timestamp == timestamp {
			t.ackDecisions = append(t.ackDecisions, ackDecision{u, condition})
		}
	}
}

// handleInput passes an input to a process. A search reuses a memoized result.
func (t *transition) handleInput(id clock.ProcessID, in input) {
	p := t.process(id)
	cached := slices.IndexFunc(p.cachedResults, func(r inputResult) bool { return r.input == in })
	if cached >= 0 && t.log == nil {
		t.processes[id-1] = p.cachedResults[cached].next
		for _, m := range p.cachedResults[cached].sent {
			t.enqueueCopies(m)
		}
		return
	}
	t.cloneActor(id)
	if in.message != nil {
		t.receiveMessage(in.message)
	} else {
		t.issueUpdate(in.updateIndex)
	}
	p.cachedResults = append(p.cachedResults, inputResult{in, t.actor, t.sent})
}

func (t *transition) issueUpdate(index int) {
	p := t.actor
	if p.upstream != 0 {
		t.forwardUpdate(index)
		return
	}
	if p.core != nil {
		t.logIssue(p.core.Issue(index))
		t.drainCore()
		return
	}
	u := update{Timestamp: clock.Timestamp{Time: p.standaloneClock.Tick(), Process: p.id}, Body: index}
	t.logIssue(u)
	t.sendMessage(&message{From: p.id, Sent: p.standaloneClock.Tick(), Update: &u}, nil)
	t.deliverUpdate(u)
}

func (t *transition) receiveMessage(m *message) {
	if t.actor.core == nil {
		t.actor.standaloneClock.Receive(m.Sent)
		t.logReceive(m)
		t.deliverUpdate(*m.Update)
		return
	}
	if m.kind == kindForward {
		t.advanceUpstreamClock(m.Sent)
		t.logReceive(m)
		t.logIssue(t.actor.core.Issue(m.Update.Body))
	} else {
		assertNoError(t.actor.core.Receive(m.Message))
		t.logReceive(m)
	}
	t.drainCore()
}

// drainCore sends and delivers until the actor's core has no output left.
func (t *transition) drainCore() {
	for {
		outgoing, hasMessage := t.actor.core.Send()
		acks := t.takeAckDecisions()
		if hasMessage {
			t.sendMessage(&message{Message: outgoing}, acks)
			continue
		}
		u, isDeliverable := t.takeDeliverable()
		if !isDeliverable {
			return
		}
		t.deliverUpdate(u)
		for _, follower := range t.actor.followers {
			t.pushUpdate(follower, u)
		}
	}
}

// takeDeliverable returns the head of the actor's queue if it has the acks that the rule requires.
func (t *transition) takeDeliverable() (update, bool) {
	p := t.actor
	if !t.scenario.Rule.DeliversOnMajority {
		return p.core.Deliver()
	}
	queue := p.queue()
	if len(queue) == 0 || 2*len(p.getStanding(queue[0]).Acked) <= len(t.view.Members) {
		return update{}, false
	}
	return queue[0], true
}

// takeAckDecisions records the withheld acks, and returns those that the rule allowed.
func (t *transition) takeAckDecisions() (allowed []ackDecision) {
	for _, decision := range t.ackDecisions {
		if decision.condition == order.Withheld {
			t.actor.heldAcks.add(decision.update.Body)
			t.logHeldAck(decision)
		} else {
			t.actor.heldAcks.remove(decision.update.Body)
			allowed = append(allowed, decision)
		}
	}
	t.ackDecisions = t.ackDecisions[:0]
	return allowed
}

func (t *transition) sendMessage(m *message, acks []ackDecision) {
	t.actor.sentCount++
	m.number = t.actor.sentCount
	for _, ack := range acks {
		m.newlyAcked = append(m.newlyAcked, ack.update.Body)
	}
	t.sent = append(t.sent, m)
	t.enqueueCopies(m)
	t.logSend(m, acks)
}

// enqueueCopies puts m in flight to each of its live recipients.
func (t *transition) enqueueCopies(m *message) {
	updateName := ""
	if m.Update != nil {
		updateName = t.updateName(m.Update.Body)
	}
	for _, p := range t.allProcesses() {
		isRecipient := p.id == m.recipient || m.kind == kindMulticast && p.id != m.From && p.upstream == 0
		if isRecipient && !p.crashed {
			index, _ := t.findInFlight(m.From, p.id, m.number)
			t.inFlight = slices.Insert(t.inFlight, index, envelope{m, p.id, t.tick + t.scenario.DelayTicks(m.From, p.id, updateName)})
		}
	}
}

func (t *transition) deliverUpdate(u update) {
	t.actor.delivered = append(t.actor.delivered, u)
	t.logDeliver(u)
}

// crashProcess stops a process, and drops the messages in flight to or from it.
func (t *transition) crashProcess(id clock.ProcessID) {
	t.cloneActor(id)
	t.actor.crashed = true
	t.lastCrashTick = t.tick
	t.canChangeView = t.scenario.Rule.Core != nil && len(t.liveProcesses()) > 0
	dropped := t.dropMessages(func(e envelope) bool { return e.From == id || e.to == id })
	t.logEvent(trace.Event{Kind: trace.Crash, Lost: dropped})
}

func (t *transition) dropMessages(shouldDrop func(envelope) bool) (dropped []trace.Copy) {
	for _, e := range t.inFlight {
		if shouldDrop(e) {
			dropped = append(dropped, trace.Copy{Message: e.traceID(), To: e.to})
		}
	}
	t.inFlight = slices.DeleteFunc(t.inFlight, shouldDrop)
	return dropped
}
