package grade

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/lab/trace"
)

// maxMessages bounds one run. The largest exercise takes about 70.
const maxMessages = 1000

// step issues an update or receives a message. It identifies the message by its label,
// not its number, so that it stays valid when shrinking removes other steps.
type step struct {
	from, to clock.ProcessID // from is 0 for an issue
	label    string
}

func (s step) isIssue() bool { return s.from == 0 }

func (s step) String() string {
	if s.isIssue() {
		return fmt.Sprintf("P%d issues %s", s.to, s.label)
	}
	return fmt.Sprintf("P%d receives %s from P%d", s.to, s.label, s.from)
}

// pendingStep is a step that has yet to be taken.
type pendingStep struct {
	step
	out    outgoing
	name   trace.Message
	weight float64 // relative probability of being chosen; 0 until assigned
}

// member is the grader's model of one process.
type member struct {
	id          clock.ProcessID
	clock       clock.Time
	sentCount   int
	delivered   []string
	hasUpdate   map[string]bool // updates issued or received
	acked       map[string]bool // updates for which it has sent an ack
	acksFrom    map[string][]clock.ProcessID
	hasEarlyAck map[string]bool // updates for which an ack arrived first
}

// run is one schedule of one exercise, in progress.
type run struct {
	exercise
	programs     []*program
	members      []*member
	pending      []pendingStep
	timestamps   map[string]clock.Timestamp
	steps        []step
	events       []trace.Event
	messageCount int
	// earlyDeliveryHint explains the first delivery that passed over an earlier update.
	earlyDeliveryHint string
	failure           *Failure
}

func newRun(programs []*program, e exercise) *run {
	r := &run{exercise: e, programs: programs, timestamps: map[string]clock.Timestamp{}}
	var ids []clock.ProcessID
	for i, count := range e.updates {
		id := clock.ProcessID(i + 1)
		ids = append(ids, id)
		r.members = append(r.members, &member{
			id: id, clock: e.clocks[i], delivered: []string{},
			hasUpdate: map[string]bool{}, acked: map[string]bool{}, hasEarlyAck: map[string]bool{}, acksFrom: map[string][]clock.ProcessID{},
		})
		for range count {
			r.pending = append(r.pending, pendingStep{to: id, label: fmt.Sprintf("%c", 'm'+len(r.pending))})
		}
	}
	for _, m := range r.members {
		reply, ok := r.exchange(m, request{Type: requestInit, ID: m.id, Processes: ids, Clock: &m.clock})
		if ok && *reply.Clock != m.clock {
			r.recordFailure(ClockRule, `"init" starts a new run: forget the last one.`,
				"P%d was told to start its clock at %d, but reports %d.", m.id, m.clock, *reply.Clock)
		}
		if r.failure != nil {
			break
		}
	}
	return r
}

func (r *run) exchange(m *member, req request) (reply, bool) {
	reply, failure := r.programs[m.id-1].exchange(req, len(r.members))
	if failure != nil {
		failure.Problem = fmt.Sprintf("P%d %s", m.id, failure.Problem)
		r.failure = failure
	}
	return reply, failure == nil
}

func (r *run) recordFailure(check Check, hint, format string, args ...any) {
	if r.failure == nil {
		r.failure = &Failure{Check: check, Problem: fmt.Sprintf(format, args...), Hint: hint}
	}
}

// hasProgramFailure reports whether a program failed to reply, and so has been stopped.
func (r *run) hasProgramFailure() bool { return r.failure != nil && r.failure.Input != "" }

// listEnabledIndexes returns the indexes in r.pending of the steps that may come next.
func (r *run) listEnabledIndexes() (indexes []int) {
	if r.failure != nil {
		return nil
	}
	hasPendingIssue := len(r.pending) > 0 && r.pending[0].isIssue() // issues stay at the front
	seenLinks := map[[2]clock.ProcessID]bool{}
	for i, p := range r.pending {
		link := [2]clock.ProcessID{p.from, p.to}
		if !p.isIssue() && r.simultaneous && hasPendingIssue || seenLinks[link] && (p.isIssue() || !r.reorder) {
			continue
		}
		seenLinks[link] = true
		indexes = append(indexes, i)
	}
	return indexes
}

