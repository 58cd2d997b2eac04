package api

import (
	"github.com/tomcast/tomcast/internal/lab/render"
	"github.com/tomcast/tomcast/internal/lab/scenario"
	"github.com/tomcast/tomcast/internal/lab/simulation"
	"github.com/tomcast/tomcast/internal/lab/trace"
)

// Run holds everything that the page draws. web/static/types.js mirrors it.
type Run struct {
	Token string `json:"token"`
	YAML  string `json:"yaml"`
	// Builtin is the name of the built-in scenario that this is, unchanged, or "".
	Builtin  string `json:"builtin"`
	Position int    `json:"position"`
	Rule     string `json:"rule"`
	Links    string `json:"links"`
	// NextName is an unused name for an update.
	NextName string `json:"nextName"`
	// Notice is the result of a search. It is true of this run only, so Token omits it.
	Notice string       `json:"notice,omitempty"`
	Trace  *trace.Trace `json:"trace"`
	// EventTexts is parallel to Trace.Events, and StepTexts to Trace.Schedule.
	EventTexts []EventText `json:"eventTexts"`
	StepTexts  []string    `json:"stepTexts"`
	// Frames holds the state before the first step and after each step.
	Frames         []simulation.Frame `json:"frames"`
	InteractiveSVG string             `json:"interactiveSVG"`
	DownloadSVG    string             `json:"downloadSVG"`
}

// EventText is an event, formatted for display.
type EventText struct {
	ClockLabel string   `json:"clockLabel"`
	Text       string   `json:"text"`
	Details    []string `json:"details"`
}

func newRun(s *scenario.Scenario, position int, notice string) (*Run, error) {
	played, err := simulation.Play(s)
	if err != nil {
		return nil, err
	}
	run := &Run{
		Token: s.EncodeToken(), YAML: string(s.YAML()), Position: min(max(position, 0), len(played.Steps)),
		Rule: s.Rule.Name, Links: s.Links(), NextName: findUnusedName(s), Notice: notice,
		Trace: played.Trace, EventTexts: []EventText{}, StepTexts: []string{},
		InteractiveSVG: render.DrawInteractiveDiagram(played.Trace), DownloadSVG: render.DrawDiagram(played.Trace),
	}
	if name, isUnchanged := s.FindBuiltin(); isUnchanged {
		run.Builtin = name
	}
	for _, state := range played.States {
		run.Frames = append(run.Frames, state.Frame())
	}
	for i, step := range played.Steps {
		run.StepTexts = append(run.StepTexts, played.States[i].DescribeStep(step))
	}
	for _, event := range played.Trace.Events {
		run.EventTexts = append(run.EventTexts, EventText{event.ClockLabel(), event.TextWithSender(), event.Details()})
	}
	return run, nil
}

func findUnusedName(s *scenario.Scenario) string {
	for _, letter := range "mnopqrstuvwxyzabc" {
		if s.UpdateIndex(string(letter)) < 0 {
			return string(letter)
		}
	}
	return ""
}
