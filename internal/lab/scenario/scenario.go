// Package scenario reads and writes the lab's scenario files, and holds the
// built-in ones.
package scenario

import (
	"fmt"
	"slices"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/lab/rules"
)

// Limits of a scenario. A diagram stops being readable well before them.
const (
	MaxProcesses = 6
	MaxUpdates   = 16
	MaxSteps     = 2000
	MaxFileBytes = 64 << 10
	maxDelays    = 200
	maxTicks     = 1_000_000
)

// Scenario describes a group, the updates that it issues, and the faults that it meets.
type Scenario struct {
	Title string
	About string
	// Variation is true if the run was changed after Title and About were written.
	Variation  bool
	Processes  []Process // P1 first
	Balance    Cents
	Rule       rules.Rule
	Reorder    bool // whether a message may overtake another on its link
	Delay      int  // ticks that a message takes, unless Delays says otherwise
	Updates    []Update
	Delays     []Delay
	Crashes    []Fault // each stops a process permanently
	Exclusions []Fault // each is a view change that makes a live process a follower
	// ViewChangeAfter is how many ticks after a crash the survivors change the
	// view. Zero means never.
	ViewChangeAfter int
	// Schedule fixes the first steps of a run. Times decide the rest.
	Schedule []Step
}

// Process is one member of the group.
type Process struct {
	Name  string
	Clock clock.Time // initial value
}

// Update is something that a process issues. It may leave the balance alone.
type Update struct {
	Name     string
	By       clock.ProcessID
	At       int
	Deposit  Cents
	Interest Rate
	// Manual is true if the update was added as a step of the schedule. It is removed with that step.
	Manual bool
}

// Delay sets the time taken by the messages that it matches. A zero field
// matches all.
type Delay struct {
	From, To clock.ProcessID
	Update   string
	Ticks    int
}

// Fault is a crash or an exclusion of a process, due at a tick.
type Fault struct {
	Process clock.ProcessID
	At      int
}

// Links returns the value of the "links" key.
func (s *Scenario) Links() string {
	if s.Reorder {
		return "reorder"
	}
	return "ordered"
}

// DescribeSettings returns the rule and the kind of links, as in "rule: held, links: ordered".
func (s *Scenario) DescribeSettings() string {
	return fmt.Sprintf("rule: %s, links: %s", s.Rule.Name, s.Links())
}

// UpdateIndex returns the index in Updates of the named update, or -1.
func (s *Scenario) UpdateIndex(name string) int {
	return slices.IndexFunc(s.Updates, func(u Update) bool { return u.Name == name })
}

// DelayTicks returns how long a message takes. The update's name is empty for a
// bare ack. The last delay that matches wins.
func (s *Scenario) DelayTicks(from, to clock.ProcessID, update string) int {
	for _, d := range slices.Backward(s.Delays) {
		if (d.From == 0 || d.From == from) && (d.To == 0 || d.To == to) && (d.Update == "" || d.Update == update) {
			return d.Ticks
		}
	}
	return s.Delay
}

// Action is the kind of a step.
type Action uint8

// Steps that are due at the same tick happen in this order.
const (
	ActionCrash Action = iota
	ActionExclude
	ActionChangeView
	ActionIssue
	ActionReceive
)

// Step is one nondeterministic choice of the network or the users. The steps determine
// the rest of a run.
type Step struct {
	Action  Action
	Process clock.ProcessID // that receives, crashes or is excluded
	From    clock.ProcessID // sender of the message
	Number  int             // counts the sender's messages, from 1
	Update  string          // to issue
	Line    int             // in the file, if it came from one
}

// String returns the step in the syntax of a schedule.
func (s Step) String() string {
	switch s.Action {
	case ActionIssue:
		return "issue " + s.Update
	case ActionReceive:
		return fmt.Sprintf("P%d receives P%d/%d", s.Process, s.From, s.Number)
	case ActionCrash:
		return fmt.Sprintf("crash P%d", s.Process)
	case ActionExclude:
		return fmt.Sprintf("exclude P%d", s.Process)
	}
	return "change view"
}