func (r *run) takeStep(index int) {
	p := r.pending[index]
	r.pending = slices.Delete(r.pending, index, index+1)
	r.steps = append(r.steps, p.step)
	m := r.members[p.to-1]
	req := request{Type: requestIssue, Update: p.label}
	if !p.isIssue() {
		req = request{Type: requestReceive, From: p.from, Message: p.out.Message}
	}
	reply, ok := r.exchange(m, req)
	if !ok {
		h := p.out.header
		if _, issued := r.timestamps[h.Update]; r.failure.Check == Crash && h.Kind == kindAck && issued && !m.hasUpdate[h.Update] {
			r.failure.Hint = explainEarlyAck(m, h.Update)
		}
		return
	}
	if p.isIssue() {
		r.checkIssue(m, p.label, reply)
	} else {
		r.checkReceive(m, p, reply)
	}
	r.checkSends(m, reply)
	m.clock = *reply.Clock
	for _, name := range reply.Deliver {
		if r.failure == nil {
			r.checkDelivery(m, name)
		}
	}
}

func (r *run) logEvent(m *member, e trace.Event) {
	e.Step = len(r.steps)
	e.Process = m.id
	e.Clock = m.clock
	r.events = append(r.events, e)
}

func (r *run) checkIssue(m *member, name string, reply reply) {
	if stamp := *reply.Stamp; stamp <= m.clock || stamp > *reply.Clock {
		r.recordFailure(ClockRule, "Add 1 to the clock, then stamp the update with it.",
			"P%d's clock went from %d to %d, but it stamped %s with %d.", m.id, m.clock, *reply.Clock, name, stamp)
	}
	m.clock = *reply.Stamp
	m.hasUpdate[name] = true
	r.timestamps[name] = clock.Timestamp{Time: m.clock, Process: m.id}
	r.logEvent(m, trace.Event{Kind: trace.Issue, Label: name})
}

func (r *run) checkReceive(m *member, p pendingStep, reply reply) {
	h := p.out.header
	minClock := max(m.clock, *h.Clock) + 1
	if *reply.Clock < minClock {
		r.recordFailure(ClockRule, "On every receipt, acks included, set the clock to max(own, received) + 1.",
			"P%d, at clock %d, received %s sent at %d. Its clock must then be at least %d, but is %d.",
			m.id, m.clock, p.label, *h.Clock, minClock, *reply.Clock)
	}
	m.clock = min(minClock, *reply.Clock)
	switch h.Kind {
	case kindUpdate:
		m.hasUpdate[h.Update] = true
	case kindAck:
		m.acksFrom[h.Update] = append(m.acksFrom[h.Update], p.from)
		m.hasEarlyAck[h.Update] = m.hasEarlyAck[h.Update] || !m.hasUpdate[h.Update]
	}
	r.logEvent(m, trace.Event{Kind: trace.Receive, Label: p.label, Message: p.name})
}

