// Package render draws a trace as the lecture's table, as a space-time diagram,
// and as a log for ShiViz.
package render

import (
	"fmt"
	"strings"

	"github.com/jedib0t/go-pretty/v6/table"
	"github.com/jedib0t/go-pretty/v6/text"

	"github.com/tomcast/tomcast/internal/lab/trace"
)

const (
	pageWidth = 80
	// A table of up to three processes fits in tableWidth, and one of two in pageWidth.
	tableWidth      = 118
	clockLabelWidth = 5
)

// FormatRun returns the run with a column for each process, and then its outcome.
func FormatRun(t *trace.Trace) string {
	var b strings.Builder
	for _, line := range []string{t.Title, t.About, t.Setting} {
		if line != "" {
			b.WriteString(WrapParagraph(line, "") + "\n")
		}
	}
	return b.String() + "\n" + FormatEventTable(t) + "\n\n" + FormatOutcome(t)
}

// FormatOutcome returns how the run ended.
func FormatOutcome(t *trace.Trace) string {
	outcome := WrapParagraph(t.Outcome.Summary, "") + "\n"
	for _, line := range t.Outcome.Details {
		outcome += WrapParagraph(line, "  ") + "\n"
	}
	return outcome
}

// FormatEventTable returns the table alone.
func FormatEventTable(t *trace.Trace) string {
	width := max(min(pageWidth/2, tableWidth/len(t.Processes)), 28) - 4 - clockLabelWidth
	rows := make([]table.Row, t.SlotCount())
	for i := range rows {
		for range t.Processes {
			rows[i] = append(rows[i], "")
		}
	}
	for _, e := range t.Events {
		description := e.Text()
		if len(t.Processes) > 2 {
			description = e.TextWithSender()
		}
		lines := wrapLines(description, width)
		lines[0] = fmt.Sprintf("%-*s %s", clockLabelWidth-1, e.ClockLabel(), lines[0])
		for _, detail := range e.Details() {
			for i, line := range wrapLines(detail, width-2) {
				lines = append(lines, []string{"- ", "  "}[min(i, 1)]+line)
			}
		}
		rows[e.Slot][e.Process-1] = strings.Join(lines, "\n"+strings.Repeat(" ", clockLabelWidth))
	}

	var header, footer table.Row
	for _, p := range t.Processes {
		footerLines := wrapLines("delivered: "+strings.Join(p.Delivered, ", "), width+clockLabelWidth)
		if len(p.Delivered) == 0 {
			footerLines = []string{"delivered nothing"}
		}
		if p.Balance != "" {
			footerLines = append(footerLines, "balance: "+p.Balance)
		}
		if p.Crashed {
			footerLines = append(footerLines, "crashed")
		}
		header = append(header, p.String())
		footer = append(footer, strings.Join(footerLines, "\n"))
	}
	writer := NewTableWriter(header)
	writer.AppendRows(rows)
	writer.AppendFooter(footer)
	return writer.Render()
}

// NewTableWriter starts a table in the lab's style.
func NewTableWriter(header table.Row) table.Writer {
	writer := table.NewWriter()
	writer.SetStyle(table.StyleLight)
	writer.Style().Format.Header, writer.Style().Format.Footer = text.FormatDefault, text.FormatDefault
	writer.AppendHeader(header)
	return writer
}

// WrapParagraph folds a paragraph to the width of a terminal.
func WrapParagraph(paragraph, indent string) string {
	return indent + strings.Join(wrapLines(paragraph, pageWidth-len(indent)), "\n"+indent)
}

func wrapLines(paragraph string, width int) []string {
	lines := strings.Split(text.WrapSoft(paragraph, width), "\n")
	for i := range lines {
		lines[i] = strings.TrimRight(lines[i], " ")
	}
	return lines
}
