package logstore

import (
	"bytes"
	"maps"

	"github.com/tomcast/tomcast/internal/protocol/history"
	"github.com/tomcast/tomcast/internal/protocol/membership"
	"github.com/tomcast/tomcast/internal/storage/wal"
)

// logReplay computes the state of a store from its log records. It does no I/O.
type logReplay struct {
	logState
	index *historyIndex
	// metadata starts as that of a snapshot, and follows the commit records after it.
	metadata   *history.Metadata
	fullyAcked membership.EntryID

	// firstRecord is the start record of the oldest segment; nil in an empty log.
	firstRecord *startRecord
	// logStart is the position from which the log has every entry.
	logStart membership.Position
	// hasBaseRecord is false for format 1, in which only an install sets base.
	hasBaseRecord bool
	installIntent membership.Position
	// lastInstalled is the latest state that had a view installed.
	lastInstalled membership.State

	decoder    recordDecoder
	byLocation map[wal.Location]*history.Entry // the uncommitted entries
}

func newLogReplay(metadata *history.Metadata) *logReplay {
	return &logReplay{
		logState: logState{pending: pendingEntries{}}, index: new(historyIndex), metadata: metadata,
		byLocation: map[wal.Location]*history.Entry{},
	}
}

func (r *logReplay) applyRecord(record wal.Record) error {
	switch record.Kind {
	case kindStart:
		return r.applyStart(record)
	case kindState:
		var state membership.State
		err := r.decoder.decode(record, &state)
		r.setState(state)
		return err
	case kindEntry:
		return r.applyEntry(record)
	case kindCommit:
		return r.applyCommit(record)
	case kindInstallIntent:
		return r.decoder.decode(record, &r.installIntent)
	case kindInstall:
		var position membership.Position
		err := r.decoder.decode(record, &position)
		r.restartAt(position)
		r.base.entryCount = position.Entries
		return err
	case kindBase:
		return r.decoder.decode(record, &r.base)
	}
	return record.Location.NewCorruptionError("unknown record kind %d", record.Kind)
}

func (r *logReplay) setState(state membership.State) {
	r.state = state
	if !state.Installed.IsZero() {
		r.lastInstalled = state
	}
}

// restartAt records that the log has no readable history before position.
func (r *logReplay) restartAt(position membership.Position) {
	r.logStart, r.committed = position, position
	r.index.reset(position)
}

func (r *logReplay) applyStart(record wal.Record) error {
	start := new(startRecord)
	if err := r.decoder.decode(record, start); err != nil {
		return err
	}
	if r.firstRecord == nil {
		r.firstRecord = start
		r.restartAt(start.committed)
	} else if start.state.Self != r.state.Self || start.committed != r.committed {
		return record.Location.NewCorruptionError("the segment does not continue the previous one")
	}
	r.setState(start.state)
	r.application = start.application
	r.hasBaseRecord = record.Format != wal.Format1
	r.archive = start.archive || !r.hasBaseRecord // if unknown, assume that messages are data
	if r.hasBaseRecord {
		r.base = start.base
	}
	return nil
}

func (r *logReplay) applyEntry(record wal.Record) error {
	entry, err := r.decoder.decodeEntry(record)
	if err != nil {
		return err
	}
	// wal.Open reuses its buffer. Replay needs only the length of a batch of
	// messages, and recovery reads the undelivered ones again.
	if entry.Kind != history.Messages {
		entry.Body = bytes.Clone(entry.Body)
	}
	r.byLocation[record.Location] = entry
	r.pending[entry.EntryID] = loggedEntry{entry, record.Location}
	return nil
}

func (r *logReplay) applyCommit(record wal.Record) error {
	var commit commitRecord
	if err := r.decoder.decode(record, &commit); err != nil {
		return err
	}
	if commit.before != r.committed {
		return record.Location.NewCorruptionError("the commit record starts at entry %d, expected %d", commit.before.Entries, r.committed.Entries)
	}
	isComplete := true
	for i, item := range commit.items {
		entry := r.byLocation[item.location]
		if entry == nil {
			isComplete = false // its segment has been dropped
			continue
		}
		delete(r.byLocation, item.location)
		delete(r.pending, entry.EntryID)
		if r.metadata.Entries == commit.before.Entries+uint64(i) {
			r.metadata.Apply(entry)
		}
	}
	if commit.fullyAcked != (membership.EntryID{}) {
		r.fullyAcked = commit.fullyAcked
	}
	if !isComplete {
		r.restartAt(commit.after)
		return nil
	}
	r.committed = commit.after
	r.index.addCommit(&commit, record.Location, r.pending)
	return nil
}

// selectUndelivered returns the pending entries that belong to the view that
// state has installed, in timestamp order, and whether the log has all of them.
func (r *logReplay) selectUndelivered(state *membership.State) (ids []membership.EntryID, isComplete bool) {
	epoch := state.Installed.Epoch
	if r.metadata.View.Epoch.After(epoch) {
		return nil, true // a later view was delivered, and with it all that survives of this one
	}
	required := map[membership.EntryID]bool{}
	for _, id := range state.Base {
		required[id] = true
	}
	if r.firstRecord != nil && r.firstRecord.lastPending.Epoch == epoch {
		required[r.firstRecord.lastPending] = true
	}
	maps.DeleteFunc(required, func(id membership.EntryID, _ bool) bool { return !r.committed.Timestamp.Before(id.Timestamp) })
	for _, id := range r.pending.sortedIDs() {
		if r.committed.Timestamp.Before(id.Timestamp) && (required[id] || id.Epoch == epoch) {
			ids = append(ids, id)
			delete(required, id)
		}
	}
	return ids, len(required) == 0
}
