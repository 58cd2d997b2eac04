package demo

import (
	"fmt"
	"strings"
	"text/tabwriter"

	"github.com/dustin/go-humanize"

	"github.com/tomcast/tomcast/clock"
)

// printTable prints aligned rows, indented, with a blank line on either side.
func (d *demo) printTable(rows [][]string) {
	d.printLine("")
	w := tabwriter.NewWriter(d.out, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		fmt.Fprintln(w, "  "+strings.Join(row, "\t"))
	}
	_ = w.Flush()
	d.printLine("")
}

func formatSiteNames(ids []clock.ProcessID) string {
	names := make([]string, len(ids))
	for i, id := range ids {
		names[i] = SiteNames[id]
	}
	return strings.Join(names, ", ")
}

func formatCount(n int) string { return humanize.Comma(int64(n)) }
