package explore

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	pretty "github.com/jedib0t/go-pretty/v6/table"

	"github.com/tomcast/tomcast/internal/lab/render"
	"github.com/tomcast/tomcast/internal/lab/scenario"
	"github.com/tomcast/tomcast/internal/lab/simulation"
)

// FormatReplay replays the finding, and returns its steps, its table and its outcome.
func (f Finding) FormatReplay(searched *scenario.Scenario) (string, error) {
	run, err := simulation.PlaySchedule(f.Scenario(searched))
	if err != nil {
		return "", err
	}
	var b strings.Builder
	for i, step := range f.Schedule {
		fmt.Fprintf(&b, "%4d. %s\n", i+1, run.States[i].DescribeStep(step))
	}
	return fmt.Sprintf("%s\n%s\n\n%s", &b, render.FormatEventTable(run.Trace), render.FormatOutcome(run.Trace)), nil
}

// FileName names the finding's file after the built-in, file or link that was searched.
func (f Finding) FileName(searched string) string {
	name := strings.TrimSuffix(filepath.Base(searched), filepath.Ext(searched))
	if strings.Contains(searched, "#run=") {
		name = "link"
	}
	return fmt.Sprintf("%s.%s.yaml", name, f.Verdict)
}

// FormatComparison draws the result of [CompareRules], and reports whether every search was complete.
func FormatComparison(rows []Row) (text string, complete bool) {
	writer := render.NewTableWriter(pretty.Row{"Rule", "Ordered links", "Links that reorder"})
	for _, row := range rows {
		writer.AppendRow(pretty.Row{row.Rule.Name + "\n" + row.Rule.Title, row.Ordered, row.Reorder})
		writer.AppendSeparator()
	}
	complete = !slices.ContainsFunc(rows, func(r Row) bool { return !r.Ordered.Complete || !r.Reorder.Complete })
	return writer.Render() + "\n" + render.WrapParagraph(comparisonMethod, "") + "\n", complete
}
