// Package trace is the record of one run. The table, the diagram, the ShiViz
// log and the web page are all drawn from it.
package trace

import (
	"fmt"
	"strings"

	"github.com/tomcast/tomcast/clock"
)

// Trace is a finished run.
type Trace struct {
	Title     string    `json:"title"`
	About     string    `json:"about,omitempty"`
	Setting   string    `json:"setting"`   // the rule and the kind of links
	Processes []Process `json:"processes"` // final states, P1 first
	Schedule  []string  `json:"schedule"`
	Events    []Event   `json:"events"`
	Outcome   Outcome   `json:"outcome"`
}

// Process is the state of one process.
type Process struct {
	ID        clock.ProcessID `json:"id"`
	Name      string          `json:"name,omitempty"`
	Crashed   bool            `json:"crashed,omitempty"`
	Delivered []string        `json:"delivered"`
	Balance   string          `json:"balance,omitempty"`
}

// String returns the ID and the name, as in "P1 San Francisco".
func (p Process) String() string { return strings.TrimSpace(fmt.Sprintf("P%d %s", p.ID, p.Name)) }

// Verdict is how a run ended.
type Verdict string

// The verdicts.
const (
	Agreed   Verdict = "agreed"
	Diverged Verdict = "diverged"
	Deadlock Verdict = "deadlock"
	Stalled  Verdict = "stalled" // waiting for a crashed process
	Failed   Verdict = "failed"  // a student's program broke a rule
)

// Outcome is a verdict with its reasons.
type Outcome struct {
	Verdict Verdict  `json:"verdict"`
	Summary string   `json:"summary"`
	Details []string `json:"details,omitempty"`
}

// Kind is the kind of an event.
type Kind string

// The kinds of event.
const (
	Issue   Kind = "issue"
	Send    Kind = "send"
	Receive Kind = "receive"
	Deliver Kind = "deliver"
	Crash   Kind = "crash"
	Promise Kind = "promise" // the process stops ordering in the old view
	Install Kind = "install" // the process installs the new view
	Follow  Kind = "follow"  // the process is outside the new view, and is sent its deliveries
	NoView  Kind = "no view" // refused: the survivors are not a majority
)

// Event is one thing that one process did.
type Event struct {
	Step    int             `json:"step"` // of the schedule, from 1
	Tick    int             `json:"tick"`
	Slot    int             `json:"slot"` // row of the table and column of the diagram
	Process clock.ProcessID `json:"process"`
	Kind    Kind            `json:"kind"`
	Clock   clock.Time      `json:"clock"`
	Label   string          `json:"label,omitempty"` // "m", "ack(m)"
	// Message is what was sent or received, and To where it was sent.
	Message Message           `json:"message,omitzero"`
	To      []clock.ProcessID `json:"to,omitempty"`
	Acks    []Ack             `json:"acks,omitempty"`
	Notes   []string          `json:"notes,omitempty"`
	// Queue is the hold-back queue after an event that changed it, else nil.
	Queue   []Queued `json:"queue,omitzero"`
	Balance string   `json:"balance,omitempty"`
	// Lost lists the in-flight messages that this event dropped.
	Lost []Copy `json:"lost,omitempty"`
}

// Message identifies a message by its sender and sequence number.
type Message struct {
	From   clock.ProcessID `json:"from"`
	Number int             `json:"number"`
	// Update is true if the message carries an update, and false if only an ack.
	Update bool `json:"update,omitempty"`
}

// Copy is the copy of a multicast message that is addressed to one process.
type Copy struct {
	Message
	To clock.ProcessID `json:"to"`
}

// Ack is a decision to give or hold an ack.
type Ack struct {
	Update    string `json:"update"`
	Condition string `json:"condition"`
	Reason    string `json:"reason,omitempty"`
}

func (a Ack) String() string {
	return strings.TrimSuffix(fmt.Sprintf("ack(%s) %s: %s", a.Update, a.Condition, a.Reason), ": ")
}

// Queued is an update in a hold-back queue.
type Queued struct {
	Name      string          `json:"name"`
	Timestamp clock.Timestamp `json:"timestamp"`
}

func (q Queued) String() string { return fmt.Sprintf("%s(%v)", q.Name, q.Timestamp) }

// Text says what happened, as in "send ack(m)".
func (e Event) Text() string { return strings.TrimSpace(string(e.Kind) + " " + e.Label) }

// TextWithSender adds where a message came from.
func (e Event) TextWithSender() string {
	if e.Kind != Receive {
		return e.Text()
	}
	return fmt.Sprintf("%s from P%d", e.Text(), e.Message.From)
}

// ClockLabel returns the clock reading, or "" for an event that does not tick the clock.
func (e Event) ClockLabel() string {
	if e.Kind != Issue && e.Kind != Send && e.Kind != Receive {
		return ""
	}
	return clock.Timestamp{Time: e.Clock, Process: e.Process}.String()
}

// Details returns the lines that explain the event.
func (e Event) Details() []string {
	lines := append([]string{}, e.Notes...)
	for _, a := range e.Acks {
		lines = append(lines, a.String())
	}
	if e.Balance != "" {
		lines = append(lines, "balance "+e.Balance)
	}
	if e.Queue != nil {
		lines = append(lines, fmt.Sprint("queue ", e.Queue))
	}
	return lines
}

// AssignSlots sets each event's Slot to the earliest that follows its causes and does
// not precede an event of an earlier step or tick.
func AssignSlots(events []Event) {
	nextFreeSlot := map[clock.ProcessID]int{}
	sendSlots := map[Message]int{}
	var stepStart Event    // the first event of the current step
	slotAfterPromises := 0 // the slot after the last promise
	for i := range events {
		e := &events[i]
		e.Slot = max(nextFreeSlot[e.Process], stepStart.Slot)
		if i > 0 && e.Tick > stepStart.Tick {
			e.Slot = max(e.Slot, stepStart.Slot+1)
		}
		switch e.Kind {
		case Receive:
			e.Slot = max(e.Slot, sendSlots[e.Message]+1)
		case Send:
			sendSlots[e.Message] = e.Slot
		case Promise:
			for _, slot := range nextFreeSlot {
				if e.Step != stepStart.Step {
					e.Slot = max(e.Slot, slot)
				}
			}
			slotAfterPromises = e.Slot + 1
		}
		if e.Kind != Promise {
			e.Slot = max(e.Slot, slotAfterPromises)
		}
		if e.Step != stepStart.Step {
			stepStart = *e
		}
		nextFreeSlot[e.Process] = e.Slot + 1
	}
}

// SlotCount returns how many slots the events take.
func (t *Trace) SlotCount() (count int) {
	for _, e := range t.Events {
		count = max(count, e.Slot+1)
	}
	return count
}
