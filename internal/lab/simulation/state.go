// Package simulation runs a scenario on the product's ordering core. It supplies
// what the core leaves to a driver: a network, crashes and an account.
package simulation

import (
	"cmp"
	"slices"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/lab/scenario"
	"github.com/tomcast/tomcast/internal/lab/trace"
	"github.com/tomcast/tomcast/internal/protocol/membership"
	"github.com/tomcast/tomcast/tomcast/order"
)

// update is an update whose body is its index in Scenario.Updates.
type update = order.Update[int]

// updateSet is a bit set of indexes in Scenario.Updates.
type updateSet uint32

func (s updateSet) has(index int) bool { return s&(1<<index) != 0 }
func (s *updateSet) add(index int)     { *s |= 1 << index }
func (s *updateSet) remove(index int)  { *s &^= 1 << index }

// State is the group and its network between two steps. It is immutable: a step
// returns a new State that shares the processes it did not change. Shared
// processes hold caches, so all states derived from one [NewState] must be used
// by one goroutine.
type State struct {
	scenario  *scenario.Scenario
	processes [scenario.MaxProcesses]*process
	inFlight  []envelope // sorted by sender, receiver and message number
	issued    updateSet
	tick      int
	view      *membership.View
	// canChangeView is set from a crash until the survivors attempt a view change.
	canChangeView bool
	lastCrashTick int
	// attemptedExclusions is a bit set of the process IDs whose exclusion was attempted.
	attemptedExclusions uint8
	// refusedPromiseCount is the number of promises in the last view change, if it was refused.
	refusedPromiseCount int
}

type process struct {
	id              clock.ProcessID
	core            *order.Core[int] // nil for a follower, and under the rule "none"
	standaloneClock clock.Clock      // used only if core is nil
	crashed         bool
	sentCount       int
	delivered       []update
	heldAcks        updateSet         // updates whose acks the process withholds
	upstream        clock.ProcessID   // the member that a follower follows; 0 for a member
	followers       []clock.ProcessID // the processes whose upstream this is

	// Caches for a search, which reaches the same process in many states.
	cachedResults []inputResult
	cachedCoreKey []byte
}

type messageKind uint8

const (
	kindMulticast messageKind = iota // an update or ack, from a member to the other members
	kindForward                      // an update without a timestamp, from a follower to its upstream
	kindPush                         // a delivered update, from an upstream to a follower
)

type message struct {
	order.Message[int]
	kind       messageKind
	recipient  clock.ProcessID // 0 for kindMulticast
	number     int             // counts the sender's messages, from 1
	newlyAcked []int           // indexes of the updates that no earlier message of the sender acknowledged
}

func (m *message) traceID() trace.Message {
	return trace.Message{From: m.From, Number: m.number, Update: m.Update != nil}
}

// envelope is one copy of a multicast message, in flight to one receiver.
type envelope struct {
	*message
	to      clock.ProcessID
	dueTick int
}

func (e envelope) receiveStep() scenario.Step {
	return scenario.Step{Action: scenario.ActionReceive, Process: e.to, From: e.From, Number: e.number}
}

// NewState returns the state before the first step. It retains source, which the
// caller must not modify while the state is in use.
func NewState(source *scenario.Scenario) *State {
	view := &membership.View{Group: 1, Epoch: membership.Epoch{Counter: 1, Proposer: toVoter(1)}}
	for i := range source.Processes {
		view.Voters = view.Voters.With(toVoter(clock.ProcessID(i + 1)))
	}
	view.Members = view.Voters
	s := &State{scenario: source, view: view}
	for i, p := range source.Processes {
		id := clock.ProcessID(i + 1)
		s.processes[i] = &process{id: id, core: s.newCore(id, p.Clock), standaloneClock: clock.At(p.Clock)}
	}
	return s
}

func (s *State) newCore(id clock.ProcessID, start clock.Time) *order.Core[int] {
	rule := s.scenario.Rule.Core
	if rule == nil {
		return nil
	}
	core, err := order.New[int](order.Config{Self: id, Members: s.view.Members.Processes(), Rule: *rule, Start: start})
	assertNoError(err)
	return core
}

// assertNoError panics on an error that no valid scenario can cause.
func assertNoError(err error) {
	if err != nil {
		panic(err)
	}
}

