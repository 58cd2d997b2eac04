package explore

import (
	"fmt"
	"slices"

	"github.com/tomcast/tomcast/internal/lab/scenario"
	"github.com/tomcast/tomcast/internal/lab/trace"
)

// Finding is a schedule whose verdict is not agreement.
type Finding struct {
	Verdict  trace.Verdict
	Schedule []scenario.Step
	Source   Source
}

// Source is how a finding was found.
type Source int

// The values of Source. Only the first guarantees a shortest schedule.
const (
	SourceSearch   Source = iota
	SourceSampling        // random schedules, after the state limit was reached
	SourceOwnRun          // the scenario's own run
)

// Scenario returns a copy of the searched scenario that replays the finding.
func (f Finding) Scenario(searched *scenario.Scenario) *scenario.Scenario {
	s := *searched
	s.Schedule = f.Schedule
	s.Variation = true
	s.Updates = slices.Clone(s.Updates)
	for i := range s.Updates {
		s.Updates[i].Manual = false // the step that added it has been replaced
	}
	return &s
}

func (f Finding) String() string {
	verb := map[trace.Verdict]string{trace.Diverged: "diverges", trace.Deadlock: "deadlocks", trace.Stalled: "stalls"}[f.Verdict]
	if f.Source != SourceSearch {
		return "schedule that " + verb
	}
	return "shortest schedule that " + verb
}

// Result is the outcome of a search. A scenario is sound only if the search is
// complete and has no findings.
type Result struct {
	Findings []Finding // one for each verdict, the shortest first
	States   int
	Complete bool // whether every schedule was tried
}

// String summarizes the result.
func (r *Result) String() string {
	switch {
	case len(r.Findings) > 0 && r.Findings[0].Source == SourceOwnRun:
		return fmt.Sprintf("The scenario's own run is a %v. The search found no other in %d states.", r.Findings[0], r.States)
	case len(r.Findings) > 0 && r.Findings[0].Source == SourceSampling:
		return fmt.Sprintf("Found a %v: %d steps. There may be a shorter one: the search stopped at its bound of %d states, and this came from random tries.",
			r.Findings[0], len(r.Findings[0].Schedule), r.States)
	case len(r.Findings) > 0:
		return fmt.Sprintf("Found a %v: %d steps, after %d states.", r.Findings[0], len(r.Findings[0].Schedule), r.States)
	case r.Complete:
		return fmt.Sprintf("Sound: every schedule of this scenario ends in agreement (%d states).", r.States)
	}
	return fmt.Sprintf("Unknown: the search stopped at its bound of %d states, with schedules still untried.", r.States)
}

// Found reports whether some schedule ends with this verdict.
func (r *Result) Found(v trace.Verdict) bool {
	return slices.ContainsFunc(r.Findings, func(f Finding) bool { return f.Verdict == v })
}
