package logstore

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"sync"

	"github.com/tomcast/tomcast/internal/codec"
	"github.com/tomcast/tomcast/internal/protocol/engine"
	"github.com/tomcast/tomcast/internal/protocol/history"
	"github.com/tomcast/tomcast/internal/protocol/membership"
	"github.com/tomcast/tomcast/internal/storage/wal"
)

// logState is the result of all records so far. Recovery computes it, and the
// logWriter maintains it.
type logState struct {
	state       membership.State
	committed   membership.Position
	base        baseRecord
	application string
	archive     bool
	pending     pendingEntries
}

// logWriter turns storage operations into log records. It is safe for
// concurrent use, because compaction also writes a record. Its first error is
// permanent: after a failed write or sync, the file's contents are unknown.
type logWriter struct {
	log   *wal.Log
	index *historyIndex

	mu sync.Mutex
	logState
	err     error
	commit  commitRecord // deliveries that are not yet in a record
	coder   codec.Coder
	scratch []byte
}

// startLogWriter starts a new segment in a repaired log. This one rename
// migrates a directory of an older format.
func startLogWriter(log *wal.Log, index *historyIndex, state logState) (*logWriter, error) {
	w := &logWriter{log: log, index: index, logState: state}
	if err := w.rollSegment(); err != nil {
		return nil, errors.Join(err, log.Close())
	}
	return w, nil
}

// runLocked runs write under the lock, unless an earlier write has failed.
func (w *logWriter) runLocked(write func() error) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.err == nil {
		w.err = write()
	}
	return w.err
}

func (w *logWriter) appendOp(op *engine.StorageOp) error {
	return w.runLocked(func() error {
		if w.log.IsFull() {
			if err := w.rollSegment(); err != nil {
				return err
			}
		}
		switch {
		case op.Entry != nil:
			return w.appendEntry(op.Entry)
		case op.Deliver.Entry != nil:
			return w.addToCommit(op.Deliver, op.FullyAcked)
		case op.State != nil:
			w.state = *op.State
			return w.appendRecord(kindState, &w.state)
		}
		return nil
	})
}

// flush makes all operations readable, and durable if sync is set. It returns
// the position up to which the log has commit records.
func (w *logWriter) flush(sync bool) (committed membership.Position, err error) {
	err = w.runLocked(func() error {
		committed = w.committed
		if err := w.appendCommit(); err != nil {
			return err
		}
		if sync {
			return w.log.Sync()
		}
		return w.log.Flush()
	})
	return committed, err
}

// findPending returns the location of an entry that has no commit record yet.
func (w *logWriter) findPending(id membership.EntryID) (wal.Location, bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	logged, found := w.pending[id]
	return logged.location, found
}

// writeBase durably records that the history before entryCount may be removed.
func (w *logWriter) writeBase(entryCount uint64) error {
	return w.runLocked(func() error {
		w.base.entryCount = entryCount
		return w.appendAndSync(kindBase, &w.base)
	})
}

// markInitialSnapshot durably records that the store has an initial snapshot.
func (w *logWriter) markInitialSnapshot() error {
	return w.runLocked(func() error {
		w.base.hadInitialSnapshot = true
		return w.appendAndSync(kindBase, &w.base)
	})
}

// writeInstallIntent explains to recovery why a snapshot may be ahead of the log.
func (w *logWriter) writeInstallIntent(position membership.Position) error {
	return w.runLocked(func() error { return w.appendAndSync(kindInstallIntent, &position) })
}

// restartAt continues the log from a peer's snapshot, in a segment that needs no
// earlier one, and returns that segment. Pending entries are written again,
// because they may be the last copy of entries that were delivered elsewhere.
func (w *logWriter) restartAt(position membership.Position) (segment uint64, err error) {
	err = w.runLocked(func() error {
		if err := w.rollSegment(); err != nil {
			return err
		}
		segment = w.log.End().Segment
		w.pending.pruneThrough(position)
		for _, id := range w.pending.sortedIDs() {
			if err := w.appendEntry(w.pending[id].entry); err != nil {
				return err
			}
		}
		w.committed = position
		w.base.entryCount = position.Entries
		return w.appendAndSync(kindInstall, &position)
	})
	return segment, err
}

func (w *logWriter) seal() error {
	return w.runLocked(func() error {
		if err := w.appendCommit(); err != nil {
			return err
		}
		return w.log.Seal()
	})
}

func (w *logWriter) close() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.err = cmp.Or(w.err, os.ErrClosed)
	return w.log.Close()
}

// The methods below require mu.

func (w *logWriter) encode(value codec.Value) []byte {
	w.scratch = w.coder.Append(w.scratch[:0], value)
	return w.scratch
}

// appendRecord appends the accumulated commit record first, because the other
// kinds assume all earlier deliveries: State.Base omits delivered entries.
func (w *logWriter) appendRecord(kind uint8, value codec.Value) error {
	if err := w.appendCommit(); err != nil {
		return err
	}
	_, err := w.log.Append(kind, w.encode(value), nil, 0)
	return err
}

func (w *logWriter) appendAndSync(kind uint8, value codec.Value) error {
	if err := w.appendRecord(kind, value); err != nil {
		return err
	}
	return w.log.Sync()
}

func (w *logWriter) appendEntry(entry *history.Entry) error {
	location, err := w.log.Append(kindEntry, w.encode(entry), entry.Body, entry.BodyChecksum)
	w.pending[entry.EntryID] = loggedEntry{entry, location}
	return err
}

func (w *logWriter) addToCommit(delivery history.Delivered, fullyAcked bool) error {
	logged, found := w.pending[delivery.EntryID]
	if !found {
		return fmt.Errorf("logstore: delivered entry %v of epoch %v is not in the log", delivery.Timestamp, delivery.Epoch)
	}
	delete(w.pending, delivery.EntryID)
	if len(w.commit.items) == 0 {
		w.commit.before = w.committed
	}
	w.commit.items = append(w.commit.items, commitItem{logged.location, delivery.Duplicate})
	w.commit.after = delivery.After
	w.committed = delivery.After
	if fullyAcked {
		w.commit.fullyAcked = delivery.EntryID
	}
	if len(w.commit.items) == maxCommitItems {
		return w.appendCommit()
	}
	return nil
}

func (w *logWriter) appendCommit() error {
	if len(w.commit.items) == 0 {
		return nil
	}
	w.index.addCommit(&w.commit, w.log.End(), w.pending)
	_, err := w.log.Append(kindCommit, w.encode(&w.commit), nil, 0)
	w.commit.items = w.commit.items[:0]
	return err
}

func (w *logWriter) rollSegment() error {
	if err := w.appendCommit(); err != nil {
		return err
	}
	return w.log.Roll(kindStart, w.encode(&startRecord{
		state: w.state, committed: w.committed, application: w.application,
		base: w.base, archive: w.archive, lastPending: w.pending.findLast(w.state.Installed.Epoch),
	}))
}