// Tick returns the simulated time of the last step.
func (s *State) Tick() int { return s.tick }

func (s *State) allProcesses() []*process { return s.processes[:len(s.scenario.Processes)] }

func (s *State) liveProcesses() []*process {
	return slices.DeleteFunc(slices.Clone(s.allProcesses()), func(p *process) bool { return p.crashed })
}

func (s *State) process(id clock.ProcessID) *process { return s.processes[id-1] }

func (s *State) isMember(id clock.ProcessID) bool { return s.view.Members.Has(toVoter(id)) }

func (p *process) readClockTime() clock.Time {
	if p.core == nil {
		return p.standaloneClock.Now()
	}
	return p.core.Now()
}

// queue returns the hold-back queue. The rule "majority" delivers updates without
// removing them from the core, so those are filtered out.
func (p *process) queue() []update {
	if p.core == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Collect(p.core.Updates()), p.hasDelivered)
}

func (p *process) hasDelivered(u update) bool { return findUpdate(p.delivered, u.Body) >= 0 }

// getStanding returns the acks of u, which must be in the queue.
func (p *process) getStanding(u update) order.Standing {
	return p.core.Standing(findUpdate(slices.Collect(p.core.Updates()), u.Body))
}

// findUpdate returns the position in updates of Scenario.Updates[index], or -1.
func findUpdate(updates []update, index int) int {
	return slices.IndexFunc(updates, func(u update) bool { return u.Body == index })
}

// EnabledStep is a step that is possible in some state.
type EnabledStep struct {
	scenario.Step
	DueTick int
}

// AppendEnabledSteps appends the steps that the scenario allows next: its crashes,
// exclusions and view change, each process's next update, and each receivable message.
func (s *State) AppendEnabledSteps(steps []EnabledStep) []EnabledStep {
	for _, crash := range s.scenario.Crashes {
		if !s.process(crash.Process).crashed {
			steps = append(steps, EnabledStep{scenario.Step{Action: scenario.ActionCrash, Process: crash.Process}, crash.At})
		}
	}
	for _, exclusion := range s.scenario.Exclusions {
		if s.attemptedExclusions&(1<<exclusion.Process) == 0 && s.canExclude(exclusion.Process) {
			steps = append(steps, EnabledStep{scenario.Step{Action: scenario.ActionExclude, Process: exclusion.Process}, exclusion.At})
		}
	}
	if s.canChangeView && s.scenario.ViewChangeAfter > 0 {
		steps = append(steps, EnabledStep{scenario.Step{Action: scenario.ActionChangeView}, s.lastCrashTick + s.scenario.ViewChangeAfter})
	}
	for _, p := range s.allProcesses() {
		if next := s.findNextUpdate(p); next != nil {
			steps = append(steps, EnabledStep{scenario.Step{Action: scenario.ActionIssue, Update: next.Name}, next.At})
		}
	}
	for i, e := range s.inFlight {
		if !s.isBlockedOnLink(i) {
			steps = append(steps, EnabledStep{e.receiveStep(), e.dueTick})
		}
	}
	return steps
}

// findNextUpdate returns the earliest update that p has yet to issue, or nil.
func (s *State) findNextUpdate(p *process) (next *scenario.Update) {
	for i := range s.scenario.Updates {
		u := &s.scenario.Updates[i]
		if u.By == p.id && !p.crashed && !s.issued.has(i) && (next == nil || u.At < next.At) {
			next = u
		}
	}
	return next
}

// isBlockedOnLink reports whether inFlight[i] follows another message on an ordered link.
// The links between a follower and its upstream are always ordered.
func (s *State) isBlockedOnLink(i int) bool {
	isOrdered := !s.scenario.Reorder || s.inFlight[i].kind != kindMulticast
	return isOrdered && i > 0 && s.inFlight[i-1].From == s.inFlight[i].From && s.inFlight[i-1].to == s.inFlight[i].to
}

// findInFlight returns the index in inFlight at which a message is, or would be inserted.
func (s *State) findInFlight(from, to clock.ProcessID, number int) (index int, found bool) {
	return slices.BinarySearchFunc(s.inFlight, number, func(e envelope, number int) int {
		return cmp.Or(cmp.Compare(e.From, from), cmp.Compare(e.to, to), cmp.Compare(e.number, number))
	})
}
