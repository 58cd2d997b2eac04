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

// Frame is a state as the web page shows it.
type Frame struct {
	Members   []clock.ProcessID `json:"members"`
	Processes []ProcessState    `json:"processes"`
	Choices   []Choice          `json:"choices"`
	// Diverged describes the first difference between two delivery orders, if there is one.
	Diverged string `json:"diverged,omitempty"`
	// Refusal explains the last view change, if it was refused.
	Refusal string `json:"refusal,omitempty"`
}

// ProcessState is one process in a frame.
type ProcessState struct {
	trace.Process
	Clock clock.Time   `json:"clock"`
	Queue []QueueEntry `json:"queue"`
	// Waiting says why the head of the queue cannot be delivered.
	Waiting string `json:"waiting,omitempty"`
	// Upstream is the member that a follower follows.
	Upstream   clock.ProcessID `json:"upstream,omitzero"`
	CanExclude bool            `json:"canExclude"`
}

// QueueEntry is a queued update and its acks.
type QueueEntry struct {
	trace.Queued
	// Acks has one status for each member of the view.
	Acks []AckStatus `json:"acks"`
	// Own is the condition by which this process acked, if it has.
	Own string `json:"own,omitempty"`
}

// AckStatus is what a process knows of one member's ack of one update.
type AckStatus string

// The values of AckStatus.
const (
	AckMissing AckStatus = "missing"
	AckCounted AckStatus = "acked"
	AckEarly   AckStatus = "early" // post-dated, and not yet counted
	AckHeld    AckStatus = "held"  // the process's own ack, which it withholds
)

// Choice is a step that a student may take next.
type Choice struct {
	Step string `json:"step"`
	Text string `json:"text"`
	// Blocked says why the step is not possible yet.
	Blocked string `json:"blocked,omitempty"`
}

// Frame describes the state for the web page.
func (s *State) Frame() Frame {
	frame := Frame{Members: s.view.Members.Processes(), Choices: []Choice{}, Refusal: s.describeRefusal()}
	for _, p := range s.allProcesses() {
		state := ProcessState{
			Process: s.summarizeProcess(p), Clock: p.readClockTime(), Queue: []QueueEntry{},
			Waiting: s.explainWait(p), Upstream: p.upstream, CanExclude: s.canExclude(p.id),
		}
		for _, u := range p.queue() {
			state.Queue = append(state.Queue, s.describeQueueEntry(p, u, p.getStanding(u)))
		}
		frame.Processes = append(frame.Processes, state)
	}
	if s.HasDiverged() {
		frame.Diverged = s.describeOutcome().Summary
	}
	newChoice := func(step scenario.Step) Choice { return Choice{Step: step.String(), Text: s.DescribeStep(step)} }
	if s.canChangeView {
		frame.Choices = append(frame.Choices, newChoice(scenario.Step{Action: scenario.ActionChangeView}))
	}
	for _, step := range s.AppendEnabledSteps(nil) {
		if step.Action != scenario.ActionChangeView && step.Action != scenario.ActionReceive {
			frame.Choices = append(frame.Choices, newChoice(step.Step))
		}
	}
	for i, e := range s.inFlight {
		choice := newChoice(e.receiveStep())
		if s.isBlockedOnLink(i) {
			choice.Blocked = "behind " + s.labelMessage(s.inFlight[i-1].message) + " on an ordered link"
		}
		frame.Choices = append(frame.Choices, choice)
	}
	return frame
}

// DescribeStep returns a sentence for step, which must be possible in this state.
func (s *State) DescribeStep(step scenario.Step) string {
	switch step.Action {
	case scenario.ActionCrash:
		return fmt.Sprintf("P%d crashes", step.Process)
	case scenario.ActionExclude:
		return fmt.Sprintf("The others change the view to exclude P%d", step.Process)
	case scenario.ActionIssue:
		return fmt.Sprintf("P%d issues %s", s.scenario.Updates[s.scenario.UpdateIndex(step.Update)].By, step.Update)
	case scenario.ActionReceive:
		i, _ := s.findInFlight(step.From, step.Process, step.Number)
		return fmt.Sprintf("P%d receives %s from P%d", step.Process, s.labelMessage(s.inFlight[i].message), step.From)
	}
	return "The survivors change the view"
}

