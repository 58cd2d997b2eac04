package engine

import (
	"slices"

	"github.com/tomcast/tomcast/clock"
	"github.com/tomcast/tomcast/internal/protocol/history"
	"github.com/tomcast/tomcast/internal/protocol/membership"
)

// entryList is a list of undelivered entries in timestamp order.
type entryList []*history.Entry

// find returns the entry with the given ID, or nil.
func (l entryList) find(id membership.EntryID) *history.Entry {
	i, found := slices.BinarySearchFunc(l, id.Timestamp, func(entry *history.Entry, timestamp clock.Timestamp) int {
		return entry.Timestamp.Compare(timestamp)
	})
	if found && l[i].EntryID == id {
		return l[i]
	}
	return nil
}

// after returns the entries that are later than timestamp.
func (l entryList) after(timestamp clock.Timestamp) entryList {
	for len(l) > 0 && !timestamp.Before(l[0].Timestamp) {
		l = l[1:]
	}
	return l
}

// findPrefixTo returns the entries that extend the history from position to
// target, or nil if the running hash shows that this list does not lead there.
func (l entryList) findPrefixTo(position, target membership.Position) entryList {
	count := 0
	for ; count < len(l) && position.Entries < target.Entries; count++ {
		position = history.Locate(position, l[count], false).After
	}
	if position.Entries != target.Entries || position.Hash != target.Hash {
		return nil
	}
	return l[:count]
}

func (l entryList) ids() []membership.EntryID {
	var ids []membership.EntryID
	for _, entry := range l {
		ids = append(ids, entry.EntryID)
	}
	return ids
}
