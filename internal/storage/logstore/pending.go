package logstore

import (
	"cmp"
	"maps"
	"slices"

	"github.com/tomcast/tomcast/internal/protocol/history"
	"github.com/tomcast/tomcast/internal/protocol/membership"
	"github.com/tomcast/tomcast/internal/storage/wal"
)

// pendingEntries are the entries in the log that no commit record lists.
type pendingEntries map[membership.EntryID]loggedEntry

type loggedEntry struct {
	entry    *history.Entry
	location wal.Location
}

// pruneThrough removes the entries that can no longer be delivered, because
// timestamps increase along the history.
func (p pendingEntries) pruneThrough(committed membership.Position) {
	maps.DeleteFunc(p, func(id membership.EntryID, _ loggedEntry) bool { return !committed.Timestamp.Before(id.Timestamp) })
}

func (p pendingEntries) sortedIDs() []membership.EntryID {
	return slices.SortedFunc(maps.Keys(p), func(a, b membership.EntryID) int {
		return cmp.Or(a.Timestamp.Compare(b.Timestamp), a.Epoch.Compare(b.Epoch))
	})
}

// findLast returns the latest entry of an epoch, or zero if it has none.
func (p pendingEntries) findLast(epoch membership.Epoch) (last membership.EntryID) {
	for id := range p {
		if id.Epoch == epoch && last.Timestamp.Before(id.Timestamp) {
			last = id
		}
	}
	return last
}
