// Package logstore keeps the history of one node: its log, its snapshots and a
// cache of recent entries. It does I/O, but starts no goroutine and reads no clock.
//
// Entries are appended to the log on arrival, in no useful order, and some are
// never delivered. A commit record later lists them in delivery order, so the log
// is never rewritten. Commit records are synced lazily: if one is lost, its
// entries are undelivered again, and the next view delivers them.
//
// A [Store] coordinates four parts: the logWriter, the historyIndex, a
// [snapshot.Set] and planCompaction. docs/storage.md describes the files.
package logstore

import (
	"errors"
	"sync"
	"sync/atomic"

	"github.com/tomcast/tomcast/internal/protocol/engine"
	"github.com/tomcast/tomcast/internal/protocol/history"
	"github.com/tomcast/tomcast/internal/protocol/membership"
	"github.com/tomcast/tomcast/internal/storage/snapshot"
	"github.com/tomcast/tomcast/internal/storage/vfs"
	"github.com/tomcast/tomcast/internal/storage/wal"
)

var (
	// ErrDropped means that compaction has removed the requested history or snapshot.
	ErrDropped = wal.ErrDropped
	// ErrEmpty means that a directory holds no store, and none was to be created.
	ErrEmpty = errors.New("holds no tomcast data")
)

// Options configures a store.
type Options struct {
	// Application is the name that a new store records, and keeps in its backups.
	Application string
	// Volatile disables the log: the cache holds all history.
	Volatile     bool
	SegmentBytes int64
	// CacheBytes of logged history stay in memory for readers near the end.
	CacheBytes uint64
	// MaxPinnedBytes bounds how far one peer or backup delays compaction.
	MaxPinnedBytes uint64
	// Archive means that messages are data even where a snapshot covers them.
	Archive bool
	// ValidateSnapshot, if set, returns an error if the application cannot
	// resume from a peer's snapshot.
	ValidateSnapshot func(snapshot.Info) error
}

// Store is an open store. Calls to Write, Seal and Close must not overlap. The
// other methods are safe for concurrent use.
type Store struct {
	fs        vfs.FS
	options   Options
	log       *wal.Log   // nil if volatile
	writer    *logWriter // nil if volatile
	index     *historyIndex
	snapshots *snapshot.Set
	receiver  *snapshot.Receiver
	pins      pinSet

	verification atomic.Pointer[membership.Verification]

	// maintenanceMu is held to add or remove snapshots and to move the base.
	// It is acquired before the lock of any part.
	maintenanceMu sync.Mutex
}

// Write executes ops in order, with at most one sync of the log for all of
// them. It may block on the disk. After an error the store must be closed.
func (s *Store) Write(ops []engine.StorageOp) (engine.WriteResult, error) {
	var result engine.WriteResult
	needsSync := false
	for i := range ops {
		op := &ops[i]
		var err error
		if op.Chunk != nil {
			err = s.receiveChunk(op.Chunk.Offset, op.Chunk.Size, op.Chunk.Data, &result)
		} else if s.writer != nil {
			err = s.writer.appendOp(op)
		}
		if err != nil {
			return engine.WriteResult{}, err
		}
		needsSync = needsSync || op.NeedsSync()
		result.SyncSequence = max(result.SyncSequence, op.SyncSequence)
	}
	if s.writer != nil {
		committed, err := s.writer.flush(needsSync)
		if err != nil {
			return engine.WriteResult{}, err
		}
		s.index.evictWhile(func(p membership.Position) bool { return p.Bytes+s.options.CacheBytes <= committed.Bytes })
	}
	for i := range ops {
		if ops[i].Synced != nil {
			close(ops[i].Synced)
		}
	}
	return result, nil
}

// CacheDelivery makes the next delivery readable before its commit record is
// written. It never waits for the disk.
func (s *Store) CacheDelivery(delivery history.Delivered) { s.index.appendToCache(delivery) }

// Bounds returns the positions between which history can be read. It never
// waits for the disk.
func (s *Store) Bounds() (base, end membership.Position) { return s.index.bounds() }

// Seal syncs the log and records its length, so that corruption of its last
// records is not mistaken for a torn write.
func (s *Store) Seal() error {
	if s.writer == nil {
		return nil
	}
	return s.writer.seal()
}

// Close closes the store's files without a sync. It does not close the FS.
func (s *Store) Close() error {
	err := s.receiver.Close()
	if s.writer != nil {
		err = errors.Join(err, s.writer.close())
	}
	return err
}
