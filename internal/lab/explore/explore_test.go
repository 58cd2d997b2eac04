package explore

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/tomcast/tomcast/internal/lab/rules"
	"github.com/tomcast/tomcast/internal/lab/scenario"
	"github.com/tomcast/tomcast/internal/lab/simulation"
	"github.com/tomcast/tomcast/internal/lab/trace"
)

const testMaxStates = 100_000

func newGroupScenario(ruleName string, reorder bool, counts ...int) *scenario.Scenario {
	rule, _ := rules.Find(ruleName)
	return updateCounts(counts).newScenario(rule, reorder)
}

// The ordering core's own tests search three processes.
func TestCompareRules_ClassifiesFiveRules(t *testing.T) {
	actual := map[string][2]string{}
	for _, row := range compareRules([]updateCounts{{2, 2}}, []updateCounts{{2, 2}}, testMaxStates) {
		actual[row.Rule.Name] = [2]string{row.Ordered.Verdict, row.Reorder.Verdict}
	}
	expected := map[string][2]string{
		"bare-id":    {"deadlocks", "deadlocks and diverges"},
		"id-first":   {"diverges", "diverges"},
		"always":     {"sound", "diverges"},
		"held":       {"sound", "sound"},
		"post-dated": {"sound", "sound"},
	}
	if !maps.Equal(actual, expected) {
		t.Errorf("got %v\nexpected %v", actual, expected)
	}
}

// enumerateSchedules records the shortest schedule for each verdict, without merging states.
func enumerateSchedules(state *simulation.State, depth int, found map[trace.Verdict]int) {
	enabled := state.AppendEnabledSteps(nil)
	if len(enabled) == 0 || state.HasDiverged() {
		if v := state.Verdict(); v != trace.Agreed && (found[v] == 0 || depth < found[v]) {
			found[v] = depth
		}
		return
	}
	for _, step := range enabled {
		enumerateSchedules(state.Apply(step), depth+1, found)
	}
}

func TestSearch_MatchesUnprunedEnumeration(t *testing.T) {
	for _, rule := range rules.Names() {
		for _, reorder := range []bool{false, true} {
			s := newGroupScenario(rule, reorder, 2, 1)
			expected, actual := map[trace.Verdict]int{}, map[trace.Verdict]int{}
			enumerateSchedules(simulation.NewState(s), 0, expected)
			for _, finding := range searchBreadthFirst(s, Options{MaxStates: testMaxStates, FindAllVerdicts: true}).Findings {
				actual[finding.Verdict] = len(finding.Schedule)
				saved, err := scenario.Parse(finding.Scenario(s).YAML())
				if err != nil {
					t.Fatal(err)
				}
				if run, err := simulation.Play(saved); err != nil || run.Trace.Outcome.Verdict != finding.Verdict {
					t.Errorf("%s: the saved %s does not replay: %v", rule, finding.Verdict, err)
				}
			}
			if !maps.Equal(actual, expected) {
				t.Errorf("%s: the search's shortest are %v, the walk's %v", s.DescribeSettings(), actual, expected)
			}
		}
	}
}

func TestSearch_StateLimitGivesUnknown(t *testing.T) {
	s := newGroupScenario("held", false, 2, 2)
	complete := searchBreadthFirst(s, Options{MaxStates: testMaxStates})
	if exact := searchBreadthFirst(s, Options{MaxStates: complete.States}); !exact.Complete {
		t.Errorf("a bound of exactly %d states: %v", complete.States, &exact)
	}
	if truncated := searchBreadthFirst(s, Options{MaxStates: complete.States - 1}); truncated.Complete || truncated.String()[:8] != "Unknown:" {
		t.Errorf("one state short: %v", &truncated)
	}
	if c := searchGroups(s.Rule, false, []updateCounts{{1, 1}, {2, 2}}, 100); c.Verdict != "unknown" {
		t.Errorf("a cell with an unfinished search says %v", c)
	}
}

func TestSearch_SamplesPastStateLimit(t *testing.T) {
	s := newGroupScenario("bare-id", false, 2, 2)
	result := searchBreadthFirst(s, Options{MaxStates: 10})
	if !result.Found(trace.Deadlock) || result.Complete || strings.Contains(result.String(), "shortest") {
		t.Fatal(&result)
	}
	if run, err := simulation.Play(result.Findings[0].Scenario(s)); err != nil || run.Trace.Outcome.Verdict != trace.Deadlock {
		t.Errorf("it does not replay: %v", err)
	}
}

