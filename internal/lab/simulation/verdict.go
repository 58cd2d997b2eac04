package simulation

import (
	"fmt"
	"slices"

	"github.com/tomcast/tomcast/internal/lab/trace"
)

// findDivergence returns two processes, crashed or not, and the first position at
// which they delivered different updates. first is nil if there are none.
func (s *State) findDivergence() (first, second *process, position int) {
	longest := slices.MaxFunc(s.allProcesses(), func(a, b *process) int { return len(a.delivered) - len(b.delivered) })
	for i, u := range longest.delivered {
		for _, p := range s.allProcesses() {
			if i < len(p.delivered) && p.delivered[i].Body != u.Body {
				return s.process(min(p.id, longest.id)), s.process(max(p.id, longest.id)), i
			}
		}
	}
	return nil, nil, 0
}

// HasDiverged reports whether two processes have delivered in different orders.
func (s *State) HasDiverged() bool {
	first, _, _ := s.findDivergence()
	return first != nil
}

// Verdict classifies a state that has diverged or has no enabled step.
func (s *State) Verdict() trace.Verdict {
	live := s.liveProcesses()
	isWaiting := slices.ContainsFunc(live, s.isWaiting)
	hasCrashedMember := slices.ContainsFunc(s.allProcesses(), func(p *process) bool { return p.crashed && s.isMember(p.id) })
	switch {
	case s.HasDiverged():
		return trace.Diverged
	case isWaiting && hasCrashedMember:
		return trace.Stalled
	case isWaiting:
		return trace.Deadlock
	case slices.ContainsFunc(live, func(p *process) bool { return len(p.delivered) != len(live[0].delivered) }):
		return trace.Diverged
	}
	return trace.Agreed
}

func (s *State) isWaiting(p *process) bool {
	if p.upstream != 0 {
		return s.explainFollowerWait(p) != ""
	}
	return p.core != nil && p.core.Len() > 0 && len(p.queue()) > 0
}

func (s *State) describeOutcome() trace.Outcome {
	outcome := trace.Outcome{Verdict: s.Verdict()}
	first, second, position := s.findDivergence()
	switch {
	case first != nil:
		outcome.Summary = fmt.Sprintf("Diverged: P%d delivered %s where P%d delivered %s.",
			first.id, s.updateName(first.delivered[position].Body), second.id, s.updateName(second.delivered[position].Body))
	case outcome.Verdict == trace.Diverged:
		outcome.Summary = "Diverged: some live processes delivered updates that others never will."
	case outcome.Verdict == trace.Deadlock:
		outcome.Summary = "Deadlock: no message is on its way, yet updates still wait."
	case outcome.Verdict == trace.Stalled:
		outcome.Summary = "Stalled: the others still wait for a process that has crashed."
	case len(s.liveProcesses()) == 0:
		outcome.Summary = "Every process has crashed. Until then, none disagreed."
	default:
		outcome.Summary = "Agreed: every live process delivered the same updates in the same order."
	}
	if refusal := s.describeRefusal(); refusal != "" {
		outcome.Details = append(outcome.Details, refusal)
	}
	for _, p := range s.allProcesses() {
		reason := s.explainWait(p)
		if reason != "" && outcome.Verdict != trace.Diverged {
			outcome.Details = append(outcome.Details, fmt.Sprintf("At P%d, %s", p.id, reason))
		}
	}
	return outcome
}
