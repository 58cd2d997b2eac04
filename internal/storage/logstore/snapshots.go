package logstore

import (
	"cmp"
	"errors"
	"io"

	"github.com/tomcast/tomcast/internal/protocol/history"
	"github.com/tomcast/tomcast/internal/protocol/membership"
	"github.com/tomcast/tomcast/internal/storage/snapshot"
)

// ErrInitialSnapshot means that a snapshot at position zero was refused.
var ErrInitialSnapshot = errors.New("a snapshot at position zero must have state, and must precede the first delivery")

// WriteSnapshot writes a temporary file for [Store.CommitSnapshot]. metadata must
// be frozen. writeState is nil for a snapshot without state. Closing cancel fails
// the write. Calls must not overlap each other or CommitSnapshot.
func (s *Store) WriteSnapshot(metadata *history.Metadata, writeState func(io.Writer) error, cancel <-chan struct{}) (snapshot.Info, error) {
	return s.snapshots.WriteTemp(metadata, writeState, cancel)
}

// CommitSnapshot adds the snapshot that was just written, or discards it if a
// peer's snapshot has superseded it. The log must first be synced up to its
// position, or a crash could leave it ahead of the log.
//
// A snapshot at position zero is the initial snapshot. It replaces any earlier
// one, or is refused with [ErrInitialSnapshot], which leaves the store usable.
func (s *Store) CommitSnapshot(info snapshot.Info) error {
	s.maintenanceMu.Lock()
	defer s.maintenanceMu.Unlock()
	base, _ := s.Bounds()
	switch {
	case s.acceptsInitialSnapshot(info):
		return s.addInitialSnapshot(snapshot.LocalTemp, info)
	case info.Entries == 0:
		return cmp.Or(s.snapshots.RemoveTemp(snapshot.LocalTemp), ErrInitialSnapshot)
	case info.Entries <= base.Entries:
		return s.snapshots.RemoveTemp(snapshot.LocalTemp)
	}
	return s.snapshots.Add(snapshot.LocalTemp, info)
}

func (s *Store) acceptsInitialSnapshot(info snapshot.Info) bool {
	_, end := s.Bounds()
	return end.Entries == 0 && info.HasState && info.Position == membership.Position{}
}

// addInitialSnapshot adds the file before the record that requires it. Recovery
// infers the record from the file.
func (s *Store) addInitialSnapshot(temp snapshot.TempFile, info snapshot.Info) error {
	if err := s.snapshots.Add(temp, info); err != nil || s.writer == nil {
		return err
	}
	return s.writer.markInitialSnapshot()
}

// Snapshots returns the snapshots, oldest first. The caller owns the slice. Like
// the other lookups, it never waits for the disk.
func (s *Store) Snapshots() []snapshot.Info { return s.snapshots.List() }

// NewestSnapshot returns the latest snapshot, if there is one.
func (s *Store) NewestSnapshot() (snapshot.Info, bool) { return s.snapshots.Newest() }

// FindSnapshot returns the snapshot after entryCount entries, if there is one.
func (s *Store) FindSnapshot(entryCount uint64) (snapshot.Info, bool) {
	return s.snapshots.Find(entryCount)
}

// ReadSnapshotState verifies a snapshot, and only then passes its state to
// restore. It returns [ErrDropped] if the snapshot has been removed or replaced.
func (s *Store) ReadSnapshotState(info snapshot.Info, restore func(io.Reader) error) error {
	return s.snapshots.ReadState(info, restore)
}

// NewSnapshotReader returns a reader of the bytes of a snapshot file.
func (s *Store) NewSnapshotReader(info snapshot.Info) *snapshot.ChunkReader {
	return s.snapshots.NewChunkReader(info)
}
