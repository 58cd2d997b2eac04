package console

import (
	"fmt"

	"github.com/dustin/go-humanize"

	"github.com/tomcast/tomcast/internal/httpapi/client"
	"github.com/tomcast/tomcast/tomcast"
	logclient "github.com/tomcast/tomcast/tomcast/client"
)

// FormatSent describes what a send delivered and, if it failed, the outcome of the rest.
func FormatSent(s logclient.Sent, failed bool) string {
	text := "Delivered " + FormatCount(s.Count, "message")
	if s.Count > 0 {
		text += fmt.Sprintf(", up to index %d", s.Last)
	}
	if s.InDoubt > 0 {
		text += fmt.Sprintf(". The next %s may be delivered too, all or none; any later were not sent", humanize.Comma(int64(s.InDoubt)))
	} else if failed {
		text += ". The rest were not sent"
	}
	return text + ".\n"
}

// FormatBackup describes a backup.
func FormatBackup(s client.Saved) string {
	destination := s.File
	if destination == "-" {
		destination = "to standard output"
	}
	text := fmt.Sprintf("Wrote %s: %s from node %d, up to index %d.\n", destination, humanize.IBytes(uint64(s.Bytes)), s.Node, s.Index)
	if !s.Current {
		text += "That node is not in a working view, so others may have later messages.\n"
	}
	return text
}

// FormatRecoveryWarning describes what a recovery keeps and what it may lose.
func FormatRecoveryWarning(s tomcast.Stored) string {
	return fmt.Sprintf(`Node %d has messages up to index %d, and %d more that it had yet to deliver.
Its last view had epoch %d. Of several survivors, choose the one with the highest epoch, then the most messages.

Recovery makes node %[1]d the only voter of a new group. Whatever the others delivered without it is
LOST, even if a client was told that it was delivered. If a majority of the old group can still be
started, do that instead: it loses nothing. If one is still running somewhere, there will be two groups.
`, s.ID, s.Index, s.Undelivered, s.View.Epoch)
}