func TestSearch_CrashAtEveryStep(t *testing.T) {
	s := newGroupScenario("held", false, 1, 0, 1)
	s.Crashes = []scenario.Fault{{Process: 3}}
	if result := searchBreadthFirst(s, Options{MaxStates: testMaxStates}); !result.Found(trace.Stalled) {
		t.Errorf("with no view change: %v", &result)
	}
	s.ViewChangeAfter = 1
	if result := searchBreadthFirst(s, Options{MaxStates: testMaxStates}); !result.Complete || len(result.Findings) > 0 {
		t.Errorf("with a view change: %v", &result)
	}
}

func BenchmarkSearchThreeSites(b *testing.B) {
	s := newGroupScenario("held", false, 1, 1, 1)
	for b.Loop() {
		if result := searchBreadthFirst(s, Options{MaxStates: testMaxStates}); !result.Complete {
			b.Fatal(&result)
		}
	}
}

func BenchmarkFindBareIDDeadlock(b *testing.B) {
	s := newGroupScenario("bare-id", false, 2, 2)
	for b.Loop() {
		if result := searchBreadthFirst(s, Options{MaxStates: testMaxStates}); !result.Found(trace.Deadlock) {
			b.Fatal(&result)
		}
	}
}

func TestSearch_CoversOwnRun(t *testing.T) {
	const group = "processes: 3\nupdates: [{name: a, by: 1}]\n"
	for text, expected := range map[string]string{
		group:                          "Sound",
		group + "schedule: [crash P3]": "Found a shortest schedule that stalls",
		group + "schedule: [crash P3, change view]": "Sound",
		// Every searched schedule changes the view after both crashes. The run does so after the first only.
		"processes: 5\nupdates: [{name: a, by: 1}]\nschedule: [crash P5, change view, crash P4]": "own run is a schedule that stalls",
	} {
		s, err := scenario.Parse([]byte(text))
		if err != nil {
			t.Fatal(err)
		}
		result, err := Search(s, Options{MaxStates: 2000})
		if err != nil || !strings.Contains(result.String(), expected) {
			t.Errorf("%s\ngot %v, %v; expected %q", text, &result, err, expected)
		}
	}
}

func TestSearch_ExclusionIsSoundAndMajorityIsNot(t *testing.T) {
	s := newGroupScenario("post-dated", false, 1, 0, 1)
	s.Exclusions = []scenario.Fault{{Process: 3}}
	s.Crashes = []scenario.Fault{{Process: 1}} // the follower's upstream
	s.ViewChangeAfter = 1
	if result := searchBreadthFirst(s, Options{MaxStates: testMaxStates}); !result.Complete || len(result.Findings) > 0 {
		t.Errorf("exclusion: %v", &result)
	}
	if result := searchBreadthFirst(newGroupScenario("majority", false, 1, 0, 1), Options{MaxStates: testMaxStates}); !result.Found(trace.Diverged) {
		t.Errorf("majority: %v", &result)
	}
}

func TestSearch_StopsWhenProgressCallbackRefuses(t *testing.T) {
	var reports []int
	result := searchBreadthFirst(newGroupScenario("held", false, 1, 1, 1), Options{MaxStates: testMaxStates, OnProgress: func(stateCount int) bool {
		reports = append(reports, stateCount)
		return len(reports) < 2
	}})
	if result.Complete || !slices.Equal(reports, []int{progressInterval, 2 * progressInterval}) {
		t.Errorf("reports %v, result %v", reports, &result)
	}
}

func TestSearch_SlowMemberScenarios(t *testing.T) {
	for name, expectedSound := range map[string]bool{"slow-member": true, "majority-acks": false, "slow-follower": true} {
		s, err := scenario.LoadBuiltin(name)
		if err != nil {
			t.Fatal(err)
		}
		result, err := Search(s, Options{MaxStates: testMaxStates})
		if isSound := result.Complete && len(result.Findings) == 0; err != nil || isSound != expectedSound {
			t.Errorf("%s: %v, %v", name, &result, err)
		}
	}
}
