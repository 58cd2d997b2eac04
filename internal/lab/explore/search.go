// Package explore searches the schedules of a small scenario exhaustively.
package explore

import (
	"hash/maphash"
	"math/rand/v2"
	"slices"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/lab/scenario"
	"github.com/tomcast/tomcast/internal/lab/simulation"
	"github.com/tomcast/tomcast/internal/lab/trace"
)

// Options configures a search.
type Options struct {
	MaxStates int
	// FindAllVerdicts continues after the first finding, to look for other verdicts.
	FindAllVerdicts bool
	// OnProgress, if set, is called after every progressInterval states. If it returns
	// false the search stops, and its result is incomplete.
	OnProgress func(stateCount int) (shouldContinue bool)
}

const progressInterval = 2000

// path is a schedule as a linked list, last step first, so that paths share prefixes.
type path struct {
	previous  *path
	stepIndex int // among the steps that were enabled
}

// stateSet stores 128-bit hashes of states, for which collisions are negligible.
type stateSet struct {
	hashes map[[2]uint64]struct{}
	seeds  [2]maphash.Seed
	key    []byte // reused buffer
}

func newStateSet() *stateSet {
	return &stateSet{hashes: map[[2]uint64]struct{}{}, seeds: [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}}
}

// add inserts state, and reports whether it was absent.
func (s *stateSet) add(state *simulation.State) bool {
	s.key = state.AppendKey(s.key[:0])
	countBefore := len(s.hashes)
	s.hashes[[2]uint64{maphash.Bytes(s.seeds[0], s.key), maphash.Bytes(s.seeds[1], s.key)}] = struct{}{}
	return len(s.hashes) > countBefore
}

// frontierNode is a state that has yet to be expanded. Most states are in the
// frontier, so a node stores only its parent state, which its siblings share.
type frontierNode struct {
	parent *simulation.State
	path   *path // nil for the initial state, which is then stored in parent
}

// Search tries every order of a scenario's steps, breadth first, so that its findings
// are shortest. The result always covers the scenario's own run: the search includes
// the faults of its schedule, and reports that run if it fails and no other does.
// The error is for a schedule that cannot be played.
func Search(s *scenario.Scenario, options Options) (Result, error) {
	ownRun, err := simulation.Play(s)
	if err != nil {
		return Result{}, err
	}
	result := searchBreadthFirst(includeScheduledSteps(s, ownRun.Steps), options)
	if verdict := ownRun.Trace.Outcome.Verdict; verdict != trace.Agreed && len(result.Findings) == 0 {
		result.Findings = []Finding{{Verdict: verdict, Schedule: ownRun.Steps, Source: SourceOwnRun}}
	}
	return result, nil
}

// includeScheduledSteps returns a copy of s that enables the crashes, exclusions and
// view changes in steps, and in which each process issues in the order of steps.
func includeScheduledSteps(s *scenario.Scenario, steps []scenario.Step) *scenario.Scenario {
	extended := *s
	extended.Updates = slices.Clone(s.Updates)
	for i := range extended.Updates {
		extended.Updates[i].At += len(steps) // after those that steps issues
	}
	for i, step := range steps {
		switch step.Action {
		case scenario.ActionIssue:
			extended.Updates[s.UpdateIndex(step.Update)].At = i
		case scenario.ActionCrash:
			extended.Crashes = addFault(extended.Crashes, step.Process)
		case scenario.ActionExclude:
			extended.Exclusions = addFault(extended.Exclusions, step.Process)
		case scenario.ActionChangeView:
			extended.ViewChangeAfter = 1
		}
	}
	return &extended
}

func addFault(faults []scenario.Fault, id clock.ProcessID) []scenario.Fault {
	if slices.ContainsFunc(faults, func(fault scenario.Fault) bool { return fault.Process == id }) {
		return faults
	}
	return append(slices.Clip(faults), scenario.Fault{Process: id})
}

// searchBreadthFirst ignores ticks and the schedule: only each process's own updates keep their order.
func searchBreadthFirst(s *scenario.Scenario, options Options) Result {
	var result Result
	var enabled []simulation.EnabledStep
	visited := newStateSet()
	frontier := []frontierNode{{parent: simulation.NewState(s)}}
	for len(frontier) > 0 {
		var nextFrontier []frontierNode
		for i, node := range frontier {
			frontier[i] = frontierNode{} // releases the parent state
			result.States++
			state := node.parent
			if node.path != nil {
				enabled = state.AppendEnabledSteps(enabled[:0])
				state = state.Apply(enabled[node.path.stepIndex])
			}
			enabled = state.AppendEnabledSteps(enabled[:0])
			if len(enabled) == 0 || state.HasDiverged() {
				result.recordFinding(s, state.Verdict(), node.path)
				if len(result.Findings) > 0 && !options.FindAllVerdicts {
					return result
				}
				continue
			}
			for stepIndex, step := range enabled {
				isNew := visited.add(state.Apply(step))
				if !isNew {
					continue
				}
				if len(visited.hashes) >= options.MaxStates {
					result.States = options.MaxStates
					if len(result.Findings) == 0 {
						result.Findings = sampleSchedules(s)
					}
					return result
				}
				stateCount := len(visited.hashes)
				if options.OnProgress != nil && stateCount%progressInterval == 0 && !options.OnProgress(stateCount) {
					return result
				}
				nextFrontier = append(nextFrontier, frontierNode{state, &path{node.path, stepIndex}})
			}
		}
		frontier = nextFrontier
	}
	result.Complete = true
	return result
}

// recordFinding adds the schedule at end, unless it agrees or its verdict is already known.
func (r *Result) recordFinding(s *scenario.Scenario, verdict trace.Verdict, end *path) {
	if verdict == trace.Agreed || r.Found(verdict) {
		return
	}
	var stepIndexes []int
	for p := end; p != nil; p = p.previous {
		stepIndexes = append(stepIndexes, p.stepIndex)
	}
	finding := Finding{Verdict: verdict}
	state := simulation.NewState(s)
	for _, i := range slices.Backward(stepIndexes) {
		step := state.AppendEnabledSteps(nil)[i]
		state = state.Apply(step)
		finding.Schedule = append(finding.Schedule, step.Step)
	}
	r.Findings = append(r.Findings, finding)
}

// sampleCount is the number of random schedules tried after the state limit is reached.
const sampleCount = 300

// sampleSchedules returns the shortest failing random schedule, or nil. A deadlock
// appears only at the end of a schedule, which in a large scenario is deeper than
// a breadth-first search reaches.
func sampleSchedules(s *scenario.Scenario) (shortest []Finding) {
	random := rand.New(rand.NewPCG(0, 0))
	for range sampleCount {
		finding := Finding{Source: SourceSampling}
		state := simulation.NewState(s)
		enabled := state.AppendEnabledSteps(nil)
		for len(enabled) > 0 && !state.HasDiverged() {
			step := enabled[random.IntN(len(enabled))]
			state = state.Apply(step)
			finding.Schedule = append(finding.Schedule, step.Step)
			enabled = state.AppendEnabledSteps(enabled[:0])
		}
		finding.Verdict = state.Verdict()
		if finding.Verdict != trace.Agreed && (shortest == nil || len(finding.Schedule) < len(shortest[0].Schedule)) {
			shortest = []Finding{finding}
		}
	}
	return shortest
}
