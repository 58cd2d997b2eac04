package simulation

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/lab/scenario"
	"github.com/tomcast/tomcast/internal/lab/trace"
	"github.com/tomcast/tomcast/tomcast/order"
)

// eventLog collects the events of a run. A search has none, so each log method
// returns before it formats anything.
type eventLog struct {
	step   int
	events []trace.Event
}

func (t *transition) logEvent(event trace.Event) {
	if t.log != nil {
		event.Step = t.log.step
		event.Tick = t.tick
		event.Process = t.actor.id
		event.Clock = t.actor.readClockTime()
		t.log.events = append(t.log.events, event)
	}
}

func (t *transition) logIssue(u update) {
	if t.log == nil {
		return
	}
	event := trace.Event{Kind: trace.Issue, Label: t.updateName(u.Body), Queue: t.describeActorQueue()}
	if effect := t.scenario.Updates[u.Body].Effect(); effect != "" {
		event.Notes = []string{effect}
	}
	if issuer := t.scenario.Updates[u.Body].By; issuer != t.actor.id {
		event.Notes = append(event.Notes, fmt.Sprintf("stamped here for the follower P%d", issuer))
	}
	t.logEvent(event)
}

func (t *transition) logSend(m *message, acks []ackDecision) {
	if t.log == nil {
		return
	}
	event := trace.Event{Kind: trace.Send, Label: t.labelMessage(m), Message: m.traceID()}
	for _, inFlight := range t.inFlight {
		if inFlight.message == m {
			event.To = append(event.To, inFlight.to)
		}
	}
	for _, decision := range acks {
		event.Acks = append(event.Acks, t.explainAck(decision))
	}
	t.logEvent(event)
}

func (t *transition) logReceive(m *message) {
	if t.log == nil {
		return
	}
	event := trace.Event{Kind: trace.Receive, Label: t.labelMessage(m), Message: m.traceID()}
	if m.Update != nil && m.kind == kindMulticast {
		event.Queue = t.describeActorQueue()
	}
	for _, i := range m.newlyAcked {
		if t.actor.core != nil && findUpdate(t.actor.queue(), i) < 0 && findUpdate(t.actor.delivered, i) < 0 {
			event.Notes = append(event.Notes, fmt.Sprintf("%s itself has not arrived: the ack is kept", t.updateName(i)))
		}
	}
	t.logEvent(event)
}

// logHeldAck adds a held ack to the event that led the rule to consider it.
func (t *transition) logHeldAck(decision ackDecision) {
	if t.log != nil {
		last := &t.log.events[len(t.log.events)-1]
		last.Acks = append(last.Acks, t.explainAck(decision))
	}
}

// logDeliver records a delivery. During a view change, the event's queue holds the
// remaining base updates.
func (t *transition) logDeliver(u update) {
	if t.log == nil {
		return
	}
	event := trace.Event{Kind: trace.Deliver, Label: t.updateName(u.Body), Balance: t.formatBalance(t.actor), Queue: t.describeActorQueue()}
	if len(t.baseUpdates) > 0 {
		event.Queue = t.describeQueue(t.baseUpdates)
	}
	t.logEvent(event)
}

func (t *transition) logInstall(clockBefore clock.Time) {
	if t.log == nil {
		return
	}
	event := trace.Event{Kind: trace.Install, Label: fmt.Sprint("view ", t.view.Epoch.Counter), Queue: t.describeQueue(t.baseUpdates), Notes: []string{
		"members " + formatProcessIDs(t.view.Members.Processes()),
		"takes all that they reported",
	}}
	if t.actor.readClockTime() > clockBefore {
		event.Notes = append(event.Notes, fmt.Sprint("clock raised to ", t.actor.readClockTime()))
	}
	t.logEvent(event)
}

func (t *transition) describeActorQueue() []trace.Queued {
	if t.actor.core == nil {
		return nil
	}
	return t.describeQueue(t.actor.queue())
}

func (t *transition) explainAck(decision ackDecision) trace.Ack {
	var own trace.Queued
	for _, q := range t.describeActorQueue() {
		if q.Timestamp.Process == t.actor.id && q.Timestamp != decision.update.Timestamp {
			own = q
			break
		}
	}
	ack := trace.Ack{Update: t.updateName(decision.update.Body), Condition: decision.condition.String()}
	comparesIDs := t.scenario.Rule.ComparesIDs
	switch {
	case decision.condition == order.NonePending:
		ack.Reason = "nothing else of its own is pending"
	case decision.condition == order.OwnAreLater && comparesIDs:
		ack.Reason = "its ID is greater"
	case decision.condition == order.OwnAreLater:
		ack.Reason = fmt.Sprintf("its own %v is later", own)
	case decision.condition == order.EarlierDelivered:
		ack.Reason = "its earlier updates are delivered"
	case decision.condition == order.PostDatedAck:
		ack.Reason = fmt.Sprintf("counts only where its updates so far have arrived, since its own %v is earlier", own)
	case decision.condition == order.Withheld && comparesIDs:
		ack.Reason = fmt.Sprintf("its own %v is pending and its ID is not greater", own)
	case decision.condition == order.Withheld:
		ack.Reason = fmt.Sprintf("its own %v is earlier", own)
	}
	return ack
}

// labelMessage names a message as the lecture does, omitting the issuer's ack of the
// update that the message carries.
func (s *State) labelMessage(m *message) string {
	switch m.kind {
	case kindForward:
		return "forward(" + s.updateName(m.Update.Body) + ")"
	case kindPush:
		return "push(" + s.updateName(m.Update.Body) + ")"
	}
	var parts, acked []string
	if m.Update != nil {
		parts = append(parts, s.updateName(m.Update.Body))
	}
	for _, i := range m.newlyAcked {
		if m.Update == nil || i != m.Update.Body {
			acked = append(acked, s.updateName(i))
		}
	}
	if acked != nil {
		parts = append(parts, "ack("+strings.Join(acked, ",")+")")
	}
	return strings.Join(parts, " + ")
}

func (s *State) updateName(i int) string { return s.scenario.Updates[i].Name }

func (s *State) describeQueue(updates []update) []trace.Queued {
	queue := []trace.Queued{}
	for _, u := range updates {
		queue = append(queue, trace.Queued{Name: s.updateName(u.Body), Timestamp: u.Timestamp})
	}
	return queue
}

// formatBalance returns the balance at p, or "" if no update of the scenario changes it.
func (s *State) formatBalance(p *process) string {
	if !slices.ContainsFunc(s.scenario.Updates, func(u scenario.Update) bool { return u.Deposit > 0 || u.Interest > 0 }) {
		return ""
	}
	balance := s.scenario.Balance
	for _, u := range p.delivered {
		balance = s.scenario.Updates[u.Body].Apply(balance)
	}
	return balance.String()
}
