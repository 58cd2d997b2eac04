// Package api implements the calls of the lab's page as functions from JSON to JSON.
// The server and the WebAssembly build both use it, so they give the same results.
// It keeps no state: each request carries a complete scenario.
package api

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/tomcast/tomcast/internal/lab/explore"
	"github.com/tomcast/tomcast/internal/lab/scenario"
	"github.com/tomcast/tomcast/internal/lab/simulation"
)

// MaxRequestBytes limits the size of a request.
const MaxRequestBytes = 4 * scenario.MaxFileBytes

// maxSearchStates is lower than the command's limit, because the page may run on a phone.
const maxSearchStates = 200_000

// Request identifies a scenario, a position in its run, and at most one change.
type Request struct {
	// Builtin or Token selects the scenario.
	Builtin string `json:"builtin"`
	Token   string `json:"token"`
	// Position is the number of steps that have been taken.
	Position int `json:"position"`

	YAML   *string                `json:"yaml"`  // replaces the scenario
	Step   string                 `json:"step"`  // replaces the steps after Position
	Issue  *scenario.UpdateFields `json:"issue"` // likewise, with the issue of a new update
	Rule   string                 `json:"rule"`
	Links  string                 `json:"links"`
	Search bool                   `json:"search"` // replaces the run with a failing one, if there is one
}

// Message is one line of a reply: any number with Progress, then one with Run or Error.
type Message struct {
	Progress *Progress `json:"progress,omitempty"`
	Run      *Run      `json:"run,omitempty"`
	Error    string    `json:"error,omitempty"`
}

// Progress reports on a search.
type Progress struct {
	States    int `json:"states"`
	MaxStates int `json:"maxStates"`
}

// Handle executes a JSON-encoded [Request], and passes each JSON-encoded [Message] of
// the reply to send. It blocks during a search, which stops when ctx is canceled.
func Handle(ctx context.Context, requestJSON []byte, send func(messageJSON []byte)) {
	sendMessage := func(message Message) { send(encodeJSON(message)) }
	request, err := decodeRequest(requestJSON)
	if err != nil {
		sendMessage(Message{Error: err.Error()})
		return
	}
	run, err := request.execute(func(stateCount int) bool {
		sendMessage(Message{Progress: &Progress{stateCount, maxSearchStates}})
		return ctx.Err() == nil
	})
	err = cmp.Or(err, ctx.Err())
	if err != nil {
		sendMessage(Message{Error: err.Error()})
		return
	}
	sendMessage(Message{Run: run})
}

func decodeRequest(data []byte) (*Request, error) {
	if len(data) > MaxRequestBytes {
		return nil, fmt.Errorf("the request is too large: the limit is %d KiB", MaxRequestBytes>>10)
	}
	var request Request
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&request); err != nil {
		return nil, fmt.Errorf("the request is malformed: %w", err)
	}
	return &request, nil
}

func encodeJSON[T Message | menu](value T) []byte {
	data, _ := json.Marshal(value) // these types hold only strings, integers, booleans and slices
	return data
}

func (r *Request) loadScenario() (*scenario.Scenario, error) {
	if r.Builtin != "" {
		return scenario.LoadBuiltin(r.Builtin)
	}
	return scenario.DecodeToken(r.Token)
}

func (r *Request) execute(onProgress func(stateCount int) bool) (*Run, error) {
	s, err := r.loadScenario()
	if err != nil {
		return nil, err
	}
	position := r.Position
	var notice string
	switch {
	case r.YAML != nil:
		s, err = parseEdit(s, *r.YAML)
		position = 0
	case r.Step != "" || r.Issue != nil:
		err = r.replaceRemainingSteps(s)
		position = len(s.Schedule)
	case r.Search:
		var result explore.Result
		result, err = explore.Search(s, explore.Options{MaxStates: maxSearchStates, OnProgress: onProgress})
		notice = result.String()
		if len(result.Findings) > 0 {
			s = result.Findings[0].Scenario(s)
			position = len(s.Schedule)
		} else if !result.Complete {
			notice += ` The command "tomcast lab explore" searches further.`
		}
	default:
		err = simulation.OverrideSettings(s, r.Rule, r.Links)
	}
	if err != nil {
		return nil, err
	}
	return newRun(s, position, notice)
}

// parseEdit parses an edited scenario. A new title or description is taken to be true
// of the new run, so the scenario is then no longer a variation.
func parseEdit(previous *scenario.Scenario, text string) (*scenario.Scenario, error) {
	edited, err := scenario.Parse([]byte(text))
	if err != nil {
		return nil, err
	}
	if edited.Title != previous.Title || edited.About != previous.About {
		edited.Variation = false
	}
	return edited, nil
}

// replaceRemainingSteps keeps the first r.Position steps of the run, and appends the requested one.
func (r *Request) replaceRemainingSteps(s *scenario.Scenario) error {
	played, err := simulation.Play(s)
	if err != nil {
		return err
	}
	position := min(max(r.Position, 0), len(played.Steps))
	schedule := slices.Clone(played.Steps[:position])
	stepText := r.Step
	if r.Issue != nil {
		s.ReplaceSchedule(schedule) // first, to free the names of the manual updates that it removes
		name, err := s.AddManualUpdate(*r.Issue, played.States[position].Tick())
		if err != nil {
			return err
		}
		stepText = "issue " + name
	}
	step, err := s.ParseStep(stepText)
	if err != nil {
		return err
	}
	s.ReplaceSchedule(append(schedule, step))
	return nil
}
