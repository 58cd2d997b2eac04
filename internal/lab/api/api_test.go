package api

import (
	"context"
	"encoding/json"
	"strings"
	"testing"

	"github.com/tomcast/tomcast/internal/lab/scenario"
)

// collectMessages returns the reply to a request.
func collectMessages(ctx context.Context, t *testing.T, requestJSON []byte) (messages []Message) {
	t.Helper()
	Handle(ctx, requestJSON, func(data []byte) {
		var message Message
		if err := json.Unmarshal(data, &message); err != nil {
			t.Fatal(err)
		}
		messages = append(messages, message)
	})
	return messages
}

func mustRun(t *testing.T, request Request) *Run {
	t.Helper()
	requestJSON, _ := json.Marshal(request)
	messages := collectMessages(t.Context(), t, requestJSON)
	last := messages[len(messages)-1]
	if last.Run == nil {
		t.Fatalf("%+v: %s", request, last.Error)
	}
	return last.Run
}

func TestHandle_RejectsBadRequests(t *testing.T) {
	for request, expected := range map[string]string{
		`{"builtin": `:  "malformed",
		`{"bultin": 1}`: "malformed",
		`{"yaml": "` + strings.Repeat("x", MaxRequestBytes) + `"}`: "too large",
		`{"token": "AAAA"}`:                                            "corrupt",
		`{"builtin": "../"}`:                                           "unknown scenario",
		`{"builtin": "two-sites", "yaml": ""}`:                         "empty",
		`{"builtin": "two-sites", "step": "crash P9"}`:                 "unknown process",
		`{"builtin": "two-sites", "step": "P1 receives P1/1"}`:         "no such message",
		`{"builtin": "two-sites", "rule": "helf"}`:                     "did you mean",
		`{"builtin": "two-sites", "issue": {"name": "m", "by": "P1"}}`: "two updates are named",
		`{"builtin": "two-sites", "issue": {"name": " ", "by": "P1"}}`: "an update needs",
	} {
		messages := collectMessages(t.Context(), t, []byte(request))
		if len(messages) != 1 || !strings.Contains(messages[0].Error, expected) {
			t.Errorf("%.70s: got %+v, expected an error with %q", request, messages, expected)
		}
	}
}

func TestHandle_ClampsPosition(t *testing.T) {
	for position, expected := range map[int]int{999: 6, -1: 0} {
		if actual := mustRun(t, Request{Builtin: "two-sites", Position: position}).Position; actual != expected {
			t.Errorf("position %d became %d, expected %d", position, actual, expected)
		}
	}
}

func TestHandle_StepReplacesRemainingSteps(t *testing.T) {
	// P1 receives n before it issues m, so n is the earlier update.
	run := mustRun(t, Request{Builtin: "two-sites", Step: "issue n"})
	run = mustRun(t, Request{Token: run.Token, Position: run.Position, Step: "P1 receives P2/1"})
	if balance := run.Trace.Processes[0].Balance; run.Position != 2 || balance != "$1,110" || run.Builtin != "" {
		t.Errorf("position %d, balance %s, built-in %q", run.Position, balance, run.Builtin)
	}
	if shared := mustRun(t, Request{Token: run.Token}); shared.DownloadSVG != run.DownloadSVG {
		t.Error("the token does not reproduce the run")
	}
	run = mustRun(t, Request{Token: run.Token, Position: run.Position, Rule: "none"})
	if run.Trace.Schedule[1] != "P1 receives P2/1" {
		t.Errorf("switching the rule lost the chosen steps: %v", run.Trace.Schedule)
	}
}

func TestHandle_ManualUpdateLastsAsLongAsItsStep(t *testing.T) {
	issue := &scenario.UpdateFields{Name: "o", By: "P1"}
	token := mustRun(t, Request{Builtin: "two-sites", Issue: issue}).Token
	for _, test := range []struct {
		request       Request
		expectedCount int
	}{
		{Request{Token: token, Position: 1, Step: "issue n"}, 3},
		{Request{Token: token, Position: 0, Step: "issue n"}, 2},
		{Request{Token: token, Position: 0, Issue: issue}, 3},
	} {
		if delivered := mustRun(t, test.request).Trace.Processes[0].Delivered; len(delivered) != test.expectedCount {
			t.Errorf("%+v: delivered %v, expected %d updates", test.request, delivered, test.expectedCount)
		}
	}
}

func TestHandle_NewTitleEndsVariation(t *testing.T) {
	run := mustRun(t, Request{Builtin: "two-sites", Rule: "none"})
	if !strings.HasPrefix(run.Trace.Title, "Variation on") {
		t.Errorf("after switching the rule, the title is %q", run.Trace.Title)
	}
	run = mustRun(t, Request{Token: run.Token, YAML: new(strings.Replace(run.YAML, "Two sites, one account", "Mine", 1))})
	if run.Trace.Title != "Mine" {
		t.Errorf("after editing it, the title is %q", run.Trace.Title)
	}
}

func TestHandle_CanceledSearchStopsAtFirstReport(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	messages := collectMessages(ctx, t, []byte(`{"builtin": "three-sites", "search": true}`))
	if len(messages) != 2 || messages[0].Progress == nil || messages[1].Error != context.Canceled.Error() {
		t.Errorf("got %+v, expected one progress report and an error", messages)
	}
}
