package simulation

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/tomcast/tomcast/internal/lab/scenario"
	"github.com/tomcast/tomcast/internal/lab/trace"
)

// Run is a scenario that has been played.
type Run struct {
	Trace  *trace.Trace
	Steps  []scenario.Step
	States []*State // before the first step, and after each
}

// Play follows the scenario's schedule, and then takes whichever step is due
// first until none is left. A step that cannot be taken is a [*scenario.LineError].
func Play(source *scenario.Scenario) (*Run, error) { return play(source, true) }

// PlaySchedule stops at the end of the schedule. The outcome is meaningful only if the
// schedule diverges or leaves no step enabled, as a search result does.
func PlaySchedule(source *scenario.Scenario) (*Run, error) { return play(source, false) }

func play(source *scenario.Scenario, runToCompletion bool) (*Run, error) {
	state := NewState(source)
	log := &eventLog{events: []trace.Event{}}
	run := &Run{States: []*State{state}}
	applyStep := func(step EnabledStep) {
		log.step++
		state = state.applyAndLog(step, log)
		run.Steps = append(run.Steps, step.Step)
		run.States = append(run.States, state)
	}
	for _, step := range source.Schedule {
		enabled, err := state.resolveStep(step)
		if err != nil {
			return nil, &scenario.LineError{Line: step.Line, Problem: fmt.Sprintf("cannot take the step %q: %v", step, err)}
		}
		applyStep(enabled)
	}
	for runToCompletion {
		enabled := state.AppendEnabledSteps(nil)
		if len(enabled) == 0 {
			break
		}
		applyStep(slices.MinFunc(enabled, compareDueTicks))
	}

	trace.AssignSlots(log.events)
	title, about := source.Caption()
	run.Trace = &trace.Trace{
		Title: title, About: about, Setting: source.DescribeSettings(),
		Schedule: []string{}, Events: log.events, Outcome: state.describeOutcome(),
	}
	for _, p := range state.allProcesses() {
		run.Trace.Processes = append(run.Trace.Processes, state.summarizeProcess(p))
	}
	for _, step := range run.Steps {
		run.Trace.Schedule = append(run.Trace.Schedule, step.String())
	}
	return run, nil
}

func compareDueTicks(a, b EnabledStep) int {
	return cmp.Or(cmp.Compare(a.DueTick, b.DueTick), cmp.Compare(a.Action, b.Action))
}

// OverrideSettings changes a scenario's rule, its links or both; "" keeps one as it is.
// Steps of the schedule that have become impossible are dropped.
func OverrideSettings(source *scenario.Scenario, rule, links string) error {
	if rule == "" && links == "" {
		return nil
	}
	before := source.DescribeSettings()
	if err := source.SetRuleAndLinks(rule, links); err != nil {
		return err
	}
	if source.DescribeSettings() != before {
		source.Variation = true
	}
	state := NewState(source)
	var kept []scenario.Step
	for _, step := range source.Schedule {
		if enabled, err := state.resolveStep(step); err == nil {
			state = state.Apply(enabled)
			kept = append(kept, step)
		}
	}
	source.Schedule = kept
	return nil
}
