package simulation_test

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/tomcast/tomcast/internal/lab/rules"
	"github.com/tomcast/tomcast/internal/lab/scenario"
	"github.com/tomcast/tomcast/internal/lab/simulation"
	"github.com/tomcast/tomcast/internal/lab/trace"
)

func mustParse(t *testing.T, text string) *scenario.Scenario {
	t.Helper()
	s, err := scenario.Parse([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func mustPlay(t *testing.T, s *scenario.Scenario) *simulation.Run {
	t.Helper()
	run, err := simulation.Play(s)
	if err != nil {
		t.Fatalf("%v, in:\n%s", err, s.YAML())
	}
	return run
}

func summarizeResult(t *trace.Trace) string {
	fields := []string{string(t.Outcome.Verdict)}
	for _, p := range t.Processes {
		fields = append(fields, strings.Join(p.Delivered, "")+p.Balance)
	}
	return strings.Join(fields, " ")
}

func TestPlay_BuiltinOutcomes(t *testing.T) {
	expected := map[string]string{
		"no-ordering":   "diverged mn$1,111 nm$1,110",
		"two-sites":     "agreed mn$1,111 mn$1,111",
		"three-sites":   "agreed mno$1,161 mno$1,161 mno$1,161",
		"early-ack":     "agreed m$1,100 m$1,100 m$1,100",
		"late-update":   "agreed mn$1,111 mn$1,111 mn$1,111",
		"real-time":     "agreed mn$1,111 mn$1,111",
		"starvation":    "deadlock m$1,100 m$1,100",
		"bare-id":       "deadlock $1,000 $1,000",
		"overtaking":    "diverged mn$1,111 nm$1,110",
		"post-dated":    "agreed mn$1,111 mn$1,111",
		"crash":         "stalled $1,000 $1,000 $1,000",
		"view-change":   "agreed nom$1,160 nom$1,160 $1,000",
		"slow-member":   "agreed om$1,110 om$1,110 om$1,110",
		"majority-acks": "diverged mo$1,111 mo$1,111 om$1,110",
		"slow-follower": "agreed mo$1,111 mo$1,111 mo$1,111",
	}
	for name, s := range scenario.Builtins() {
		run := mustPlay(t, s)
		if actual := summarizeResult(run.Trace); actual != expected[name] {
			t.Errorf("%s ends %q, expected %q", name, actual, expected[name])
		}
		s.Schedule = run.Steps
		s.Title, s.About = "", "" // a built-in caption would mark this as a variation
		run.Trace.Title, run.Trace.About = "", ""
		if replayed := mustPlay(t, mustParse(t, string(s.YAML()))); !reflect.DeepEqual(replayed.Trace, run.Trace) {
			t.Errorf("%s plays differently from its own saved schedule", name)
		}
	}
}

const threeSites = "processes: 3\nupdates: [{name: m, by: P1, deposit: 1}, {name: n, by: P2}]\n"

func TestPlay_ImpossibleStepReportsLine(t *testing.T) {
	for steps, expected := range map[string]string{
		"issue m, issue m":          "m has been issued already",
		"crash P1, issue m":         "P1 has crashed",
		"crash P1, crash P1":        "P1 has crashed",
		"crash P1, exclude P1":      "needs it and another member to be live",
		"change view":               "needs a new crash",
		"issue m, P2 receives P1/2": "possible now: issue n, P2 receives P1/1, P3 receives P1/1",
		"issue m, issue n, P2 receives P1/1, P3 receives P2/2": "links are ordered, and P2/1 is ahead of it",
	} {
		_, err := simulation.Play(mustParse(t, threeSites+"schedule: ["+steps+"]"))
		if err == nil || !strings.HasPrefix(err.Error(), "line 3: ") || !strings.Contains(err.Error(), expected) {
			t.Errorf("%s: got %v, expected %s", steps, err, expected)
		}
	}
}

func TestViewChange_DeliversSurvivorsUpdates(t *testing.T) {
	const onlyP3Delivers = "issue m, P2 receives P1/1, P3 receives P1/1, P3 receives P2/1, "
	for steps, expected := range map[string]string{
		onlyP3Delivers + "crash P3, change view":           "agreed mn$1,001 mn$1,001 m$1,001",
		onlyP3Delivers + "crash P1, change view":           "agreed $1,000 mn$1,001 mn$1,001",
		onlyP3Delivers + "crash P1, crash P3, change view": "stalled $1,000 $1,000 m$1,001", // no majority
		onlyP3Delivers + "exclude P3":                      "agreed mn$1,001 mn$1,001 mn$1,001",
		"issue m, exclude P1, crash P2":                    "stalled $1,000 $1,000 $1,000",  // the follower's upstream
		"issue m, exclude P1, crash P2, change view":       "agreed m$1,001 $1,000 m$1,001", // the follower rejoins, and issues m again
		"issue m, crash P1, change view":                   "agreed $1,000 n$1,000 n$1,000", // no survivor received m
	} {
		if actual := summarizeResult(mustPlay(t, mustParse(t, threeSites+"schedule: ["+steps+"]")).Trace); actual != expected {
			t.Errorf("%s: ends %q, expected %q", steps, actual, expected)
		}
	}
}

func TestOutcome_ReportsFirstDivergence(t *testing.T) {
	s := mustParse(t, `
processes: 3
rule: none
updates: [{name: a, by: 1}, {name: b, by: 1}, {name: c, by: 3}]
schedule: [issue a, issue c, P2 receives P1/1, P2 receives P3/1, issue b]`)
	const expected = "Diverged: P1 delivered a where P3 delivered c."
	partial, err := simulation.PlaySchedule(s)
	if err != nil || len(partial.Steps) != 5 || partial.Trace.Outcome.Summary != expected {
		t.Errorf("the schedule alone: %+v, %v", partial, err)
	}
	if actual := mustPlay(t, s).Trace.Outcome.Summary; actual != expected {
		t.Errorf("played to the end: %s", actual)
	}
}

// Every reachable state must have a frame, and the sound rules must never diverge or deadlock.
func TestRandomSchedules_SoundRulesAgree(t *testing.T) {
	for seed := range uint64(160) {
		random := rand.New(rand.NewPCG(seed, 0))
		rule := rules.Names()[int(seed)%len(rules.Names())]
		text := fmt.Sprintf("processes: 5\nrule: %s\nlinks: reorder\nview-change-after: 1\nupdates:\n", rule)
		for i := range 4 {
			text += fmt.Sprintf("  - {name: u%d, by: %d}\n", i, 1+random.IntN(5))
		}
		text += "crashes:\n"
		for range random.IntN(4) {
			text += fmt.Sprintf("  - {process: %d, at: 0}\n", 1+random.IntN(5))
		}
		text += "exclusions:\n"
		for range random.IntN(3) {
			text += fmt.Sprintf("  - {process: %d, at: 0}\n", 1+random.IntN(5))
		}
		s := mustParse(t, text)
		for state := simulation.NewState(s); len(state.AppendEnabledSteps(nil)) > 0; {
			enabled := state.AppendEnabledSteps(nil)
			step := enabled[random.IntN(len(enabled))]
			if (step.Action == scenario.ActionCrash || step.Action == scenario.ActionExclude) && random.IntN(8) > 0 {
				continue
			}
			state = state.Apply(step)
			s.Schedule = append(s.Schedule, step.Step)
			for _, p := range state.Frame().Processes {
				if p.Upstream == 0 && (p.Waiting != "") != (len(p.Queue) > 0 && !p.Crashed) {
					t.Fatalf("seed %d: %+v", seed, p)
				}
			}
		}
		run := mustPlay(t, s).Trace
		crashed := len(slices.DeleteFunc(slices.Clone(run.Processes), func(p trace.Process) bool { return !p.Crashed }))
		if v := run.Outcome.Verdict; (rule == "held" || rule == "post-dated") && v != trace.Agreed && (v != trace.Stalled || crashed < 3) {
			t.Errorf("seed %d: %s, in:\n%s", seed, v, s.YAML())
		}
	}
}

func TestExclusion_FastMembersStopWaiting(t *testing.T) {
	for name, expectedTick := range map[string]int{"slow-member": 16, "majority-acks": 2, "slow-follower": 3} {
		s, err := scenario.LoadBuiltin(name)
		if err != nil {
			t.Fatal(err)
		}
		events := mustPlay(t, s).Trace.Events
		i := slices.IndexFunc(events, func(e trace.Event) bool { return e.Kind == trace.Deliver && e.Process == 1 && e.Label == "m" })
		if events[i].Tick != expectedTick {
			t.Errorf("%s: P1 delivers m at tick %d, expected %d", name, events[i].Tick, expectedTick)
		}
	}
}

func TestOverrideSettings_KeepsAuthorsText(t *testing.T) {
	s := mustParse(t, threeSites+"title: Mine\nabout: My notes.")
	if err := simulation.OverrideSettings(s, "always", ""); err != nil {
		t.Fatal(err)
	}
	saved := mustParse(t, string(s.YAML()))
	if saved.Title != "Mine" || saved.About != "My notes." {
		t.Errorf("the scenario now has title %q and about %q", saved.Title, saved.About)
	}
	if run := mustPlay(t, saved).Trace; run.Title != "Variation on “Mine”" || run.About != "In the original: My notes." {
		t.Errorf("the run has title %q and about %q", run.Title, run.About)
	}
}
