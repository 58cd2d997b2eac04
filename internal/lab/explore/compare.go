package explore

import (
	"fmt"
	"strings"
	"sync"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/lab/rules"
	"github.com/tomcast/tomcast/internal/lab/scenario"
	"github.com/tomcast/tomcast/internal/lab/trace"
)

// updateCounts holds the number of updates that each process issues.
type updateCounts []int

// newScenario returns a group with these counts, whose updates are named a, b, c and so on.
func (counts updateCounts) newScenario(rule rules.Rule, reorder bool) *scenario.Scenario {
	s := &scenario.Scenario{Processes: make([]scenario.Process, len(counts)), Rule: rule, Reorder: reorder, Delay: 1}
	for i, n := range counts {
		for range n {
			s.Updates = append(s.Updates, scenario.Update{Name: fmt.Sprintf("%c", 'a'+len(s.Updates)), By: clock.ProcessID(i + 1)})
		}
	}
	return s
}

// Row holds the results of one rule on both kinds of link.
type Row struct {
	Rule    rules.Rule
	Ordered Cell
	Reorder Cell
}

// Cell summarizes the searches of one rule on one kind of link.
type Cell struct {
	Verdict string
	States  int
	// Complete is false if a search reached its state limit.
	Complete bool
}

func (c Cell) String() string {
	if !c.Complete {
		return fmt.Sprintf("%s\nstopped at %d states", c.Verdict, c.States)
	}
	return fmt.Sprintf("%s\n%d states", c.Verdict, c.States)
}

// comparisonMethod describes what [CompareRules] searches.
const comparisonMethod = "Searched: two processes with two updates each, and on ordered links also three processes with one each."

// CompareRules searches small groups under each of five rules.
func CompareRules(maxStates int) []Row {
	return compareRules([]updateCounts{{2, 2}, {1, 1, 1}}, []updateCounts{{2, 2}}, maxStates)
}

func compareRules(ordered, reorder []updateCounts, maxStates int) []Row {
	names := []string{"bare-id", "id-first", "always", "held", "post-dated"}
	rows := make([]Row, len(names))
	var searches sync.WaitGroup
	for i, name := range names {
		rule, _ := rules.Find(name)
		searches.Go(func() {
			rows[i] = Row{rule, searchGroups(rule, false, ordered, maxStates), searchGroups(rule, true, reorder, maxStates)}
		})
	}
	searches.Wait()
	return rows
}

func searchGroups(rule rules.Rule, reorder bool, groups []updateCounts, maxStates int) Cell {
	cell := Cell{Complete: true}
	var combined Result
	for _, counts := range groups {
		result := searchBreadthFirst(counts.newScenario(rule, reorder), Options{MaxStates: maxStates, FindAllVerdicts: true})
		combined.Findings = append(combined.Findings, result.Findings...)
		cell.States += result.States
		cell.Complete = cell.Complete && result.Complete
	}
	var failures []string
	if combined.Found(trace.Deadlock) {
		failures = append(failures, "deadlocks")
	}
	if combined.Found(trace.Diverged) {
		failures = append(failures, "diverges")
	}
	switch {
	case failures != nil:
		cell.Verdict = strings.Join(failures, " and ")
	case cell.Complete:
		cell.Verdict = "sound"
	default:
		cell.Verdict = "unknown"
	}
	return cell
}
