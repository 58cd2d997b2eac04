package grade

import (
	"fmt"
	"strings"

	"github.com/tomcast/tomcast/internal/lab/render"
)

// String returns the report as a student reads it.
func (r *Report) String() string {
	var b strings.Builder
	for _, level := range r.Levels {
		fmt.Fprintf(&b, "Level %d  %-32s %s", level.Level, level.Title, level.Result)
		if level.Result == LevelPassed {
			fmt.Fprintf(&b, " (%d schedules)", level.Schedules)
		}
		b.WriteString("\n")
	}
	failure := r.Failure
	if failure == nil {
		return b.String()
	}
	if len(failure.Trace.Events) > 0 {
		heading := "The shortest schedule found"
		if failure.Input != "" || failure.Check == Runaway {
			heading = "The schedule" // such a run is not shortened
		}
		fmt.Fprintf(&b, "\n%s, with seed %d (%s):\n", heading, r.Seed, failure.Trace.Setting)
		for i, step := range failure.Trace.Schedule {
			fmt.Fprintf(&b, "%4d. %s\n", i+1, step)
		}
		b.WriteString("\n" + render.FormatEventTable(failure.Trace) + "\n")
	}
	if failure.Stderr != nil {
		b.WriteString("\nStandard error ended with:\n  " + strings.Join(failure.Stderr, "\n  ") + "\n")
	}
	b.WriteString("\n" + render.WrapParagraph(fmt.Sprintf("Failed (%s): %s", failure.Check, failure.Problem), "") + "\n")
	if failure.Input != "" {
		fmt.Fprintf(&b, "  it read:  %s\n", failure.Input)
	}
	if failure.Output != "" {
		fmt.Fprintf(&b, "  it wrote: %s\n", failure.Output)
	}
	if failure.Hint != "" {
		b.WriteString(render.WrapParagraph("Hint: "+failure.Hint, "") + "\n")
	}
	return b.String()
}
