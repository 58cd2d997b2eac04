package render

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tomcast/tomcast/internal/lab/trace"
)

// FormatShiVizLog returns the run as a log for the ShiViz viewer. ShiViz requires vector
// clocks, which the algorithm does not use, so they are derived from the events.
func FormatShiVizLog(t *trace.Trace) string {
	var b strings.Builder
	b.WriteString(`(?<host>\S*) (?<clock>{.*})\n(?<event>.*)` + "\n\n")
	clocks := make([][]int, len(t.Processes))
	for i := range clocks {
		clocks[i] = make([]int, len(clocks))
	}
	sendVectors := map[trace.Message][]int{}
	for _, e := range t.Events {
		vector := clocks[e.Process-1]
		vector[e.Process-1]++
		switch e.Kind {
		case trace.Send:
			sendVectors[e.Message] = slices.Clone(vector)
		case trace.Receive:
			for i, n := range sendVectors[e.Message] {
				vector[i] = max(vector[i], n)
			}
		}
		var counts []string
		for i, n := range vector {
			if n > 0 {
				counts = append(counts, fmt.Sprintf(`"P%d":%d`, i+1, n))
			}
		}
		fmt.Fprintf(&b, "P%d {%s}\n%s\n", e.Process, strings.Join(counts, ","), formatEventLine(e))
	}
	return b.String()
}

// formatEventLine returns an event and its details on one line.
func formatEventLine(e trace.Event) string {
	return strings.Join(append([]string{strings.TrimSpace(e.ClockLabel() + " " + e.Text())}, e.Details()...), "; ")
}
