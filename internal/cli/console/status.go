package console

import (
	"cmp"
	"fmt"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/tomcast"
)

// FormatStatus describes a node and its group, with the summary first.
func FormatStatus(s *tomcast.Status) string {
	var b strings.Builder
	writeRow := func(name, format string, args ...any) {
		fmt.Fprintf(&b, "%-9s"+format+"\n", append([]any{name}, args...)...)
	}
	if w := s.Waiting; w == nil {
		fmt.Fprintf(&b, "Node %d is ready. %s\n\n", s.ID, formatTolerance(s.Tolerates))
	} else {
		fmt.Fprintf(&b, "Node %d is WAITING.\n\n", s.ID)
		if len(w.For) > 0 {
			writeRow("For", "%s", FormatNodes(w.For))
		}
		writeRow("Why", "%s", w.Reason)
		writeRow("To do", "%s\n", w.Advice)
	}
	writeRow("Group", "%s", cmp.Or(s.Group, "none yet"))
	writeRow("Voters", "%s", FormatNodes(s.View.Voters))
	writeRow("View", "%s (epoch %d)", FormatNodes(s.View.Members), s.View.Epoch)
	if s.Index > s.Dropped {
		writeRow("History", "indexes %d to %d, %s", s.Dropped+1, s.Index, humanize.IBytes(s.HistoryBytes))
	} else if s.Index == 0 {
		writeRow("History", "empty")
	} else {
		writeRow("History", "nothing after index %d", s.Index)
	}
	if s.Head != "" {
		writeRow("Queue", "%d held back; the first: %s", s.HoldBack, s.Head)
	}
	if c := s.CatchUp; c != nil && c.SnapshotSize > 0 {
		writeRow("Copying", "a snapshot from node %d, %s of %s", c.From, humanize.IBytes(c.SnapshotDone), humanize.IBytes(c.SnapshotSize))
	} else if c != nil && c.Behind > 0 {
		writeRow("Copying", "from node %d, %s to go", c.From, FormatCount(int64(c.Behind), "message"))
	}
	if c := s.StateCheck; c != nil && len(c.Differ) > 0 {
		writeRow("State", "DIFFERS from %s at index %d", FormatNodes(c.Differ), c.Index)
	} else if c != nil && len(c.Same) > 0 {
		writeRow("State", "the same as %s at index %d", FormatNodes(c.Same), c.Index)
	}
	if s.Disputed {
		writeRow("State", "DISPUTED: this node withholds answers until a majority confirms its state")
	}
	if s.SnapshotError != "" {
		writeRow("Snapshot", "FAILING, so the log is not compacted: %s", s.SnapshotError)
	}
	if s.Corruption != "" {
		writeRow("Storage", "CORRUPT, and yet to be repaired: %s", s.Corruption)
	}
	for _, node := range s.Nodes {
		if node.Role == tomcast.RoleFollower && s.Ready {
			writeRow("Excluded", "%s", describeFollower(node))
		}
	}
	return Escape(b.String()) + "\n" + FormatMembers(s)
}

// exclusionReasons explains each value of [tomcast.NodeStatus.Excluded].
var exclusionReasons = map[string]string{
	"unresponsive":     "it paused, or its link is congested",
	"slow_disk":        "its disk syncs too slowly",
	"slow_application": "its application applies messages too slowly",
	"lagging":          "it is behind the others",
	"distant":          "the others have a lower latency without it",
	"hold_down":        "it must keep pace for a while before it returns",
}

func describeFollower(node tomcast.NodeStatus) string {
	text := fmt.Sprintf("node %d", node.ID)
	if node.Excluded != "" {
		text += ", because " + cmp.Or(exclusionReasons[node.Excluded], node.Excluded)
	}
	if node.Healthy {
		return text + ". It keeps up as a follower, and its vote counts."
	}
	return text + ". It is NOT keeping up."
}

func formatTolerance(failures int) string {
	if failures == 0 {
		return "The group STOPS if one more voter fails."
	}
	return fmt.Sprintf("The group survives %s.", FormatCount(int64(failures), "more failure"))
}

// FormatMembers returns a table of every node that one node knows of.
func FormatMembers(s *tomcast.Status) string {
	var b strings.Builder
	table := tabwriter.NewWriter(&b, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "NODE\tADDRESS\tROLE\tHEALTHY\tINDEX\tLAG\tROUND TRIP\tSYNC\tVERSION\t")
	for _, n := range s.Nodes {
		health, measurements := "no", "-\t-\t-\t-\t-"
		if n.Healthy {
			health = "yes"
		}
		if n.Connected {
			measurements = fmt.Sprintf("%d\t%d\t%s\t%s\t%d", n.Index, n.Lag, FormatSeconds(n.RoundTripSeconds), FormatSeconds(n.SyncSeconds), n.AppVersion)
		}
		fmt.Fprintf(table, "%d\t%s\t%s\t%s\t%s\t%s\n", n.ID, cmp.Or(n.Address, "-"), n.Role, health, measurements, n.Problem)
	}
	_ = table.Flush()
	var trimmed strings.Builder
	for line := range strings.Lines(Escape(b.String())) {
		trimmed.WriteString(strings.TrimRight(line, " \n") + "\n")
	}
	return trimmed.String()
}

// FormatSeconds formats a measured duration, of which 0 means that there is no measurement.
func FormatSeconds(seconds float64) string {
	switch duration := time.Duration(seconds * float64(time.Second)); {
	case duration <= 0:
		return "-"
	case duration < 10*time.Millisecond:
		return fmt.Sprintf("%.2f ms", seconds*1000)
	}
	return fmt.Sprintf("%.0f ms", seconds*1000)
}

// FormatNodes formats a list of IDs.
func FormatNodes(ids []clock.ProcessID) string {
	if len(ids) == 0 {
		return "none"
	}
	list := strings.ReplaceAll(strings.Trim(fmt.Sprint(ids), "[]"), " ", ", ")
	if len(ids) == 1 {
		return "node " + list
	}
	return "nodes " + list
}

// FormatCount formats a number with its noun.
func FormatCount(n int64, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return humanize.Comma(n) + " " + noun
}