func (s *State) summarizeProcess(p *process) trace.Process {
	summary := trace.Process{ID: p.id, Name: s.scenario.Processes[p.id-1].Name, Crashed: p.crashed, Delivered: []string{}, Balance: s.formatBalance(p)}
	for _, u := range p.delivered {
		summary.Delivered = append(summary.Delivered, s.updateName(u.Body))
	}
	return summary
}

func (s *State) describeQueueEntry(p *process, u update, standing order.Standing) QueueEntry {
	entry := QueueEntry{Name: s.updateName(u.Body), Timestamp: u.Timestamp}
	if standing.Own != order.Withheld || p.heldAcks.has(u.Body) {
		entry.Own = standing.Own.String()
	}
	members := s.view.Members.Processes()
	if !slices.Contains(members, p.id) {
		return entry // its acks belong to an earlier view
	}
	for _, id := range members {
		status := AckMissing
		switch {
		case slices.Contains(standing.Acked, id):
			status = AckCounted
		case slices.Contains(standing.Early, id):
			status = AckEarly
		case id == p.id && p.heldAcks.has(u.Body):
			status = AckHeld
		}
		entry.Acks = append(entry.Acks, status)
	}
	return entry
}

// explainWait says why the head of p's queue is not deliverable, or returns "". It
// inspects the other processes, which p itself cannot do.
func (s *State) explainWait(p *process) string {
	if p.crashed || !s.isWaiting(p) {
		return ""
	}
	if p.upstream != 0 {
		return s.explainFollowerWait(p)
	}
	head := p.queue()[0]
	standing := p.getStanding(head)
	var reasons []string
	for _, id := range standing.Missing {
		reasons = append(reasons, s.explainMissingAck(s.process(id), head))
	}
	for _, id := range standing.Early {
		reasons = append(reasons, fmt.Sprintf("P%d's ack is post-dated, and an update of P%[1]d's has yet to arrive", id))
	}
	return fmt.Sprintf("%s waits: %s.", s.updateName(head.Body), strings.Join(reasons, "; "))
}

func (s *State) explainMissingAck(p *process, u update) string {
	queue := p.queue()
	position := findUpdate(queue, u.Body)
	switch {
	case p.crashed:
		return fmt.Sprintf("P%d has crashed, so its ack will never come", p.id)
	case position < 0 && findUpdate(p.delivered, u.Body) < 0:
		return fmt.Sprintf("P%d has not received it yet", p.id)
	case position < 0 || p.getStanding(u).Own != order.Withheld:
		return fmt.Sprintf("P%d's ack is on its way", p.id)
	case !p.heldAcks.has(u.Body):
		return fmt.Sprintf("P%d has yet to ack an earlier update from P%d", p.id, u.Timestamp.Process)
	case s.scenario.Rule.NeverReleasesAcks:
		return fmt.Sprintf("P%d held its ack, and this rule never sends a held ack", p.id)
	}
	heldFor := p.getStanding(u).HeldFor
	ownPosition := slices.IndexFunc(queue, func(own update) bool { return own.Timestamp == heldFor })
	reason := fmt.Sprintf("P%d holds its ack until its own %v is delivered", p.id, s.describeQueue(queue)[ownPosition])
	if ownPosition > position {
		reason += fmt.Sprintf(", but %s is queued behind %s", s.updateName(queue[ownPosition].Body), s.updateName(u.Body))
	}
	return reason
}

func formatProcessIDs(ids []clock.ProcessID) string {
	names := make([]string, len(ids))
	for i, id := range ids {
		names[i] = fmt.Sprint("P", id)
	}
	return strings.Join(names, ", ")
}

func formatSteps(steps []EnabledStep) string {
	if len(steps) == 0 {
		return "nothing"
	}
	names := make([]string, len(steps))
	for i, step := range steps {
		names[i] = step.String()
	}
	return strings.Join(names, ", ")
}