// checkSends validates and enqueues the messages of a reply. Consecutive equal messages
// count as one multicast.
func (r *run) checkSends(m *member, reply reply) {
	minClock := m.clock
	for i, out := range reply.Send {
		h := out.header
		if *h.Clock < minClock || *h.Clock > *reply.Clock {
			r.recordFailure(ClockRule, `A message's "clock" is the sender's clock as it sends. Put an update's timestamp in a field of its own.`,
				"P%d sent %s with clock %d, while its own clock went from %d to %d.", m.id, h.label(), *h.Clock, minClock, *reply.Clock)
		}
		r.messageCount++
		if r.messageCount > maxMessages {
			r.recordFailure(Runaway, "Acknowledge each update once, and never acknowledge an ack.", "The processes sent over %d messages and did not stop.", maxMessages)
			return
		}
		if i == 0 || !bytes.Equal(out.Message, reply.Send[i-1].Message) || slices.Contains(r.events[len(r.events)-1].To, out.To) {
			m.sentCount++
			m.clock = *h.Clock
			r.logEvent(m, trace.Event{Kind: trace.Send, Label: h.label(), Message: trace.Message{From: m.id, Number: m.sentCount, Update: h.Kind == kindUpdate}})
		}
		send := &r.events[len(r.events)-1]
		send.To = append(send.To, out.To)
		m.acked[h.Update] = m.acked[h.Update] || h.Kind == kindAck
		r.pending = append(r.pending, pendingStep{step: step{m.id, out.To, h.label()}, out: out, name: send.Message})
	}
}

func (r *run) checkDelivery(m *member, name string) {
	stamp, issued := r.timestamps[name]
	position := len(m.delivered)
	isDuplicate := slices.Contains(m.delivered, name)
	name = sanitizeText(name, 24)
	r.logEvent(m, trace.Event{Kind: trace.Deliver, Label: name})
	if r.earlyDeliveryHint == "" && issued {
		r.earlyDeliveryHint = r.explainEarlyDelivery(m, name)
	}
	m.delivered = append(m.delivered, name)
	switch {
	case !issued:
		r.recordFailure(Integrity, `Deliver the name that came with "issue".`, "P%d delivered %q, which nobody has issued.", m.id, name)
	case isDuplicate:
		r.recordFailure(Duplicate, "Take an update off the queue as you deliver it.", "P%d delivered %s twice.", m.id, name)
	}
	for _, other := range r.members {
		if len(other.delivered) > position && other.delivered[position] != name {
			r.recordFailure(Agreement, r.earlyDeliveryHint, "P%d delivered %s where P%d delivered %s.", m.id, r.formatUpdate(name), other.id, r.formatUpdate(other.delivered[position]))
		}
	}
	if position > 0 && stamp.Before(r.timestamps[m.delivered[position-1]]) {
		r.recordFailure(TimestampOrder, r.earlyDeliveryHint, "P%d delivered %s before the earlier %s.", m.id, r.formatUpdate(m.delivered[position-1]), r.formatUpdate(name))
	}
}

func (r *run) formatUpdate(name string) string {
	return trace.Queued{Name: name, Timestamp: r.timestamps[name]}.String()
}

// checkCompleteness checks, once the network is empty, that everything was delivered.
func (r *run) checkCompleteness() *run {
	for _, name := range r.sortUpdatesByTimestamp() {
		for _, m := range r.members {
			if r.failure == nil && !slices.Contains(m.delivered, name) {
				r.recordFailure(Completeness, r.explainMissingDelivery(m, name), "No message is on its way, yet P%d has not delivered %s.", m.id, r.formatUpdate(name))
			}
		}
	}
	return r
}

// maxTraceSteps keeps the diagram of a runaway readable.
const maxTraceSteps = 80

func (r *run) buildTrace() *trace.Trace {
	t := &trace.Trace{
		Title: "Failed: " + string(r.failure.Check), Setting: r.String(), Schedule: []string{},
		Events:  slices.DeleteFunc(append([]trace.Event{}, r.events...), func(e trace.Event) bool { return e.Step > maxTraceSteps }),
		Outcome: trace.Outcome{Verdict: trace.Failed, Summary: r.failure.Problem},
	}
	trace.AssignSlots(t.Events)
	for _, m := range r.members {
		t.Processes = append(t.Processes, trace.Process{ID: m.id, Delivered: m.delivered})
	}
	for _, s := range r.steps[:min(len(r.steps), maxTraceSteps)] {
		t.Schedule = append(t.Schedule, s.String())
	}
	return t
}
